# Every target sets up what it needs in .venv and build/, except gpu-check, which installs nothing.
PYTHON ?= python3
ARGS ?=

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(PATH):$(BIN)

.PHONY: demo train test bench lint format sanitize test-versions test-install gpu-check package host-cuda

demo: package .venv/.demo
	$(BIN)/python -m examples.demo $(ARGS)

train: package .venv/.train
	$(BIN)/python -m examples.train_masks $(ARGS)

test: package host-cuda $(addprefix .venv/.,test sass demo train bench)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

bench: package .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

NATIVE_SOURCES = $(shell find xla_ffi -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: .venv/.lint
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

# $(1) names the folder, and $(2) the sanitizer.
define build_testing
	$(BIN)/cmake -S xla_ffi/testing -B build/testing-$(1) -G Ninja --log-level=WARNING \
		-DJAXOPS_SANITIZE=$(2) -DPython_EXECUTABLE=$(BIN)/python
	$(BIN)/cmake --build build/testing-$(1) --parallel $$(getconf _NPROCESSORS_ONLN) -- --quiet
endef

host-cuda: .venv/.tools
	$(call build_testing,host,)

CASES ?= 6000
sanitize: .venv/.tools
	$(call build_testing,thread,thread)
	setarch --addr-no-randomize build/testing-thread/parallel_check
	$(call build_testing,address,address)
	build/testing-address/pages_check
	build/testing-address/kernel_check $(CASES)

# One wheel on several JAX releases. PYTHON must be 3.12 or later.
JAX ?= jax==0.10.2 jax==0.11.2 jax
test-versions: host-cuda
	scripts/test-versions "$(PYTHON)" "$(JAX)" $(ARGS)

test-install:
	scripts/test-install "$(PYTHON)"

gpu-check:
	scripts/gpu-check "$(PYTHON)" $(ARGS)

# Without isolation and in a lasting folder, so that a rebuild compiles only what changed.
package: .venv/.tools
	@echo "Building jaxops. The first build takes a few minutes."
	$(PIP) --no-build-isolation --no-deps --config-settings=build-dir=build/package .

# The oldest supported JAX, since what is built against its headers loads in all later ones.
.venv/.tools:
	$(PYTHON) -m venv .venv
	$(PIP) jax==0.10.2 jaxlib==0.10.2 scikit-build-core nanobind cmake ninja
	touch $@

# One of pyproject.toml's extras.
.venv/.%: pyproject.toml .venv/.tools
	$(PIP) $$($(BIN)/python scripts/extra.py $*)
	touch $@
