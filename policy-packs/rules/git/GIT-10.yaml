format: 1
id: GIT-10
when:
  trigger: force-deleting a git branch
do:
  directive: Try `git branch -d` first, which refuses to delete unmerged work
  because: A forced deletion drops commits that exist nowhere else
check:
  when: before
  if: >-
    runs(args, 'git branch -D')
    && !earlier.exists(c, runs(c.args, ['git branch -d', 'git branch --merged', 'git log']))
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
tags: [git, branch, delete]
pack: git
