include:
  - quo

bar:
  test.nop
