// Running a launch's work-groups. One call of an entry point runs all the members of one.
#include <string.h>

#include "base/threads/thread_pool.h"
#include "runtime/driver/native/native.h"

// A frame holds the number of groups, their size, each memory's address, and then the struct.
// compiler.c writes the code that takes it apart.
typedef PS_KERNEL_CALL void ps_native_entry(const uint64_t *frame, int64_t group);

size_t ps_native_frame_words(const ps_driver_launch *launch) {
    return PS_FRAME_MEMORIES_AT + (size_t)launch->memory_count +
           (launch->value_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

void ps_native_prepare(const ps_driver_launch *launch, uint64_t *frame, ps_native_launch *out) {
    *out = (ps_native_launch){.program = (const ps_native_program *)launch->program,
                              .entry = launch->entry,
                              .group_count = launch->group_count,
                              .frame = frame,
                              .frame_words = ps_native_frame_words(launch),
                              .value_at = PS_FRAME_MEMORIES_AT + (size_t)launch->memory_count};
    if (launch->bands)
        out->bands = *launch->bands;
    frame[0] = (uint64_t)launch->group_count;
    frame[1] = (uint64_t)launch->group_size;
    uint64_t *memories = frame + PS_FRAME_MEMORIES_AT;
    for (int i = 0; i < launch->memory_count; i++)
        memories[i] = (uintptr_t)launch->memories[i]->address;
    if (launch->value_bytes)
        memcpy(memories + launch->memory_count, launch->value, launch->value_bytes);
}

void ps_native_run_range(void *subject, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const ps_native_launch *launch = subject;
    const ps_native_program *program = launch->program;
    ps_native_entry *entry =
        (ps_native_entry *)(program->image.start + program->entry_offsets[launch->entry]);
    unsigned usual = ps_enter_float_mode(program->flushes_denormals);
    for (int64_t group = begin; group < end; group++)
        entry(launch->frame, group);
    ps_leave_float_mode(usual);
}

void ps_native_run_groups(const ps_native_launch *launch, int threads,
                          const atomic_bool *is_stopped) {
    ps_share_job(&(ps_job){ps_native_run_range, (void *)launch, launch->group_count, threads,
                           .waits_turn = true, is_stopped});
}
