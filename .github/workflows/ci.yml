name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests run earlier releases, which they take from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        id: newest
        with:
          python-version: "3.x"
          update-environment: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Lint and test
        # As root, which installing packages and making the base images need.
        run: sudo env "PATH=$PATH" CI=true "NEWEST_PYTHON=${{ steps.newest.outputs.python-path }}" .ci/run
