# A failure with `failhard` ends the run. The master's setting `failhard: true` does so for every state.
before:
  test.nop

breaks:
  test.fail_without_changes:
    - failhard: true

never:
  test.nop
