# Each target sets up what it needs in .venv, from Python and a C compiler alone.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint docs bench bridges clean

demo: $(VENV)/.sparsekit
	$(BIN)/python docs/demo.py $(if $(FILE),"$(FILE)")

test: $(VENV)/.sparsekit $(VENV)/.group-test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.group-build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint sparsekit/_kernels/*.pyx sparsekit/_kernels/*.pxd
	$(BIN)/mypy

docs: $(VENV)/.sparsekit $(VENV)/.group-docs
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

bench: $(VENV)/.sparsekit $(VENV)/.group-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Adds PyTorch and Dask, whose tests `make test` skips without them.
bridges: $(VENV)/.group-bridges

clean:
	rm -rf $(VENV) build docs/_build

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

$(VENV)/.group-%: pyproject.toml $(VENV)/.pip
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# An editable install rebuilds changed kernels when it is imported.
$(VENV)/.sparsekit: $(VENV)/.group-build
	$(BIN)/python -m pip install --quiet --no-build-isolation --editable . \
		--config-settings build-dir=$(VENV)/build
	touch $@

.PRECIOUS: $(VENV)/.group-%
