base:
  tour:
    - foo
    - definition
    - flags
    - ties
    - web
    - requisites
    - prereq
  unordered:
    - definition
