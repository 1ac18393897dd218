// A device's context, queue and pool, from first use until a shutdown. Private to the runtime.
#ifndef PS_RUNTIME_DEVICE_CONNECTION_H
#define PS_RUNTIME_DEVICE_CONNECTION_H

#include "runtime/device/device.h"
#include "runtime/device/pool.h"
#include "runtime/device/queue.h"
#include "runtime/device/transfer.h"

typedef struct ps_connection {
    int references; // One until its shutdown is complete, and one for each call that blocks on it.
    bool is_open;   // Nothing is queued once this is false.
    bool is_given_up; // Its work has outlasted the time that exit allows.
    ps_device *device;
    const ps_driver *driver;
    ps_driver_context *context;
    ps_queue queue;
    ps_pool pool;
    ps_staging staging;
    struct ps_retired_program *retired; // Belongs to program.c.
    struct ps_connection *next;
} ps_connection;

// The error for using something that a shutdown has ended.
ps_status ps_error_shut_down(ps_error *err);

// The device's open connection, made if need be. The reference is borrowed.
ps_status ps_connect(ps_device *device, ps_connection **out, ps_error *err);
ps_connection *ps_connection_retain(ps_connection *connection);
void ps_connection_release(ps_connection *connection);

// For exit, which began at that ps_now_ns: waits a moment for queued work. It lets go of no lock.
bool ps_finishes_in_time(ps_connection *connection, int64_t began);
// For exit: waits for builds, but only so long in all. It needs no lock, and lets go of none.
void ps_await_driver_threads(void);

// The driver's `allocate`. `host` is NULL, or the memory to wrap.
ps_status ps_connection_allocate(ps_connection *connection, int64_t nbytes, void *host,
                                 ps_memory **out, ps_error *err);

#endif
