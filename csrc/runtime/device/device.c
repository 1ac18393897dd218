// The list of devices, and what each can do.
#define _POSIX_C_SOURCE 200809L
#include "runtime/device/device.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/exit_limit.h"
#include "base/settings.h"
#include "base/signals.h"
#include "runtime/device/connection.h"
#include "runtime/driver/opencl/pocl.h"

enum { MAX_DEVICES = 64, TEXT_BYTES = 256 };

typedef struct {
    ps_device device;
    char name[TEXT_BYTES], vendor[TEXT_BYTES], driver[2 * TEXT_BYTES];
    int rank; // Lower is better.
} described_device;

static ps_drivers drivers;
static described_device described[MAX_DEVICES];
static ps_device *best_first[MAX_DEVICES];
static int device_count;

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

static void describe_kind(inquiry *about, described_device *entry) {
    ps_device *device = &entry->device;
    int64_t type = ask_long(about, PS_CL_DEVICE_TYPE);
    if (device->platform->vendor == PS_VENDOR_OCLGRIND) { // It claims every type.
        device->kind = "simulator";
        entry->rank = 5;
    } else if (type & PS_CL_DEVICE_TYPE_GPU) {
        uint32_t is_integrated = 0; // OpenCL 2 made this query optional.
        about->cl->GetDeviceInfo(about->id, PS_CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof(is_integrated),
                                 &is_integrated, NULL);
        device->kind = "gpu";
        // PoCL can drive a GPU too, but its maker's driver does so better.
        entry->rank = device->platform->vendor == PS_VENDOR_POCL ? 2 : is_integrated != 0;
    } else {
        device->is_cpu = (type & PS_CL_DEVICE_TYPE_CPU) != 0;
        device->kind = device->is_cpu ? "cpu" : "accelerator";
        entry->rank = device->is_cpu ? 3 : 4;
    }
}

