// The native back end's table, with its one device, contexts and queues.
#include "runtime/driver/native/native.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host.h"
#include "base/integers.h"
#include "base/system/files.h"
#include "base/system/machine.h"
#include "base/threads/thread_pool.h"

enum { LOCAL_MEMORY_BYTES = 1 << 20 }; // It is ordinary memory. A core's cache holds about this.

static const char subject[] = "the native back end";

// 0 if the setting is malformed.
static int thread_count(ps_search *search) {
    const char *setting = ps_setting("PYSTREAM_THREADS");
    if (!setting)
        return (int)ps_least(ps_usable_processors(), PS_MAX_THREADS);
    char *end = NULL;
    long count = strtol(setting, &end, 10);
    if (!*end && count >= 1 && count <= PS_MAX_THREADS)
        return (int)count;
    ps_search_note_problem(search, subject, "correct it, or unset it",
                           "PYSTREAM_THREADS must be a whole number from 1 to %d; it is '%.100s'",
                           PS_MAX_THREADS, setting);
    return 0;
}

static bool has_compiler(ps_search *search) {
    const char *remedy = "run `pip install ziglang`, or set PYSTREAM_CLANG to the path of a clang";
    if (!ps_the_host.clang)
        ps_search_note_problem(search, subject, remedy, "there is no compiler");
    else if (!ps_describe_file(ps_the_host.clang).can_run)
        ps_search_note_problem(search, subject, remedy, "%.400s cannot be run", ps_the_host.clang);
    else
        return true;
    return false;
}

static ps_device_info describe(const ps_processor *processor, int threads) {
    static char name[sizeof processor->name + 16];
    snprintf(name, sizeof name, "%s (native)", *processor->name ? processor->name : "CPU");
    int64_t memory = ps_total_memory();
    return (ps_device_info){.table = &ps_native_driver,
                            .name = name,
                            .kind = "cpu",
                            .vendor = processor->vendor,
                            .driver = "pystream's own",
                            .identity = ps_native_choose_compiler(ps_the_host.clang, processor),
                            .rank = PS_RANK_NATIVE_CPU,
                            .is_tested = true,
                            .target = {.schedule = PS_SCHEDULE_CPU,
                                       .runs_whole_groups = true,
                                       .has_steady_maths = true,
                                       .rounds_division = true,
                                       .has_long_atomics = true,
                                       .max_group_size = 1024,
                                       .argument_bytes = 4096},
                            .compute_units = threads,
                            .total_memory = memory,
                            .local_memory = LOCAL_MEMORY_BYTES,
                            .max_allocation = memory,
                            .largest_allocation = memory,
                            .supports_double = true,
                            .is_cpu = true,
                            .shares_host_memory = true,
                            .gives_binaries = true,
                            .fill_reach = INT64_MAX,
                            .flush_interval_ns = PS_NEVER_FLUSH};
}

static void find_devices(ps_search *search) {
    static ps_processor processor;
    static ps_device_info device;
    bool is_wanted = !ps_the_host.clang || strcmp(ps_the_host.clang, "none") != 0;
    if (!is_wanted || !ps_describe_processor(&processor) || !has_compiler(search))
        return;
    int threads = thread_count(search);
    if (threads == 0 || search->device_count == PS_MAX_DEVICES)
        return;
    device = describe(&processor, threads);
    ps_native_start_memory();
    ps_native_start_queue();
    search->devices[search->device_count++] = &device;
}

static void destroy_nothing(ps_object *object) {
    (void)object;
}

static ps_status open_context(const ps_device_info *device, ps_driver_context **out,
                              ps_error *err) {
    ps_native_context *context = ps_object_create(sizeof *context, device, destroy_nothing);
    if (!context)
        return ps_error_no_host_memory(err);
    *out = &context->base;
    return PS_OK;
}

static void destroy_queue(ps_object *object) {
    ps_release(((ps_native_queue *)object)->context);
}

static ps_status create_queue(ps_driver_context *context, ps_queue_kind kind, ps_driver_queue **out,
                              ps_error *err) {
    (void)kind; // Every event has a duration.
    ps_native_queue *queue = ps_object_create(sizeof *queue, context->object.device, destroy_queue);
    if (!queue)
        return ps_error_no_host_memory(err);
    queue->context = ps_retain(context);
    *out = &queue->base;
    return PS_OK;
}

static ps_status pin(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err) {
    return ps_native_allocate(queue, nbytes, NULL, out, err);
}

static ps_status flush(ps_driver_queue *queue, ps_error *err) {
    (void)queue, (void)err;
    return PS_OK;
}

// The compiler is another process, to which an exit does no harm.
static bool is_compiling(ps_driver_context *context) {
    (void)context;
    return false;
}

const ps_driver ps_native_driver = {
    .name = "native",
    .survives_forks = true,
    .runs_bands = true,
    .find_devices = find_devices,
    .open = open_context,
    .create_queue = create_queue,
    .allocate = ps_native_allocate,
    .pin = pin,
    .build = ps_native_build,
    .get_binary = ps_native_get_binary,
    .enqueue = ps_native_enqueue,
    .run_here = ps_native_run_here,
    .mark = ps_native_mark,
    .flush = flush,
    .stop = ps_native_stop,
    .finish = ps_native_finish,
    .is_compiling = is_compiling,
    .poll = ps_native_poll,
    .request_wake = ps_native_request_wake,
    .duration = ps_native_duration,
};
