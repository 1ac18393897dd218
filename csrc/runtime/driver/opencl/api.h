// The part of OpenCL 1.2 that the back end uses, so that building needs no SDK.
#ifndef PS_RUNTIME_DRIVER_OPENCL_API_H
#define PS_RUNTIME_DRIVER_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

// Platforms, devices, contexts, queues, buffers, programs, kernels and events are all opaque.
typedef struct ps_cl_object *ps_cl_platform, *ps_cl_device, *ps_cl_context, *ps_cl_queue,
    *ps_cl_memory, *ps_cl_program, *ps_cl_kernel, *ps_cl_event;

#define PS_CL_ERRORS(X)                                                                            \
    X(CL_DEVICE_NOT_FOUND, -1)                                                                     \
    X(CL_DEVICE_NOT_AVAILABLE, -2)                                                                 \
    X(CL_COMPILER_NOT_AVAILABLE, -3)                                                               \
    X(CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)                                                        \
    X(CL_OUT_OF_RESOURCES, -5)                                                                     \
    X(CL_OUT_OF_HOST_MEMORY, -6)                                                                   \
    X(CL_MEM_COPY_OVERLAP, -8)                                                                     \
    X(CL_BUILD_PROGRAM_FAILURE, -11)                                                               \
    X(CL_MAP_FAILURE, -12)                                                                         \
    X(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, -14)                                           \
    X(CL_INVALID_VALUE, -30)                                                                       \
    X(CL_INVALID_PLATFORM, -32)                                                                    \
    X(CL_INVALID_DEVICE, -33)                                                                      \
    X(CL_INVALID_CONTEXT, -34)                                                                     \
    X(CL_INVALID_COMMAND_QUEUE, -36)                                                               \
    X(CL_INVALID_MEM_OBJECT, -38)                                                                  \
    X(CL_INVALID_BUILD_OPTIONS, -43)                                                               \
    X(CL_INVALID_PROGRAM_EXECUTABLE, -45)                                                          \
    X(CL_INVALID_KERNEL_NAME, -46)                                                                 \
    X(CL_INVALID_ARG_INDEX, -49)                                                                   \
    X(CL_INVALID_ARG_VALUE, -50)                                                                   \
    X(CL_INVALID_ARG_SIZE, -51)                                                                    \
    X(CL_INVALID_KERNEL_ARGS, -52)                                                                 \
    X(CL_INVALID_WORK_GROUP_SIZE, -54)                                                             \
    X(CL_INVALID_WORK_ITEM_SIZE, -55)                                                              \
    X(CL_INVALID_EVENT, -58)                                                                       \
    X(CL_INVALID_OPERATION, -59)                                                                   \
    X(CL_INVALID_BUFFER_SIZE, -61)                                                                 \
    X(CL_INVALID_GLOBAL_WORK_SIZE, -63)                                                            \
    X(CL_PLATFORM_NOT_FOUND_KHR, -1001)