static void describe_abilities(inquiry *about, ps_device *device) {
    ps_target *target = &device->target;
    char *extensions = ask_text(about, PS_CL_DEVICE_EXTENSIONS);
    device->supports_double = extensions && strstr(extensions, "cl_khr_fp64");
    target->has_long_atomics = extensions && strstr(extensions, "cl_khr_int64_base_atomics");
    free(extensions);

    // The specification lets other drivers keep a copy of borrowed memory.
    device->shares_host_memory = device->is_cpu && device->platform->vendor == PS_VENDOR_POCL;
    if (device->is_cpu && device->platform->vendor == PS_VENDOR_INTEL)
        ps_exit_note_waiting_driver();
    device->runs_directly = ps_pocl_is_callable(device);
    target->schedule = device->is_cpu ? PS_SCHEDULE_CPU : PS_SCHEDULE_GPU;
    target->has_ptx = target->lets_groups_wait = device->platform->vendor == PS_VENDOR_NVIDIA;
    target->quirks = (device->platform->vendor == PS_VENDOR_POCL ? PS_QUIRK_BARRIERS : 0) |
                     (device->platform->vendor == PS_VENDOR_NVIDIA ? PS_QUIRK_NEGATION : 0);
    target->rounds_division = (ask_long(about, PS_CL_DEVICE_SINGLE_FP_CONFIG) &
                               PS_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    uint16_t group_size = ask_size(about, PS_CL_DEVICE_MAX_WORK_GROUP_SIZE, 1024);
    target->max_group_size = ask_size(about, PS_CL_DEVICE_MAX_WORK_ITEM_SIZES, group_size);
    target->argument_bytes = ask_size(about, PS_CL_DEVICE_MAX_PARAMETER_SIZE, 4096);

    device->compute_units = (int)ask_uint(about, PS_CL_DEVICE_MAX_COMPUTE_UNITS);
    device->total_memory = ask_long(about, PS_CL_DEVICE_GLOBAL_MEM_SIZE);
    device->max_allocation = ask_long(about, PS_CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->local_memory = ask_long(about, PS_CL_DEVICE_LOCAL_MEM_SIZE);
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

static bool is_tested(const ps_device *device, const char *version) {
    ps_platform_vendor vendor = device->platform->vendor;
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

static void add_device(const ps_platform *platform, ps_cl_device id) {
    described_device *entry = &described[device_count];
    *entry = (described_device){.device = {.platform = platform, .id = id}};
    inquiry about = {.cl = &platform->cl, .id = id};
    char version[TEXT_BYTES];
    entry->device.name = ask_label(&about, PS_CL_DEVICE_NAME, entry->name);
    entry->device.vendor = ask_label(&about, PS_CL_DEVICE_VENDOR, entry->vendor);
    snprintf(entry->driver, sizeof(entry->driver), "%s %s", platform->name,
             ask_label(&about, PS_CL_DRIVER_VERSION, version));
    entry->device.driver = entry->driver;
    describe_kind(&about, entry);
    describe_abilities(&about, &entry->device);
    entry->device.standing =
        is_tested(&entry->device, version) ? PS_DEVICE_TRUSTED : PS_DEVICE_UNTRIED;
    const char *refusal = reason_to_refuse(&about);

    if (about.code != PS_CL_SUCCESS)
        ps_drivers_note_problem(&drivers, platform->name, PS_REMEDY_REINSTALL,
                                "clGetDeviceInfo gave %s (%d)", ps_cl_error_name(about.code),
                                about.code);
    else if (refusal)
        ps_drivers_note_problem(&drivers, entry->name, PS_REMEDY_UPDATE, "%s", refusal);
    else
        device_count++;
}

static void add_devices(const ps_platform *platform) {
    ps_cl_device ids[MAX_DEVICES];
    uint32_t count = 0;
    int32_t code =
        platform->cl.GetDeviceIDs(platform->id, PS_CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count);
    if (code != PS_CL_SUCCESS) {
        ps_drivers_note_problem(&drivers, platform->name, PS_REMEDY_HARDWARE,
                                "clGetDeviceIDs gave %s (%d)", ps_cl_error_name(code), code);
        return;
    }
    for (uint32_t i = 0; i < count && i < MAX_DEVICES && device_count < MAX_DEVICES; i++)
        add_device(platform, ids[i]);
}

static void find_devices(void *unused) {
    (void)unused;
    ps_drivers_find(&drivers);
    for (int i = 0; i < drivers.count; i++)
        add_devices(&drivers.platforms[i]);
    int placed = 0;
    for (int rank = 0; placed < device_count; rank++)
        for (int i = 0; i < device_count; i++)
            if (described[i].rank == rank)
                best_first[placed++] = &described[i].device;
}

static void note_fork(void) {
    ps_is_forked = true;
}

static ps_status start_drivers(ps_error *err) {
    int64_t limit = -1;
    PS_TRY(ps_size_setting("PYSTREAM_MEMORY_LIMIT", &limit, err));
    ps_run_keeping_signal_handlers(find_devices, NULL);
    for (int i = 0; i < device_count; i++)
        best_first[i]->memory_limit = limit >= 0 ? limit : best_first[i]->total_memory;
    if (device_count > 0)
        pthread_atfork(NULL, NULL, note_fork);
    return PS_OK;
}

ps_status ps_devices_list(ps_device *const **devices, int *count, ps_error *err) {
    if (device_count == 0)
        PS_TRY(start_drivers(err));
    *devices = best_first;
    *count = device_count;
    return PS_OK;
}

void ps_device_end_trial(ps_device *device, const char *fault) {
    device->standing = fault ? PS_DEVICE_REFUSED : PS_DEVICE_TRUSTED;
    device->memory.peak = device->memory.live;
    if (fault)
        ps_drivers_note_problem(&drivers, device->name, PS_REMEDY_UPDATE,
                                "its driver, %s, fails pystream's known answers: %s",
                                device->driver, fault);
}

int ps_devices_list_problems(const ps_driver_problem **problems) {
    *problems = drivers.problems;
    return drivers.problem_count;
}

const char *ps_devices_problems(void) {
    static char text[1600];
    int used = 0, room = (int)sizeof(text);
    text[0] = '\0';
    if (*drivers.restriction)
        used = snprintf(text, sizeof(text), "\n  OCL_ICD_VENDORS limits the search to %s",
                        drivers.restriction);
    for (int i = 0; i < drivers.problem_count && used < room; i++) {
        const ps_driver_problem *problem = &drivers.problems[i];
        used += snprintf(text + used, (size_t)(room - used), "\n  %s: %s; %s", problem->subject,
                         problem->reason, problem->remedy);
    }
    return text;
}

ps_status ps_devices_explain_absence(ps_error *err) {
    return ps_error_set(
        err, PS_DEVICE_ERROR,
        "no OpenCL device was found. Install your GPU's driver, or PoCL to run on the CPU: "
        "`sudo apt install pocl-opencl-icd` (Debian, Ubuntu), `sudo dnf install pocl` (Fedora), "
        "or `conda install -c conda-forge pocl`.%s",
        ps_devices_problems());
}
