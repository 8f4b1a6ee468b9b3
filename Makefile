PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run install test test-all lint bench

run: $(INSTALLED)
	$(BIN)/trainmark run

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-all: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python benchmarks/controller_cost.py
	$(BIN)/python benchmarks/against_plain_scripts.py
	$(BIN)/python benchmarks/input_pipelines.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/sampling_cost.py
	$(BIN)/python benchmarks/large_store.py
	$(BIN)/python benchmarks/ab_verdicts.py

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trainmark needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[cpu,dev]"
	touch $@
