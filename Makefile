# Each target sets up what it needs, in .venv and build/.
PYTHON ?= python3
WHEEL_PYTHONS ?= 3.10 3.11 3.12 3.13 3.14
CLANG ?= clang++-19
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export DENO_NO_UPDATE_CHECK := 1

# Packages are installed without bytecode, and only what is imported is compiled, once.
unexport PYTHONDONTWRITEBYTECODE
# The builds that pip and the tests start choose their own number of jobs.
unexport MAKEFLAGS

INSTALL := $(BIN)/pip install --no-build-isolation --no-deps --editable .
ON_GPU := PYTHONPATH=$(CURDIR)/build/gpu/site:$(CURDIR)/tests/python:$(CURDIR)/bench $(PYTHON)
PEERS := $(patsubst tests/peers/requirements-%.txt,build/peers/%.installed,$(wildcard tests/peers/requirements-*.txt))
CXX_FILES = $(shell find include src tests bench examples -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cu')

SANITIZE_address := address,undefined,fuzzer-no-link
SANITIZE_thread := thread
# Its shadow memory is resident too.
SKIP_thread := |ResidentMemoryOfAScope
export UBSAN_OPTIONS := halt_on_error=1:print_stacktrace=1
# A test calls exit() in a signal handler, as programs do.
export TSAN_OPTIONS := die_after_fork=0:report_signal_unsafe=0

.PHONY: demo test test-cpp test-python test-quick test-gpu test-peers test-platforms test-pythons fuzz stress
.PHONY: lint format bench accuracy accuracy-gpu transcripts screenshot wheel build build-gpu compile clean

demo: .venv/build.installed .venv/demo.installed
	$(INSTALL) --verbose -Cbuild-dir=build/demo
	$(BIN)/python tools/transcripts.py README.md

wheel: .venv/wheel.installed
	tools/build-wheels $(WHEEL_PYTHONS)

# Side by side, as installing and type checking take only one core each.
test:
	$(MAKE) --jobs 2 --output-sync --no-print-directory test-cpp test-python lint

build: compile .venv/dev.installed

compile: .venv/build.installed
	tools/need-packages compiler googletest mpi chromium locales
	$(INSTALL) --quiet -Cbuild-dir=build/dev -Cinstall.strip=false \
	  -Ccmake.define.STEPSCOPE_DEVELOP=ON -Ccmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON
	$(BIN)/python -m compileall -q python

test-cpp: build
	$(BIN)/ctest --test-dir build/dev --output-on-failure --parallel 2 --no-tests=error

# More processes than cores, as many tests wait for the programs that they start.
test-python: build
	$(BIN)/pytest --quiet --numprocesses 4 --dist worksteal

test-quick: build
	$(BIN)/pytest --quiet --numprocesses 4 --dist worksteal -m quick

# `address` or `thread`. Warnings are off, as Clang has some for GCC 12's own headers.
sanitize-%: .venv/dev.installed
	tools/need-packages googletest clang=$(CLANG)
	$(BIN)/cmake -B build/$* -G Ninja -DSTEPSCOPE_DEVELOP=ON -DCMAKE_BUILD_TYPE=Sanitize \
	  -DCMAKE_CXX_COMPILER=$(CLANG) -DPython_EXECUTABLE=$(BIN)/python \
	  -DCMAKE_CXX_FLAGS='-fsanitize=$(SANITIZE_$*) -D_GLIBCXX_ASSERTIONS -O1 -gline-tables-only -w'
	$(BIN)/cmake --build build/$* --target cpp_tests
	$(BIN)/ctest --test-dir build/$* --output-on-failure --parallel 2 --no-tests=error \
	  --exclude-regex '^Header$(SKIP_$*)'

fuzz: build sanitize-address
	$(BIN)/cmake --build build/address --target fuzz_readers
	$(BIN)/pytest --quiet --numprocesses 2 -rP tests/fuzz

stress: export STRESS := full
stress: build fuzz sanitize-thread test-pythons
	$(BIN)/pytest --quiet --numprocesses 2 tests/stress

test-pythons: build
	$(BIN)/python tools/other_pythons.py build/dev

# Offline, with the interpreter's own packages.
build-gpu:
	rm -rf build/gpu/site
	$(PYTHON) -m pip install --quiet --no-index --no-build-isolation --no-deps \
	  --target build/gpu/site -Cbuild-dir=build/gpu/cmake .

accuracy-gpu: build-gpu
	$(ON_GPU) -m gpu_pairs --keep $(or $(OUT),build/gpu)/accuracy $(ACCURACY)

test-gpu: build-gpu
	$(ON_GPU) -m unittest discover --verbose tests/gpu
	$(ON_GPU) bench/run.py build/gpu --only sampling device_scope gpu_training

test-peers: build $(PEERS)
	$(BIN)/pytest --quiet tests/peers

test-platforms: .venv/build.installed .venv/platforms.installed
	tools/need-packages arm64
	$(BIN)/cmake -B build/arm64 -G Ninja --toolchain cmake/toolchains/arm64-linux.cmake \
	  -DSTEPSCOPE_DEVELOP=ON -DPython_EXECUTABLE=$(BIN)/python
	$(BIN)/cmake --build build/arm64
	@# QEMU 7 aborts when the child of a threaded process starts a thread.
	$(BIN)/ctest --test-dir build/arm64 --output-on-failure --parallel 2 --no-tests=error \
	  --exclude-regex AForkedChildRecordsOnlyItsOwnWork
	$(BIN)/cmake -B build/macos -G Ninja --toolchain cmake/toolchains/arm64-macos.cmake \
	  -DSTEPSCOPE_DEVELOP=ON
	$(BIN)/cmake --build build/macos

lint: build
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check --quiet
	$(BIN)/mypy
	$(BIN)/deno fmt --check --quiet
	$(BIN)/deno lint --quiet
	$(BIN)/deno check --quiet python/stepscope/_viewer/assets/main.js
	$(BIN)/python tools/tidy.py build/dev

format: .venv/dev.installed
	@$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format --quiet
	$(BIN)/deno fmt --quiet

bench: build .venv/bench.installed $(PEERS) build/rivals/installed
	$(BIN)/python bench/run.py build/dev

accuracy: build
	PYTHONPATH=bench $(BIN)/python -m accuracy --keep build/accuracy $(ACCURACY)

transcripts: build
	$(BIN)/python tools/transcripts.py --write README.md docs/tutorial.md

screenshot: build
	$(BIN)/python tools/screenshot.py docs/viewer.png

clean:
	rm -rf .venv build

.venv/bin/pip:
	tools/need-packages compiler python=$(PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=23.1'

# Each original has a folder of its own, as their requirements conflict.
build/peers/%.installed: tests/peers/requirements-%.txt | .venv/bin/pip
	rm -rf build/peers/$*
	$(BIN)/pip install --quiet --no-deps --target build/peers/$* --requirement $<
	touch $@

build/rivals/installed: bench/requirements-rivals.txt | .venv/bin/pip
	rm -rf build/rivals
	micromamba create --quiet --yes --prefix $(CURDIR)/build/rivals/tracy --channel conda-forge \
	  tracy-profiler-client=0.13.1
	$(BIN)/pip install --quiet --no-deps --target build/rivals/python --requirement $<
	touch $@

.venv/dev.installed: .venv/build.installed
.venv/%.installed: requirements-%.txt | .venv/bin/pip
	$(BIN)/pip install --quiet --no-compile --requirement $<
	touch $@