#define PS_CL_CONSTANTS(X)                                                                         \
    X(CL_SUCCESS, 0)                                                                               \
    X(CL_FALSE, 0)                                                                                 \
    X(CL_TRUE, 1)                                                                                  \
    X(CL_COMPLETE, 0)                                                                              \
    X(CL_SUBMITTED, 2)                                                                             \
    X(CL_PLATFORM_VERSION, 0x0901)                                                                 \
    X(CL_PLATFORM_NAME, 0x0902)                                                                    \
    X(CL_DEVICE_TYPE_CPU, 1 << 1)                                                                  \
    X(CL_DEVICE_TYPE_GPU, 1 << 2)                                                                  \
    X(CL_DEVICE_TYPE, 0x1000)                                                                      \
    X(CL_DEVICE_MAX_COMPUTE_UNITS, 0x1002)                                                         \
    X(CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)                                                       \
    X(CL_DEVICE_MAX_WORK_ITEM_SIZES, 0x1005)                                                       \
    X(CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)                                                        \
    X(CL_DEVICE_MAX_PARAMETER_SIZE, 0x1017)                                                        \
    X(CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)                                                          \
    X(CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)                                                           \
    X(CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)                                                            \
    X(CL_DEVICE_ENDIAN_LITTLE, 0x1026)                                                             \
    X(CL_DEVICE_AVAILABLE, 0x1027)                                                                 \
    X(CL_DEVICE_COMPILER_AVAILABLE, 0x1028)                                                        \
    X(CL_DEVICE_NAME, 0x102B)                                                                      \
    X(CL_DEVICE_VENDOR, 0x102C)                                                                    \
    X(CL_DRIVER_VERSION, 0x102D)                                                                   \
    X(CL_DEVICE_VERSION, 0x102F)                                                                   \
    X(CL_DEVICE_EXTENSIONS, 0x1030)                                                                \
    X(CL_DEVICE_HOST_UNIFIED_MEMORY, 0x1035)                                                       \
    X(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 1 << 7)                                                 \
    X(CL_QUEUE_PROFILING_ENABLE, 1 << 1)                                                           \
    X(CL_CONTEXT_PLATFORM, 0x1084)                                                                 \
    X(CL_MEM_READ_WRITE, 1 << 0)                                                                   \
    X(CL_MEM_WRITE_ONLY, 1 << 1)                                                                   \
    X(CL_MEM_READ_ONLY, 1 << 2)                                                                    \
    X(CL_MEM_HOST_WRITE_ONLY, 1 << 7)                                                              \
    X(CL_MEM_HOST_READ_ONLY, 1 << 8)                                                               \
    X(CL_MEM_HOST_NO_ACCESS, 1 << 9)                                                               \
    X(CL_MEM_USE_HOST_PTR, 1 << 3)                                                                 \
    X(CL_MEM_ALLOC_HOST_PTR, 1 << 4)                                                               \
    X(CL_MAP_READ, 1 << 0)                                                                         \
    X(CL_MAP_WRITE, 1 << 1)                                                                        \
    X(CL_MEM_TYPE, 0x1100)                                                                         \
    X(CL_MEM_OBJECT_BUFFER, 0x10F0)                                                                \
    X(CL_MEM_FLAGS, 0x1101)                                                                        \
    X(CL_MEM_SIZE, 0x1102)                                                                         \
    X(CL_MEM_HOST_PTR, 0x1103)                                                                     \
    X(CL_MEM_ASSOCIATED_MEMOBJECT, 0x1107)                                                         \
    X(CL_MEM_OFFSET, 0x1108)                                                                       \
    X(CL_MEM_CONTEXT, 0x1106)                                                                      \
    X(CL_PROGRAM_BINARY_SIZES, 0x1165)                                                             \
    X(CL_PROGRAM_BINARIES, 0x1166)                                                                 \
    X(CL_PROGRAM_BUILD_LOG, 0x1183)                                                                \
    X(CL_KERNEL_WORK_GROUP_SIZE, 0x11B0)                                                           \
    X(CL_KERNEL_LOCAL_MEM_SIZE, 0x11B2)                                                            \
    X(CL_EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)                                                   \
    X(CL_PROFILING_COMMAND_START, 0x1282)                                                          \
    X(CL_PROFILING_COMMAND_END, 0x1283)

#define X(name, value) PS_##name = (value),
enum { PS_CL_ERRORS(X) PS_CL_CONSTANTS(X) };
#undef X

#define PS_CL_DEVICE_TYPE_ALL 0xFFFFFFFFU

// What ends the parameters of a query, and of a command.
#define PS_CL_QUERY uint32_t, size_t, void *, size_t *
#define PS_CL_EVENTS uint32_t, const ps_cl_event *, ps_cl_event *

