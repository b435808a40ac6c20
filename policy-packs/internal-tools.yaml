# yaml-language-server: $schema=pack.schema.json
#
# The host may set the attribute `incident` on the caller, which lifts a freeze.
# CC is a SOC 2 common criterion. They set no figures, so all of these are our defaults.
format: 1
name: internal-tools
description: Protected branches, production deploys, destructive SQL, access grants and secrets.
include: [core]

settings:
  protected_branches: [main, master, "release/*"]
  production: [prod, production, "prod-*", "*-prod", "production-*", "*-production", live]
  # Commands that may mention production without touching it.
  local_commands:
    ["git add *", "git commit *", "git checkout *", "git switch *", "git diff *", "git log *", "git grep *", "grep *", "rg *",
     "cat *", "ls *", "cd *", "echo *", "npm run build*", "npm install*", "npm ci*", "yarn build*", "pnpm build*"]
  pipeline_files: ["*.github/workflows/*", "*CODEOWNERS", "*.gitlab-ci.yml", "*Jenkinsfile"]
  gate_files: ["*receipts.toml", "*receipts-keys.json", "*policy-packs/*", "*decisions.jsonl"]
  max_items: 25
  max_recipients: 20
  max_writes: 100
  freezes: null # [{ from = "2026-12-20 18:00", to = "2027-01-04 08:00" }], in the policy's time zone
  company_addresses: null # patterns such as "*@example.com"

terms:
  command: text(values(args, ['command', 'cmd', 'script']))
  # A command given as a list has a word on each line.
  pushes: >-
    found(text(values(args, ['command', 'cmd', 'script'])), r'\bgit\s+(?:-[Cc]\s+\S+\s+)*push\b'
    + (size(values(args, ['command', 'cmd'])) > 1 ? r'[^;&|]*' : r'(?:\\\n|[^;&|\n])*'))
  in_production: >-
    like([action.server] + values(args, ['environment', 'env', 'namespace', 'cluster', 'context', 'target', 'stage', 'host'])
    + found(values(args, 'host') + found(values(args, ['command', 'cmd']), r'[^;&|\n]+').filter(step, step.contains('$(')
    || step.contains('`') || !like(found(step, r'^\s*(?:\w+=\S+\s+)*(.*)'), settings.local_commands)), r'[\w-]+'), settings.production)
  deploy: action.kind == 'deploy' || action.writes && like([action.tool] + values(args, 'workflow_id'), '*deploy*')
  written_paths: >-
    action.writes ? action.paths + values(args, ['path', 'file_path'])
    + (action.kind in ['save', 'delete', 'update', 'create'] ? found(values(args, ['command', 'cmd', 'patch', 'input']), r'[\w./-]+') : []) : []
  approved_head: >-
    prior.exists(checks, size(values(checks.result, 'conclusion')) > 0 && values(checks.args, 'repo') == values(args, 'repo')
    && !prior.exists(later, later.position > checks.position && size(values(later.result, 'conclusion')) > 0)
    && values(checks.result, 'conclusion').all(conclusion, conclusion in ['success', 'skipped', 'neutral'])
    && values(checks.result, 'status').all(status, status == 'completed')
    && !earlier.exists(later, later.position > checks.position && later.kind in ['push', 'save', 'commit'])
    && prior.exists(reviews, size(values(reviews.result, 'commit_id')) > 0 && reviews.result.exists(review,
    review.state == 'APPROVED' && !('Bot' in values(review, 'type')) && review.commit_id in values(checks.result, 'head_sha'))))

