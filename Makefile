# make demo [IMAGE=photo.npy]   blur an image on the best device, and check it against NumPy
# make test [ARGS='-k scan']    the C tests under sanitizers, then pytest on every core
# make test ALL=1               the same with the slow tests, as in CI
# make test-opencl              a sample of the tests, on the best OpenCL device
# make check-ports              compile for Windows, macOS and Arm
# make lint                     ruff, mypy, the layers, clang-format, clang-tidy and a -Werror build
# make docs                     the manual as a searchable site, in build/site
# make bench [ARGS=saxpy]       pystream beside its peers
# make simulate [SEEDS=0:300]   the tests of kernels, then random ones, under Oclgrind
# make sanitize [ARGS=...]      pytest on an extension built with ASan and UBSan
# make fuzz [FUZZ_SECONDS=1200] the translator under libFuzzer, which needs clang
# Those set up .venv themselves. These use $(PYTHON) as it is, and it must have NumPy:
# make ext                      build the extension in place
# make c-tests [C_TESTS=...]    only the C tests
# make tidy [TIDY_FILES=...]    only clang-tidy

PYTHON ?= python3
VENV ?= .venv
# Which NumPy a new environment gets, such as numpy==1.26.*
NUMPY ?= numpy
FUZZ_SECONDS ?= 1200
SEEDS ?= 0:300
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Versions differ in their verdicts, and the code is held to version 14.
CLANG_FORMAT ?= $(if $(shell command -v clang-format-14),clang-format-14,clang-format)
CLANG_TIDY ?= $(if $(shell command -v clang-tidy-14),clang-tidy-14,clang-tidy)

# Tests start hundreds of processes, and each would compile NumPy from source.
unexport PYTHONDONTWRITEBYTECODE

VENV_PYTHON := $(VENV)/bin/python
PYTEST = $(VENV_PYTHON) -m pytest --numprocesses=$(JOBS) --dist=worksteal
IN_VENV = $(MAKE) --no-print-directory PYTHON=$(VENV_PYTHON)
NATIVE = $(MAKE) --no-print-directory -f tools/native.mk -j$(JOBS) PYTHON='$(PYTHON)'
# The lock lets several shells build in one checkout at once.
LOCK := $(if $(shell command -v flock),flock build/lock)

.PHONY: help demo test test-opencl check-ports lint docs bench simulate sanitize fuzz ready ext c-tests tidy clean
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# //p' Makefile

demo: ready
	$(VENV_PYTHON) -m pystream demo $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/has-test ready
	@$(IN_VENV) c-tests
	$(PYTEST) $(if $(ALL),,-m 'not slow') $(ARGS)

# Each kind of kernel on every schedule, the GPU's among them, and what the runtime asks of a driver.
OPENCL_SAMPLE ?= driver_quirks fusion fusion_stencils groups interop known_answers maps products \
    reductions scatter transfers vout

test-opencl: $(VENV)/has-test ready
	PYSTREAM_DEVICE=opencl $(PYTEST) $(OPENCL_SAMPLE:%=tests/test_%.py) $(ARGS)
	PYSTREAM_DEVICE=opencl $(PYTEST) tests/test_fold_layouts.py -k scan $(ARGS) # Native has no scan by tiles.

check-ports: $(VENV)/has-base
	$(VENV_PYTHON) tools/check_ports.py

lint: $(VENV)/has-lint
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy
	$(VENV_PYTHON) tools/check_layers.py
	find csrc tests benchmarks -name '*.[ch]' | xargs $(CLANG_FORMAT) --dry-run -Werror
	@$(IN_VENV) ext WERROR=1
	@$(IN_VENV) tidy

docs: $(VENV)/has-docs ready
	$(VENV_PYTHON) -m mkdocs build --strict --config-file tools/site/mkdocs.yml
	@echo "Open build/site/index.html"

bench: $(VENV)/has-bench ready
	$(VENV_PYTHON) -m benchmarks $(ARGS)

# The other test files are about the host's side, and would mostly start processes or build nothing.
SIMULATED ?= builtins defined_behaviour domains groups loops maps overlap recipes reduction_calls \
    reductions scatter schedules structs translation_edges views vout wild_subscripts

simulate: $(VENV)/has-test ready
	tools/simulate.sh --num-threads 1 $(PYTEST) -p tests.simulator \
	    $(SIMULATED:%=tests/test_%.py) $(ARGS)
	tools/simulate.sh --num-threads 1 $(VENV_PYTHON) -m tests.random_kernels --small \
	    --seeds $(SEEDS) --jobs $(JOBS)

# Python and the drivers leak by design, some tests ask for more memory than there is, and PoCL
# replaces a thread's signal stack, which ASan would then try to unmap.
sanitize: $(VENV)/has-test ready
	@$(NATIVE) PYTHON=$(VENV_PYTHON) SANITIZE=1 ext
	@find pystream -name '*.py' | tar -cf - -T - | tar -xf - -C build/asan
	@ln -sfn ../../kernels build/asan/kernels
	cd build/asan && LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:use_sigaltstack=0 \
	    $(abspath $(VENV_PYTHON)) -m pytest --capture=sys --numprocesses=$(JOBS) \
	    --dist=worksteal ../../tests $(ARGS)

# The corpus stays from run to run. A finding is source, saved as build/fuzz/crash-* or the like.
fuzz: ready
	@$(NATIVE) fuzzer
	$(VENV_PYTHON) -m tests.fuzz.seeds build/fuzz
	cd build/fuzz && mkdir -p corpus && ASAN_OPTIONS=malloc_context_size=2 ./fuzzer \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=60 -rss_limit_mb=4096 \
	    -dict=dictionary -print_final_stats=1 $(ARGS) corpus seeds

ready: $(VENV)/has-base
	@$(IN_VENV) ext

$(VENV)/bin/pip:
	@$(PYTHON) tools/prepare.py $(VENV)

$(VENV)/has-%: tools/requirements/%.txt tools/requirements/base.txt | $(VENV)/bin/pip
	$(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check --no-compile \
	    '$(NUMPY)' $(addprefix -r ,$^)
	@touch $@

ext c-tests:
	@mkdir -p build
	@$(LOCK) $(NATIVE) $@

tidy:
	@$(NATIVE) --keep-going CLANG_TIDY='$(CLANG_TIDY)' $@

clean:
	rm -rf build dist *.egg-info pystream/*.so
