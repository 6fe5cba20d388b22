version: 5
defaults: {datadir: data, data_hash: yaml_data}
hierarchy:
  - {name: The node's own data, path: "nodes/%{trusted.certname}.yaml"}
  - {name: Common data, path: common.yaml}
