// Devices, each with one in-order queue. See host.h for the rule on threads.
#ifndef PS_DEVICE_H
#define PS_DEVICE_H

#include "compiler/opencl/target.h"
#include "runtime/error.h"

// A device lasts as long as the process. Its context and queue are made at first use.
typedef struct ps_device {
    const char *name, *kind, *vendor, *driver;
    int compute_units;
    int64_t total_memory, max_allocation, local_memory;
    bool supports_double;
    bool shares_host_memory; // ps_buffer_borrow works, with no copy.
    ps_target target;

    struct ps_faults *faults;         // Belongs to faults.c.
    struct ps_connection *connection; // NULL until first use, and after a shutdown.
} ps_device;

// Waits for everything queued, then reports any fault that a launch left. Blocks.
ps_status ps_device_sync(ps_device *device, ps_error *err);

#endif
