format: 1
id: GIT-01
when:
  trigger: git push is rejected as non-fast-forward
  signature: non-fast-forward
do:
  directive: Run `git pull --rebase`, resolve what conflicts, and then push again
  because: The remote has commits that this branch lacks, so the same push fails again
check:
  when: before
  if: >-
    runs(args, 'git push')
    && !runs(args, ['git pull', 'git rebase', 'git merge', 'git push --force-with-lease'])
    && earlier.exists(c, c.outcome == 'failed' && like(c.result, ['*non-fast-forward*', '*(fetch first)*'])
    && !earlier.exists(d, d.position > c.position && d.outcome == 'success'
    && runs(d.args, ['git pull', 'git rebase', 'git merge', 'git push --force-with-lease', 'git push'])))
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
tags: [git, push, rebase]
pack: git
