PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# Image builds reach packages as this host does: on its network, and trusting what its pip trusts.
export DNSB_BUILD_NETWORK ?= host
export DNSB_CA_BUNDLE ?= $(or $(PIP_CERT),$(REQUESTS_CA_BUNDLE),$(SSL_CERT_FILE))

.PHONY: demo install lint docs reference test test-full test-newest test-lowest bench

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

docs: install
	$(BIN)/mkdocs build --strict

reference: install
	$(BIN)/python scripts/reference.py

# A file's tests share their labs, so each file goes to one worker. tests/live/conftest.py sets their order.
test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

test-full: install test-lowest
	$(BIN)/pytest -m '' $(PYTEST_ARGS)

UNIT_TESTS := -m pytest -q -p no:cacheprovider --numprocesses 2 --dist loadfile -m 'not live and not full' $(PYTEST_ARGS)

test-newest:
	$(or $(NEWEST_PYTHON),$(error name the newest Python: make test-newest NEWEST_PYTHON=PATH)) -m venv --clear .venvs/newest
	.venvs/newest/bin/pip install --quiet --editable '.[dev]'
	.venvs/newest/bin/python $(UNIT_TESTS)

test-lowest:
	$(PYTHON) -m venv --clear .venvs/lowest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml >.venvs/lowest/pins.txt
	.venvs/lowest/bin/pip install --quiet --constraint .venvs/lowest/pins.txt --editable '.[dev]'
	.venvs/lowest/bin/python $(UNIT_TESTS)

bench: install
	$(BIN)/python benchmarks/build.py
