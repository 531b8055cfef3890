PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/installed-base
	@$(BIN)/spanbook demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/sdk.py
	$(BIN)/python benchmarks/store.py
	$(BIN)/python benchmarks/collector.py
	$(BIN)/python benchmarks/releases.py
	$(BIN)/python benchmarks/wire.py
	$(BIN)/python benchmarks/replay.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each extra in pyproject.toml.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
