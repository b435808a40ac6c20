format: 1
id: GIT-08
when:
  trigger: git push finds no upstream branch
  signature: no upstream branch
do:
  directive: Push with `git push --set-upstream origin HEAD`
  because: A bare push has nowhere to go until the branch has an upstream
check:
  when: before
  if: >-
    runs(args, 'git push')
    && !runs(args, ['git push *', 'git config', 'git branch', 'git switch', 'git checkout'])
    && earlier.exists(c, c.outcome == 'failed' && like(c.result, '*has no upstream branch*')
    && !earlier.exists(d, d.position > c.position && d.outcome == 'success'
    && runs(d.args, ['git push *', 'git config', 'git branch', 'git switch', 'git checkout', 'git push'])))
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
tags: [git, push, upstream]
pack: git
