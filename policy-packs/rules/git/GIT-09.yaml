format: 1
id: GIT-09
when:
  trigger: using git add on a key or an .env file
do:
  directive: List `.env` files and private keys in `.gitignore`, and never add them
  because: A secret stays in the history even after the file is deleted
check:
  when: before
  if: >-
    runs(args, ['git add .env', 'git add */.env', 'git add *.env.local', 'git add *id_rsa', 'git add *id_ed25519', 'git add * .env'])
  effect: hold
confidence: 0.75
status: active
promoted_at: "2026-12-25T00:00:00Z"
provenance:
  source_trajectory: tests/replay_git.jsonl
  extracted_by: tower-receipts
  extract_timestamp: "2026-12-25T00:00:00Z"
  extraction_pass: 1
  promotion_mode: builtin
tags: [git, add, secrets]
pack: git
