// The list of devices, and of the problems with those that cannot be used.
#include "runtime/device/device.h"

#include <stdio.h>

#include "base/system/signals.h"
#include "base/threads/driver_thread.h"

static ps_search search;
static ps_device devices[PS_MAX_DEVICES];
static int device_count;

static void add_device(const ps_device_info *info) {
    devices[device_count++] =
        (ps_device){.info = info,
                    .name = info->name,
                    .target = info->target,
                    .compute_units = info->compute_units,
                    .total_memory = info->total_memory,
                    .max_allocation = info->max_allocation,
                    .local_memory = info->local_memory,
                    .supports_double = info->supports_double,
                    .is_cpu = info->is_cpu,
                    .shares_host_memory = info->shares_host_memory,
                    .runs_directly = info->table->run_here != NULL,
                    .standing = info->is_tested ? PS_DEVICE_TRUSTED : PS_DEVICE_UNTRIED,
                    .memory_limit = info->total_memory};
}

static void start_drivers(void *unused) {
    (void)unused;
    ps_search_drivers(&search);
    for (ps_device_rank rank = 0; device_count < search.device_count; rank++)
        for (int i = 0; i < search.device_count; i++)
            if (search.devices[i]->rank == rank)
                add_device(search.devices[i]);
    if (device_count > 0)
        ps_watch_for_forks();
}

ps_device_list ps_devices_known(void) {
    return (ps_device_list){devices, device_count};
}

// A driver may need more stack as it starts than the caller's thread has.
ps_device_list ps_devices_find(void) {
    if (device_count > 0)
        return ps_devices_known();
    ps_driver_thread thread = {.work = start_drivers};
    ps_error ignored;
    if (ps_driver_thread_start(&thread, &ignored) == PS_OK)
        ps_driver_thread_join(&thread);
    else
        ps_run_keeping_signal_handlers(start_drivers, NULL);
    return ps_devices_known();
}

void ps_device_end_trial(ps_device *device, const char *fault) {
    device->standing = fault ? PS_DEVICE_REFUSED : PS_DEVICE_TRUSTED;
    device->memory.peak = device->memory.live;
    if (fault)
        ps_search_note_problem(&search, device->name, PS_REMEDY_UPDATE,
                               "its driver, %s, fails pystream's known answers: %s",
                               device->info->driver, fault);
}

int ps_devices_list_problems(const ps_driver_problem **problems) {
    *problems = search.problems;
    return search.problem_count;
}

const char *ps_devices_problems(void) {
    static char text[1600];
    int used = 0, room = (int)sizeof(text);
    text[0] = '\0';
    if (*search.restriction)
        used = snprintf(text, sizeof(text), "\n  %s", search.restriction);
    for (int i = 0; i < search.problem_count && used < room; i++) {
        const ps_driver_problem *problem = &search.problems[i];
        used += snprintf(text + used, (size_t)(room - used), "\n  %s: %s; %s", problem->subject,
                         problem->reason, problem->remedy);
    }
    return text;
}

ps_status ps_devices_explain_absence(ps_error *err) {
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "no device was found. To run on the CPU, `pip install ziglang` or install "
                        "clang; for a GPU, install its OpenCL driver.%s",
                        ps_devices_problems());
}
