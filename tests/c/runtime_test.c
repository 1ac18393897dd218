// Buffers and programs, on a CPU if there is one, under the sanitizers.
#include <stdlib.h>

#include "base/host.h"
#include "check.h"
#include "runtime/device/pool.h"
#include "runtime/device/program.h"

// The drivers keep memory until the process ends.
const char *__asan_default_options(void) {
    return "detect_leaks=0";
}

enum { COUNT = 17 };

static const char source[] = "typedef struct { int amount, rounds; } values;\n"
                             "kernel void add(global volatile int *x, values v) {\n"
                             "    for (int i = 0; i < v.rounds; i++)\n"
                             "        x[get_global_id(0)] += v.amount;\n"
                             "}\n";

static ps_device *device;
static ps_error err;

static void must(ps_status status) {
    if (status == PS_OK)
        return;
    (void)fprintf(stderr, "%s\n", err.message);
    exit(1);
}

static ps_program *build(void) {
    ps_program *program;
    must(ps_program_build(device, source, "", (const char *[]){"add"}, 1, &program, &err));
    return program;
}

static ps_status add(ps_program *program, ps_buffer *buffer, int amount, int rounds) {
    int values[] = {amount, rounds};
    ps_dispatch dispatch = {0, &buffer, 1, values, sizeof(values), COUNT, 1, false, NULL};
    return ps_program_enqueue(program, &dispatch, &err);
}

static ps_buffer *filled(int value) {
    ps_buffer *buffer;
    must(ps_buffer_create(device, COUNT * sizeof(int), &buffer, &err));
    must(ps_buffer_fill(buffer, 0, COUNT * sizeof(int), &value, sizeof(value), &err));
    return buffer;
}

static int last_of(ps_buffer *buffer) {
    int value;
    must(ps_buffer_read(buffer, (COUNT - 1) * sizeof(int), &value, sizeof(value), &err));
    return value;
}

static void test_size_classes(void) {
    for (int64_t size = 1; size < INT64_C(1) << 60; size += size / 17 + 1) {
        int64_t rounded = ps_pool_round_up(size);
        CHECK(rounded >= size && (rounded - size < 256 || rounded - size <= size / 8));
        CHECK_INT(ps_pool_round_up(rounded), rounded);
    }
}

static void test_programs_are_shared(ps_program *program) {
    ps_program *again = build();
    CHECK(again == program);
    ps_program_release(again);
}

// The driver tends to give a new buffer the handle of the one just released.
static void test_arguments_follow_new_buffers(ps_program *program) {
    for (int round = 0; round < 50; round++) {
        ps_buffer *buffer = filled(round);
        for (int i = 0; i < 20; i++)
            must(add(program, buffer, i / 10 + 1, 1));
        CHECK_INT(last_of(buffer), round + 30);
        ps_buffer_release(buffer);
        ps_device_trim(device);
    }
}

static void count_release(void *owner) {
    ++*(int *)owner;
}

static bool always(void) {
    return true;
}

static void test_borrowed_memory_outlasts_an_interrupt(ps_program *program) {
    enum { ROUNDS = 20000000 };
    int values[COUNT] = {0}, releases = 0;
    ps_buffer *buffer;
    must(ps_buffer_borrow(device, values, sizeof(values), &releases, count_release, &buffer, &err));
    must(add(program, buffer, 1, ROUNDS));
    ps_host usual = ps_the_host;
    ps_the_host.interrupted = always;
    bool was_interrupted = ps_device_wait(device, &err) == PS_INTERRUPTED;
    ps_the_host = usual;
    ps_buffer_release(buffer);
    CHECK_INT(releases, !was_interrupted);
    must(ps_device_wait(device, &err));
    CHECK_INT(releases, 1);
    CHECK_INT(values[COUNT - 1], ROUNDS);
}

static void test_shutdown(ps_program *program) {
    ps_buffer *old = filled(1);
    must(add(program, old, 1, 1000));
    must(ps_runtime_shutdown(&err));
    CHECK(!ps_program_is_live(program) && !ps_buffer_is_live(old));
    ps_program *rebuilt = build();
    ps_buffer *fresh = filled(5);
    CHECK_INT(add(program, fresh, 1, 1), PS_FREED_ERROR);
    CHECK_INT(add(rebuilt, old, 1, 1), PS_FREED_ERROR);
    must(add(rebuilt, fresh, 1, 1));
    CHECK_INT(last_of(fresh), 6);
    ps_buffer_release(old);
    ps_buffer_release(fresh);
    ps_program_release(rebuilt);
    must(ps_runtime_shutdown(&err));
}

int main(void) {
    ps_device_list all = ps_devices_find();
    if (all.count == 0)
        must(ps_devices_explain_absence(&err));
    for (int i = 0; i < all.count && !(device && device->is_cpu); i++)
        device = !device || all.items[i].is_cpu ? &all.items[i] : device;

    test_size_classes();
    ps_program *program = build();
    test_programs_are_shared(program);
    test_arguments_follow_new_buffers(program);
    if (device->shares_host_memory)
        test_borrowed_memory_outlasts_an_interrupt(program);
    test_shutdown(program);
    ps_program_release(program);
    return check_status();
}
