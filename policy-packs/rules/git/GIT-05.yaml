format: 1
id: GIT-05
when:
  trigger: using git clean
do:
  directive: Do a dry run with `git clean -n` first, and read what it would remove
  because: Untracked files, such as local settings, are gone for good
check:
  when: before
  if: >-
    runs(args, ['git clean -f', 'git clean --force']) && !runs(args, ['git clean -n', 'git clean --dry-run'])
    && !earlier.exists(c, runs(c.args, ['git clean -n', 'git clean --dry-run']))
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
tags: [git, clean]
pack: git
