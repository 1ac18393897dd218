// A device's context and queue, from first use until a shutdown. Private to the runtime.
#ifndef PS_RUNTIME_DEVICE_CONNECTION_H
#define PS_RUNTIME_DEVICE_CONNECTION_H

#include "runtime/device/device.h"
#include "runtime/device/pool.h"
#include "runtime/device/queue.h"
#include "runtime/device/transfer.h"
#include "runtime/driver/opencl/loader.h"

typedef struct ps_connection {
    int references; // One until its shutdown is complete, and one for each call that blocks on it.
    bool is_open;   // Nothing is queued once this is false.
    ps_device *device;
    const ps_cl_api *cl;
    ps_cl_context context;
    ps_queue queue;
    ps_pool pool;
    ps_staging staging;
    struct ps_connection *next;
} ps_connection;

// True in the child of a process whose drivers had started. Any call to them could then hang.
extern bool ps_is_forked;
// Fails in such a child.
ps_status ps_check_process(ps_error *err);

// The device's open connection, made if need be. The reference is borrowed.
ps_status ps_connect(ps_device *device, ps_connection **out, ps_error *err);
ps_connection *ps_connection_retain(ps_connection *connection);
void ps_connection_release(ps_connection *connection);

// Turns the result of the OpenCL function `call` into a status.
ps_status ps_cl_failure(const ps_device *device, const char *call, int32_t code, ps_error *err);
static inline ps_status ps_cl_check(const ps_device *device, const char *call, int32_t code,
                                    ps_error *err) {
    return code == PS_CL_SUCCESS ? PS_OK : ps_cl_failure(device, call, code, err);
}

// Whether a command may have been refused for want of memory.
static inline bool ps_cl_is_shortage(int32_t code) {
    return code == PS_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == PS_CL_OUT_OF_RESOURCES ||
           code == PS_CL_OUT_OF_HOST_MEMORY;
}

// The error for using something that a shutdown has ended.
ps_status ps_error_shut_down(ps_error *err);

#endif
