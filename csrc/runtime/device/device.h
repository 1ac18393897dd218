// Devices, each with one in-order queue. See base/host.h for the rule on threads.
#ifndef PS_RUNTIME_DEVICE_DEVICE_H
#define PS_RUNTIME_DEVICE_DEVICE_H

#include "runtime/driver/driver.h"

// In bytes, except for the count of streams.
typedef struct {
    int64_t live, peak, streams; // Of buffers made by ps_buffer_create_for_stream.
    int64_t pooled;
    int64_t allocations; // How many buffers the driver has been asked for.
} ps_memory_use;

// A device whose driver pystream has not been tested on is untried, until the host has checked some
// known answers on it.
typedef enum { PS_DEVICE_TRUSTED, PS_DEVICE_UNTRIED, PS_DEVICE_REFUSED } ps_device_standing;

// A device lasts as long as the process. Its context and queue are made at first use.
typedef struct ps_device {
    const ps_device_info *info;

    // The part of `info` that the layers above plan by. Tests may change the target.
    const char *name;
    ps_target target;
    int compute_units;
    int64_t total_memory, max_allocation, local_memory;
    bool supports_double, is_cpu, shares_host_memory, runs_directly;

    ps_device_standing standing;
    int64_t memory_limit; // Change it with ps_device_limit_memory.
    ps_memory_use memory;
    int64_t direct_launches;

    struct ps_connection *connection; // NULL until first use, and after a shutdown.
} ps_device;

typedef struct {
    ps_device *items; // Of any standing, best first.
    int count;
} ps_device_list;

// Starts the drivers, unless that has already found devices. There may be none.
ps_device_list ps_devices_find(void);
// Those found so far.
ps_device_list ps_devices_known(void);
// Trusts an untried device; or with a `fault`, refuses it and lists that among the problems.
void ps_device_end_trial(ps_device *device, const char *fault);
// The drivers and devices that were found but cannot be used. Returns how many.
int ps_devices_list_problems(const ps_driver_problem **problems);
// The same as text: a line for each, after a line break.
const char *ps_devices_problems(void);
// The error for having no device, which says what to install.
ps_status ps_devices_explain_absence(ps_error *err);

// Hands the pool back to the driver.
void ps_device_trim(ps_device *device);
// Does that and waits until the driver has the memory, perhaps collecting garbage first. Blocks.
ps_status ps_device_reclaim_memory(ps_device *device, bool collects_garbage, ps_error *err);
void ps_device_limit_memory(ps_device *device, int64_t nbytes);

// The launches between these two may be held back, and started together at the end. The second
// takes the first's *out and the status so far, which it returns unless that is PS_OK. The first
// blocks.
ps_status ps_device_begin_batch(ps_device *device, struct ps_connection **out, ps_error *err);
ps_status ps_device_end_batch(struct ps_connection *connection, ps_status status, ps_error *err);

// Call once the drivers have started.
void ps_watch_for_forks(void);
// Waits for queued work on the devices that a forked child can use. Blocks.
ps_status ps_prepare_to_fork(ps_error *err);
// Fails in a forked child that cannot use the device.
ps_status ps_check_process(const ps_device *device, ps_error *err);
// The error for what a fork has left unusable. `parent` ends "forked from one ...".
ps_status ps_error_forked(const char *parent, ps_error *err);
// Waits for everything queued. Blocks.
ps_status ps_device_wait(ps_device *device, ps_error *err);

// Ends every buffer and program, and waits for what was queued. The next use starts afresh. The
// layers above first discard what they hold back. Blocks.
ps_status ps_runtime_shutdown(ps_error *err);
// Call as late as possible before the process exits. It needs no lock and calls no hook.
void ps_runtime_prepare_exit(void);

#endif
