PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TIMM_ENV ?= .venv-timm
BENCHMARKS ?= "against_timm.py $(TIMM_ENV)/bin/python" against_plain_scripts.py harness_cost.py \
	controller_cost.py input_pipelines.py scaling.py sampling_cost.py large_store.py ab_verdicts.py

.PHONY: run install test test-all lint bench bench-gpu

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

# Every script runs, also after one has missed its target.
bench: $(INSTALLED) $(TIMM_ENV)/installed
	@missed=0; for script in $(BENCHMARKS); do \
		echo "== $$script"; $(BIN)/python benchmarks/$$script || missed=1; \
	done; exit $$missed

bench-gpu: $(INSTALLED) $(TIMM_ENV)/installed
	$(BIN)/python benchmarks/on_a_gpu.py $(TIMM_ENV)/bin/python

# Apart, because torchvision needs its own build of PyTorch. It takes about 6 GB.
$(TIMM_ENV)/installed: benchmarks/timm-requirements.txt
	$(PYTHON) -m venv $(TIMM_ENV)
	$(TIMM_ENV)/bin/python -m pip install --requirement $<
	touch $@

# pip compiles no editable install, and under PYTHONDONTWRITEBYTECODE every worker would do it anew.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "trainmark needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[cpu,dev]"
	$(BIN)/python -m compileall -q src
	touch $@
