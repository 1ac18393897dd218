#define _GNU_SOURCE // dl_iterate_phdr, dladdr
#include "runtime/driver/opencl/pocl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "runtime/driver/opencl/loader.h"

#ifdef __linux__
#include <link.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { PATH_BYTES = 4096, NAME_BYTES = 160 };

// The way of calling is private to PoCL, so add a version only once the tests have passed on it.
static const char *const callable_versions[] = {"PoCL 3.1", "PoCL 5.0", "PoCL 7.1"};

bool ps_is_pocl_cpu(const ps_device *device) {
    return device->is_cpu && device->platform->vendor == PS_VENDOR_POCL;
}

bool ps_pocl_keeps_files(void) {
    const char *setting = getenv("POCL_KERNEL_CACHE");
    return !setting || setting[0] == '1';
}

typedef struct {
    char part[NAME_BYTES], path[PATH_BYTES];
} library_search;

#ifdef __linux__
static int match_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    library_search *search = context;
    return library->dlpi_name && strstr(library->dlpi_name, search->part) &&
           snprintf(search->path, PATH_BYTES, "%s", library->dlpi_name) < PATH_BYTES;
}
#endif

// Its cache has a folder for each kernel, and in that one for each shape of launch.
static bool find_library(library_search *search, const char *kernel_name, const char *shape) {
    snprintf(search->part, sizeof search->part, "/%s/%s", kernel_name, shape);
#ifdef __linux__
    return dl_iterate_phdr(match_library, search) != 0;
#else
    return false;
#endif
}

bool ps_pocl_has_file_of(const char *kernel_name) {
    library_search search;
    return find_library(&search, kernel_name, "") && access(search.path, R_OK) == 0;
}

// A tracing or debugging layer in front of PoCL expects to see every launch.
static bool is_reached_directly(const ps_platform *platform) {
    enum {
#define X(name, slot, ...) SLOT_OF_##name = (slot),
        PS_CL_FUNCTIONS(X)
#undef X
    };
    Dl_info owner;
    return !ps_setting("OPENCL_LAYERS") && !ps_setting("POCL_TRACING") &&
           dladdr((*(void ***)platform->id)[SLOT_OF_EnqueueNDRangeKernel], &owner) &&
           owner.dli_fname && strstr(owner.dli_fname, "libpocl");
}

// A release, or a distribution's build of one, as in "PoCL 3.1+debian", but no pre-release.
static bool is_known_version(const ps_platform *platform) {
    for (int i = 0; i < PS_COUNT_OF(callable_versions); i++) {
        const char *found = strstr(platform->version, callable_versions[i]);
        if (found && strchr(" +", found[strlen(callable_versions[i])]))
            return true;
    }
    return false;
}

bool ps_pocl_is_callable(const ps_device *device) {
#if defined(__linux__) && defined(__x86_64__) && defined(__LP64__)
    const bool is_known_system = true;
#else
    const bool is_known_system = false;
#endif
    const char *choice = ps_setting("PYSTREAM_DIRECT");
    return is_known_system && !(choice && strcmp(choice, "0") == 0) && ps_is_pocl_cpu(device) &&
           is_known_version(device->platform) && is_reached_directly(device->platform);
}

ps_pocl_function ps_pocl_find_function(const char *kernel_name) {
    library_search search;
    ps_pocl_function found = {0};
    if (find_library(&search, kernel_name, "1-1-1-goffs0-smallgrid/"))
        found.library = dlopen(search.path, RTLD_NOW | RTLD_NOLOAD);
    if (!found.library)
        return found;
    char symbol[NAME_BYTES];
    snprintf(symbol, sizeof symbol, "_pocl_kernel_%s_workgroup", kernel_name);
    void *address = dlsym(found.library, symbol);
    memcpy((void *)&found.run_group, (const void *)&address, sizeof address);
    if (address)
        return found;
    dlclose(found.library);
    return (ps_pocl_function){0};
}

void ps_pocl_release_function(ps_pocl_function function) {
    if (function.library)
        dlclose(function.library);
}

// Returns the mode that it replaces, with the flags that NumPy reads.
static unsigned exchange_float_mode(unsigned mode) {
#ifdef __x86_64__
    unsigned old = _mm_getcsr();
    _mm_setcsr(mode);
    return old;
#else
    return mode;
#endif
}

void ps_pocl_run(ps_pocl_function function, void **arguments, size_t group_count,
                 bool flushes_denormals) {
    // The mode that PoCL's threads have, so that results do not depend on where a launch runs.
    enum { NEAREST_WITHOUT_TRAPS = 0x1F80, FLUSHING = 0x8040 };
    // What follows the sizes differs between versions, and serves only printf and get_work_dim.
    struct {
        size_t group_counts[3], global_offset[3], group_size[3];
        size_t rest[16];
    } context = {.group_counts = {group_count, 1, 1}, .group_size = {1, 1, 1}};
    unsigned usual =
        exchange_float_mode(NEAREST_WITHOUT_TRAPS | (flushes_denormals ? FLUSHING : 0));
    for (size_t group = 0; group < group_count; group++)
        function.run_group((void *)arguments, &context, group, 0, 0);
    exchange_float_mode(usual);
}
