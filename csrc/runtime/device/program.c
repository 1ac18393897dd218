// A program's life: its build, which equal requests share, its launches, and its end.
#include "runtime/device/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads/driver_thread.h"
#include "runtime/device/connection.h"

struct ps_program {
    int references;
    ps_connection *connection; // NULL before its build, after a failed one, and after a shutdown.
    ps_bytes key;              // The driver's identity and the recipe's texts, each terminated.
    ps_recipe recipe;          // It points into the key.

    // Until it is joined, the builder holds references to the program and its connection. Until it
    // is done, it alone touches the fields from here to `error`.
    ps_driver_program *built;
    int group_limit;
    ps_bytes binary; // From the disk cache before the build, and for it afterwards.
    bool is_to_save;
    ps_status status;
    ps_error error;
    ps_driver_thread builder;
    bool has_builder;

    ps_program *previous, *next;
};

typedef struct ps_retired_program {
    struct ps_retired_program *next;
    ps_driver_program *built;
} retired_program;

const ps_disk_cache *ps_the_disk_cache;

static ps_program *programs;

// Ending

void ps_programs_release_retired(ps_connection *connection) {
    for (retired_program *first; (first = connection->retired);) {
        connection->retired = first->next;
        ps_release(first->built);
        free(first);
    }
}

// Where a release would wait for the device, the program is kept until the queue is seen to be
// idle, which at exit may be never.
static void end_program(ps_program *program) {
    ps_connection *connection = program->connection;
    bool would_wait = program->built && connection->device->info->release_waits &&
                      !ps_queue_is_idle(&connection->queue);
    retired_program *kept = would_wait ? malloc(sizeof *kept) : NULL;
    if (kept) {
        *kept = (retired_program){connection->retired, program->built};
        connection->retired = kept;
    } else {
        ps_release(program->built);
    }
    program->built = NULL;
    program->connection = NULL;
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
    free(program->key.data);
    free(program->binary.data);
    free(program);
}