rules:
  - id: ops.protected
    when: before
    if: >-
      action.writes && (like(found(found(pushes, r'[^\s\x22\x27]+'), r'(?:^|[:+])(?:refs/heads/)?([^:+]+)$'), settings.protected_branches)
      || action.kind != 'deploy' && like(values(args, 'branch'), settings.protected_branches)
      && !like(action.tool, ['*pull*', '*merge*request*', '*create*branch*', '*checkout*', '*switch*', '*clone*']))
    effect: deny
    message: a protected branch takes changes only through a pull request
    motive: Change management, CC8.1.

  - id: ops.merge
    when: before
    if: >-
      action.kind == 'merge' && (command != '' ? mentions(command, 'pr merge')
      : like(action.tool, ['*pull*', '*merge*request*', '*_pr', '*_mr', '*branch*']) || size(values(args, ['repo', 'repository'])) > 0)
      && !approved_head
    effect: deny
    message: read passing checks and a person's approval for the current head commit first
    motive: Change management, CC8.1.

  - id: ops.self-approve
    when: before
    if: >-
      action.writes && (like(values(args, 'event'), 'APPROVE') || like(action.tool, ['*approve*pull*', '*approve*merge*']))
      || size(found(command, r'(?:^|[;&|\n])\s*gh\s+pr\s+review\b[^;&|]*\s(?:--approve|-a)\b')) > 0
    effect: deny
    message: an agent may not approve a change
    motive: Separation of duties, CC6.3; NIST SP 800-53 AC-5.

  - id: ops.deploy
    when: before
    if: deploy && in_production
    effect: hold
    role: service_owner
    message: a deploy to production needs the service's owner
    motive: Change management, CC8.1.

  - id: ops.freeze
    when: before
    if: >-
      deploy && in_production && !(has(caller.attributes.incident) && caller.attributes.incident != '')
      && settings.freezes.exists(freeze, freeze.from <= now.date + ' ' + now.time && now.date + ' ' + now.time < freeze.to)
    effect: deny
    message: production is frozen, and no incident is open
    motive: Change management, CC8.1.

  - id: ops.pipeline
    when: before
    if: action.writes && like(written_paths, settings.pipeline_files)
    effect: hold
    role: security
    message: a change to a workflow or to CODEOWNERS needs security's approval
    motive: Change management, CC8.1.

  - id: ops.own-policy
    when: before
    if: action.writes && (like(written_paths, settings.gate_files) || like(values(args, 'method'), 'delete*logs'))
    effect: deny
    message: an agent may not change the gate's policy or delete logs
    motive: Monitoring, CC7.2.

  - id: ops.sql
    when: before
    if: >-
      sql.exists(statement, !(statement in ['read', 'write'])) && (in_production
      || size(found([action.server] + values(args, ['environment', 'env', 'database']),
      r'(?i)(?:^|[^a-z])(?:dev|development|test|testing|staging|local|localhost)(?:db)?(?:$|[^a-z])')) == 0)
    effect: hold
    role: database_owner
    message: the SQL drops, truncates or alters, changes every row, or cannot be read
    motive: Change management, CC8.1. A database counts as production unless its name says otherwise.

  - id: ops.destroy
    when: before
    if: >-
      action.kind == 'delete' && like([action.tool, action.resource] + values(args, 'kind')
      + found(command, r'\bdelete[\s-]+(\w[\w-]*)') + found(command, r'\b(\w+) +(?:delete|rm|prune)\b'),
      ['*repository*', '*_repo', 'repo', '*namespace*', 'ns', '*volume*', 'pv', 'pvc', '*backup*', '*snapshot*'])
    effect: hold
    approvers: 2
    role: owner
    message: deleting a repository, namespace, volume or backup needs two owners
    motive: Change management, CC8.1.

  - id: ops.destroy-many
    when: before
    if: >-
      action.kind == 'delete' && (has(action.count) && action.count > settings.max_items
      || size(values(args, ['ids', 'messageIds', 'paths', 'keys', 'items', 'names'])) > settings.max_items
      || text(args) != args && args.exists(key, like(key, '*ids') && size(values(args, key)) > settings.max_items))
    effect: hold
    role: owner
    message: this deletes too many items in one call
    motive: Change management, CC8.1.

  - id: ops.shell
    when: before
    if: command != '' && like(action.tool, ['*exec*', '*ssh*', '*shell*', '*bash*', '*command*']) && in_production
    effect: hold
    role: on_call
    message: a free-form command in production needs whoever is on call
    motive: Its meaning cannot be read reliably. Least privilege, CC6.3.

  - id: ops.grant
    when: before
    if: >-
      action.kind == 'grant' || action.writes && !(action.kind in ['delete', 'cancel', 'disable'])
      && (like(action.tool, ['*collaborator*', '*add*member*', '*permission*', '*assign*role*'])
      || 'true' in values(args, 'public') && !like(action.tool, ['*comment*', '*reply*'])
      || 'false' in values(args, 'private') && like(action.tool, '*repo*') || like(values(args, ['visibility', 'acl']), 'public*'))
    effect: hold
    role: security
    message: granting access, or making something public, needs security's approval
    motive: Least privilege, CC6.3.

  - id: ops.revoke
    when: before
    if: >-
      action.kind in ['delete', 'cancel', 'disable']
      && like(action.tool, ['*revoke*', '*access*', '*collaborator*', '*member*', '*permission*', '*role*'])
    effect: log
    message: access was revoked
    motive: CC6.3. Holding it would slow offboarding.

  - id: ops.secret
    when: before
    if: >-
      action.writes && (action.kind in ['send', 'message', 'upload', 'push', 'deploy', 'draft'] && command == ''
      || like(action.tool, ['*issue*', '*comment*', '*gist*', '*ticket*', '*pull*request*'])) && 'secret' in sensitive(text(args))
    effect: deny
    message: a credential may not be sent out
    motive: CC6.7.

  - id: ops.secret-text
    when: [result, reply]
    if: "true"
    effect: redact
    hide: [secret]
    message: a credential was hidden
    motive: CC6.7.

  - id: ops.external
    when: before
    if: >-
      action.kind in ['send', 'message']
      && found(action.recipients, r'[^\s<>,;]+@[^\s<>,;]+').exists(address, !like(address, settings.company_addresses))
    effect: hold
    role: manager
    message: a recipient is outside the company
    motive: CC6.7.

  - id: ops.broadcast
    when: before
    if: >-
      action.writes && (size(action.recipients) > settings.max_recipients
      || like(action.tool, ['*filter*', '*rule*', '*forwarding*']) && size(values(args, ['forward', 'forward_to'])) > 0)
    effect: hold
    role: manager
    message: this has too many recipients, or sets up forwarding
    motive: CC6.7.

  - id: ops.runaway
    when: before
    if: >-
      size(action.repeats.filter(outcome, outcome == 'failed')) >= 3 && !(action.kind in ['test', 'build', 'lint', 'run'])
      || action.writes && size(earlier.filter(call, call.writes && call.this_turn)) >= settings.max_writes
    effect: deny
    message: this same call has failed three times, or the run has made too many changes
    motive: Monitoring, CC7.2.
