note-the-release:
  local.file.write:
    - tgt: db
    - arg: [/var/log/deployed, {{ (data["id"] ~ " has " ~ data["data"]["release"]) | tojson }}]
