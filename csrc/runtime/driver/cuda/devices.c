// Opens libcuda, and pairs each of its GPUs with the OpenCL device that compiles for it.
#include <stdio.h>
#include <string.h>

#include "base/system/libraries.h"
#include "runtime/driver/cuda/cuda.h"

#ifdef _WIN32
static const char library_name[] = "nvcuda.dll";
#else
static const char library_name[] = "libcuda.so.1";
#endif

// Raise it with any change to what program.c adds, so that cached binaries are rebuilt.
enum { PRELUDE_VERSION = 1, MOST_GPUS = 16 };

ps_cu_api ps_cu;
static ps_cuda_device described[MOST_GPUS];

const char *ps_cuda_error_name(int code) {
    const char *name = NULL;
    return ps_cu.GetErrorName(code, &name) == PS_CU_SUCCESS ? name : "an error";
}

// ISO C has no cast from an object's pointer to a function's.
static bool look_up(void *function, void *library, const char *name) {
    void *symbol = ps_find_symbol(library, name);
    memcpy(function, (const void *)&symbol, sizeof symbol);
    return symbol != NULL;
}

// Returns the name of a function that the library lacks, or NULL.
static const char *look_up_all(void *library) {
    const char *missing = NULL;
#define X(name, suffix, parameters)                                                                \
    missing =                                                                                      \
        look_up((void *)&ps_cu.name, library, "cu" #name suffix) ? missing : "cu" #name suffix;
    PS_CU_FUNCTIONS(X)
#undef X
    if (look_up((void *)&ps_cu.CtxWaitEvent, library, "cuCtxWaitEvent"))
        look_up((void *)&ps_cu.CtxRecordEvent, library, "cuCtxRecordEvent");
    return missing;
}

// GPUs of one name run the same code. With no name, any of NVIDIA's will do.
static const ps_device_info *find_compiler(const ps_search *search, const char *name) {
    for (int i = 0; i < search->device_count; i++) {
        const ps_device_info *device = search->devices[i];
        if (device->table == &ps_opencl_driver && device->target.has_ptx &&
            (!name || strcmp(device->name, name) == 0))
            return device;
    }
    return NULL;
}

static void describe(ps_cuda_device *device, int ordinal) {
    const ps_device_info *compiler = device->compiler;
    ps_device_info *info = &device->info;
    *info = *compiler;
    snprintf(device->name, sizeof device->name, "%s (cuda:%d)", compiler->name, ordinal);
    snprintf(device->driver, sizeof device->driver, "%s, through libcuda", compiler->driver);
    snprintf(device->identity, sizeof device->identity, "%s\ncuda %d", compiler->identity,
             PRELUDE_VERSION);
    info->table = &ps_cuda_driver;
    info->name = device->name;
    info->driver = device->driver;
    info->identity = device->identity;
    info->handle = info->platform_handle = NULL;
    info->ordinal = ordinal;
    info->rank = PS_RANK_SECOND_ROUTE;
    info->max_allocation = info->largest_allocation;
    info->fill_reach = INT64_MAX;
    info->flush_interval_ns = PS_NEVER_FLUSH;
}

static void add_device(ps_search *search, int ordinal) {
    ps_cuda_device *device = &described[ordinal];
    char name[256] = "";
    int has_pools = 0;
    if (ps_cu.DeviceGet(&device->id, ordinal) == PS_CU_SUCCESS) {
        ps_cu.DeviceGetName(name, sizeof name, device->id);
        ps_cu.DeviceGetAttribute(&has_pools, PS_CU_DEVICE_HAS_MEMORY_POOLS, device->id);
    }
    device->compiler = find_compiler(search, name);
    if (device->compiler && has_pools) {
        describe(device, ordinal);
        search->devices[search->device_count++] = &device->info;
        return;
    }
    ps_search_note_problem(
        search, "cuda", PS_REMEDY_UPDATE, "GPU %d, %s, %s", ordinal, name,
        has_pools ? "is not among those of NVIDIA's OpenCL driver, which compiles for it"
                  : "has no memory pools");
}

// The OpenCL back end has had its turn. Unless that found NVIDIA's compiler, libcuda is of no use.
void ps_cuda_find_devices(ps_search *search) {
    if (!find_compiler(search, NULL))
        return;
    void *library = ps_open_library(library_name);
    if (!library) {
        bool is_absent = false;
        ps_search_note_problem(search, "cuda", PS_REMEDY_REINSTALL, "%s",
                               ps_library_problem(library_name, &is_absent));
        return;
    }
    const char *missing = look_up_all(library);
    if (missing) {
        ps_search_note_problem(search, "cuda", PS_REMEDY_UPDATE, "%s has no %s", library_name,
                               missing);
        return;
    }
    int count = 0, code = ps_cu.Init(0);
    if (code == PS_CU_SUCCESS)
        code = ps_cu.DeviceGetCount(&count);
    if (code != PS_CU_SUCCESS)
        ps_search_note_problem(search, "cuda", PS_REMEDY_HARDWARE, "cuInit gave %s (%d)",
                               ps_cuda_error_name(code), code);
    for (int i = 0; i < count && i < MOST_GPUS && search->device_count < PS_MAX_DEVICES; i++)
        add_device(search, i);
}
