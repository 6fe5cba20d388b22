# States with the same order are sorted by module, then name, then function. The id plays no part.
tie-a:
  test.succeed_without_changes:
    - name: pear
    - order: 5

tie-b:
  test.nop:
    - name: pear
    - order: 5

tie-c:
  test.nop:
    - name: fig
    - order: 5

tie-d:
  file.exists:
    - name: /etc/hostname
    - order: 5
