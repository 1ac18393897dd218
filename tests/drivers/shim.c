// An OpenCL driver for tests, which passes every call on to the real one that SHIM_DRIVER names.
//
// It counts live objects and can make calls fail. With SHIM_IS_GPU set, it passes for NVIDIA's
// driver, so that the runtime's paths for a GPU run without one. With SHIM_LACKS_DOUBLE set, it
// does not offer double. With SHIM_PTX set, it builds nothing, and gives that text as each binary.
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/opencl/api.h"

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

// A site is a call's innermost return addresses, so that each user of a helper counts as one.
enum { SITE_FRAMES = 11, MAX_SITES = 4096 };

static atomic_int live_objects;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For what follows.
static void *failed_sites[MAX_SITES][SITE_FRAMES];
static int failed_site_count;
static bool fails_new_sites;
static char failed_calls[4096], refused_name[64];
static int refusals_left, refusal_code;

int shim_live_objects(void) {
    return live_objects;
}

// From now on, a call fails if none from its site has yet.
void shim_start_failing(void) {
    pthread_mutex_lock(&lock);
    failed_calls[0] = '\0';
    fails_new_sites = true;
    pthread_mutex_unlock(&lock);
}

// Returns the names of the calls that failed, with a space after each.
const char *shim_stop_failing(void) {
    pthread_mutex_lock(&lock);
    fails_new_sites = false;
    pthread_mutex_unlock(&lock);
    return failed_calls;
}

// Makes the next `count` calls of one function give `code`.
void shim_refuse(const char *name, int count, int code) {
    pthread_mutex_lock(&lock);
    snprintf(refused_name, sizeof(refused_name), "%s", name);
    refusals_left = count;
    refusal_code = code;
    pthread_mutex_unlock(&lock);
}

int shim_refusals_left(void) {
    pthread_mutex_lock(&lock);
    int count = refusals_left;
    pthread_mutex_unlock(&lock);
    return count;
}

static bool is(const function *call, const char *prefix) {
    return strncmp(call->name, prefix, strlen(prefix)) == 0;
}

static bool claim_site(void) {
    void *site[SITE_FRAMES] = {0};
    backtrace(site, SITE_FRAMES);
    for (int i = 0; i < failed_site_count; i++)
        if (memcmp(failed_sites[i], site, sizeof(site)) == 0)
            return false;
    if (failed_site_count == MAX_SITES)
        abort();
    memcpy(failed_sites[failed_site_count++], site, sizeof(site));
    return true;
}

static int32_t choose_outcome(const function *call) {
    int32_t code = PS_CL_SUCCESS;
    pthread_mutex_lock(&lock);
    if (refusals_left > 0 && is(call, refused_name)) {
        refusals_left--;
        code = refusal_code;
    } else if (fails_new_sites && claim_site()) {
        size_t used = strlen(failed_calls);
        snprintf(failed_calls + used, sizeof(failed_calls) - used, "%s ", call->name);
        code = PS_CL_INVALID_OPERATION;
    }
    pthread_mutex_unlock(&lock);
    return code;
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

static void hide_double(const function *call, const word *arguments) {
    if (!is(call, "GetDeviceInfo") || (uint32_t)arguments[1] != PS_CL_DEVICE_EXTENSIONS ||
        !arguments[3])
        return;
    char *name = strstr((char *)arguments[3], "cl_khr_fp64");
    if (name)
        memset(name, ' ', strlen("cl_khr_fp64"));
}

// Returns whether it has answered the call.
static bool give_ptx(const function *call, word *arguments, const char *ptx) {
    static const char *nothing = "";
    if (is(call, "CreateProgramWithSource")) {
        arguments[2] = (word)&nothing;
        arguments[3] = 0;
    } else if (is(call, "GetProgramInfo") && (uint32_t)arguments[1] == PS_CL_PROGRAM_BINARIES) {
        memcpy(*(char **)arguments[3], ptx, strlen(ptx));
    } else if (is(call, "GetProgramInfo")) {
        *(size_t *)arguments[3] = strlen(ptx);
    }
    return is(call, "GetProgramInfo") || is(call, "BuildProgram");
}

static word forward(function call, word *arguments) {
    int32_t *code = call.returns_pointer ? (int32_t *)arguments[call.parameter_count - 1] : NULL;
    int32_t outcome = choose_outcome(&call);
    // Nothing can be done about a failure to let go, so these do their work and only claim to fail.
    bool lets_go = is(&call, "Release") || is(&call, "EnqueueUnmap") || is(&call, "Finish");
    if (outcome != PS_CL_SUCCESS && !lets_go) {
        if (code)
            *code = outcome;
        return code ? 0 : (word)outcome;
    }
    if (getenv("SHIM_PTX") && give_ptx(&call, arguments, getenv("SHIM_PTX")))
        return PS_CL_SUCCESS;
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
    if (getenv("SHIM_LACKS_DOUBLE"))
        hide_double(&call, arguments);
    return outcome == PS_CL_SUCCESS ? result : (word)outcome;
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
    if (!driver || choose_outcome(&(function){.name = "GetPlatformIDs"}) != PS_CL_SUCCESS)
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
