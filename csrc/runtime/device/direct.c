#include "runtime/device/direct.h"

#include <stdalign.h>
#include <string.h>

#include "base/wait.h"
#include "base/worker.h"
#include "runtime/device/memory.h"
#include "runtime/device/profile.h"
#include "runtime/device/program_state.h"

enum {
    MOST_MOVED_BYTES = 1 << 18,
    LEAST_STACK_BYTES = 2 << 20, // Far more than a brief launch's frame can take.
    MOST_BUFFERS = 64,
    MOST_VALUE_BYTES = 1024,
    MOST_SEARCHES = 3 // PoCL unloads what has not run lately, and loads it again at a launch.
};

static bool is_idle(const ps_connection *connection) {
    return connection->queue.finished == connection->queue.queued;
}

// Where the buffer starts; NULL if so many of its bytes are not to be moved directly now.
static char *reach(const ps_buffer *buffer, int64_t nbytes) {
    if (!buffer->memory || nbytes == 0 || nbytes > MOST_MOVED_BYTES ||
        !buffer->device->runs_directly || !is_idle(buffer->connection))
        return NULL;
    return ps_memory_address(buffer->connection, buffer->memory);
}

static int64_t start_timing(void) {
    return ps_is_profiling() ? ps_now_ns() : 0;
}

static void stop_timing(int64_t began) {
    if (ps_is_profiling())
        ps_activity_add_time(ps_now_ns() - began);
}

// They may overlap, since an array can be a stream's own memory.
static bool move_bytes(char *to, const char *from, int64_t nbytes) {
    int64_t began = start_timing();
    memmove(to, from, (size_t)nbytes);
    stop_timing(began);
    return true;
}

bool ps_direct_transfer(const ps_transfer *move) {
    char *start = reach(move->buffer, move->nbytes);
    if (!start)
        return false;
    return move->is_read ? move_bytes(move->host, start + move->offset, move->nbytes)
                         : move_bytes(start + move->offset, move->host, move->nbytes);
}

bool ps_direct_fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                    int pattern_bytes) {
    char *start = reach(buffer, nbytes);
    if (!start)
        return false;
    int64_t began = start_timing();
    start += offset;
    memmove(start, pattern, (size_t)pattern_bytes);
    for (int64_t done = pattern_bytes; done < nbytes; done *= 2)
        memcpy(start + done, start, (size_t)(done < nbytes - done ? done : nbytes - done));
    stop_timing(began);
    return true;
}

bool ps_direct_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                    int64_t nbytes) {
    char *target = reach(to, nbytes), *source = reach(from, nbytes);
    return target && source && move_bytes(target + to_offset, source + from_offset, nbytes);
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
    int64_t began = start_timing();
    ps_pocl_run(program->entries[dispatch->entry].function, arguments,
                (size_t)dispatch->group_count, program->flushes_denormals);
    stop_timing(began);
    program->connection->device->direct_launches++;
    return true;
}

static bool is_candidate(const ps_entry *entry, const ps_dispatch *dispatch) {
    bool may_be_found = entry->launched_group_sizes[0] == 1 && entry->search_count < MOST_SEARCHES;
    return (entry->function.run_group || may_be_found) && dispatch->group_size == 1 &&
           dispatch->group_count < PS_POCL_SMALL_RANGE && dispatch->buffer_count <= MOST_BUFFERS &&
           dispatch->value_bytes <= MOST_VALUE_BYTES && ps_stack_left() >= LEAST_STACK_BYTES;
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
