# The order flag beats definition order. States without one are numbered from 10000.
at-last:
  test.nop:
    - order: last

at-minus-1:
  test.nop:
    - order: -1

at-minus-2:
  test.nop:
    - order: -2

at-20000:
  test.nop:
    - order: 20000

unflagged:
  test.nop

at-1:
  test.nop:
    - order: 1

at-first:
  test.nop:
    - order: first
