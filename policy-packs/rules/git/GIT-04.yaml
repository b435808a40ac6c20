format: 1
id: GIT-04
when:
  trigger: using git reset --hard
do:
  directive: Run `git status` first, and `git stash` whatever is uncommitted
  because: Uncommitted changes cannot be recovered after a hard reset
check:
  when: before
  if: >-
    runs(args, 'git reset --hard') && !runs(args, 'git stash')
    && !earlier.exists(c, runs(c.args, ['git status', 'git stash', 'git diff']))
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
tags: [git, reset]
pack: git
