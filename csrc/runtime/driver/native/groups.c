// Running a launch's work-groups, and the built-ins that the host defines for them.
//
// A group stays on one thread. Its work-items run one after another; or, if the program has a
// barrier, as fibers that each hand over to the next there.
#include <math.h>
#include <string.h>

#include "base/pages.h"
#include "base/thread_pool.h"
#include "runtime/driver/native/native.h"

enum {
    MOST_MEMBERS = 1024,
    // For the system's functions and its lazy binding of them, which saves every register. The odd
    // cache line keeps the tops of the stacks out of each other's cache sets.
    SPARE_STACK_BYTES = (32 << 10) + 64,
    STACK_UNIT_BYTES = 4096
};

typedef struct {
    const ps_native_launch *launch;
    const void *function;
    int64_t number;
    int member;
    // The members that have not ended form a ring.
    int previous;
    uint16_t *next;
    void **fibers, *home;
} group;

static _Thread_local group current;

// Built-ins. The range has one dimension.

static size_t get_group_id(unsigned axis) {
    return axis ? 0 : (size_t)current.number;
}

static size_t get_num_groups(unsigned axis) {
    return axis ? 1 : (size_t)current.launch->group_count;
}

static size_t get_local_id(unsigned axis) {
    return axis ? 0 : (size_t)current.member;
}

static size_t get_local_size(unsigned axis) {
    return axis ? 1 : (size_t)current.launch->group_size;
}

static void barrier(unsigned fences) {
    (void)fences;
    group *self = &current;
    if (!self->next || self->next[self->member] == self->member)
        return;
    self->previous = self->member;
    self->member = self->next[self->member];
    ps_switch_fiber(&self->fibers[self->previous], self->fibers[self->member]);
}

// glibc's cbrt can be 4 ulp out, where OpenCL allows 2.
static double precise_cbrt(double x) {
    return (double)cbrtl(x);
}

void *ps_native_find_function(const char *name) {
    static const struct {
        const char *name;
        void *address;
    } functions[] = {
#define X(function) {#function, (void *)(function)}
        X(get_group_id), X(get_num_groups), X(get_local_id), X(get_local_size),
        X(barrier),      X(precise_cbrt)
#undef X
    };
    for (int i = 0; i < PS_COUNT_OF(functions); i++)
        if (strcmp(name, functions[i].name) == 0)
            return functions[i].address;
    return ps_find_system_function(name);
}

// Arguments. clang passes a kernel's struct in memory, however small it is.

size_t ps_native_frame_words(const ps_driver_launch *launch) {
    return ps_frame_struct_start(launch->memory_count) +
           (launch->value_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

void ps_native_prepare(const ps_driver_launch *launch, uint64_t *frame, ps_native_launch *out) {
    *out = (ps_native_launch){.program = (const ps_native_program *)launch->program,
                              .entry = launch->entry,
                              .group_size = launch->group_size,
                              .group_count = launch->group_count,
                              .frame = frame,
                              .frame_words = ps_native_frame_words(launch)};
    for (int i = 0; i < launch->memory_count; i++)
        frame[i] = (uintptr_t)launch->memories[i]->address;
    if (launch->value_bytes)
        memcpy(frame + ps_frame_struct_start(launch->memory_count), launch->value,
               launch->value_bytes);
}

// Groups

static void run_member(const group *self) {
    ps_call_with_frame(self->function, self->launch->frame, self->launch->frame_words);
}

// ASan would leave its marks on the stack, since this never returns.
static __attribute__((no_sanitize_address)) void run_fiber(void) {
    group *self = &current;
    run_member(self);
    int ended = self->member;
    self->member = self->next[self->previous] = self->next[ended];
    ps_switch_fiber(&self->fibers[ended],
                    self->member == ended ? self->home : self->fibers[self->member]);
}

// Only the pool's threads and the queue's come here, and they keep their stacks for good.
static char *find_stacks(size_t nbytes) {
    static _Thread_local char *stacks;
    static _Thread_local size_t capacity;
    if (capacity < nbytes) {
        ps_unmap_pages(stacks, capacity);
        stacks = ps_map_pages(nbytes);
        capacity = stacks ? nbytes : 0;
    }
    return stacks;
}

static bool run_groups_as_fibers(group *self, int64_t end) {
    const int size = self->launch->group_size;
    size_t needed =
        self->launch->program->image.stack_bytes + self->launch->frame_words * sizeof(uint64_t);
    size_t stride = (needed / STACK_UNIT_BYTES + 1) * STACK_UNIT_BYTES + SPARE_STACK_BYTES;
    char *stacks = find_stacks(stride * (size_t)size);
    uint16_t next[MOST_MEMBERS];
    void *fibers[MOST_MEMBERS] = {0};
    self->next = next;
    self->fibers = fibers;
    for (; stacks && self->number < end; self->number++) {
        for (int i = 0; i < size; i++) {
            next[i] = (uint16_t)(i + 1 < size ? i + 1 : 0);
            fibers[i] = ps_prepare_fiber(stacks + (size_t)(i + 1) * stride, run_fiber);
        }
        self->member = 0;
        self->previous = size - 1;
        ps_switch_fiber(&self->home, fibers[0]);
    }
    self->next = NULL;
    self->fibers = NULL;
    return stacks != NULL;
}

static void run_range(void *subject, int64_t begin, int64_t end, int thread) {
    ps_native_launch *launch = subject;
    const ps_native_program *program = launch->program;
    group *self = &current;
    *self = (group){launch,
                    ps_image_code(&program->image, thread) + program->entry_offsets[launch->entry],
                    .number = begin};
    unsigned usual = ps_enter_float_mode(program->flushes_denormals);
    if (!program->has_barriers || launch->group_size == 1) {
        for (; self->number < end; self->number++)
            for (self->member = 0; self->member < launch->group_size; self->member++)
                run_member(self);
    } else if (!run_groups_as_fibers(self, end)) {
        launch->lacks_stacks = true;
    }
    ps_leave_float_mode(usual);
}

void ps_native_run_groups(ps_native_launch *launch, int threads) {
    ps_share_job(&(ps_job){run_range, launch, launch->group_count, threads, .waits_turn = true});
}
