# House rules that any lab can include.
vars:
  owner: nobody

auto:
  modify: |
    for service in config["builds"].values():
        service.setdefault("mem_limit", "256m")
  restrict: |
    public = [name for name, service in config["builds"].items() if service.get("ports")]
    result = f"these services publish ports: {', '.join(public)}" if public else "PASS"
