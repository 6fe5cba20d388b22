# Salt 3007 runs requisites in the order of the list. Salt 3008 runs them in their own order.
needs-both:
  test.nop:
    - require:
      - test: late
      - test: early

early:
  test.nop

late:
  test.nop
