// The devices of every platform, and what each can do. Vendors turn into capabilities here.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system/process.h"
#include "runtime/driver/opencl/opencl.h"

enum { TEXT_BYTES = 256, BURST_NS = 100000 };

typedef struct {
    ps_opencl_device device;
    char name[TEXT_BYTES], vendor[TEXT_BYTES], driver[2 * TEXT_BYTES], identity[6 * TEXT_BYTES];
} described_device;

static ps_platforms platforms;
static described_device described[PS_MAX_DEVICES];

// A run of questions to one device, which remembers the first failure.
typedef struct {
    const ps_cl_api *cl;
    ps_cl_device id;
    int32_t code;
} inquiry;

static void ask(inquiry *about, uint32_t query, size_t size, void *answer, size_t *needed) {
    if (about->code == PS_CL_SUCCESS)
        about->code = about->cl->GetDeviceInfo(about->id, query, size, answer, needed);
}

static uint32_t ask_uint(inquiry *about, uint32_t query) {
    uint32_t answer = 0;
    ask(about, query, sizeof(answer), &answer, NULL);
    return answer;
}

static int64_t ask_long(inquiry *about, uint32_t query) {
    uint64_t answer = 0;
    ask(about, query, sizeof(answer), &answer, NULL);
    return (int64_t)(answer & INT64_MAX);
}

// The first of up to 16 sizes.
static uint16_t ask_size(inquiry *about, uint32_t query, uint16_t cap) {
    size_t answers[16] = {0};
    ask(about, query, sizeof(answers), answers, NULL);
    return answers[0] < cap ? (uint16_t)answers[0] : cap;
}

// The caller frees the result, which is NULL after a failure.
static char *ask_text(inquiry *about, uint32_t query) {
    size_t size = 0;
    ask(about, query, 0, NULL, &size);
    char *text = about->code == PS_CL_SUCCESS ? calloc(size + 1, 1) : NULL;
    if (text)
        ask(about, query, size, text, NULL);
    else if (about->code == PS_CL_SUCCESS)
        about->code = PS_CL_OUT_OF_HOST_MEMORY;
    return text;
}

static const char *ask_label(inquiry *about, uint32_t query, char label[TEXT_BYTES]) {
    char *text = ask_text(about, query);
    snprintf(label, TEXT_BYTES, "%s", text ? text + strspn(text, " ") : "");
    free(text);
    for (size_t length = strlen(label); length > 0 && label[length - 1] == ' '; length--)
        label[length - 1] = '\0';
    return label;
}

static ps_device_rank rank_gpu(const inquiry *about, ps_platform_vendor vendor) {
    if (vendor == PS_VENDOR_POCL)
        return PS_RANK_GPU_OF_OTHER_MAKER;
    uint32_t is_integrated = 0; // OpenCL 2 made this query optional.
    about->cl->GetDeviceInfo(about->id, PS_CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(is_integrated),
                             &is_integrated, NULL);
    return is_integrated ? PS_RANK_INTEGRATED_GPU : PS_RANK_GPU;
}

static void describe_kind(inquiry *about, ps_platform_vendor vendor, ps_device_info *device) {
    int64_t type = ask_long(about, PS_CL_DEVICE_TYPE);
    if (vendor == PS_VENDOR_OCLGRIND) { // It claims every type.
        device->kind = "simulator";
        device->rank = platforms.is_simulated ? PS_RANK_PRELOADED : PS_RANK_SIMULATOR;
    } else if (type & PS_CL_DEVICE_TYPE_GPU) {
        device->kind = "gpu";
        device->rank = rank_gpu(about, vendor);
    } else {
        device->is_cpu = (type & PS_CL_DEVICE_TYPE_CPU) != 0;
        device->kind = device->is_cpu ? "cpu" : "accelerator";
        device->rank = device->is_cpu ? PS_RANK_CPU : PS_RANK_ACCELERATOR;
    }
}

