# Incremental builds of the C code: the extension in place, and the C tests under sanitizers.
# The Makefile runs this under a lock. Installs go through setup.py instead.

python_says = $(shell $(PYTHON) -c 'import sysconfig as s; print($(1))')
ABI := $(call python_says,s.get_config_var("SOABI"))
EXTENSION := pystream/_core$(call python_says,s.get_config_var("EXT_SUFFIX"))
# Expanded on first use only, since importing NumPy is the slow part of a build with nothing to do.
PYTHON_INCLUDES = $(eval PYTHON_INCLUDES := -isystem "$(call python_says,s.get_path("include"))" \
    -isystem "$(shell $(PYTHON) -c 'import numpy; print(numpy.get_include())')")$(PYTHON_INCLUDES)

# The translator folds floating-point constants, so the C compiler must not fuse its operations.
C_FLAGS := -std=c11 -g -Wall -Wextra -ffp-contract=off -Icsrc $(if $(WERROR),-Werror)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
LIBRARIES := -ldl -lpthread -lm
ifeq ($(shell uname),Darwin)
SHARED := -bundle -undefined dynamic_lookup
else
SHARED := -shared
endif

EMBEDDED := build/embedded_opencl.c
SOURCES := $(sort $(shell find csrc -name '*.c' ! -path '*/windows/*')) $(EMBEDDED)
LIBRARY_SOURCES := $(filter-out csrc/python/%,$(SOURCES))

.PHONY: ext c-tests fuzzer tidy always
.DELETE_ON_ERROR:

$(EMBEDDED): always
	@$(PYTHON) tools/embed_opencl.py $@

# Rewrites the target only when the words differ: a removed source or a new flag then rebuilds.
remember = mkdir -p $(@D) && echo '$(1)' | cmp -s - $@ || echo '$(1)' > $@

# The extension. With SANITIZE it goes in a copy of the package, to leave the usual one alone.

ifdef SANITIZE
ABI := asan/$(ABI)
EXTENSION := build/asan/$(EXTENSION)
override CFLAGS += -O1 $(SANITIZERS)
override LDFLAGS += $(SANITIZERS)
else
# As in setup.py, where the compiler can. WHOLE_PROGRAM= makes each rebuild some seconds quicker.
WHOLE_PROGRAM ?= $(shell echo 'int probe;' | $(CC) -flto=auto -fPIC $(SHARED) -x c - \
    -o build/probe.so 2>/dev/null && echo -flto=auto)
endif

OBJECTS := $(SOURCES:%.c=build/$(ABI)/%.o)
EXTENSION_FLAGS := $(C_FLAGS) -O2 -fPIC -fvisibility=hidden $(WHOLE_PROGRAM) $(CFLAGS)

ext: $(EXTENSION)

# Renamed into place, so that a process that has the old file loaded keeps running.
$(EXTENSION): $(OBJECTS) build/$(ABI)/objects
	@echo "LINK $@"
	@$(CC) $(SHARED) $(EXTENSION_FLAGS) $(LDFLAGS) -o build/$(ABI)/linked $(OBJECTS) $(LIBRARIES)
	@mkdir -p $(@D) && mv -f build/$(ABI)/linked $@

build/$(ABI)/%.o: %.c build/$(ABI)/flags
	@mkdir -p $(@D) && echo "CC $<"
	@$(CC) $(EXTENSION_FLAGS) $(if $(filter csrc/python/%,$<),$(PYTHON_INCLUDES)) -MMD -MP -c $< -o $@

build/$(ABI)/objects: always
	@$(call remember,$(OBJECTS))

build/$(ABI)/flags: always
	@$(call remember,$(CC) $(EXTENSION_FLAGS))

# The C tests

C_TESTS ?= $(wildcard tests/c/*_test.c)
ifeq ($(shell printf '\043include <CL/cl.h>\n' | $(CC) -E - >/dev/null 2>&1 && echo found),)
LEFT_OUT := $(shell grep -l '<CL/' /dev/null $(C_TESTS))
endif
TEST_PROGRAMS := $(patsubst %.c,build/sanitized/%,$(filter-out $(LEFT_OUT),$(C_TESTS)))
TEST_SUPPORT := $(filter-out %_test.c,$(wildcard tests/c/*.c))
TEST_OBJECTS := $(patsubst %.c,build/sanitized/%.o,$(LIBRARY_SOURCES) $(TEST_SUPPORT))
TEST_FLAGS := $(C_FLAGS) -O1 $(SANITIZERS) $(CFLAGS)

# The fuzz target is only compiled here, so that it keeps up with the code.
c-tests: $(TEST_PROGRAMS:%=run/%) build/sanitized/tests/fuzz/target.o
	@for test in $(LEFT_OUT); do \
	    echo "Left out $$test: it needs the Khronos headers (Debian's opencl-c-headers)."; done

run/%: % always
	@echo "RUN $<" && $<

# From an archive, each program takes only the parts that it uses.
$(TEST_PROGRAMS): %: %.o build/sanitized/library.a
	@$(CC) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

build/sanitized/library.a: $(TEST_OBJECTS) build/sanitized/objects
	@rm -f $@ && $(AR) qcs $@ $(TEST_OBJECTS)

build/sanitized/%.o: %.c build/sanitized/flags
	@mkdir -p $(@D) && echo "CC $< (sanitized)"
	@$(CC) $(TEST_FLAGS) -MMD -MP -c $< -o $@

build/sanitized/objects: always
	@$(call remember,$(TEST_OBJECTS))

build/sanitized/flags: always
	@$(call remember,$(CC) $(TEST_FLAGS))

# The fuzzer

CLANG ?= clang
FUZZ_SOURCES := $(filter csrc/base/% csrc/compiler/%,$(SOURCES)) $(EMBEDDED) tests/fuzz/target.c
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=build/fuzz/%.o)

fuzzer: build/fuzz/fuzzer

build/fuzz/fuzzer: $(FUZZ_OBJECTS)
	@$(CLANG) $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS) -o $@.linked $^ $(LIBRARIES)
	@mv -f $@.linked $@

build/fuzz/%.o: %.c
	@mkdir -p $(@D) && echo "CC $< (for fuzzing)"
	@$(CLANG) $(TEST_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

# clang-tidy, as a target for each file so that make runs several at once

CLANG_TIDY ?= clang-tidy
TIDY_FILES ?= $(filter csrc/%,$(SOURCES))

tidy: $(TIDY_FILES:%=tidy/%)

tidy/%: always
	@$(CLANG_TIDY) --quiet $* -- -std=c11 -Icsrc -fno-caret-diagnostics $(PYTHON_INCLUDES)

-include $(OBJECTS:.o=.d) $(TEST_OBJECTS:.o=.d) $(TEST_PROGRAMS:=.d) $(FUZZ_OBJECTS:.o=.d)
-include build/sanitized/tests/fuzz/target.d
