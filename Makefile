# Every target sets up what it needs in .venv and build/, except the two for a GPU, which install nothing.
PYTHON ?= python3
ARGS ?=

# Without a GPU, only the targets that check the CUDA build wait for one.
ifeq ($(origin JAXOPS_CUDA),undefined)
export JAXOPS_CUDA := $(if $(shell command -v nvidia-smi),AUTO,OFF)
test-all test-cuda-build test-versions test-gpu-compiler test-install wheel: JAXOPS_CUDA := AUTO
endif

# A first look needs only the instruction set of this machine, which is a third of the build.
demo segment train: export JAXOPS_CPU ?= $(if $(wildcard build/package/libcpu_baseline.a),ALL,NATIVE)

BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --no-compile
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4
CORES := $(shell getconf _NPROCESSORS_ONLN)
# Packages are installed uncompiled, which is quicker as long as Python may cache what it imports.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(PATH):$(BIN)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(CORES)

.PHONY: demo segment train test test-all test-gpu-division test-cuda-build bench lint format package develop \
	host-cuda counted-cuda sanitize race-check clang-check mac-check nvcc-check wheel test-versions \
	test-gpu-compiler test-install release-check gpu-check gpu-bench

demo: package .venv/.demo
	$(BIN)/python -m examples.demo $(ARGS)

segment: package .venv/.segment
	$(BIN)/python -m examples.segment $(ARGS)

train: package .venv/.train
	$(BIN)/python -m examples.train $(ARGS)

# The tests' programs are so small that LLVM's optimiser would take longer than running them.
UNOPTIMISED = XLA_FLAGS="--xla_backend_optimization_level=0 $(QUICK_EMITTERS) $$XLA_FLAGS"
# XLA's older emitters compile sooner. jax 0.11.2 no longer knows this flag, and aborts on it.
QUICK_EMITTERS = --xla_cpu_use_fusion_emitters=false
test: package host-cuda .venv/.test
	$(UNOPTIMISED) $(PYTEST) --quick $(ARGS)

EXTRAS := $(addprefix .venv/.,test sass demo segment train bench)
# The contracts' programs are the smallest, and the families test the same lax forms optimised.
test-all: package host-cuda $(EXTRAS) .venv/.keras
	$(PYTEST) --ignore tests/contracts $(ARGS)
	$(UNOPTIMISED) $(PYTEST) tests/contracts $(ARGS)

DIVIDING = tests/detection tests/masks/test_decode.py tests/masks/test_paste.py \
	--ignore tests/detection/test_torchvision.py
# The kernels divide for themselves, so one kind of them is enough.
test-gpu-division: package host-cuda .venv/.test
	$(UNOPTIMISED) $(PYTEST) --gpu-division -m 'not cuda_on_host' tests/core/test_division.py $(DIVIDING) $(ARGS)

# The budgets of the benchmarks' workloads are exhaustive, and need the benchmarks' peers.
test-cuda-build: package counted-cuda .venv/.test .venv/.sass $(if $(findstring --quick,$(ARGS)),,.venv/.bench)
	$(PYTEST) tests/cuda_build $(ARGS)

bench: package .venv/.bench .venv/.train
	$(BIN)/python -m benchmarks $(ARGS)

NATIVE_SOURCES = $(shell find xla_ffi -name '*.h' -o -name '*.cc' -o -name '*.cu' -o -name '*.cuh')

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

format: .venv/.lint
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(NATIVE_SOURCES)

# Without isolation and in a lasting folder, so that a rebuild compiles only what changed. The
# build's progress shows only with --verbose. Once `make develop` has run, the install stays editable.
EDITABLE = $(if $(wildcard .venv/.editable),--config-settings=editable.rebuild=true \
	--config-settings=editable.verbose=false --editable)
package: .venv/.tools
	@echo "Building jaxops, with JAXOPS_CUDA=$(JAXOPS_CUDA)"
	@$(PIP) --verbose --no-build-isolation --no-deps --config-settings=build-dir=build/package $(EDITABLE) .

develop: $(EXTRAS)
	touch .venv/.editable
	$(MAKE) package

# $(1) names the folder, $(2) is JAXOPS_CHECK, $(3) has further options, and $(4) names targets.
define build_testing
	@$(BIN)/cmake -S xla_ffi/testing -B build/testing-$(1) -G Ninja --log-level=WARNING \
		-DJAXOPS_CHECK=$(2) -DPython_EXECUTABLE=$(BIN)/python $(3)
	@$(BIN)/cmake --build build/testing-$(1) $(if $(4),--target $(4))
