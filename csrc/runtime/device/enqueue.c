// The last step of every launch. The host's lock is held from the first argument to the enqueue,
// which is what lets threads share a kernel.
#include <stdlib.h>
#include <string.h>

#include "runtime/device/direct.h"
#include "runtime/device/profile.h"
#include "runtime/device/program_state.h"

static ps_status set_argument(const ps_connection *connection, const ps_entry *entry, int index,
                              size_t size, const void *value, ps_error *err) {
    int32_t code = connection->cl->SetKernelArg(entry->kernel, (uint32_t)index, size, value);
    return ps_cl_check(connection->device, "clSetKernelArg", code, err);
}

static ps_status set_buffers(const ps_connection *connection, ps_entry *entry,
                             const ps_dispatch *dispatch, ps_error *err) {
    if (entry->identity_count < dispatch->buffer_count) {
        free(entry->identities);
        entry->identities = calloc((size_t)dispatch->buffer_count, sizeof(*entry->identities));
        entry->identity_count = entry->identities ? dispatch->buffer_count : 0;
        if (!entry->identities)
            return ps_error_no_host_memory(err);
    }
    for (int i = 0; i < dispatch->buffer_count; i++) {
        const ps_buffer *buffer = dispatch->buffers[i];
        if (!buffer->memory)
            return ps_error_shut_down(err);
        if (buffer->connection != connection)
            return ps_error_set(err, PS_ARGUMENT_ERROR, "a launch on %s was given memory of %s",
                                connection->device->name, buffer->device->name);
        if (entry->identities[i] == buffer->identity)
            continue;
        entry->identities[i] = 0;
        PS_TRY(set_argument(connection, entry, i, sizeof(ps_cl_memory), &buffer->memory, err));
        entry->identities[i] = buffer->identity;
    }
    return PS_OK;
}

static ps_status set_value(const ps_connection *connection, ps_entry *entry,
                           const ps_dispatch *dispatch, ps_error *err) {
    size_t nbytes = dispatch->value_bytes;
    bool has_same_size = entry->value_bytes == nbytes;
    if (nbytes == 0 || (has_same_size && memcmp(entry->value, dispatch->value, nbytes) == 0))
        return PS_OK;
    entry->value_bytes = 0;
    if (!has_same_size) {
        free(entry->value);
        if (!(entry->value = malloc(nbytes)))
            return ps_error_no_host_memory(err);
    }
    PS_TRY(set_argument(connection, entry, dispatch->buffer_count, nbytes, dispatch->value, err));
    memcpy(entry->value, dispatch->value, nbytes);
    entry->value_bytes = nbytes;
    return PS_OK;
}

static void note_brief_launch(ps_queue *queue) {
    if (queue->last_brief != queue->queued)
        queue->before_brief = queue->queued;
    queue->last_brief = queue->queued + 1;
}

// On success *code says whether the driver took the launch.
static ps_status offer(ps_program *program, const ps_dispatch *dispatch, int32_t *code,
                       ps_error *err) {
    ps_connection *connection = program->connection;
    if (ps_is_forked)
        return ps_check_process(err);
    if (!connection)
        return ps_error_shut_down(err);
    PS_TRY(ps_queue_make_room(connection, err));
    ps_entry *entry = &program->entries[dispatch->entry];
    PS_TRY(set_buffers(connection, entry, dispatch, err));
    PS_TRY(set_value(connection, entry, dispatch, err));

    size_t group = (size_t)dispatch->group_size, range = (size_t)dispatch->group_count * group;
    int *launched_size = &entry->launched_group_sizes[range >= PS_POCL_SMALL_RANGE];
    bool may_compile = connection->device->is_cpu && *launched_size != dispatch->group_size;
    ps_cl_event event = NULL;
    *code = connection->cl->EnqueueNDRangeKernel(connection->queue.id, entry->kernel, 1, NULL,
                                                 &range, &group, 0, NULL,
                                                 may_compile ? &event : ps_profile_slot(&event));
    if (*code == PS_CL_SUCCESS) {
        *launched_size = dispatch->group_size;
        if (may_compile) {
            ps_activity_add_command(connection, event);
            ps_queue_note_first_launch(connection, event);
        } else if (event) {
            ps_activity_take_command(connection, event);
        }
        if (dispatch->is_brief && !may_compile)
            note_brief_launch(&connection->queue);
        for (int i = 0; i < dispatch->buffer_count; i++)
            dispatch->buffers[i]->last_command = connection->queue.queued + 1;
    }
    return PS_OK;
}

// A GPU's driver finds room for local arrays at the launch, and the pool may be holding that room.
ps_status ps_program_enqueue(ps_program *program, const ps_dispatch *dispatch, ps_error *err) {
    if (dispatch->is_brief && program->connection && !ps_is_forked) {
        bool has_run = false;
        PS_TRY(ps_direct_launch(program, dispatch, &has_run, err));
        if (has_run)
            return PS_OK;
    }
    int32_t code = PS_CL_SUCCESS;
    PS_TRY(offer(program, dispatch, &code, err));
    if (ps_cl_is_shortage(code)) {
        PS_TRY(ps_device_reclaim_memory(program->connection->device, true, err));
        PS_TRY(offer(program, dispatch, &code, err));
    }
    if (ps_cl_is_shortage(code))
        return ps_error_set(err, PS_MEMORY_ERROR,
                            "%s has no room for the launch: clEnqueueNDRangeKernel gave %s (%d). "
                            "Free some streams",
                            program->connection->device->name, ps_cl_error_name(code), code);
    return ps_queue_submit(program->connection, "clEnqueueNDRangeKernel", code, err);
}
