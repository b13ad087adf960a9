PYTHON ?= python3
BIN := .venv/bin
PROJECT := pyproject.toml requirements.txt
# Between them, these use every library.
LOWEST_TESTS := $(addprefix tests/,config documents privacy accounts/test_storage.py accounts/test_limits.py \
	apis/test_structured_output.py relay/test_routing_by_need.py web/test_attribution.py \
	cli/test_accounts.py relay/test_transport.py web/test_messages.py web/test_console.py web/test_metrics.py \
	web/test_openapi.py $(addprefix deploy/test_,connections.py gunicorn.py reload.py shutdown.py start.py))

.PHONY: help run test test-lowest test-live lint bench soak

help:  ## list these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

run: .venv/installed  ## serve; with no back end set, on a small local model
ifeq ($(GATEWAY_BACKEND_URL)$(GATEWAY_CONFIG),)
	@exec $(BIN)/python -m scripts.demo $(BIN)/gateway serve
else
	@exec $(BIN)/gateway serve
endif

test: .venv/installed-dev  ## run the tests
	$(BIN)/pytest -n 2

test-lowest: .venv-lowest/installed  ## run a part of the tests on the oldest libraries that are allowed
	.venv-lowest/bin/pytest -n 2 $(LOWEST_TESTS)

test-live: .venv/installed-dev  ## run the tests that need the real Claude Code, Codex, llama.cpp and Ollama
	$(BIN)/python -m scripts.live_tools
	$(BIN)/pytest -m live

lint: .venv/installed-dev  ## check style, types and imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev  ## measure speed; ARGS=--help lists the options
	$(BIN)/python -m bench $(ARGS)

soak: .venv/installed-dev  ## run ten minutes of traffic with faults and a hostile tenant
	$(BIN)/python -m bench.soak $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: set PYTHON to one.")'
	$(PYTHON) -m venv .venv

.venv/installed: $(PROJECT) | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	@touch $@

.venv/installed-dev: $(PROJECT) | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt --editable '.[dev]'
	@touch $@ .venv/installed

.venv-lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) -m scripts.lowest_versions > .venv-lowest/versions.txt
	.venv-lowest/bin/pip install --quiet --requirement .venv-lowest/versions.txt --editable '.[dev]'
	@touch $@
