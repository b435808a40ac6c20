format: 1
id: GIT-02
when:
  trigger: using git push --force
do:
  directive: Use `--force-with-lease`, and never a bare `--force`
  because: A bare force discards commits that others pushed in the meantime
check:
  when: before
  if: >-
    runs(args, ['git push --force', 'git push -f', 'git push * +*'])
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
tags: [git, push, force]
pack: git
