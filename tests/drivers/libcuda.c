// A stand-in for libcuda. Its memory is the host's and its copies are real, but it runs no kernel.
//
// It logs what is queued, counts live objects, and can make calls fail. STAND_IN_NAME names its
// GPU.
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/cuda/api.h"

// Every parameter is an integer or a pointer, so one signature can take them all.
typedef uintptr_t word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i

enum { ORDERED_BY_CONTEXT = 0, UNKNOWN_ADDRESS = 4096, INVALID_VALUE = 1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[1 << 16], taken_text[sizeof log_text], refused_name[64];
static int refusal_code, live_objects;
static word capturing_stream, latest_handle = 100;
static _Thread_local int pushed_contexts;

// Returns a line for each call since the last time.
const char *stand_in_take_log(void) {
    strcpy(taken_text, log_text);
    log_text[0] = '\0';
    return taken_text;
}

// Makes each later call of one function give `code`.
void stand_in_refuse(const char *name, int code) {
    snprintf(refused_name, sizeof refused_name, "%s", name);
    refusal_code = code;
}

void stand_in_capture(word stream) {
    capturing_stream = stream;
}

int stand_in_live_objects(void) {
    return live_objects + pushed_contexts;
}

static void note(const char *what, word stream) {
    size_t used = strlen(log_text);
    if (stream == ORDERED_BY_CONTEXT)
        snprintf(log_text + used, sizeof log_text - used, "%s all\n", what);
    else
        snprintf(log_text + used, sizeof log_text - used, "%s %zu\n", what, (size_t)stream);
}

#define IS(prefix) (strncmp(name, prefix, strlen(prefix)) == 0)

static void log_call(const char *name, const word *arguments) {
    if (IS("LaunchKernel"))
        note("launch", arguments[8]);
    if (IS("GraphLaunch"))
        note("replay", arguments[1]);
    if (IS("EventRecord") || IS("CtxRecordEvent"))
        note("record", IS("Ctx") ? ORDERED_BY_CONTEXT : arguments[1]);
    if (IS("StreamWaitEvent") || IS("CtxWaitEvent"))
        note("wait", IS("Ctx") ? ORDERED_BY_CONTEXT : arguments[0]);
    if (IS("MemFreeAsync"))
        note("free", arguments[1]);
}

static void handle_memory(const char *name, const word *arguments) {
    if (IS("MemAlloc") || IS("MemHostAlloc")) {
        *(void **)arguments[0] = aligned_alloc(256, (arguments[1] + 255) / 256 * 256);
        live_objects++;
    } else if (IS("MemFree")) {
        free((void *)arguments[0]);
        live_objects--;
    } else if (IS("Memcpy")) {
        memcpy((void *)arguments[0], (void *)arguments[1], arguments[2]);
    } else if (IS("MemsetD")) {
        size_t size = (size_t)strtol(name + strlen("MemsetD"), NULL, 10) / 8;
        for (word i = 0; i < arguments[2]; i++)
            memcpy((char *)arguments[0] + i * size, &arguments[1], size);
    }
}

static int answer(const char *name, const word *arguments) {
    if (IS("GetErrorName"))
        *(const char **)arguments[1] = "CUDA_ERROR_OF_THE_STAND_IN";
    if (IS("DeviceGetName"))
        snprintf((char *)arguments[0], (size_t)(int)arguments[1], "%s", getenv("STAND_IN_NAME"));
    else if (IS("DeviceGet") || IS("FuncGetAttribute") || IS("PointerGet"))
        *(int *)arguments[0] = IS("Func") ? 1024 : IS("DeviceGetCount") || IS("DeviceGetAttribute");
    if (IS("StreamGetCaptureInfo"))
        *(int *)arguments[1] = arguments[0] == capturing_stream;
    bool is_counted = IS("EventCreate") || IS("ModuleLoad") || IS("GraphCreate") ||
                      IS("GraphInst") || IS("StreamCreate");
    if (is_counted || IS("DevicePrimary") || IS("MemPoolCreate") || IS("ModuleGet"))
        *(word *)arguments[0] = ++latest_handle;
    live_objects += is_counted - (strstr(name, "Destroy") || IS("ModuleUnload"));
    pushed_contexts += IS("CtxPush") - IS("CtxPop");
    return IS("PointerGet") && arguments[2] == UNKNOWN_ADDRESS ? INVALID_VALUE : PS_CU_SUCCESS;
}

static int call(const char *name, const word *arguments) {
    pthread_mutex_lock(&lock);
    int code = strcmp(name, refused_name) == 0 ? refusal_code : PS_CU_SUCCESS;
    if (code == PS_CU_SUCCESS) {
        log_call(name, arguments);
        handle_memory(name, arguments);
        code = answer(name, arguments);
    }
    pthread_mutex_unlock(&lock);
    return code;
}

#define X(name, suffix, ...)                                                                       \
    int name(PARAMETERS) __asm__("cu" #name suffix);                                               \
    int name(PARAMETERS) {                                                                         \
        return call(#name, (word[]){a, b, c, d, e, f, g, h, i});                                   \
    }
PS_CU_FUNCTIONS(X)
X(CtxRecordEvent, "", )
X(CtxWaitEvent, "", )