static void describe_target(inquiry *about, ps_platform_vendor vendor, ps_device_info *device) {
    ps_target *target = &device->target;
    char *extensions = ask_text(about, PS_CL_DEVICE_EXTENSIONS);
    device->supports_double = extensions && strstr(extensions, "cl_khr_fp64");
    target->has_long_atomics = extensions && strstr(extensions, "cl_khr_int64_base_atomics");
    free(extensions);
    target->schedule = device->is_cpu ? PS_SCHEDULE_CPU : PS_SCHEDULE_GPU;
    target->has_ptx = target->lets_groups_wait = vendor == PS_VENDOR_NVIDIA;
    target->quirks = (vendor == PS_VENDOR_POCL ? PS_QUIRK_BARRIERS : 0) |
                     (vendor == PS_VENDOR_NVIDIA ? PS_QUIRK_NEGATION | PS_QUIRK_WIDENING : 0);
    target->rounds_division = (ask_long(about, PS_CL_DEVICE_SINGLE_FP_CONFIG) &
                               PS_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    uint16_t group_size = ask_size(about, PS_CL_DEVICE_MAX_WORK_GROUP_SIZE, 1024);
    target->max_group_size = ask_size(about, PS_CL_DEVICE_MAX_WORK_ITEM_SIZES, group_size);
    target->argument_bytes = ask_size(about, PS_CL_DEVICE_MAX_PARAMETER_SIZE, 4096);
    device->compute_units = (int)ask_uint(about, PS_CL_DEVICE_MAX_COMPUTE_UNITS);
}

static void describe_memory(inquiry *about, ps_platform_vendor vendor, ps_device_info *device) {
    device->total_memory = ask_long(about, PS_CL_DEVICE_GLOBAL_MEM_SIZE);
    device->max_allocation = ask_long(about, PS_CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->local_memory = ask_long(about, PS_CL_DEVICE_LOCAL_MEM_SIZE);
    // NVIDIA reports a quarter of its memory as the largest allocation, but allows any size.
    device->largest_allocation =
        vendor == PS_VENDOR_NVIDIA ? device->total_memory : device->max_allocation;
    // The specification lets other drivers keep a copy of the host's memory.
    device->shares_host_memory = device->is_cpu && vendor == PS_VENDOR_POCL;
    device->allocates_in_queue = !device->is_cpu;
    // A GPU's driver fills with a kernel of its own, which cannot be trusted past 31-bit offsets.
    device->fill_reach = device->is_cpu ? INT64_MAX : INT32_MAX;
}

static void describe_habits(ps_platform_vendor vendor, ps_device_info *device) {
    device->release_waits = !device->is_cpu; // NVIDIA's driver does, and others may.
    // A driver may hold commands back until a flush. PoCL never does. With NVIDIA's, a burst of
    // short launches is flushed only now and then, so that each does not pay for it.
    device->flush_interval_ns = vendor == PS_VENDOR_NVIDIA ? BURST_NS : 0;
    if (device->is_cpu && vendor == PS_VENDOR_POCL)
        device->flush_interval_ns = PS_NEVER_FLUSH;
    // PoCL would compile each kernel again to give up its binary, and has a cache of its own.
    device->gives_binaries = vendor != PS_VENDOR_POCL && vendor != PS_VENDOR_OCLGRIND;
    // Oclgrind's programs share one LLVM context, which has no lock.
    device->builds_alone = vendor == PS_VENDOR_OCLGRIND;
    // Intel's CPU driver waits at exit for its kernels and for its threads.
    if (device->is_cpu && vendor == PS_VENDOR_INTEL)
        ps_exit_note_waiting_driver();
}

static const char *reason_to_refuse(inquiry *about) {
    char version[TEXT_BYTES];
    ask_label(about, PS_CL_DEVICE_VERSION, version);
    if (strncmp(version, "OpenCL 1.0", 10) == 0 || strncmp(version, "OpenCL 1.1", 10) == 0)
        return "it is older than OpenCL 1.2";
    if (ask_uint(about, PS_CL_DEVICE_ENDIAN_LITTLE) != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__))
        return "its byte order is not the host's";
    if (!ask_uint(about, PS_CL_DEVICE_AVAILABLE))
        return "it is not available";
    return ask_uint(about, PS_CL_DEVICE_COMPILER_AVAILABLE) ? NULL : "it has no compiler";
}

// Those on which the tests have passed: NVIDIA's, PoCL's and Intel's, whose numbers are far apart.
static const char *const tested_versions[] = {"580", "3.1", "5.0", "7.1", "2026.22.10"};

static bool is_tested(const ps_device_info *device, const char *version) {
    ps_platform_vendor vendor = ps_platform_of(device)->vendor;
    if (vendor == PS_VENDOR_OCLGRIND)
        return true;
    if (vendor == PS_VENDOR_OTHER || (vendor != PS_VENDOR_NVIDIA && !device->is_cpu))
        return false;
    for (int i = 0; i < PS_COUNT_OF(tested_versions); i++) {
        size_t length = strlen(tested_versions[i]);
        if (strncmp(version, tested_versions[i], length) == 0 &&
            !isdigit((unsigned char)version[length]))
            return true;
    }
    return false;
}

static void describe_names(inquiry *about, described_device *entry) {
    const ps_platform *platform = entry->device.platform;
    ps_device_info *device = &entry->device.info;
    char version[TEXT_BYTES], identity[sizeof(entry->identity)];
    device->name = ask_label(about, PS_CL_DEVICE_NAME, entry->name);
    device->vendor = ask_label(about, PS_CL_DEVICE_VENDOR, entry->vendor);
    snprintf(entry->driver, sizeof(entry->driver), "%s %s", platform->name,
             ask_label(about, PS_CL_DRIVER_VERSION, version));
    device->driver = entry->driver;
    snprintf(identity, sizeof(identity), "%s\n%s\n%s\n%s\n%s\n%d", device->name, device->kind,
             device->vendor, device->driver, platform->version, PS_OWN_OPTIONS_VERSION);
    device->identity = memcpy(entry->identity, identity, strlen(identity) + 1);
    device->is_tested = is_tested(device, version);
}

static void add_device(ps_search *search, const ps_platform *platform, ps_cl_device id) {
    described_device *entry = &described[search->device_count];
    ps_device_info *device = &entry->device.info;
    entry->device = (ps_opencl_device){
        {.table = &ps_opencl_driver, .handle = id, .platform_handle = platform->id}, platform};
    inquiry about = {.cl = &platform->cl, .id = id};
    describe_kind(&about, platform->vendor, device);
    describe_names(&about, entry);
    describe_target(&about, platform->vendor, device);
    describe_memory(&about, platform->vendor, device);
    describe_habits(platform->vendor, device);
    const char *refusal = reason_to_refuse(&about);
    if (about.code != PS_CL_SUCCESS)
        ps_search_note_problem(search, platform->name, PS_REMEDY_REINSTALL,
                               "clGetDeviceInfo gave %s (%d)", ps_cl_error_name(about.code),
                               about.code);
    else if (refusal)
        ps_search_note_problem(search, device->name, PS_REMEDY_UPDATE, "%s", refusal);
    else
        search->devices[search->device_count++] = device;
}

static void explain_absence(ps_search *search, const ps_platform *platform, int32_t code) {
    ps_error err;
    if (ps_pocl_check_cache(platform, &err) != PS_OK)
        ps_search_note_problem(search, platform->name, PS_REMEDY_POCL_CACHE, "%s", err.message);
    else
        ps_search_note_problem(search, platform->name, PS_REMEDY_HARDWARE,
                               "clGetDeviceIDs gave %s (%d)", ps_cl_error_name(code), code);
}

static void add_devices(ps_search *search, const ps_platform *platform) {
    ps_cl_device ids[PS_MAX_DEVICES];
    uint32_t count = 0;
    int32_t code =
        platform->cl.GetDeviceIDs(platform->id, PS_CL_DEVICE_TYPE_ALL, PS_MAX_DEVICES, ids, &count);
    if (code != PS_CL_SUCCESS) {
        explain_absence(search, platform, code);
        return;
    }
    for (int i = 0; i < (int)count && i < PS_MAX_DEVICES; i++)
        if (search->device_count < PS_MAX_DEVICES)
            add_device(search, platform, ids[i]);
}

void ps_opencl_find_devices(ps_search *search) {
    ps_pocl_locate_cache();
    ps_platforms_find(&platforms, search);
    for (int i = 0; i < platforms.count; i++)
        add_devices(search, &platforms.items[i]);
}
