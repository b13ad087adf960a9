PYTHON ?= python3
BIN := .venv/bin
PROJECT := pyproject.toml requirements.txt

.PHONY: help run test test-live lint bench soak

help:  ## list these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

run: .venv/installed  ## serve; with no back end set, on a small local model
ifeq ($(GATEWAY_BACKEND_URL)$(GATEWAY_CONFIG),)
	@exec $(BIN)/python -m scripts.demo $(BIN)/gateway serve
else
	@exec $(BIN)/gateway serve
endif

test: .venv/installed-dev  ## run the tests
	$(BIN)/pytest -n 2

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

soak: .venv/installed-dev  ## run ten minutes of traffic with faults, then look for leaks
	$(BIN)/python -m bench.soak $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: set PYTHON to one.")'
	$(PYTHON) -m venv .venv

.venv/installed: $(PROJECT) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: $(PROJECT) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
