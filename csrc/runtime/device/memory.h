// Asking a driver for memory. Private to the runtime. Each function gives OpenCL's error code.
#ifndef PS_RUNTIME_DEVICE_MEMORY_H
#define PS_RUNTIME_DEVICE_MEMORY_H

#include "runtime/device/connection.h"

int32_t ps_memory_allocate(ps_connection *connection, int64_t nbytes, ps_cl_memory *out);
// For a device that shares the host's memory.
int32_t ps_memory_wrap(const ps_connection *connection, void *host_memory, int64_t nbytes,
                       ps_cl_memory *out);

// Where the host can reach the very bytes that kernels use; NULL if nowhere.
char *ps_memory_address(const ps_connection *connection, ps_cl_memory memory);

#endif
