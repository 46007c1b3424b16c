PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

BUILD := build/$(patsubst .%,%,$(notdir $(VENV)))
ARCHIVES := $(CURDIR)/build/archives
PIP := MAKEFLAGS= $(BIN)/python -m pip --disable-pip-version-check --quiet
CPP := $(shell find cpp tests/native -name '*.[ch]pp')

.PHONY: demo build test lint format docs bench bench-cores zarr-tests xarray-tests h5py-tests test-torch test-pythons \
  test-oldest test-clang cross-macos syntax-macos native tsan sanitize fuzz fuzzers brief-fuzz emulate emulate-avx512 \
  wheel test-wheel test-system test-free-threaded test-aarch64 conda-package help windows-wheel test-windows syntax-windows

demo: build
	$(BIN)/python -m fastchunk

# The manual's tables are the one list of the targets.
help:
	@sed -n 's/^| \(`make [^|]*\) | \([^|]*\) *|.*/\1: \2/p' docs/contributing.md | sed 's/`//g; s/\. .*//; s/\[\([^]]*\)\]([^)]*)/\1/g'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade pip

# One stamp for each dependency group of pyproject.toml.
$(VENV)/%.group: pyproject.toml | $(BIN)/python
	$(PIP) install --group $*
	touch $@

build: $(VENV)/build.group
	$(PIP) install --no-build-isolation --editable . -Cbuild-dir=$(BUILD) -Cinstall.strip=false \
	  -Ccmake.define.FASTCHUNK_WERROR=ON -Ccmake.define.FASTCHUNK_ARCHIVES=$(ARCHIVES)

test: build $(VENV)/test.group
	$(RUN) $(BIN)/pytest --numprocesses=auto -p no:benchmark $(TESTS)

lint: build $(VENV)/lint.group $(VENV)/test.group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP)
	find cpp -name '*.cpp' | grep -Ff - $(BUILD)/compile_commands.json | sed -n 's/.*"file": "\(.*\)".*/\1/p' \
	  | xargs -n 1 -P $$(getconf _NPROCESSORS_ONLN) $(BIN)/clang-tidy --quiet -p $(BUILD)

format: $(VENV)/lint.group
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	@$(BIN)/clang-format -i $(CPP)

docs: $(VENV)/docs.group
	$(BIN)/mkdocs build --strict --config-file docs/site/mkdocs.yml

# PEERS= leaves out the other readers. They need Python 3.12 or later.
PEERS ?= peers
bench: build $(patsubst %,$(VENV)/%.group,test bench $(PEERS))
	$(CC) -shared -fPIC -O2 -o build/slow_open.so bench/slow_open.c
	LD_PRELOAD=$(CURDIR)/build/slow_open.so $(BIN)/pytest bench -W ignore --benchmark-quiet \
	  --benchmark-json=build/bench.json $(BENCH)
	PYTHONPATH=tests $(BIN)/python bench/report.py build/bench.json $(or $(REPORT),build/report)

bench-cores: build $(VENV)/test.group $(VENV)/bench.group
	PYTHONPATH=tests $(BIN)/python bench/many_cores.py $(or $(REPORT),build/report)

# Other projects' own tests, with fastchunk switched on.
zarr-tests: build $(VENV)/test.group $(VENV)/zarr-tests.group
	$(BIN)/python tests/suites/run.py zarr $(BUILD)/suites

xarray-tests: build $(VENV)/test.group $(VENV)/xarray-tests.group
	$(BIN)/python tests/suites/run.py xarray $(BUILD)/suites

# Each suite runs twice, the second time with the gate open so that small datasets are native too.
h5py-tests: build $(VENV)/test.group $(VENV)/h5py-tests.group
	set -e; for project in h5py h5netcdf anndata; do for gate in usual open; do \
	  GATE=$$gate $(BIN)/python tests/suites/run.py $$project $(BUILD)/suites; done; done

# This leaves out the slowest tests and the second set of kernels, which `test` has run.
test-oldest: build $(VENV)/test.group
	rm -rf $(BUILD)/oldest && $(PIP) install --no-deps --no-compile --target $(BUILD)/oldest --group oldest
	PYTHONPATH=$(CURDIR)/$(BUILD)/oldest $(BIN)/pytest --numprocesses=auto -p no:benchmark tests/zarr_arrays tests/hdf5 \
	  tests/writing/test_zarr_writes.py tests/writing/test_hdf5_writes.py tests/xarray_engine tests/converting/test_datasets.py \
	  -k 'not cluster and not portable and not test_read_and_the_pipeline and not promises_of_h5py'

test-torch: $(VENV)/torch.group
	$(MAKE) test TESTS=tests/test_docs.py

PYTHONS ?= python3.11 python3.12 python3.13
test-pythons:
	set -e; for python in $(PYTHONS); do $(MAKE) test PYTHON=$$python VENV=.venv-$$(basename $$python); done

test-clang:
	CC=clang CXX=clang++ $(MAKE) test VENV=.venv-clang

# Zig's Clang comes with the headers and the link stubs of macOS. Python contributes only the headers
# that it has on this system. Nothing that is built can be run here.
# $(call for_macos,CPU,FOLDER,OPTIONS) configures the whole extension in build/FOLDER.
for_macos = MAKEFLAGS= $(BIN)/cmake -S . -B build/$(2) -G Ninja --log-level=WARNING \
  --toolchain .ci/packaging/macos.cmake -DCMAKE_SYSTEM_PROCESSOR=$(1) -DPython_EXECUTABLE=$(BIN)/python \
  -Dpybind11_DIR=$$($(BIN)/python -m pybind11 --cmakedir) -DSKBUILD=2 \
  -DPython_INCLUDE_DIR=$$($(BIN)/python -c "import sysconfig; print(sysconfig.get_path('include'))") \
  -DFASTCHUNK_ARCHIVES=$(ARCHIVES) -DFASTCHUNK_WERROR=ON $(3)