// Name, place in a driver's dispatch table, result, parameters.
// clang-format off
#define PS_CL_FUNCTIONS(X)                                                                         \
    X(GetPlatformInfo, 1, int32_t, ps_cl_platform, PS_CL_QUERY)                                    \
    X(GetDeviceIDs, 2, int32_t, ps_cl_platform, uint64_t, uint32_t, ps_cl_device *, uint32_t *)    \
    X(GetDeviceInfo, 3, int32_t, ps_cl_device, PS_CL_QUERY)                                        \
    X(CreateContext, 4, ps_cl_context, const intptr_t *, uint32_t, const ps_cl_device *,           \
      void (*)(const char *, const void *, size_t, void *), void *, int32_t *)                     \
    X(ReleaseContext, 7, int32_t, ps_cl_context)                                                   \
    X(CreateCommandQueue, 9, ps_cl_queue, ps_cl_context, ps_cl_device, uint64_t, int32_t *)        \
    X(ReleaseCommandQueue, 11, int32_t, ps_cl_queue)                                               \
    X(CreateBuffer, 14, ps_cl_memory, ps_cl_context, uint64_t, size_t, void *, int32_t *)          \
    X(RetainMemObject, 17, int32_t, ps_cl_memory)                                                  \
    X(ReleaseMemObject, 18, int32_t, ps_cl_memory)                                                 \
    X(GetMemObjectInfo, 20, int32_t, ps_cl_memory, PS_CL_QUERY)                                    \
    X(CreateProgramWithSource, 26, ps_cl_program, ps_cl_context, uint32_t, const char **,          \
      const size_t *, int32_t *)                                                                   \
    X(CreateProgramWithBinary, 27, ps_cl_program, ps_cl_context, uint32_t, const ps_cl_device *,   \
      const size_t *, const unsigned char **, int32_t *, int32_t *)                                \
    X(ReleaseProgram, 29, int32_t, ps_cl_program)                                                  \
    X(BuildProgram, 30, int32_t, ps_cl_program, uint32_t, const ps_cl_device *, const char *,      \
      void (*)(ps_cl_program, void *), void *)                                                     \
    X(GetProgramInfo, 32, int32_t, ps_cl_program, PS_CL_QUERY)                                     \
    X(GetProgramBuildInfo, 33, int32_t, ps_cl_program, ps_cl_device, PS_CL_QUERY)                  \
    X(CreateKernel, 34, ps_cl_kernel, ps_cl_program, const char *, int32_t *)                      \
    X(ReleaseKernel, 37, int32_t, ps_cl_kernel)                                                    \
    X(SetKernelArg, 38, int32_t, ps_cl_kernel, uint32_t, size_t, const void *)                     \
    X(GetKernelWorkGroupInfo, 40, int32_t, ps_cl_kernel, ps_cl_device, PS_CL_QUERY)                \
    X(WaitForEvents, 41, int32_t, uint32_t, const ps_cl_event *)                                   \
    X(GetEventInfo, 42, int32_t, ps_cl_event, PS_CL_QUERY)                                         \
    X(ReleaseEvent, 44, int32_t, ps_cl_event)                                                      \
    X(GetEventProfilingInfo, 45, int32_t, ps_cl_event, PS_CL_QUERY)                                \
    X(Flush, 46, int32_t, ps_cl_queue)                                                             \
    X(Finish, 47, int32_t, ps_cl_queue)                                                            \
    X(EnqueueReadBuffer, 48, int32_t, ps_cl_queue, ps_cl_memory, uint32_t, size_t, size_t, void *, \
      PS_CL_EVENTS)                                                                                \
    X(EnqueueWriteBuffer, 49, int32_t, ps_cl_queue, ps_cl_memory, uint32_t, size_t, size_t,        \
      const void *, PS_CL_EVENTS)                                                                  \
    X(EnqueueCopyBuffer, 50, int32_t, ps_cl_queue, ps_cl_memory, ps_cl_memory, size_t, size_t,     \
      size_t, PS_CL_EVENTS)                                                                        \
    X(EnqueueMapBuffer, 56, void *, ps_cl_queue, ps_cl_memory, uint32_t, uint64_t, size_t, size_t, \
      PS_CL_EVENTS, int32_t *)                                                                     \
    X(EnqueueUnmapMemObject, 58, int32_t, ps_cl_queue, ps_cl_memory, void *, PS_CL_EVENTS)         \
    X(EnqueueNDRangeKernel, 59, int32_t, ps_cl_queue, ps_cl_kernel, uint32_t, const size_t *,      \
      const size_t *, const size_t *, PS_CL_EVENTS)                                                \
    X(SetEventCallback, 81, int32_t, ps_cl_event, int32_t, void (*)(ps_cl_event, int32_t, void *), \
      void *)                                                                                      \
    X(SetMemObjectDestructorCallback, 83, int32_t, ps_cl_memory, void (*)(ps_cl_memory, void *),   \
      void *)                                                                                      \
    X(EnqueueFillBuffer, 102, int32_t, ps_cl_queue, ps_cl_memory, const void *, size_t, size_t,    \
      size_t, PS_CL_EVENTS)                                                                        \
    X(EnqueueMarkerWithWaitList, 105, int32_t, ps_cl_queue, PS_CL_EVENTS)
// clang-format on

// The entry points of one platform.
typedef struct {
#define X(name, slot, result, ...) result (*(name))(__VA_ARGS__);
    PS_CL_FUNCTIONS(X)
#undef X
} ps_cl_api;

// clGetPlatformIDs in a loader, and clIcdGetPlatformIDsKHR in a driver.
typedef int32_t (*ps_cl_list_platforms)(uint32_t, ps_cl_platform *, uint32_t *);

// As in "CL_INVALID_VALUE".
const char *ps_cl_error_name(int32_t code);

#endif
