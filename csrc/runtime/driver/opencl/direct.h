// Brief commands for PoCL's CPU device, done on the calling thread.
//
// Waking PoCL's threads and waiting for them costs far more than such work does. For a launch, this
// calls the function in PoCL's library that runs one work-group, whose interface is private.
#ifndef PS_RUNTIME_DRIVER_OPENCL_DIRECT_H
#define PS_RUNTIME_DRIVER_OPENCL_DIRECT_H

#include "runtime/driver/driver.h"

// What is kept for each entry of a program. It starts zeroed.
typedef struct {
    void *library;
    void (*run_group)(void *arguments, void *context, size_t x, size_t y, size_t z);
    int search_count;
} ps_direct_entry;

// Whether this is a PoCL whose way of calling those functions is known.
bool ps_direct_is_possible(const ps_device_info *device);
// The table's `run_here`.
bool ps_direct_run(const ps_driver_command *command);
void ps_direct_release(ps_direct_entry *entry);

#endif
