site_name: dnsb
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: mkdocs
  # It would load its highlighter from another site.
  highlightjs: false
nav:
  - Home: index.md
  - Start:
      - Salt: start/salt.md
      - Puppet: start/puppet.md
      - DNS: start/dns.md
  - Concepts: concepts.md
  - Guides:
      - Write checks and run tests: guides/checks.md
      - Run the tests that you have: guides/verify.md
      - Test variants and upgrades: guides/matrix.md
      - Orchestrate, reboot and cut: guides/steps.md
      - Come from Kitchen or Litmus: guides/from-kitchen.md
      - Run a lab, and follow your edits: guides/running.md
      - Watch a lab in the browser: guides/ui.md
      - Compile every role on every platform: guides/compile.md
      - See what a branch changes: guides/diff.md
      - Test Salt code: guides/salt.md
      - Explain the order of Salt states: guides/salt-order.md
      - Test Puppet code: guides/puppet.md
      - Make nodes behave like hosts: guides/hosts.md
      - Describe DNS servers and zones: guides/dns.md
      - Sign zones: guides/dnssec.md
      - Start from your DNS files: guides/existing-dns.md
      - Review a zone's pull request: guides/zone-review.md
      - Prove a DNS migration: guides/migration.md
      - Use your own DNS config: guides/own-config.md
      - Ask a lab's DNS: guides/asking.md
      - Try DNS experiments: guides/experiments.md
      - Script a DNS server: guides/scripted.md
      - Delay links, add IPv6, shift clocks: guides/networks.md
      - Route between subnets: guides/subnets.md
      - Seal a lab: guides/isolation.md
      - Keep secrets out of reports: guides/secrets.md
      - Work behind a proxy, or in a container: guides/workplace.md
      - Spread a lab over machines: guides/machines.md
      - Shape a lab with Python: guides/scripts.md
      - Write a plugin: plugins.md
      - Come from DNSB: guides/from-dnsb.md
  - Troubleshooting: troubleshooting.md
  - Reference:
      - Keys: reference/keys.md
      - The lab file: reference/lab-file.md
      - Commands: reference/commands.md
      - The command line and Python: reference/command-line.md
      - Events: reference/events.md
      - The API of dnsb ui: reference/ui-api.md
      - The output: reference/output.md
      - Engines: reference/engines.md
  - Internals:
      - Architecture: architecture.md
      - Speed and limits: performance.md
