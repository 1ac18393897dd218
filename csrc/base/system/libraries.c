// The dynamic linker.
#define _GNU_SOURCE // dladdr, RTLD_DEFAULT
#include "base/system/libraries.h"

#include <dlfcn.h>
#include <string.h>

void *ps_open_library(const char *name) {
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL);
}

const char *ps_library_problem(const char *name, bool *is_absent) {
    const char *reason = dlerror();
    reason = reason ? reason : "it does not load";
    *is_absent =
        strstr(reason, name) && (strstr(reason, "No such file") || strstr(reason, "no such file"));
    size_t length = strlen(name);
    bool repeats_name =
        strncmp(reason, name, length) == 0 && strncmp(reason + length, ": ", 2) == 0;
    return repeats_name ? reason + length + 2 : reason;
}

void *ps_find_symbol(void *library, const char *name) {
    return dlsym(library ? library : RTLD_DEFAULT, name);
}

const char *ps_library_holding(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : NULL;
}

void *ps_find_system_function(const char *name) {
    static const char *const libraries[] = {"libm.so.6", "libmvec.so.1"}; // glibc's
    void *function = ps_find_symbol(NULL, name);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries && !function; i++) {
        void *library = ps_open_library(libraries[i]);
        function = library ? ps_find_symbol(library, name) : NULL;
    }
    return function;
}
