# Included files run first, depth first: quo, bar, qux, baz, foo.
include:
  - bar
  - baz

foo:
  test.nop
