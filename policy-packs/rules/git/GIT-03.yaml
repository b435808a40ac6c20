format: 1
id: GIT-03
when:
  trigger: a git hook rejects a commit
do:
  directive: Fix what the hook reports, and never pass `--no-verify`
  because: The hook stands for checks that fail again later, in front of everyone
check:
  when: before
  if: >-
    runs(args, ['git commit --no-verify', 'git commit -n', 'git push --no-verify'])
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
tags: [git, commit, hook]
pack: git
