// What the runtime knows of PoCL's CPU device beyond OpenCL. None of this needs the host's lock.
//
// PoCL compiles an entry point at its first launch, into a shared library that it keeps in a cache
// of its own and loads into this process. That library has a function that runs one work-group.
#ifndef PS_RUNTIME_DRIVER_OPENCL_POCL_H
#define PS_RUNTIME_DRIVER_OPENCL_POCL_H

#include "runtime/device/device.h"

enum { PS_POCL_SMALL_RANGE = 65535 }; // It compiles again for a longer range, and each group size.

bool ps_is_pocl_cpu(const ps_device *device);
// False if it is told to throw its libraries away, and then a program's binary is of no use.
bool ps_pocl_keeps_files(void);
// Whether a kernel of this name has been launched, and PoCL's cache still has its library.
bool ps_pocl_has_file_of(const char *kernel_name);

typedef struct {
    void *library;
    void (*run_group)(void *arguments, void *context, size_t x, size_t y, size_t z);
} ps_pocl_function;

// Whether this is a PoCL whose way of calling those functions is known.
bool ps_pocl_is_callable(const ps_device *device);
// The function for a small range of groups of one, or zeros if that is not loaded. No other
// program may have a kernel of this name. It stays loaded until it is released.
ps_pocl_function ps_pocl_find_function(const char *kernel_name);
void ps_pocl_release_function(ps_pocl_function function);
// Runs the groups in turn on this thread. Each of `arguments` points at a parameter's value.
void ps_pocl_run(ps_pocl_function function, void **arguments, size_t group_count,
                 bool flushes_denormals);

#endif
