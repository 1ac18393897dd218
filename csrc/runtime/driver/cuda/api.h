// The part of libcuda that the back end uses, so that building needs no toolkit.
#ifndef PS_RUNTIME_DRIVER_CUDA_API_H
#define PS_RUNTIME_DRIVER_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

typedef void *ps_cu_handle; // Of a context, stream, event, module, function, pool, graph or node.
typedef uint64_t ps_cu_address;

#define PS_CU_DEFAULT_STREAM ((ps_cu_handle)1) // CU_STREAM_LEGACY

enum {
    PS_CU_SUCCESS = 0,
    PS_CU_OUT_OF_MEMORY = 2,
    PS_CU_NOT_READY = 600,

    PS_CU_STREAM_NON_BLOCKING = 1,
    PS_CU_EVENT_DISABLE_TIMING = 2,
    PS_CU_CAPTURE_MODE_RELAXED = 2,
    PS_CU_FUNCTION_MAX_THREADS = 0,
    PS_CU_DEVICE_HAS_MEMORY_POOLS = 115,
    PS_CU_POOL_RELEASE_THRESHOLD = 4,
    PS_CU_POINTER_DEVICE_ORDINAL = 9,
    PS_CU_ALLOCATION_PINNED = 1,
    PS_CU_LOCATION_DEVICE = 1,
    PS_CU_JIT_MAX_REGISTERS = 0,
    PS_CU_JIT_ERROR_LOG = 5,
    PS_CU_JIT_ERROR_LOG_BYTES = 6,
    PS_CU_USER_OBJECT_NO_SYNC = 1,
    PS_CU_USER_OBJECT_MOVE = 1
};

typedef struct {
    int allocation_type, handle_types, location_type, location_id;
    void *security;
    unsigned char reserved[64];
} ps_cu_pool_properties;

typedef struct {
    ps_cu_handle function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra;
} ps_cu_kernel_node;

