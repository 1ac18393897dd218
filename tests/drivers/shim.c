// An OpenCL driver for tests, which passes every call on to the real one that SHIM_DRIVER names.
//
// It counts live objects and can make any one call fail. With SHIM_IS_GPU set, it passes for
// NVIDIA's driver, so that the runtime's paths for a GPU run without one.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/opencl.h"

// Every parameter in OpenCL is an integer or a pointer, so one signature can forward them all.
typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j
#define TENTH(a, b, c, d, e, f, g, h, i, j, count, ...) count
#define COUNT(...) TENTH(__VA_ARGS__, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)

typedef struct {
    const char *name;
    int slot, parameter_count;
    bool returns_pointer; // Then its last parameter takes the error code.
} function;

static void *table[160];
static struct { void **table; } platform = {table};
static ps_cl_platform real_platform;

static atomic_int live_objects, calls_until_failure;
static const char *failed_call;

int shim_live_objects(void) {
    return live_objects;
}

// Makes call number `count` from now fail, and returns the name of the last that did, or NULL.
const char *shim_fail_call(int count) {
    const char *name = failed_call;
    failed_call = NULL;
    calls_until_failure = count;
    return name;
}

static bool is(const function *call, const char *prefix) {
    return strncmp(call->name, prefix, strlen(prefix)) == 0;
}

static void count_objects(const function *call, const word *arguments) {
    int event_index = call->parameter_count - 1 - call->returns_pointer;
    if (is(call, "Create") || is(call, "Retain") || (is(call, "Enqueue") && arguments[event_index]))
        live_objects++;
    live_objects -= is(call, "Release");
}

static void pass_for_gpu(const function *call, const word *arguments) {
    uint32_t query = (uint32_t)arguments[1];
    if (is(call, "GetPlatformInfo") && query == PS_CL_PLATFORM_NAME && arguments[3])
        snprintf((char *)arguments[3], arguments[2], "NVIDIA CUDA");
    if (is(call, "GetDeviceInfo") && query == PS_CL_DEVICE_TYPE)
        *(uint64_t *)arguments[3] = PS_CL_DEVICE_TYPE_GPU;
}

static word forward(function call, word *arguments) {
    // Nothing can be done about a failure to let go.
    bool may_fail = !is(&call, "Release") && !is(&call, "EnqueueUnmap") && !is(&call, "Finish");
    // A wait polls any number of times, which counts as one call.
    static _Atomic(const char *) previous_call;
    if (atomic_exchange(&previous_call, call.name) == call.name && is(&call, "GetEventInfo"))
        may_fail = false;
    int32_t *code = call.returns_pointer ? (int32_t *)arguments[call.parameter_count - 1] : NULL;
    if (may_fail && calls_until_failure > 0 && --calls_until_failure == 0) {
        failed_call = call.name;
        if (code)
            *code = PS_CL_INVALID_OPERATION;
        return code ? 0 : (word)PS_CL_INVALID_OPERATION;
    }
    intptr_t properties[] = {PS_CL_CONTEXT_PLATFORM, (intptr_t)real_platform, 0};
    if (arguments[0] == (word)&platform)
        arguments[0] = (word)real_platform;
    if (is(&call, "CreateContext"))
        arguments[0] = (word)properties;
    word (*real)(PARAMETERS) = (word(*)(PARAMETERS))(*(void ***)real_platform)[call.slot];
    word result = real(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                       arguments[5], arguments[6], arguments[7], arguments[8], arguments[9]);
    if ((code ? *code : (int32_t)result) != PS_CL_SUCCESS)
        return result;
    count_objects(&call, arguments);
    if (getenv("SHIM_IS_GPU"))
        pass_for_gpu(&call, arguments);
    return result;
}

#define X(name, slot, result, ...)                                                                 \
    static word name(PARAMETERS) {                                                                 \
        function call = {#name, slot, COUNT(__VA_ARGS__), sizeof(result) > sizeof(int32_t)};       \
        return forward(call, (word[]){a, b, c, d, e, f, g, h, i, j});                              \
    }
PS_CL_FUNCTIONS(X)
#undef X

int32_t clIcdGetPlatformIDsKHR(uint32_t room, ps_cl_platform *platforms, uint32_t *count) {
    const char *name = getenv("SHIM_DRIVER");
    void *driver = name ? dlopen(name, RTLD_LAZY) : NULL;
    if (!driver)
        return PS_CL_PLATFORM_NOT_FOUND_KHR;
    void *(*find)(const char *) =
        (void *(*)(const char *))dlsym(driver, "clGetExtensionFunctionAddress");
    ((ps_cl_list_platforms)find("clIcdGetPlatformIDsKHR"))(1, &real_platform, NULL);
#define X(name, slot, ...) table[slot] = (void *)(name);
    PS_CL_FUNCTIONS(X)
#undef X
    if (room > 0)
        platforms[0] = (ps_cl_platform)&platform;
    if (count)
        *count = 1;
    return PS_CL_SUCCESS;
}
