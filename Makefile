PYTHON ?= python3
CLANG_TIDY ?= clang-tidy
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

# The lock lets several shells build in one checkout at once.
LOCK := $(if $(shell command -v flock),flock build/lock)
NATIVE = $(MAKE) --no-print-directory -f tools/native.mk -j$(JOBS) CLANG_TIDY='$(CLANG_TIDY)'

.PHONY: ext c-tests tidy

ext c-tests:
	@mkdir -p build pystream
	@$(LOCK) $(NATIVE) PYTHON='$(PYTHON)' $@

tidy:
	@$(NATIVE) --keep-going PYTHON='$(PYTHON)' $@