endef

host-cuda: .venv/.tools
	$(call build_testing,host,host)

counted-cuda: .venv/.tools
	$(call build_testing,host,host,,cuda_counted)

CASES ?= 6000
SANITIZED_CPU ?= ALL
EMULATE_AVX512 ?= $(if $(shell grep -s avx512vl /proc/cpuinfo),OFF,$(if $(filter x86_64,$(shell uname -m)),ON,OFF))
sanitize: race-check
	$(call build_testing,thread,thread)
	setarch --addr-no-randomize build/testing-thread/parallel_check
	$(call build_testing,address,address,-DJAXOPS_CPU=$(SANITIZED_CPU) -DJAXOPS_EMULATE_AVX512=$(EMULATE_AVX512))
	printf '%s\n' 0 $$(($(CASES) / 2)) | xargs -P 2 -n 1 build/testing-address/kernel_check $$(($(CASES) / 2))

race-check: .venv/.tools
	$(call build_testing,host,host,,monitor_check race_check)
	build/testing-host/monitor_check
	printf '%s\n' 0 $$(($(CASES) / 2)) | xargs -P 2 -n 1 build/testing-host/race_check $$(($(CASES) / 2))

CLANG ?= clang++
clang-check: .venv/.tools
	$(call build_testing,clang,plain,-DCMAKE_CXX_COMPILER=$(CLANG) -DCMAKE_CXX_FLAGS=-stdlib=libc++)
	build/testing-clang/kernel_check $$(($(CASES) / 2))

mac-check: .venv/.cross
	scripts/mac-check $(BIN)/python

# Builds the CUDA module alone, for the oldest and the newest GPUs that nvcc 12 is given.
NVCC ?= nvcc
nvcc-check: .venv/.tools
	$(BIN)/cmake -S xla_ffi -B build/nvcc -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
		-DJAXOPS_CUDA=ON -DCMAKE_CUDA_COMPILER=$(NVCC) "-DJAXOPS_CUDA_ARCHITECTURES=52-virtual;90-real" \
		-DPython_EXECUTABLE=$(BIN)/python -Dnanobind_DIR=$$($(BIN)/python -m nanobind --cmake_dir)
	$(BIN)/cmake --build build/nvcc --target _cuda
	cd build/nvcc && $(BIN)/python -c 'import _cuda; print(len(_cuda.handlers), _cuda.probe(0))'

# With PYTHON 3.12 or later, the wheel is on the stable ABI and serves every later Python too.
wheel: .venv/.wheel
	rm -rf dist build/wheel/*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir build/wheel --config-settings=build-dir=build/wheel .
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl

# The wheel on the JAX releases after that of .venv. PYTHON must be 3.12 or later. A release can
# break a rule or a lowering, but not the source of a CUDA kernel.
JAX ?= 0.10.2 0.11.2 newest
test-versions: QUICK_EMITTERS =
test-versions: wheel host-cuda
	$(UNOPTIMISED) scripts/test-versions suite "$(PYTHON)" "$(JAX)" --quick -m 'not cuda_on_host' $(ARGS)

test-gpu-compiler: wheel host-cuda
	scripts/test-versions gpu-compiler "$(PYTHON)" "$(filter-out 0.10.%,$(JAX))" $(ARGS)

test-install: wheel
	scripts/test-install "$(PYTHON)" $(ARGS)

release-check:
	scripts/release-check

gpu-check gpu-bench:
	$(PYTHON) scripts/gpu_check.py $(@:gpu-%=%) $(ARGS)

# The oldest supported JAX, since what is built against its headers loads in all later ones.
.venv/.tools:
	@echo "Installing JAX and the build tools into .venv"
	@$(PYTHON) -m venv .venv
	@$(PIP) --quiet jax==0.10.1 jaxlib==0.10.1 scikit-build-core nanobind cmake ninja
	@touch $@

# OpenVINO is installed apart, since its only further dependency sends telemetry.
.venv/.bench: pyproject.toml .venv/.tools
	@echo "Installing the bench extra, and OpenVINO"
	@$(PIP) --quiet $$($(BIN)/python scripts/extra.py bench)
	@$(PIP) --quiet --no-deps openvino
	@touch $@

# One of pyproject.toml's extras.
.venv/.%: pyproject.toml .venv/.tools
	@echo "Installing the $* extra"
	@$(PIP) --quiet $$($(BIN)/python scripts/extra.py $*)
	@touch $@
