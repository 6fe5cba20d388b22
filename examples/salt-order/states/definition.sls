# States run from the top of the file down.
zebra:
  test.nop

apple:
  test.nop

mango:
  test.nop
