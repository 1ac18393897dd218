// Finds the OpenCL platforms on this machine, with or without an ICD loader's help.
#ifndef PS_RUNTIME_DRIVER_OPENCL_LOADER_H
#define PS_RUNTIME_DRIVER_OPENCL_LOADER_H

#include "base/error.h"
#include "runtime/driver/opencl/api.h"

enum { PS_MAX_PLATFORMS = 16, PS_MAX_PROBLEMS = 16 };

typedef enum {
    PS_VENDOR_OTHER,
    PS_VENDOR_NVIDIA,
    PS_VENDOR_POCL,
    PS_VENDOR_INTEL,
    PS_VENDOR_OCLGRIND
} ps_platform_vendor;

typedef struct ps_platform {
    ps_cl_api cl;
    ps_cl_platform id;
    ps_platform_vendor vendor;
    char name[256], version[256];
} ps_platform;

// A driver or device that is there but cannot be used.
typedef struct ps_driver_problem {
    char subject[512], reason[512];
    const char *remedy;
} ps_driver_problem;

#define PS_REMEDY_REINSTALL "reinstall or update the driver"
#define PS_REMEDY_UPDATE "update its driver, or use another device"
#define PS_REMEDY_HARDWARE                                                                         \
    "check that the device is there, that its kernel module is loaded and that this user or "      \
    "container may use it"

typedef struct {
    ps_platform platforms[PS_MAX_PLATFORMS];
    int count;
    ps_driver_problem problems[PS_MAX_PROBLEMS];
    int problem_count;
    char restriction[512]; // OCL_ICD_VENDORS, if that replaced the search.
} ps_drivers;

// Starts afresh. The libraries that it opens stay open.
void ps_drivers_find(ps_drivers *drivers);
void ps_drivers_note_problem(ps_drivers *drivers, const char *subject, const char *remedy,
                             const char *format, ...) PS_PRINTF(4, 5);

#endif
