// Putting commands in a stream, and the events that mark their ends.
#include <string.h>

#include "runtime/driver/cuda/cuda.h"

enum { MOST_PARAMETERS = 4096 / sizeof(ps_cu_address) + 1, FILL_GROUP_SIZE = 256 };

typedef struct {
    ps_event base;
    ps_cu_handle start; // If it is timed.
    uint64_t frees;     // The device's count when it was queued.
} cuda_event;

// cuMemset goes up to four bytes. This stores `count` words of eight, `even` and `odd` in turn.
static const char fill_ptx[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry fill(.param .u64 to, .param .u64 count, .param .u64 even, .param .u64 odd) {\n"
    "    .reg .pred %p; .reg .u32 %r<3>; .reg .u64 %i, %a, %b;\n"
    "    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %tid.x;\n"
    "    cvt.u64.u32 %i, %r2; mad.wide.u32 %i, %r0, %r1, %i;\n"
    "    ld.param.u64 %a, [count]; setp.ge.u64 %p, %i, %a; @%p ret;\n"
    "    ld.param.u64 %a, [even]; ld.param.u64 %b, [odd];\n"
    "    and.b32 %r2, %r2, 1; setp.eq.u32 %p, %r2, 0; selp.b64 %b, %a, %b, %p;\n"
    "    ld.param.u64 %a, [to]; mad.lo.u64 %a, %i, 8, %a; st.u64 [%a], %b;\n"
    "    ret;\n}\n";

static int fill_words(ps_cuda_context *context, ps_cu_handle stream, const ps_driver_move *move,
                      uint64_t words[2]) {
    if (!context->fill_module)
        PS_CU_TRY(ps_cu.ModuleLoadDataEx(&context->fill_module, fill_ptx, 0, NULL, NULL));
    if (!context->fill_function)
        PS_CU_TRY(ps_cu.ModuleGetFunction(&context->fill_function, context->fill_module, "fill"));
    uint64_t to = ps_cuda_address(move->memory, move->offset), count = (uint64_t)move->nbytes / 8;
    void *parameters[] = {&to, &count, &words[0], &words[1]};
    return ps_cu.LaunchKernel(context->fill_function, (unsigned)((count - 1) / FILL_GROUP_SIZE + 1),
                              1, 1, FILL_GROUP_SIZE, 1, 1, 0, stream, parameters, NULL);
}

static int fill(ps_cuda_context *context, ps_cu_handle stream, const ps_driver_move *move) {
    union {
        uint8_t bytes[16];
        uint16_t half;
        uint32_t word;
        uint64_t words[2];
    } pattern;
    for (size_t i = 0; i < sizeof pattern; i += (size_t)move->pattern_bytes)
        memcpy(pattern.bytes + i, move->pattern, (size_t)move->pattern_bytes);
    ps_cu_address to = ps_cuda_address(move->memory, move->offset);
    size_t nbytes = (size_t)move->nbytes;
    if (move->pattern_bytes == 1)
        return ps_cu.MemsetD8Async(to, pattern.bytes[0], nbytes, stream);
    if (move->pattern_bytes == 2)
        return ps_cu.MemsetD16Async(to, pattern.half, nbytes / 2, stream);
    if (memcmp(pattern.bytes, pattern.bytes + 4, sizeof pattern - 4) == 0)
        return ps_cu.MemsetD32Async(to, pattern.word, nbytes / 4, stream);
    return fill_words(context, stream, move, pattern.words);
}

static int launch(ps_cu_handle stream, const ps_driver_launch *launch) {
    ps_cuda_program *program = (ps_cuda_program *)launch->program;
    void *parameters[MOST_PARAMETERS];
    for (int i = 0; i < launch->memory_count; i++)
        parameters[i] = (void *)&launch->memories[i]->object.handle;
    parameters[launch->memory_count] = (void *)launch->value;
    PS_CU_TRY(ps_cu.LaunchKernel(program->functions[launch->entry], (unsigned)launch->group_count,
                                 1, 1, (unsigned)launch->group_size, 1, 1, 0, stream, parameters,
                                 NULL));
    program->has_run[launch->entry] = true;
    return PS_CU_SUCCESS;
}

int ps_cuda_issue(ps_cuda_context *context, ps_cu_handle stream, const ps_driver_command *command) {
    if (command->kind == PS_DO_LAUNCH)
        return launch(stream, &command->launch);
    const ps_driver_move *move = &command->move;
    ps_cu_address address = ps_cuda_address(move->memory, move->offset);
    size_t nbytes = (size_t)move->nbytes;
    switch (command->kind) {
    case PS_DO_UPLOAD:
        return ps_cu.MemcpyHtoDAsync(address, move->host, nbytes, stream);
    case PS_DO_DOWNLOAD:
        return ps_cu.MemcpyDtoHAsync(move->host, address, nbytes, stream);
    case PS_DO_FILL:
        return fill(context, stream, move);
    default:
        return ps_cu.MemcpyDtoDAsync(address, ps_cuda_address(move->source, move->source_offset),
                                     nbytes, stream);
    }
}

static void destroy_event(ps_object *object) {
    int mode = ps_cuda_enter(ps_cuda_device_of(object));
    if (object->handle)
        ps_cu.EventDestroy(object->handle);
    if (((cuda_event *)object)->start)
        ps_cu.EventDestroy(((cuda_event *)object)->start);
    ps_cuda_leave(mode);
}

// The event is made before its command, which cannot be taken back.
static int begin_event(cuda_event *event, ps_cu_handle stream, bool is_timed) {
    if (!event)
        return PS_CU_SUCCESS;
    PS_CU_TRY(
        ps_cu.EventCreate(&event->base.object.handle, is_timed ? 0 : PS_CU_EVENT_DISABLE_TIMING));
    if (!is_timed)
        return PS_CU_SUCCESS;
    PS_CU_TRY(ps_cu.EventCreate(&event->start, 0));
    return ps_cu.EventRecord(event->start, stream);
}

// With no command, it waits for `after` instead, if there is that.
static int queue_with_event(ps_cuda_queue *queue, const ps_driver_command *command,
                            const ps_event *after, cuda_event *event) {
    ps_cuda_device *device = ps_cuda_device_of(&queue->base.object);
    ps_cu_handle stream = queue->base.object.handle;
    if (command && command->kind != PS_DO_LAUNCH && command->move.blocks) { // It has no lock.
        PS_CU_TRY(ps_cuda_issue(queue->context, stream, command));
        return ps_cu.StreamSynchronize(stream);
    }
    PS_CU_TRY(ps_cuda_submit_batch(queue->context));
    if (!command && !device->is_captured)
        ps_cuda_free_dead(device);
    PS_CU_TRY(begin_event(event, stream, command && queue->is_timed));
    if (command)
        PS_CU_TRY(ps_cuda_issue(queue->context, stream, command));
    else if (after)
        PS_CU_TRY(ps_cu.StreamWaitEvent(stream, after->object.handle, 0));
    if (!event)
        return PS_CU_SUCCESS;
    event->frees = stream == PS_CU_DEFAULT_STREAM ? device->frees : 0;
    return ps_cu.EventRecord(event->base.object.handle, stream);
}

static ps_status submit(ps_driver_queue *queue, const ps_driver_command *command,
                        const ps_event *after, ps_event **out, ps_error *err) {
    const ps_device_info *device = queue->object.device;
    cuda_event *event = out ? ps_object_create(sizeof *event, device, destroy_event) : NULL;
    if (out && !event)
        return ps_error_no_host_memory(err);
    int mode = ps_cuda_enter(ps_cuda_device_of(&queue->object));
    int code = queue_with_event((ps_cuda_queue *)queue, command, after, event);
    ps_cuda_leave(mode);
    if (out && code == PS_CU_SUCCESS)
        *out = &event->base;
    else
        ps_release(event);
    return ps_cuda_check(device, "queue a command", code, err);
}

ps_status ps_cuda_enqueue(ps_driver_queue *queue, const ps_driver_command *command, ps_event **out,
                          ps_error *err) {
    if (command->kind == PS_DO_LAUNCH && command->launch.awaits_flush && !out &&
        ps_cuda_add_to_batch(((ps_cuda_queue *)queue)->context, &command->launch))
        return PS_OK;
    return submit(queue, command, NULL, out, err);
}

ps_status ps_cuda_mark(ps_driver_queue *queue, ps_event *after, ps_event **out, ps_error *err) {
    return submit(queue, NULL, after, out, err);
}

ps_status ps_cuda_poll(ps_event *event, bool *is_done, ps_error *err) {
    ps_cuda_device *device = ps_cuda_device_of(&event->object);
    int mode = ps_cuda_enter(device);
    int code = ps_cu.EventQuery(event->object.handle);
    *is_done = code == PS_CU_SUCCESS;
    if (*is_done)
        ps_cuda_trim(device, event->object.handle, ((cuda_event *)event)->frees);
    ps_cuda_leave(mode);
    return code == PS_CU_NOT_READY ? PS_OK
                                   : ps_cuda_check(&device->info, "run a command", code, err);
}

int64_t ps_cuda_duration(ps_event *event) {
    ps_cu_handle start = ((cuda_event *)event)->start;
    float ms = 0;
    int mode = ps_cuda_enter(ps_cuda_device_of(&event->object));
    if (start)
        ps_cu.EventElapsedTime(&ms, start, event->object.handle);
    ps_cuda_leave(mode);
    return (int64_t)(ms * 1e6);
}
