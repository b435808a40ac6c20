format: 1
id: GIT-06
when:
  trigger: git HEAD is detached
  signature: detached HEAD
do:
  directive: Make a branch with `git switch -c` before you commit
  because: A commit on no branch is not pushed, and is lost at the next checkout
check:
  when: before
  if: >-
    runs(args, 'git commit') && !runs(args, ['git switch', 'git checkout', 'git rebase'])
    && earlier.exists(c, runs(c.args, 'git')
    && like(c.result, ['*You are in*detached HEAD*', '*HEAD detached at*'])
    && !earlier.exists(d, d.position > c.position
    && runs(d.args, ['git switch', 'git checkout', 'git rebase'])))
  effect: deny
confidence: 0.75
status: active
promoted_at: "2026-12-25T00:00:00Z"
provenance:
  source_trajectory: tests/replay_git.jsonl
  extracted_by: tower-receipts
  extract_timestamp: "2026-12-25T00:00:00Z"
  extraction_pass: 1
  promotion_mode: builtin
tags: [git, commit, branch]
pack: git
