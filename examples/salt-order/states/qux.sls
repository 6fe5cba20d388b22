qux:
  test.nop
