# Each target sets up what it needs in .venv, from Python and a C compiler alone.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

RUN :=

# Any report ends the process. Python is not instrumented, so the runtime is preloaded, along with
# the C++ library that it needs for SciPy's exceptions. The tests look for leaks themselves.
SANITIZER_FLAGS := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZER_RUN = PYTHONMALLOC=malloc UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0 \
	LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so):libstdc++.so.6

.PHONY: demo test sanitize packaging wheels windows aarch64 macos lint docs bench bridges clean

demo: $(VENV)/.sparsekit
	$(BIN)/python docs/demo.py $(if $(FILE),"$(FILE)")

test: $(VENV)/.sparsekit $(VENV)/.group-test
	$(RUN) $(BIN)/python -m pytest $(ARGS)

# The tests, on kernels built with GCC's AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize:
	$(MAKE) test VENV=$(VENV)-sanitize CFLAGS="$(SANITIZER_FLAGS)" RUN="$(SANITIZER_RUN)" \
		ARGS="--capture=sys $(ARGS)"

# Installs from an sdist and from a git URL. Both hold only what is committed.
packaging: $(VENV)/.group-build
	$(BIN)/python .ci/check_packaging.py

# A manylinux wheel in dist/, tried where there is no compiler.
wheels: $(VENV)/.group-build $(VENV)/.group-wheels
	$(BIN)/python .ci/build_manylinux.py

# Cross builds. The tests run under Wine and under QEMU; for macOS there is only the build.
windows aarch64 macos: $(VENV)/.group-build
	$(BIN)/python .ci/cross.py $@ $(ARGS)

macos: $(VENV)/.group-macos

lint: $(VENV)/.group-build $(VENV)/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint sparsekit
	$(BIN)/mypy

docs: $(VENV)/.sparsekit $(VENV)/.group-docs
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

bench: $(VENV)/.sparsekit $(VENV)/.group-bench
	$(BIN)/python -m benchmarks $(ARGS)

# Adds PyTorch and Dask, whose tests `make test` skips without them.
bridges: $(VENV)/.group-bridges

clean:
	rm -rf $(VENV) $(VENV)-sanitize build dist docs/_build docs/gallery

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
		--config-settings build-dir=$(VENV)/build --config-settings setup-args=-Dstrip=false
	touch $@

.PRECIOUS: $(VENV)/.group-%
