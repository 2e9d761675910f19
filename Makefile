# Every target does its own set-up on a fresh Debian or Ubuntu machine.

# Empty: the first of scripts/demo.sh's models that the hub serves.
MODEL ?=
CMAKE_FLAGS ?= -DLONGSKIM_WERROR=OFF
# ON compiles each folder as one file, which is quickest from nothing. OFF is quickest after an edit.
UNITY ?= ON
# For build/ alone. The default undoes what .ci/run and `make check-all` leave there.
RELEASE_FLAGS ?= -ULONGSKIM_CUDA_ARCHITECTURES
JOBS ?= $(shell nproc)
# Left to `make check-all`: whole models on the reference kernels, full-size tables, and most
# same-bits, cache, tracing and emulated cases.
SLOW_UNDER_SANITIZERS := Golden.*_reference|^Presets[.]|ModelsInDepth|OnAmpere|$\
  ReadBySeveralThreads|TenTurns.*(_0|v4_pro|v3_2|kimi_k2|kimi_k3_4|llama|ling_3)|$\
  AnEditRecomputes|AfterADraft|TwoToThe31|Caching.*qwen3|Tracing.*(v4_|glm)|LongestResident|$\
  FiftySideRequests|StaysPrivateAndWithin|OutgrowMemoryTakeTurns|OrdersALongRunOfMarks|$\
  SameBits.*(_exact|avx512|deepseek_v[34]_[2fp]|kimi_k2|kimi_k3_[an]|kimi_linear|llama|qwen3|glm|$\
  ling_3)
WITH_THREADS := Scheduling.*:CacheTest.*:Caching.*:ExpertCache.*:StreamedRequests.*
SANITIZED_COMMANDS := $(foreach name,bad_checkpoints run serve,tests/cli/test_$(name).py)
FUZZ_TARGETS ?= $(notdir $(wildcard tests/fuzz/corpus/*))
FUZZ_SECONDS ?= 600
PYTHON := .venv/bin/python

.PHONY: all demo programs test lint format sanitize check-all clean configure venv oracles linters
.PHONY: benchmarks wheel mpi browser gpu-programs gpu-check slow-tests slow-sanitize races
.PHONY: fuzz soak

all: configure
	cmake --build --preset release -j $(JOBS) --target longskim

demo: all
	scripts/demo.sh "$(MODEL)"

programs: configure venv
	cmake --preset release -DPython_EXECUTABLE=$(abspath $(PYTHON))
	cmake --build --preset release -j $(JOBS)

benchmarks: configure
	cmake --build --preset release -j $(JOBS) --target longskim benchmarks/all

wheel: configure venv
	scripts/install-python-packages.sh wheel
	scripts/build-wheel.sh

test: mpi programs
	ctest --test-dir build -j $(JOBS) --output-on-failure --no-tests=error
	$(PYTHON) -m pytest -m "not slow"

lint: configure linters
	cmake --preset lint $(CMAKE_FLAGS) -DPython_EXECUTABLE=$(abspath $(PYTHON))
	scripts/lint.sh

format: linters
	git ls-files -z -co --exclude-standard '*.cc' '*.h' '*.cu' '*.cuh' | \
	  xargs -0 clang-format-14 -i
	.venv/bin/ruff format

sanitize: configure venv
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build --preset sanitize -j $(JOBS)
	ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure --no-tests=error \
	  -E '$(SLOW_UNDER_SANITIZERS)'
	$(PYTHON) -m pytest $(SANITIZED_COMMANDS) --build=build/sanitize -m "not heavy"

# What CI runs, and the checks that are too slow for it. It builds for three kinds of GPU, and
# compiles each source on its own, which shows missing includes and unused names.
check-all:
	.ci/run
	$(MAKE) programs benchmarks CMAKE_FLAGS=-DLONGSKIM_WERROR=ON UNITY=OFF \
	  RELEASE_FLAGS="'-DLONGSKIM_CUDA_ARCHITECTURES=80;90;120'"
	$(MAKE) -j 2 --output-sync=line slow-tests slow-sanitize
	$(MAKE) races wheel
	scripts/test-neon.sh --gtest_brief=1

# The next three are parts of check-all, and use what it has built.
slow-tests: browser
	$(PYTHON) -m pytest -m slow
	$(PYTHON) -m pytest --build=build/sanitize -m "not heavy and not slow" \
	  tests/cli/test_download_*.py \
	  $(foreach name,bench_and_synth fixtures render serve_constraints,tests/cli/test_$(name).py)

slow-sanitize:
	ctest --test-dir build/sanitize -j $(JOBS) --output-on-failure -R '$(SLOW_UNDER_SANITIZERS)'

races:
	cmake --preset threads
	cmake --build --preset threads -j $(JOBS) --target base_test kernels_test engine_test longskim
	build/threads/tests/base_test --gtest_brief=1
	build/threads/tests/kernels_test --gtest_brief=1
	build/threads/tests/engine_test --gtest_brief=1 --gtest_filter='$(WITH_THREADS)'
	$(PYTHON) -m pytest tests/cli/test_serve.py --build=build/threads -m "not heavy"

fuzz: configure
	scripts/install-packages.sh fuzz
	cmake --preset fuzz
	cmake --build --preset fuzz -j $(JOBS) --target fuzzer
	printf '%s\n' $(FUZZ_TARGETS) | xargs -P $(JOBS) -I {} scripts/fuzz.sh {} $(FUZZ_SECONDS)

soak: all
	scripts/install-packages.sh python
	python3 benchmarks/soak.py

# For a machine with no compiler, copy this checkout there with build/gpu-check in it.
gpu-programs: benchmarks
	cmake --build --preset release -j $(JOBS) --target longskim_cuda tests/cuda/all
	scripts/gather-gpu-programs.sh

gpu-check: $(if $(wildcard build/gpu-check),,gpu-programs)
	scripts/gpu-check.sh

# PyTorch and transformers, which some tests compare against. They are gigabytes, so `make test`
# skips those tests until this has been run.
oracles: venv
	scripts/install-python-packages.sh oracles

# Open MPI, for several machines. The next build then includes the module.
mpi:
	scripts/install-packages.sh mpi

# Chromium, for the test of the web page.
browser: venv
	scripts/install-packages.sh browser
	scripts/install-python-packages.sh browser

linters: venv
	scripts/install-packages.sh lint
	scripts/install-python-packages.sh lint

configure:
	scripts/install-packages.sh build
	cmake --preset release $(CMAKE_FLAGS) -DCMAKE_UNITY_BUILD=$(UNITY) $(RELEASE_FLAGS)

venv:
	scripts/install-packages.sh python
	scripts/install-python-packages.sh tests

clean:
	rm -rf build .venv
