#include "runtime/direct.h"

#include <stdalign.h>
#include <string.h>

#include "runtime/memory.h"
#include "runtime/profile.h"
#include "runtime/program_state.h"
#include "runtime/wait.h"

enum {
    MOST_MOVED_BYTES = 1 << 18,
    MOST_BUFFERS = 64,
    MOST_VALUE_BYTES = 1024,
    MOST_SEARCHES = 3 // PoCL unloads what has not run lately, and loads it again at a launch.
};

static bool is_idle(const ps_connection *connection) {
    return connection->queue.finished == connection->queue.queued;
}

char *ps_direct_access(ps_buffer *buffer, int64_t nbytes) {
    if (!buffer->memory || ps_is_forked || nbytes > MOST_MOVED_BYTES ||
        !buffer->device->runs_directly || !is_idle(buffer->connection))
        return NULL;
    return ps_memory_address(buffer->connection, buffer->memory);
}

// A loop of brief launches outruns the driver's threads, so its queue would never be found idle.
static bool is_worth_waiting_for(const ps_queue *queue) {
    return queue->last_brief == queue->queued && queue->before_brief <= queue->finished;
}

static bool has_local_memory(const ps_connection *connection, const ps_entry *entry) {
    uint64_t nbytes = 1;
    connection->cl->GetKernelWorkGroupInfo(entry->kernel, connection->device->id,
                                           PS_CL_KERNEL_LOCAL_MEM_SIZE, sizeof nbytes, &nbytes,
                                           NULL);
    return nbytes > 0;
}

// PoCL passes local memory to the function as further arguments, which only it knows.
static void find_function(const ps_connection *connection, ps_entry *entry) {
    entry->search_count++;
    if (has_local_memory(connection, entry))
        entry->search_count = MOST_SEARCHES;
    else
        entry->function = ps_pocl_find_function(entry->driver_name);
}

static bool run_here(const ps_program *program, const ps_dispatch *dispatch) {
    void *addresses[MOST_BUFFERS], *arguments[MOST_BUFFERS + 1];
    for (int i = 0; i < dispatch->buffer_count; i++) {
        const ps_buffer *buffer = dispatch->buffers[i];
        if (!buffer->memory || buffer->connection != program->connection ||
            !(addresses[i] = ps_memory_address(buffer->connection, buffer->memory)))
            return false;
        arguments[i] = (void *)&addresses[i];
    }
    alignas(128) char value[MOST_VALUE_BYTES];
    memcpy(value, dispatch->value, dispatch->value_bytes);
    arguments[dispatch->buffer_count] = value;
    int64_t began = ps_is_profiling() ? ps_now_ns() : 0;
    ps_pocl_run(program->entries[dispatch->entry].function, arguments,
                (size_t)dispatch->group_count, program->flushes_denormals);
    if (ps_is_profiling())
        ps_activity_add_time(ps_now_ns() - began);
    program->connection->device->direct_launches++;
    return true;
}

static bool is_candidate(const ps_entry *entry, const ps_dispatch *dispatch) {
    bool may_be_found = entry->launched_group_sizes[0] == 1 && entry->search_count < MOST_SEARCHES;
    return (entry->function.run_group || may_be_found) && dispatch->group_size == 1 &&
           dispatch->group_count < PS_POCL_SMALL_RANGE && dispatch->buffer_count <= MOST_BUFFERS &&
           dispatch->value_bytes <= MOST_VALUE_BYTES;
}

ps_status ps_direct_launch(ps_program *program, const ps_dispatch *dispatch, bool *has_run,
                           ps_error *err) {
    ps_entry *entry = &program->entries[dispatch->entry];
    *has_run = false;
    if (!is_candidate(entry, dispatch))
        return PS_OK;
    if (!is_idle(program->connection) && is_worth_waiting_for(&program->connection->queue))
        PS_TRY(ps_queue_drain(program->connection, err));
    if (!program->connection || !is_idle(program->connection))
        return PS_OK;
    if (!entry->function.run_group)
        find_function(program->connection, entry);
    *has_run = entry->function.run_group && run_here(program, dispatch);
    return PS_OK;
}
