quo:
  test.nop
