name: share
inputs:
  - {name: colour, value: red}
