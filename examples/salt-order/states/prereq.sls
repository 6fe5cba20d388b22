# A state with `prereq` runs before the state that it names, and only if that one is about to change.
upgrade:
  file.managed:
    - name: /etc/app-version
    - contents: '2'
    - prereq_in:
      - test: back-up

drain:
  test.succeed_with_changes:
    - prereq:
      - file: upgrade

back-up:
  test.succeed_with_changes
