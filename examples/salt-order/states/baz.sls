include:
  - qux

baz:
  test.nop
