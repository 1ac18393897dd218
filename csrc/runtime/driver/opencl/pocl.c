// PoCL's own cache of compiled kernels.
#define _GNU_SOURCE // dl_iterate_phdr
#include "runtime/driver/opencl/pocl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __linux__
#include <link.h>
#endif

#include "runtime/driver/opencl/opencl.h"

bool ps_is_pocl_cpu(const ps_device_info *device) {
    return device->is_cpu && ps_platform_of(device)->vendor == PS_VENDOR_POCL;
}

bool ps_pocl_keeps_files(void) {
    const char *setting = getenv("POCL_KERNEL_CACHE");
    return !setting || setting[0] == '1';
}

#ifdef __linux__
static int match_library(struct dl_phdr_info *loaded, size_t size, void *context) {
    (void)size;
    ps_pocl_library *library = context;
    return loaded->dlpi_name && strstr(loaded->dlpi_name, library->part) &&
           snprintf(library->path, sizeof library->path, "%s", loaded->dlpi_name) <
               (int)sizeof library->path;
}
#endif

bool ps_pocl_find_library(ps_pocl_library *library, const char *kernel_name, const char *shape) {
    snprintf(library->part, sizeof library->part, "/%s/%s", kernel_name, shape);
#ifdef __linux__
    return dl_iterate_phdr(match_library, library) != 0;
#else
    return false;
#endif
}

bool ps_pocl_has_file_of(const char *kernel_name) {
    ps_pocl_library library;
    return ps_pocl_find_library(&library, kernel_name, "") && access(library.path, R_OK) == 0;
}
