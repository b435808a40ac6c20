# GitHub's MCP server, which flags its own errors.
format: 1
server: [github, "github-*"]
tools:
  - tool: [push_files, create_or_update_file]
    kind: push
    paths: ["args.files[].path", args.path]
  - tool: delete_file
    kind: delete
    paths: args.path
  - tool: merge_pull_request
    kind: merge
    ids: args.pullNumber
    success: { result.merged: "true" }
  - tool: pull_request_review_write
    when: { args.event: APPROVE }
    kind: approve
    ids: args.pullNumber
  - tool: pull_request_review_write
    kind: message
    ids: args.pullNumber
  - tool: [pull_request_read, issue_read]
    kind: read
  - tool: actions_run_trigger
    when: { args.method: "delete*" }
    kind: delete
  - tool: actions_run_trigger
    when: { args.method: "cancel*" }
    kind: cancel
  - tool: actions_run_trigger
    kind: run
  - tool: delete_repository
    kind: delete
    ids: args.repo
  - tool: create_gist
    kind: upload