cross-macos: cross-macos-aarch64 cross-macos-x86_64

# The linker leaves any missing symbol for Python to supply, so the last line checks that it can.
cross-macos-%: $(VENV)/build.group $(VENV)/zig.group
	$(call for_macos,$*,macos-$*,-DCMAKE_BUILD_TYPE=Release)
	MAKEFLAGS= $(BIN)/cmake --build build/macos-$* -- --quiet
	llvm-nm -m --undefined-only build/macos-$*/_core.*.so > build/macos-$*/imports.txt
	! grep -Ev 'from libSystem| __?Py' build/macos-$*/imports.txt

syntax-macos: $(VENV)/build.group $(VENV)/zig.group
	$(call for_macos,aarch64,$@,-DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='-O0 -g0 -fno-sanitize=undefined')
	cd build/$@ && MAKEFLAGS= $(BIN)/ninja --quiet $$($(BIN)/ninja -t inputs all | grep '/cpp/.*\.cpp\.o$$')

syntax-windows: $(VENV)/zig.group
	mkdir -p build/$@ && for file in cpp/*/windows/*.cpp; do $(BIN)/python -m ziglang c++ -target x86_64-windows-gnu \
	  -std=c++20 -Icpp -DNOMINMAX -DWIN32_LEAN_AND_MEAN -Wall -Wextra -Werror -g0 -c $$file -o build/$@/last.o || exit; done

windows-wheel test-windows: $(VENV)/build.group $(VENV)/zig.group
	.ci/packaging/$@.sh $(TESTS)

# These need micromamba, and take everything from conda-forge.
wheel test-wheel test-system test-free-threaded test-aarch64 conda-package:
	.ci/packaging/$@.sh

# The core without Python. $(call cmake,FOLDER,OPTIONS) builds tests/native into build/FOLDER.
cmake = MAKEFLAGS= $(BIN)/cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DPython_EXECUTABLE=$(BIN)/python -DFASTCHUNK_ARCHIVES=$(ARCHIVES) -DFASTCHUNK_WERROR=ON $(2) \
  && MAKEFLAGS= $(BIN)/cmake --build build/$(1) -- --quiet
flags = -DCMAKE_C_FLAGS="$(1)" -DCMAKE_CXX_FLAGS="$(1)"
CLANG := -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
SANITIZERS := -g -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS

build/samples: tests/native/samples.py | build $(VENV)/test.group
	rm -rf $@ && PYTHONPATH=tests $(BIN)/python $< $@

# Threads on macOS have stacks of 512 KiB, so the checks must pass with those.
native: build/samples
	$(call cmake,native)
	ulimit -s 512 && build/native/tests/native/check build/samples

# Compiling takes longer than the checks do, so only our own code is instrumented, at -O1.
tsan: build/samples
	$(call cmake,tsan,-DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS_RELEASE='-O1 -gline-tables-only -fsanitize=thread')
	TSAN_OPTIONS=halt_on_error=1 build/tsan/tests/native/check build/samples

# With sanitizers, GCC takes every moved std::optional for uninitialised.
sanitize: tsan
	CFLAGS="$(SANITIZERS)" CXXFLAGS="$(SANITIZERS) -Wno-maybe-uninitialized" \
	  $(MAKE) test VENV=.venv-sanitize RUN="ASAN_OPTIONS=detect_leaks=0 \
	  LD_PRELOAD='$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)'"

FUZZERS ?= lz4_block lz4_frame blosc hdf5 lzf hdf5_blosc2 shard_index
FUZZ ?= -max_total_time=600
FUZZED ?= fuzz
fuzz: $(FUZZERS:%=fuzz-%)

fuzz-%: fuzzers
	mkdir -p build/$(FUZZED)/corpus/$*
	build/$(FUZZED)/tests/native/fuzz_$* -seed=1 -timeout=20 -max_len=8192 -entropic_scale_per_exec_time=1 \
	  -artifact_prefix=build/$(FUZZED)/$*- $(FUZZ) build/$(FUZZED)/corpus/$* build/samples/$* \
	  2> build/$(FUZZED)/$*.log || { tail -n 60 build/$(FUZZED)/$*.log; false; }
	@echo $*: $$(grep DONE build/$(FUZZED)/$*.log)

fuzzers: build/samples
	$(call cmake,$(FUZZED),$(CLANG) -DFASTCHUNK_FUZZ=ON $(call flags,$(SANITIZERS) -fsanitize=fuzzer-no-link) $(FUZZ_BUILD))

# Compiling takes longer than so few runs do, so only our own code is instrumented, and hardly optimised.
brief-fuzz:
	$(MAKE) fuzz FUZZ=-runs=2000 FUZZED=$@ \
	  FUZZ_BUILD="-DCMAKE_C_COMPILER=cc -DCMAKE_C_FLAGS= -DCMAKE_CXX_FLAGS_RELEASE='-O1 -gline-tables-only'"

emulate: native
	qemu-x86_64 -cpu Nehalem build/native/tests/native/check build/samples
	$(call cmake,aarch64,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++)
	qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/tests/native/check build/samples

LINUX ?= $(lastword $(wildcard /boot/vmlinuz-*))
emulate-avx512: native
	tests/native/under_bochs.sh build/native/tests/native/check build/samples "$(LINUX)" build/bochs
