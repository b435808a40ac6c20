# yaml-language-server: $schema=pack.schema.json
format: 1
name: always
description: What the call gate enforces even with no pack.

settings:
  # Kinds of call that are safe to repeat.
  repeatable: [test, build, lint, run, save]

rules:
  - id: core.repeat
    when: before
    if: action.writes && 'unknown' in action.repeats && !(action.kind in settings.repeatable)
    effect: hold
    message: an identical call has no known outcome, so it may already have happened
    motive: A timeout is not a failure. Settle or void the first receipt before trying again.
