# make demo [IMAGE=photo.npy]   filter an image on the best device, and check it against NumPy
# make test [ARGS='-k scan']    the C tests under sanitizers, then pytest on every core
# make lint                     ruff, mypy, clang-format, clang-tidy and a -Werror build
# make bench [ARGS=saxpy]       pystream beside its peers
# make fuzz [FUZZ_SECONDS=1200] the translator under libFuzzer, which needs clang
# Those set up .venv themselves. These use $(PYTHON) as it is, and it must have NumPy:
# make ext                      build the extension in place
# make c-tests [C_TESTS=...]    only the C tests
# make tidy [TIDY_FILES=...]    only clang-tidy

PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 1200
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Versions differ in their verdicts, and the code is held to version 14.
CLANG_FORMAT ?= $(if $(shell command -v clang-format-14),clang-format-14,clang-format)
CLANG_TIDY ?= $(if $(shell command -v clang-tidy-14),clang-tidy-14,clang-tidy)

VENV_PYTHON := $(VENV)/bin/python
IN_VENV = $(MAKE) --no-print-directory PYTHON=$(VENV_PYTHON)
NATIVE = $(MAKE) --no-print-directory -f tools/native.mk -j$(JOBS) PYTHON='$(PYTHON)'
# The lock lets several shells build in one checkout at once.
LOCK := $(if $(shell command -v flock),flock build/lock)

.PHONY: help demo test lint bench fuzz ready ext c-tests tidy clean
.NOTPARALLEL:

help:
	@sed -n '/^$$/q; s/^# //p' Makefile

demo: ready
	$(VENV_PYTHON) -m pystream demo $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/has-test ready
	@$(IN_VENV) c-tests
	$(VENV_PYTHON) -m pytest --numprocesses=$(JOBS) --dist=worksteal $(ARGS)

lint: $(VENV)/has-lint
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy
	find csrc tests benchmarks -name '*.[ch]' | xargs $(CLANG_FORMAT) --dry-run -Werror
	@$(IN_VENV) ext WERROR=1
	@$(IN_VENV) tidy

bench: $(VENV)/has-bench ready
	$(VENV_PYTHON) -m benchmarks $(ARGS)

# The corpus stays from run to run. A finding is source, saved as build/fuzz/crash-* or the like.
fuzz: $(VENV)/has-base
	@$(IN_VENV) ext
	@$(NATIVE) fuzzer
	$(VENV_PYTHON) -m tests.fuzz.seeds build/fuzz
	cd build/fuzz && mkdir -p corpus && ASAN_OPTIONS=malloc_context_size=2 ./fuzzer \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=60 -rss_limit_mb=4096 \
	    -dict=dictionary -print_final_stats=1 $(ARGS) corpus seeds

ready: $(VENV)/has-base
	@$(IN_VENV) ext
	@$(VENV_PYTHON) tools/prepare.py driver

$(VENV)/bin/pip:
	@$(PYTHON) tools/prepare.py environment $(VENV)

$(VENV)/has-%: tools/requirements/%.txt tools/requirements/base.txt | $(VENV)/bin/pip
	$(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	@touch $@

ext c-tests:
	@mkdir -p build
	@$(LOCK) $(NATIVE) $@

tidy:
	@$(NATIVE) --keep-going CLANG_TIDY='$(CLANG_TIDY)' $@

clean:
	rm -rf build dist *.egg-info pystream/*.so
