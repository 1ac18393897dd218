// Most drivers have a program's binary ready once it is built. PoCL's is complete only after the
// first launch, and PoCL compiles every kernel once more before it hands that over, meanwhile
// holding up other builds and launches. So its programs wait for a lull, or for exit.
#define _POSIX_C_SOURCE 200809L
#include "runtime/device/saver.h"

#include <stdlib.h>
#include <string.h>

#include "base/signals.h"
#include "base/wait.h"

enum {
    MOST_HELD_PROGRAMS = 32, // Each keeps the driver's memory for it. A later process saves others.
    MOST_COMPILED_AT_EXIT = 2, // Enough for a first call, which may need a copy or a count as well.
    LULL_NS = 2000000000,
    MOST_PASSES = 30, // Lulls that a program is given to be launched in. Some never are.
    NAP_NS = 10000000,
    EXIT_POLL_NS = 200000
};

typedef struct job {
    struct job *next;
    ps_cache_slot slot;
    ps_bytes binary;
    const ps_cl_api *cl;
    ps_cl_program held; // Instead of the binary, from PoCL.
    int passes;
    char kernel_names[PS_MAX_ENTRIES][PS_DRIVER_NAME_BYTES];
} job;

atomic_bool ps_driver_is_wanted;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // For what follows.
static job *jobs;                                        // The oldest first.
static int held_count;
static bool has_thread, is_exiting;
static int compiles_left; // When exiting.

static ps_bytes fetch_binary(const ps_cl_api *cl, ps_cl_program program) {
    ps_bytes binary = {0};
    if (cl->GetProgramInfo(program, PS_CL_PROGRAM_BINARY_SIZES, sizeof binary.size, &binary.size,
                           NULL) != PS_CL_SUCCESS ||
        binary.size == 0 || !(binary.data = malloc(binary.size)))
        return (ps_bytes){0};
    if (cl->GetProgramInfo(program, PS_CL_PROGRAM_BINARIES, sizeof binary.data,
                           (void *)&binary.data, NULL) == PS_CL_SUCCESS)
        return binary;
    free(binary.data);
    return (ps_bytes){0};
}

// PoCL aborts if it has to compile after its own cache has gone, as a temporary folder does.
static bool can_complete_binary(const job *task) {
    for (int i = 0; i < PS_MAX_ENTRIES; i++)
        if (*task->kernel_names[i] && ps_pocl_has_file_of(task->kernel_names[i]))
            return true;
    return false;
}

static bool is_stored(const ps_cache_slot *slot) {
    ps_bytes stored = ps_cache_load(slot);
    bool is_there = stored.data != NULL;
    free(stored.data);
    return is_there;
}

static void count_compile(void) {
    pthread_mutex_lock(&lock);
    compiles_left -= is_exiting;
    pthread_mutex_unlock(&lock);
}

static void save(void *subject) {
    job *task = subject;
    if (!ps_cache_prepare(&task->slot))
        return;
    if (task->held && !is_stored(&task->slot) && can_complete_binary(task)) {
        task->binary = fetch_binary(task->cl, task->held);
        count_compile();
    }
    if (task->binary.data)
        ps_cache_store(&task->slot, task->binary);
}

static void free_job(job *task) {
    if (task->held)
        task->cl->ReleaseProgram(task->held);
    free(task->binary.data);
    free(task->slot.key);
    free(task);
}

// A first launch may be queued behind long work, or take longer than a lull to compile.
static bool is_too_early(job *task) {
    return !is_exiting && !can_complete_binary(task) && ++task->passes < MOST_PASSES;
}

// Takes the first job that may start now. Sets *is_over if the thread is to end.
static job *take_job(bool is_lull, bool *is_over) {
    pthread_mutex_lock(&lock);
    bool may_compile = is_exiting ? compiles_left > 0 : is_lull;
    job **link = &jobs;
    while (*link && (*link)->held && (!may_compile || is_too_early(*link)))
        link = &(*link)->next;
    job *task = *link;
    if (task) {
        *link = task->next;
        held_count -= task->held != NULL;
    }
    *is_over = !task && (!jobs || is_exiting);
    has_thread = !*is_over;
    pthread_mutex_unlock(&lock);
    return task;
}

static void *run_saver(void *unused) {
    (void)unused;
    int64_t wanted_ns = ps_now_ns();
    for (bool is_over = false; !is_over;) {
        if (atomic_exchange(&ps_driver_is_wanted, false) || ps_programs_are_building())
            wanted_ns = ps_now_ns();
        bool is_lull = ps_now_ns() - wanted_ns > LULL_NS;
        job *task = take_job(is_lull, &is_over);
        if (is_lull && !task)
            wanted_ns = ps_now_ns();
        if (task) {
            ps_run_keeping_signal_handlers(save, task);
            free_job(task);
        } else if (!is_over) {
            ps_sleep_ns(NAP_NS);
        }
    }
    return NULL;
}

// With the lock held.
static bool ensure_thread(void) {
    pthread_t thread;
    if (!has_thread && ps_start_driver_thread(&thread, run_saver, NULL) == 0) {
        pthread_detach(thread);
        has_thread = true;
    }
    return has_thread;
}

static bool enqueue(job *task) {
    pthread_mutex_lock(&lock);
    bool is_taken =
        !is_exiting && !(task->held && held_count == MOST_HELD_PROGRAMS) && ensure_thread();
    if (is_taken) {
        job **link = &jobs;
        while (*link)
            link = &(*link)->next;
        *link = task;
        held_count += task->held != NULL;
    }
    pthread_mutex_unlock(&lock);
    return is_taken;
}

void ps_saver_add(const ps_program *program) {
    job *task = calloc(1, sizeof *task);
    if (!task)
        return;
    task->slot = program->slot;
    task->slot.key = strdup(program->slot.key);
    task->cl = program->connection->cl;
    for (int i = 0; i < program->entry_count; i++)
        memcpy(task->kernel_names[i], program->entries[i].driver_name, PS_DRIVER_NAME_BYTES);
    if (!ps_is_pocl_cpu(program->connection->device))
        task->binary = fetch_binary(task->cl, program->id);
    else if (task->cl->RetainProgram(program->id) == PS_CL_SUCCESS)
        task->held = program->id;
    if (!task->slot.key || !(task->held || task->binary.data) || !enqueue(task))
        free_job(task);
}

void ps_saver_finish(bool may_compile) {
    const int64_t deadline_ns = ps_now_ns() + 20000000000;
    pthread_mutex_lock(&lock);
    is_exiting = true;
    compiles_left = may_compile ? MOST_COMPILED_AT_EXIT : 0;
    while (has_thread && ps_now_ns() < deadline_ns) {
        pthread_mutex_unlock(&lock);
        ps_sleep_ns(EXIT_POLL_NS);
        pthread_mutex_lock(&lock);
    }
    pthread_mutex_unlock(&lock);
}
