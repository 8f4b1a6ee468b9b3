PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TIMM_ENV ?= .venv-timm
MICROMAMBA ?= micromamba
CONDA_CREATE = $(MICROMAMBA) create --yes --quiet --override-channels --channel conda-forge --prefix
# What workers, samplers and agents import.
ON_3_10 := attribution backends data footprint hooks models schema sensors worker \
	$(addsuffix .py,__init__ atomic boot errors layers revision_imports version) \
	$(patsubst %,launch/%.py,agent ancestors launchers messages process slurm_step host_info) \
	$(patsubst %,launch/%.py,orphans output readers short_tmpdir)
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
# The longest comes first, so that the others run beside it.
QUICK_TESTS := tests/backends/test_sweep.py tests/unit tests/process
MINUTES ?= 20
RESULTS ?= gpu-results

.PHONY: run install docs tools test test-ci test-all lint bench timm-env bench-gpu

run: $(INSTALLED)
	$(BIN)/trainmark run

install: $(INSTALLED)

# What tests need from conda-forge. Without it, they skip.
tools: .tools/python310/installed .tools/openmpi5/installed .tools/mpich/installed

test: $(INSTALLED)
	$(PYTEST) -m "not slow" $(QUICK_TESTS)

# What CI runs after `make test`.
test-ci: $(INSTALLED)
	$(PYTEST) -m "not slow" $(addprefix --ignore=,$(QUICK_TESTS))

test-all: $(INSTALLED) $(if $(shell command -v $(MICROMAMBA)),tools)
	$(PYTEST)

# The table of options and the keywords' types, from the declarations. Tests fail while they are old.
docs: $(INSTALLED)
	$(BIN)/python tests/support/options_page.py
	$(BIN)/python tests/support/keyword_types.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-version 3.10 --follow-imports silent --no-warn-return-any \
		$(addprefix src/trainmark/,$(ON_3_10))
	$(BIN)/lint-imports

# ROWS="timm plain/jax/gpt2" runs only those. docs/performance.md explains the other variables.
switch = $(if $(filter-out 0,$(1)),$(2))
bench: $(INSTALLED)
	$(BIN)/python benchmarks/bench.py $(strip $(ROWS) --timm-env $(TIMM_ENV) \
		$(call switch,$(LONG),--long) $(call switch,$(RESUME),--resume) \
		$(call switch,$(LIST),--list) $(addprefix --revision ,$(REV)))

timm-env: $(TIMM_ENV)/installed

# It installs nothing, since a GPU machine may have no network.
GPU_PYTHON := $(or $(and $(filter file,$(origin PYTHON)),$(wildcard $(BIN)/python)),$(PYTHON))
bench-gpu:
	$(GPU_PYTHON) benchmarks/on_a_gpu.py --minutes $(MINUTES) --results $(RESULTS)

# The oldest Python of a worker, with the last JAX that was built for it.
.tools/python310/installed:
	$(CONDA_CREATE) "$(CURDIR)/$(@D)" python=3.10 pip
	$(@D)/bin/python -m pip install --quiet --no-compile jax==0.6.2 pillow
	touch $@

.tools/openmpi5/installed:
	$(CONDA_CREATE) "$(CURDIR)/$(@D)" openmpi=5
	touch $@

.tools/mpich/installed:
	$(CONDA_CREATE) "$(CURDIR)/$(@D)" mpich=5
	touch $@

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
