// What the back end knows of PoCL's CPU device beyond OpenCL. Any thread may call these.
//
// PoCL compiles an entry point at its first launch, into a shared library that it keeps in a cache
// of its own and loads into this process.
#ifndef PS_RUNTIME_DRIVER_OPENCL_POCL_H
#define PS_RUNTIME_DRIVER_OPENCL_POCL_H

#include "runtime/driver/driver.h"

enum { PS_POCL_SMALL_RANGE = 65535 }; // It compiles again for a longer range, and each group size.

typedef struct {
    char part[160], path[4096];
} ps_pocl_library;

bool ps_is_pocl_cpu(const ps_device_info *device);
// False if it is told to throw its libraries away, and then a program's binary is of no use.
bool ps_pocl_keeps_files(void);
// Finds the path of a loaded library. PoCL's cache has a folder for each kernel, and in that one
// for each `shape` of launch. No other program may have a kernel of this name.
bool ps_pocl_find_library(ps_pocl_library *library, const char *kernel_name, const char *shape);
// Whether a kernel of this name has been launched, and PoCL's cache still has its library.
bool ps_pocl_has_file_of(const char *kernel_name);

#endif
