// Finds the OpenCL platforms on this machine, with or without an ICD loader's help.
#ifndef PS_RUNTIME_DRIVER_OPENCL_LOADER_H
#define PS_RUNTIME_DRIVER_OPENCL_LOADER_H

#include "runtime/driver/driver.h"
#include "runtime/driver/opencl/api.h"

enum { PS_MAX_PLATFORMS = 16 };

typedef enum {
    PS_VENDOR_OTHER,
    PS_VENDOR_NVIDIA,
    PS_VENDOR_POCL,
    PS_VENDOR_INTEL,
    PS_VENDOR_OCLGRIND
} ps_platform_vendor;

typedef struct {
    ps_cl_api cl;
    ps_cl_platform id;
    ps_platform_vendor vendor;
    char name[256], version[256];
} ps_platform;

typedef struct {
    ps_platform items[PS_MAX_PLATFORMS];
    int count;
    bool is_simulated; // The process runs under the `oclgrind` command.
    ps_search *search; // Takes the problems.
} ps_platforms;

// Starts afresh. The libraries that it opens stay open.
void ps_platforms_find(ps_platforms *found, ps_search *search);

#endif
