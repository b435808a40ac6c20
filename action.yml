name: tower-receipts
description: Checks recorded runs, audits a live agent, or builds a failure packet. It only reads, unless it is asked to comment.

inputs:
  command:
    description: "`check`, `audit` or `packet`"
    default: check
  path:
    description: For `check`, the runs; for `packet`, the one run; for `audit`, optionally the cases
  endpoint:
    description: For `audit`, the agent's URL
  header:
    description: "For `audit`, a header to send, as `Name: value`"
  arguments:
    description: More arguments for the command, one to a line
  comment-token:
    description: "A token with `pull-requests: write`, to keep the report in a comment on the pull request"
  binary:
    description: A `receipts` binary to use, instead of building one

outputs:
  status:
    description: 0 for clean, 1 for findings, 2 if it could not run
    value: ${{ steps.run.outputs.status }}
  decision:
    description: For `check` and `audit`, SHIP, NEEDS_REVIEW or BLOCK
    value: ${{ steps.run.outputs.decision }}
  report-path:
    description: The Markdown report or packet
    value: ${{ steps.run.outputs.report-path }}
  results-folder:
    description: The folder with the report, and for `audit` its JSON and its HTML report
    value: ${{ steps.run.outputs.results-folder }}

runs:
  using: composite
  steps:
    - id: run
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/.github/action.sh"
      # Through the environment, so that no input is ever read as shell code.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_ENDPOINT: ${{ inputs.endpoint }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_COMMENT_TOKEN: ${{ inputs.comment-token }}
        RECEIPTS_AUDIT_HEADER: ${{ inputs.header }}
