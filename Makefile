PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# Image builds reach packages as this host does: on its network, and trusting what its pip trusts.
export DNSB_BUILD_NETWORK ?= host
export DNSB_CA_BUNDLE ?= $(or $(PIP_CERT),$(REQUESTS_CA_BUNDLE),$(SSL_CERT_FILE))

.PHONY: demo install lint test test-full bench

demo: install
	@scripts/demo

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dnsb needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install
	$(BIN)/pytest $(PYTEST_ARGS)

test-full: install
	$(BIN)/pytest -m '' $(PYTEST_ARGS)

bench: install
	$(BIN)/python benchmarks/build.py
