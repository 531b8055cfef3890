PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= targets
FUZZ_SECONDS ?= 60
FUZZ ?= headers streams dialects otlp span_files exports agent_logs agent_databases journal recordings messages \
	content searches case_files evaluator_files alert_files settings_files questions feedback judges sign_ins status_lines \
	parquet_files backups

.PHONY: demo test lint bench docs fuzz mutants windows

demo: $(VENV)/installed-base
	@$(BIN)/spanbook demo

# Many tests start a Python. Where it may not cache bytecode, as in many containers, each would compile the package.
test: $(VENV)/installed-test
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-bench
	set -e; for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py $(ARGS); done

fuzz: $(VENV)/installed-fuzz
	set -e; for name in $(FUZZ); do \
		mkdir -p build/fuzz/$$name; \
		PYTHONPATH=tests nice $(BIN)/python -m fuzz $$name -max_total_time=$(FUZZ_SECONDS) \
			-artifact_prefix=build/fuzz/ build/fuzz/$$name; \
	done

mutants: $(VENV)/installed-test
	$(BIN)/python tests/mutants.py

windows: $(VENV)/installed-base
	PYTHON=$(BIN)/python tests/windows/under_wine.sh

# The pages that are made from the code. Tests say when they are out of date.
docs: $(VENV)/installed-base
	$(BIN)/python docs/make_reference.py > docs/reference.md
	$(BIN)/spanbook diagnose --schema > docs/diagnosis.schema.json

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

# One stamp for each extra in pyproject.toml.
$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
