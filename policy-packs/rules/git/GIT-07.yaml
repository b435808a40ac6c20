format: 1
id: GIT-07
when:
  trigger: a git merge, rebase or cherry-pick has conflicts
  signature: merge conflict
do:
  directive: Resolve each file and `git add` it before you commit or continue
  because: "`git commit -a` records the conflict markers as if they were code"
check:
  when: before
  if: >-
    runs(args, ['git commit', 'git * --continue'])
    && !runs(args, ['git add', 'git rm', 'git * --abort', 'git * --skip', 'git reset', 'git mergetool'])
    && earlier.exists(c, runs(c.args, 'git') && like(c.result, '*CONFLICT (*')
    && !earlier.exists(d, d.position > c.position
    && runs(d.args, ['git add', 'git rm', 'git * --abort', 'git * --skip', 'git reset', 'git mergetool'])))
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
tags: [git, merge, rebase, conflict]
pack: git
