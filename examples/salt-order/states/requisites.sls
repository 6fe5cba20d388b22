# A requisite pulls a state forward, even one with a later `order`. An `_in` form says it from the other side.
app:
  test.nop:
    - require:
      - test: schema

bystander:
  test.nop

schema:
  test.nop:
    - require:
      - test: storage

storage:
  test.nop:
    - order: 15000

settings:
  test.nop:
    - watch_in:
      - test: app

account:
  test.nop:
    - require_in:
      - test: app
