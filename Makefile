PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

export PATH := $(BIN):$(PATH)
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20

.PHONY: demo test lint bench node

demo: $(VENV)/.dev
	$(BIN)/esm run --send Orders=examples/traffic/orders.jsonl \
	  --send Clicks=examples/traffic/clicks.jsonl

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.lint
	$(BIN)/python -m benchmarks

$(VENV)/.dev: pyproject.toml | node
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

$(VENV)/.lint: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev,lint]'
	touch $@

node:
	@command -v node >/dev/null || { \
	  echo 'AWS CDK needs Node.js, and there is no `node` on the PATH.' \
	    'Install Node.js 22 or later from https://nodejs.org, then try again.' >&2; exit 1; }
