// Putting commands in a queue. The host's lock is held from a launch's first argument to its
// enqueue, which is what lets threads share a kernel.
#include <stdlib.h>
#include <string.h>

#include "runtime/driver/opencl/opencl.h"

enum { SMALL_RANGE = 65535 }; // PoCL compiles again for a longer range, and for each group size.

static ps_opencl_entry *entry_of(const ps_driver_launch *launch) {
    return &((ps_opencl_program *)launch->program)->entries[launch->entry];
}

static ps_status set_argument(const ps_driver_launch *launch, int index, size_t size,
                              const void *value, ps_error *err) {
    const ps_object *program = &launch->program->object;
    int32_t code =
        ps_api_of(program)->SetKernelArg(entry_of(launch)->kernel, (uint32_t)index, size, value);
    return ps_opencl_check(program->device, "clSetKernelArg", code, err);
}

static ps_status set_memories(const ps_driver_launch *launch, ps_error *err) {
    ps_opencl_entry *entry = entry_of(launch);
    if (entry->serial_count < launch->memory_count) {
        free(entry->serials);
        entry->serials = calloc((size_t)launch->memory_count, sizeof(*entry->serials));
        entry->serial_count = entry->serials ? launch->memory_count : 0;
        if (!entry->serials)
            return ps_error_no_host_memory(err);
    }
    for (int i = 0; i < launch->memory_count; i++) {
        const ps_opencl_memory *memory = (ps_opencl_memory *)launch->memories[i];
        if (entry->serials[i] == memory->serial)
            continue;
        entry->serials[i] = 0;
        PS_TRY(set_argument(launch, i, sizeof(ps_cl_memory), &memory->base.object.handle, err));
        entry->serials[i] = memory->serial;
    }
    return PS_OK;
}

static ps_status set_value(const ps_driver_launch *launch, ps_error *err) {
    ps_opencl_entry *entry = entry_of(launch);
    size_t nbytes = launch->value_bytes;
    bool has_same_size = entry->value_bytes == nbytes;
    if (nbytes == 0 || (has_same_size && memcmp(entry->value, launch->value, nbytes) == 0))
        return PS_OK;
    entry->value_bytes = 0;
    if (!has_same_size) {
        free(entry->value);
        if (!(entry->value = malloc(nbytes)))
            return ps_error_no_host_memory(err);
    }
    PS_TRY(set_argument(launch, launch->memory_count, nbytes, launch->value, err));
    memcpy(entry->value, launch->value, nbytes);
    entry->value_bytes = nbytes;
    return PS_OK;
}

// The group size with which the entry last ran on a range of about this length.
static int *launched_group_size(const ps_driver_launch *launch) {
    bool is_large = launch->group_count * launch->group_size >= SMALL_RANGE;
    return &entry_of(launch)->launched_group_sizes[is_large];
}

static ps_status enqueue_launch(const ps_object *queue, const ps_driver_launch *launch,
                                ps_cl_event *event, ps_error *err) {
    PS_TRY(set_memories(launch, err));
    PS_TRY(set_value(launch, err));
    size_t group = (size_t)launch->group_size, range = (size_t)launch->group_count * group;
    int32_t code = ps_api_of(queue)->EnqueueNDRangeKernel(queue->handle, entry_of(launch)->kernel,
                                                          1, NULL, &range, &group, 0, NULL, event);
    if (code == PS_CL_SUCCESS)
        *launched_group_size(launch) = launch->group_size;
    if (!ps_opencl_is_shortage(code))
        return ps_opencl_check(queue->device, "clEnqueueNDRangeKernel", code, err);
    return ps_error_set(err, PS_MEMORY_ERROR,
                        "%s has no room for the launch: clEnqueueNDRangeKernel gave %s (%d). "
                        "Free some streams",
                        queue->device->name, ps_cl_error_name(code), code);
}

static ps_status enqueue_move(const ps_object *queue, const ps_driver_command *command,
                              ps_cl_event *event, ps_error *err) {
    const ps_cl_api *cl = ps_api_of(queue);
    const ps_driver_move *move = &command->move;
    ps_cl_memory memory = move->memory->object.handle;
    size_t offset = (size_t)move->offset, nbytes = (size_t)move->nbytes;
    uint32_t blocks = move->blocks ? PS_CL_TRUE : PS_CL_FALSE;
    int32_t code;
    switch (command->kind) {
    case PS_DO_UPLOAD:
        code = cl->EnqueueWriteBuffer(queue->handle, memory, blocks, offset, nbytes, move->host, 0,
                                      NULL, event);
        return ps_opencl_check(queue->device, "clEnqueueWriteBuffer", code, err);
    case PS_DO_DOWNLOAD:
        code = cl->EnqueueReadBuffer(queue->handle, memory, blocks, offset, nbytes, move->host, 0,
                                     NULL, event);
        return ps_opencl_check(queue->device, "clEnqueueReadBuffer", code, err);
    case PS_DO_FILL:
        code = cl->EnqueueFillBuffer(queue->handle, memory, move->pattern,
                                     (size_t)move->pattern_bytes, offset, nbytes, 0, NULL, event);
        return ps_opencl_check(queue->device, "clEnqueueFillBuffer", code, err);
    default:
        code = cl->EnqueueCopyBuffer(queue->handle, move->source->object.handle, memory,
                                     (size_t)move->source_offset, offset, nbytes, 0, NULL, event);
        return ps_opencl_check(queue->device, "clEnqueueCopyBuffer", code, err);
    }
}

// Gives the event, which may be NULL, its handle, and passes it on if that is wanted.
static ps_status hand_over(ps_status status, ps_event *event, ps_cl_event id, ps_event **out) {
    if (event && status == PS_OK)
        event->object.handle = id;
    if (out && status == PS_OK)
        *out = event;
    else
        ps_release(event);
    return status;
}

ps_status ps_opencl_enqueue(ps_driver_queue *queue, const ps_driver_command *command,
                            ps_event **out, ps_error *err) {
    const ps_object *self = &queue->object;
    bool is_launch = command->kind == PS_DO_LAUNCH;
    bool may_compile = is_launch && self->device->is_cpu &&
                       *launched_group_size(&command->launch) != command->launch.group_size;
    ps_event *event = NULL;
    if ((out || may_compile) && !(event = ps_opencl_create_event(self->device)))
        return ps_error_no_host_memory(err);
    ps_cl_event id = NULL;
    ps_status status = is_launch ? enqueue_launch(self, &command->launch, event ? &id : NULL, err)
                                 : enqueue_move(self, command, event ? &id : NULL, err);
    if (may_compile && status == PS_OK)
        ps_opencl_note_first_launch(((ps_opencl_queue *)queue)->context, event);
    return hand_over(status, event, id, out);
}

ps_status ps_opencl_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err) {
    const ps_object *self = &queue->object;
    ps_event *event = NULL;
    if (out && !(event = ps_opencl_create_event(self->device)))
        return ps_error_no_host_memory(err);
    ps_cl_event id = NULL, awaited = after ? after->object.handle : NULL;
    int32_t code = ps_api_of(self)->EnqueueMarkerWithWaitList(
        self->handle, after ? 1 : 0, after ? &awaited : NULL, event ? &id : NULL);
    return hand_over(ps_opencl_check(self->device, "clEnqueueMarkerWithWaitList", code, err), event,
                     id, out);
}
