// Finds the OpenCL platforms on this machine, with or without an ICD loader's help.
#ifndef PS_DRIVERS_H
#define PS_DRIVERS_H

#include "runtime/error.h"
#include "runtime/opencl.h"

enum { PS_MAX_PLATFORMS = 16 };

typedef enum {
    PS_VENDOR_OTHER,
    PS_VENDOR_NVIDIA,
    PS_VENDOR_POCL,
    PS_VENDOR_OCLGRIND
} ps_platform_vendor;

typedef struct ps_platform {
    ps_cl_api cl;
    ps_cl_platform id;
    ps_platform_vendor vendor;
    char name[256], version[256];
} ps_platform;

typedef struct {
    ps_platform platforms[PS_MAX_PLATFORMS];
    int count;
    char problems[1280]; // A line for each driver or device that is there but cannot be used.
} ps_drivers;

// Starts afresh. The libraries that it opens stay open.
void ps_drivers_find(ps_drivers *drivers);
void ps_drivers_note_problem(ps_drivers *drivers, const char *format, ...) PS_PRINTF(2, 3);

#endif