// X(name, the version's suffix, parameters). Each returns an error code. CUDA 11.3 has them all.
#define PS_CU_FUNCTIONS(X)                                                                         \
    X(Init, "", (unsigned flags))                                                                  \
    X(GetErrorName, "", (int code, const char **name))                                             \
    X(DeviceGetCount, "", (int *count))                                                            \
    X(DeviceGet, "", (int *device, int ordinal))                                                   \
    X(DeviceGetName, "", (char *name, int room, int device))                                       \
    X(DeviceGetAttribute, "", (int *value, int attribute, int device))                             \
    X(DevicePrimaryCtxRetain, "", (ps_cu_handle * context, int device))                            \
    X(CtxPushCurrent, "_v2", (ps_cu_handle context))                                               \
    X(CtxPopCurrent, "_v2", (ps_cu_handle * context))                                              \
    X(CtxSynchronize, "", (void))                                                                  \
    X(ThreadExchangeStreamCaptureMode, "", (int *mode))                                            \
    X(PointerGetAttribute, "", (void *value, int attribute, ps_cu_address address))                \
    X(StreamCreate, "", (ps_cu_handle * stream, unsigned flags))                                   \
    X(StreamDestroy, "_v2", (ps_cu_handle stream))                                                 \
    X(StreamQuery, "", (ps_cu_handle stream))                                                      \
    X(StreamSynchronize, "", (ps_cu_handle stream))                                                \
    X(StreamWaitEvent, "", (ps_cu_handle stream, ps_cu_handle event, unsigned flags))              \
    X(StreamGetCaptureInfo, "_v2",                                                                 \
      (ps_cu_handle stream, int *status, uint64_t *id, ps_cu_handle *graph, void *nodes,           \
       size_t *count))                                                                             \
    X(EventCreate, "", (ps_cu_handle * event, unsigned flags))                                     \
    X(EventDestroy, "_v2", (ps_cu_handle event))                                                   \
    X(EventRecord, "", (ps_cu_handle event, ps_cu_handle stream))                                  \
    X(EventQuery, "", (ps_cu_handle event))                                                        \
    X(EventSynchronize, "", (ps_cu_handle event))                                                  \
    X(EventElapsedTime, "", (float *ms, ps_cu_handle start, ps_cu_handle end))                     \
    X(MemPoolCreate, "", (ps_cu_handle * pool, const ps_cu_pool_properties *properties))           \
    X(MemPoolSetAttribute, "", (ps_cu_handle pool, int attribute, void *value))                    \
    X(MemPoolTrimTo, "", (ps_cu_handle pool, size_t kept))                                         \
    X(MemAllocFromPoolAsync, "",                                                                   \
      (ps_cu_address * address, size_t nbytes, ps_cu_handle pool, ps_cu_handle stream))            \
    X(MemFreeAsync, "", (ps_cu_address address, ps_cu_handle stream))                              \
    X(MemHostAlloc, "", (void **host, size_t nbytes, unsigned flags))                              \
    X(MemFreeHost, "", (void *host))                                                               \
    X(MemcpyHtoDAsync, "_v2",                                                                      \
      (ps_cu_address to, const void *from, size_t nbytes, ps_cu_handle stream))                    \
    X(MemcpyDtoHAsync, "_v2", (void *to, ps_cu_address from, size_t nbytes, ps_cu_handle stream))  \
    X(MemcpyDtoDAsync, "_v2",                                                                      \
      (ps_cu_address to, ps_cu_address from, size_t nbytes, ps_cu_handle stream))                  \
    X(MemsetD8Async, "", (ps_cu_address to, uint8_t value, size_t count, ps_cu_handle stream))     \
    X(MemsetD16Async, "", (ps_cu_address to, uint16_t value, size_t count, ps_cu_handle stream))   \
    X(MemsetD32Async, "", (ps_cu_address to, uint32_t value, size_t count, ps_cu_handle stream))   \
    X(ModuleLoadDataEx, "",                                                                        \
      (ps_cu_handle * module, const void *image, unsigned count, int *options, void **values))     \
    X(ModuleUnload, "", (ps_cu_handle module))                                                     \
    X(ModuleGetFunction, "", (ps_cu_handle * function, ps_cu_handle module, const char *name))     \
    X(FuncGetAttribute, "", (int *value, int attribute, ps_cu_handle function))                    \
    X(LaunchKernel, "",                                                                            \
      (ps_cu_handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, ps_cu_handle stream,             \
       void **parameters, void **extra))                                                           \
    X(GraphCreate, "", (ps_cu_handle * graph, unsigned flags))                                     \
    X(GraphDestroy, "", (ps_cu_handle graph))                                                      \
    X(GraphAddKernelNode, "",                                                                      \
      (ps_cu_handle * node, ps_cu_handle graph, const ps_cu_handle *after, size_t count,           \
       const ps_cu_kernel_node *kernel))                                                           \
    X(GraphInstantiate, "_v2",                                                                     \
      (ps_cu_handle * executable, ps_cu_handle graph, ps_cu_handle * culprit, char *log,           \
       size_t room))                                                                               \
    X(GraphExecKernelNodeSetParams, "",                                                            \
      (ps_cu_handle executable, ps_cu_handle node, const ps_cu_kernel_node *kernel))               \
    X(GraphExecDestroy, "", (ps_cu_handle executable))                                             \
    X(GraphLaunch, "", (ps_cu_handle executable, ps_cu_handle stream))                             \
    X(UserObjectCreate, "",                                                                        \
      (ps_cu_handle * object, void *data, void (*destroy)(void *data), unsigned references,        \
       unsigned flags))                                                                            \
    X(GraphRetainUserObject, "",                                                                   \
      (ps_cu_handle graph, ps_cu_handle object, unsigned count, unsigned flags))

typedef struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define X(name, suffix, parameters) int(*name) parameters;
    PS_CU_FUNCTIONS(X)
#undef X
    // From CUDA 12.5, or NULL. They order all the streams of a context at once.
    int (*CtxRecordEvent)(ps_cu_handle context, ps_cu_handle event);
    int (*CtxWaitEvent)(ps_cu_handle context, ps_cu_handle event);
} ps_cu_api;

extern ps_cu_api ps_cu;

#endif
