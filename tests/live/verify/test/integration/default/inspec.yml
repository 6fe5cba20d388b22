name: default
supports:
  - platform-name: debian
depends:
  - name: share
    path: test/integration/share
inputs:
  - {name: declared, value: {port: 80}}
  - {name: given, value: old}
  - {name: colour, value: blue, profile: share}
