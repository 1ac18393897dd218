// Building programs. Each build has a thread of its own, so that Ctrl-C need not wait for it, and
// so that the driver's compiler has a deep stack whichever thread asks.
#define _POSIX_C_SOURCE 200809L
#include "runtime/device/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/signals.h"
#include "base/wait.h"
#include "runtime/device/program_state.h"

enum { BUILDER_STACK_BYTES = 64 << 20 };

static ps_program *programs;
static atomic_int builds_running;

static void record_compilation(void *subject) {
    ps_program *program = subject;
    program->status = ps_program_compile(program);
}

static void *run_builder(void *subject) {
    ps_program *program = subject;
    ps_run_keeping_signal_handlers(record_compilation, program);
    program->is_built = true;
    builds_running--;
    ps_wake_waiters();
    return NULL;
}

int ps_start_driver_thread(pthread_t *thread, void *(*work)(void *), void *subject) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&attributes, BUILDER_STACK_BYTES);
    failure = pthread_create(thread, &attributes, work, subject);
    pthread_attr_destroy(&attributes);
    return failure;
}

static ps_status start_builder(ps_program *program, ps_error *err) {
    builds_running++;
    int failure = ps_start_driver_thread(&program->builder, run_builder, program);
    if (failure) {
        builds_running--;
        return ps_error_set(err, PS_DEVICE_ERROR, "cannot start a thread to build a kernel: %s",
                            strerror(failure));
    }
    program->has_builder = true;
    ps_program_retain(program);
    ps_connection_retain(program->connection);
    return PS_OK;
}

// A program's handles, once nothing will launch it again.
typedef struct retired_program {
    struct retired_program *next;
    const ps_connection *connection;
    struct ps_cl_object *id, *kernels[PS_MAX_ENTRIES];
} retired_program;

static retired_program *retired;

static void release_handles(const retired_program *handles) {
    for (int i = 0; i < PS_MAX_ENTRIES; i++)
        if (handles->kernels[i])
            handles->connection->cl->ReleaseKernel(handles->kernels[i]);
    if (handles->id)
        handles->connection->cl->ReleaseProgram(handles->id);
}

void ps_programs_release_retired(const ps_connection *connection) {
    for (retired_program **link = &retired; *link;) {
        retired_program *handles = *link;
        if (handles->connection != connection) {
            link = &handles->next;
            continue;
        }
        *link = handles->next;
        release_handles(handles);
        free(handles);
    }
}

// NVIDIA's driver releases a program only when the GPU is idle, and waits for that. So a GPU's
// programs are kept until its queue is seen to be empty, which at exit may be never.
static void end_program(ps_program *program) {
    const ps_connection *connection = program->connection;
    program->connection = NULL;
    if (!connection || ps_is_forked)
        return;
    retired_program handles = {.next = retired, .connection = connection, .id = program->id};
    for (int i = 0; i < program->entry_count; i++)
        handles.kernels[i] = program->entries[i].kernel;
    bool is_busy = connection->queue.finished != connection->queue.queued;
    retired_program *kept = is_busy && !connection->device->is_cpu ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        release_handles(&handles);
        return;
    }
    *kept = handles;
    retired = kept;
}

// Drops the references of builders that are done, including those whose caller was interrupted.
static void join_builders(void) {
    for (ps_program *program = programs, *next; program; program = next) {
        next = program->next;
        if (!program->has_builder || !program->is_built)
            continue;
        pthread_join(program->builder, NULL);
        program->has_builder = false;
        ps_connection *connection = program->connection;
        if (program->status != PS_OK || !connection->is_open)
            end_program(program);
        ps_program_release(program);
        ps_connection_release(connection);
    }
}

void ps_programs_end(ps_connection *connection) {
    join_builders();
    for (ps_program *program = programs; program; program = program->next)
        if (program->connection == connection && !program->has_builder)
            end_program(program);
}

bool ps_programs_are_building(void) {
    return builds_running > 0;
}

typedef struct {
    const char *source, *options;
    size_t source_length;
    const char *const *entry_names;
    int entry_count;
} recipe;

static bool follows(const ps_program *program, const recipe *wanted) {
    if (program->source_length != wanted->source_length ||
        program->entry_count != wanted->entry_count ||
        strcmp(program->options, wanted->options) != 0)
        return false;
    for (int i = 0; i < wanted->entry_count; i++)
        if (strcmp(program->entries[i].name, wanted->entry_names[i]) != 0)
            return false;
    return strcmp(program->source, wanted->source) == 0;
}

static bool copy_recipe(ps_program *program, const recipe *wanted) {
    program->source = strdup(wanted->source);
    program->source_length = wanted->source_length;
    program->options = strdup(wanted->options);
    if (!program->source || !program->options)
        return false;
    program->entry_count = wanted->entry_count;
    for (int i = 0; i < wanted->entry_count; i++)
        if (!(program->entries[i].name = strdup(wanted->entry_names[i])))
            return false;
    return true;
}

// *out is set on failure too, if there is anything to release.
static ps_status find_or_start(ps_connection *connection, const recipe *wanted, ps_program **out,
                               ps_error *err) {
    for (ps_program *known = programs; known; known = known->next)
        if (known->connection == connection && follows(known, wanted)) {
            *out = ps_program_retain(known);
            return PS_OK;
        }
    ps_program *program = *out = calloc(1, sizeof(*program));
    if (!program)
        return ps_error_no_host_memory(err);
    program->references = 1;
    program->connection = connection;
    program->group_limit = connection->device->target.max_group_size;
    program->next = programs;
    if (programs)
        programs->previous = program;
    programs = program;
    if (!copy_recipe(program, wanted))
        return ps_error_no_host_memory(err);
    PS_TRY(ps_program_prepare(program, err));
    return start_builder(program, err);
}

static bool is_built(void *subject) {
    return ((ps_program *)subject)->is_built;
}

static bool builder_wakes(void *subject) {
    (void)subject;
    return true;
}

static ps_status await_build(ps_program *program, ps_error *err) {
    ps_wait wait = {.is_over = is_built, .request_wake = builder_wakes, .subject = program};
    PS_TRY(ps_wait_for(&wait, err));
    join_builders();
    if (program->status != PS_OK)
        *err = program->error;
    return program->status;
}

ps_status ps_program_build(ps_device *device, const char *source, const char *options,
                           const char *const *entry_names, int entry_count, ps_program **out,
                           ps_error *err) {
    *out = NULL;
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(device, &connection, err));
    recipe wanted = {source, options ? options : "", strlen(source), entry_names, entry_count};
    ps_program *program = NULL;
    ps_status status = find_or_start(connection, &wanted, &program, err);
    if (status == PS_OK)
        status = await_build(program, err);
    if (status == PS_OK)
        *out = program;
    else
        ps_program_release(program);
    return status;
}

ps_program *ps_program_retain(ps_program *program) {
    program->references++;
    return program;
}

void ps_program_release(ps_program *program) {
    if (!program || --program->references > 0)
        return;
    end_program(program);
    *(program->previous ? &program->previous->next : &programs) = program->next;
    if (program->next)
        program->next->previous = program->previous;
    for (int i = 0; i < program->entry_count; i++) {
        if (!ps_is_forked)
            ps_pocl_release_function(program->entries[i].function);
        free(program->entries[i].name);
        free(program->entries[i].identities);
        free(program->entries[i].value);
    }
    free(program->source);
    free(program->options);
    free(program->driver_options);
    free(program->slot.key);
    free(program);
}

bool ps_program_is_live(const ps_program *program) {
    return program->connection != NULL;
}

int ps_program_group_limit(const ps_program *program) {
    return program->group_limit;
}