// Drops the references of builders that are done, including those whose caller was interrupted.
static void join_builders(void) {
    for (ps_program *program = programs, *next; program; program = next) {
        next = program->next;
        if (!program->has_builder || !program->builder.is_done)
            continue;
        ps_driver_thread_join(&program->builder);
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

// Their threads were left behind, and what they held is leaked.
void ps_programs_forget_builders(void) {
    for (ps_program *program = programs; program; program = program->next) {
        if (!program->has_builder)
            continue;
        program->has_builder = false;
        program->connection = NULL;
        program->built = NULL;
        program->binary = (ps_bytes){0};
    }
}

// Building

static ps_status build_from(ps_program *program, ps_bytes binary) {
    const ps_connection *connection = program->connection;
    return connection->driver->build(connection->context, &program->recipe, binary, &program->built,
                                     &program->error);
}

static void run_builder(void *subject) {
    ps_program *program = subject;
    if (program->binary.data) {
        program->is_to_save = build_from(program, program->binary) != PS_OK;
        free(program->binary.data);
        program->binary = (ps_bytes){0};
    }
    if (!program->built && (program->status = build_from(program, (ps_bytes){0})) != PS_OK)
        return;
    program->group_limit = program->built->group_limit;
    if (program->is_to_save)
        program->binary = program->connection->driver->get_binary(program->built);
}

static ps_status start_builder(ps_program *program, ps_connection *connection, ps_error *err) {
    program->connection = connection;
    program->builder.work = run_builder;
    program->builder.subject = program;
    PS_TRY(ps_driver_thread_start(&program->builder, err));
    program->has_builder = true;
    ps_program_retain(program);
    ps_connection_retain(connection);
    return PS_OK;
}

// Copies the texts into one key, and points them at their copies.
static ps_bytes gather(const char **const *texts, int count) {
    ps_bytes key = {.size = strlen(*texts[0]) + 1};
    for (int i = 1; i < count; i++)
        key.size += strlen(*texts[i]) + 1;
    char *next = (char *)(key.data = malloc(key.size));
    for (int i = 0; i < count && next; i++) {
        size_t size = strlen(*texts[i]) + 1;
        *texts[i] = memcpy(next, *texts[i], size);
        next += size;
    }
    return key;
}

// One that is not built yet, or NULL.
static ps_program *create_program(const ps_device *device, ps_recipe recipe) {
    const char *identity = device->info->identity;
    const char **texts[3 + PS_MAX_ENTRIES] = {&identity, &recipe.options, &recipe.source};
    for (int i = 0; i < recipe.entry_count; i++)
        texts[3 + i] = &recipe.entry_names[i];
    ps_bytes key = gather(texts, 3 + recipe.entry_count);
    ps_program *program = key.data ? malloc(sizeof *program) : NULL;
    if (!program) {
        free(key.data);
        return NULL;
    }
    *program = (ps_program){.references = 1, .key = key, .recipe = recipe, .next = programs};
    if (programs)
        programs->previous = program;
    return programs = program;
}

// Exchanges *program for an equal one of the connection's, if there is any.
static bool take_known(const ps_connection *connection, ps_program **program) {
    ps_bytes key = (*program)->key;
    for (ps_program *known = programs; known; known = known->next)
        if (known->connection == connection && known->key.size == key.size &&
            memcmp(known->key.data, key.data, key.size) == 0) {
            ps_program_release(*program);
            *program = ps_program_retain(known);
            return true;
        }
    return false;
}

static ps_status find_or_start(ps_device *device, ps_program **program, ps_error *err) {
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(device, &connection, err));
    if (take_known(connection, program))
        return PS_OK;
    if (ps_the_disk_cache && device->info->gives_binaries) {
        ps_program *self = *program;
        PS_TRY(ps_the_disk_cache->load(self->key, &self->is_to_save, &self->binary, err));
        // Meanwhile another thread may have shut down, or started the same build.
        PS_TRY(ps_connect(device, &connection, err));
        if (take_known(connection, program))
            return PS_OK;
    }
    return start_builder(*program, connection, err);
}

static ps_program *first_unsaved(void) {
    ps_program *program = programs;
    while (program && !(program->builder.is_done && program->binary.data))
        program = program->next;
    return program;
}

// This takes in the builds whose callers were interrupted.
static ps_status save_finished(ps_error *err) {
    for (ps_program *program; (program = first_unsaved());) {
        ps_bytes binary = program->binary;
        program->binary = (ps_bytes){0};
        ps_status status = ps_the_disk_cache->save(ps_program_retain(program)->key, binary, err);
        ps_program_release(program);
        free(binary.data);
        PS_TRY(status);
    }
    return PS_OK;
}

static ps_status finish_build(ps_program *program, ps_error *err) {
    PS_TRY(ps_driver_thread_wait(&program->builder, err));
    PS_TRY(save_finished(err));
    join_builders();
    if (program->status != PS_OK)
        *err = program->error;
    return program->status;
}

ps_status ps_programs_save_abandoned(ps_error *err) {
    ps_await_driver_threads();
    return save_finished(err);
}

ps_status ps_program_start(ps_device *device, const char *source, const char *options,
                           const char *const *entry_names, int entry_count, ps_program **out,
                           ps_error *err) {
    *out = NULL;
    ps_recipe recipe = {source, options ? options : "", .entry_count = entry_count};
    memcpy((void *)recipe.entry_names, entry_names, (size_t)entry_count * sizeof *entry_names);
    ps_program *program = create_program(device, recipe);
    if (!program)
        return ps_error_no_host_memory(err);
    ps_status status = find_or_start(device, &program, err);
    if (status == PS_OK)
        *out = program;
    else
        ps_program_release(program);
    return status;
}

ps_status ps_program_build(ps_device *device, const char *source, const char *options,
                           const char *const *entry_names, int entry_count, ps_program **out,
                           ps_error *err) {
    ps_status status =
        ps_program_start(device, source, options, entry_names, entry_count, out, err);
    if (*out)
        status = finish_build(*out, err);
    if (status != PS_OK) {
        ps_program_release(*out);
        *out = NULL;
    }
    return status;
}

bool ps_program_is_live(const ps_program *program) {
    return program->connection != NULL;
}

int ps_program_group_limit(const ps_program *program) {
    return program->group_limit;
}

// Launching

// Room for `count`, or NULL. The host's lock guards it, so it is good until the caller next blocks.
static ps_memory **borrow_list(int count) {
    static ps_memory **list;
    static int capacity;
    if (count >= capacity) {
        free((void *)list);
        list = (ps_memory **)malloc(2 * ((size_t)count + 1) * sizeof *list);
        capacity = list ? 2 * (count + 1) : 0;
    }
    return list;
}

// The command is good until the caller next blocks.
static ps_status describe(const ps_program *program, const ps_dispatch *dispatch,
                          ps_driver_command *command, ps_error *err) {
    ps_memory **memories = borrow_list(dispatch->buffer_count);
    command->kind = PS_DO_LAUNCH;
    command->launch = (ps_driver_launch){program->built,
                                         dispatch->entry,
                                         memories,
                                         dispatch->buffer_count,
                                         dispatch->value,
                                         dispatch->value_bytes,
                                         dispatch->group_count,
                                         dispatch->group_size,
                                         program->connection->queue.queued + 1,
                                         ps_queue_is_batching(program->connection),
                                         dispatch->bands};
    if (!memories)
        return ps_error_no_host_memory(err);
    for (int i = 0; i < dispatch->buffer_count; i++) {
        const ps_buffer *buffer = dispatch->buffers[i];
        if (!(memories[i] = buffer->memory))
            return ps_error_shut_down(err);
        if (buffer->connection != program->connection)
            return ps_error_set(err, PS_ARGUMENT_ERROR, "a launch on %s was given memory of %s",
                                program->connection->device->name, buffer->device->name);
    }
    return PS_OK;
}

// Sets *is_refused if the driver had no room for the launch, which is then not queued.
static ps_status offer(ps_program *program, const ps_dispatch *dispatch, bool *is_refused,
                       ps_error *err) {
    ps_connection *connection = program->connection;
    if (!connection)
        return ps_error_shut_down(err);
    PS_TRY(ps_queue_make_room(connection, err));
    ps_driver_command command;
    PS_TRY(describe(program, dispatch, &command, err));
    uint64_t queued = connection->queue.queued;
    ps_status status =
        ps_queue_submit(connection, &command, dispatch->buffers, dispatch->buffer_count, NULL, err);
    *is_refused = status == PS_MEMORY_ERROR && connection->queue.queued == queued;
    return status;
}

// A GPU's driver finds room for local arrays at the launch, and the pool may be holding that room.
static ps_status enqueue(ps_program *program, const ps_dispatch *dispatch, ps_error *err) {
    bool is_refused = false;
    ps_status status = offer(program, dispatch, &is_refused, err);
    if (!is_refused)
        return status;
    PS_TRY(ps_device_reclaim_memory(program->connection->device, true, err));
    return offer(program, dispatch, &is_refused, err);
}

ps_status ps_program_enqueue(ps_program *program, const ps_dispatch *dispatch, ps_error *err) {
    ps_connection *connection = program->connection;
    if (!connection)
        return ps_error_shut_down(err);
    PS_TRY(ps_check_process(connection->device, err));
    if (dispatch->is_brief) {
        ps_driver_command command;
        PS_TRY(describe(program, dispatch, &command, err));
        if (ps_queue_run_here(connection, &command)) {
            connection->device->direct_launches++;
            return PS_OK;
        }
    }
    return enqueue(program, dispatch, err);
}
