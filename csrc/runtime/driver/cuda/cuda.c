// The CUDA back end's table, with its contexts, queues and errors.
#include "runtime/driver/cuda/cuda.h"

int ps_cuda_enter(const ps_cuda_device *device) {
    int capture_mode = PS_CU_CAPTURE_MODE_RELAXED;
    ps_cu.CtxPushCurrent(device->context);
    ps_cu.ThreadExchangeStreamCaptureMode(&capture_mode);
    return capture_mode;
}

void ps_cuda_leave(int capture_mode) {
    ps_cu_handle ours = NULL;
    ps_cu.ThreadExchangeStreamCaptureMode(&capture_mode);
    ps_cu.CtxPopCurrent(&ours);
}

ps_status ps_cuda_check(const ps_device_info *device, const char *work, int code, ps_error *err) {
    if (code == PS_CU_SUCCESS)
        return PS_OK;
    if (code == PS_CU_OUT_OF_MEMORY)
        return ps_error_set(err, PS_MEMORY_ERROR,
                            "%s has no room to %s. Free some streams, or other libraries' arrays",
                            device->name, work);
    return ps_error_set(
        err, PS_DEVICE_ERROR,
        "the CUDA driver of %s failed to %s: %s (%d). After a kernel of any library "
        "has crashed, only a new process can use it",
        device->name, work, ps_cuda_error_name(code), code);
}

static int make_what_is_missing(ps_cuda_device *device) {
    if (!device->ordering_event)
        PS_CU_TRY(ps_cu.EventCreate(&device->ordering_event, PS_CU_EVENT_DISABLE_TIMING));
    if (!device->allocating_stream)
        PS_CU_TRY(ps_cu.StreamCreate(&device->allocating_stream, PS_CU_STREAM_NON_BLOCKING));
    return device->pool ? PS_CU_SUCCESS : ps_cuda_create_pool(device);
}

static int start_device(ps_cuda_device *device) {
    if (!device->context)
        PS_CU_TRY(ps_cu.DevicePrimaryCtxRetain(&device->context, device->id));
    int mode = ps_cuda_enter(device);
    int code = make_what_is_missing(device);
    ps_cuda_leave(mode);
    return code;
}

static void destroy_context(ps_object *object) {
    ps_cuda_context *context = (ps_cuda_context *)object;
    ps_cuda_device *device = ps_cuda_device_of(object);
    device->open_count--;
    int mode = ps_cuda_enter(device);
    ps_cuda_free_batches(context);
    ps_cuda_release_keepsakes(device);
    ps_cuda_free_dead(device);
    if (context->fill_module)
        ps_cu.ModuleUnload(context->fill_module);
    ps_cuda_leave(mode);
    ps_release(context->compiler);
}

static ps_status open_context(const ps_device_info *info, ps_driver_context **out, ps_error *err) {
    ps_cuda_device *device = (ps_cuda_device *)info;
    PS_TRY(ps_cuda_check(info, "start", start_device(device), err));
    ps_driver_context *context = ps_object_create(sizeof(ps_cuda_context), info, destroy_context);
    if (!context)
        return ps_error_no_host_memory(err);
    context->object.handle = device->context;
    device->open_count++;
    *out = context;
    return PS_OK;
}

static void destroy_queue(ps_object *object) {
    int mode = ps_cuda_enter(ps_cuda_device_of(object));
    if (object->handle && object->handle != PS_CU_DEFAULT_STREAM)
        ps_cu.StreamDestroy(object->handle);
    ps_cuda_leave(mode);
    ps_release(((ps_cuda_queue *)object)->context);
}

static ps_status create_queue(ps_driver_context *context, ps_queue_kind kind, ps_driver_queue **out,
                              ps_error *err) {
    ps_cuda_queue *queue = ps_object_create(sizeof *queue, context->object.device, destroy_queue);
    if (!queue)
        return ps_error_no_host_memory(err);
    queue->context = ps_retain(context);
    queue->is_timed = kind != PS_QUEUE_MAIN;
    int code = PS_CU_SUCCESS, mode = ps_cuda_enter(ps_cuda_device_of(&context->object));
    if (kind == PS_QUEUE_SIDE)
        code = ps_cu.StreamCreate(&queue->base.object.handle, PS_CU_STREAM_NON_BLOCKING);
    else
        queue->base.object.handle = PS_CU_DEFAULT_STREAM;
    ps_cuda_leave(mode);
    if (code == PS_CU_SUCCESS)
        *out = &queue->base;
    else
        ps_release(queue);
    return ps_cuda_check(context->object.device, "make a stream", code, err);
}

static ps_status flush(ps_driver_queue *queue, ps_error *err) {
    int mode = ps_cuda_enter(ps_cuda_device_of(&queue->object));
    int code = ps_cuda_submit_batch(((ps_cuda_queue *)queue)->context);
    ps_cuda_leave(mode);
    return ps_cuda_check(queue->object.device, "launch a graph", code, err);
}

static void finish(ps_driver_queue *queue) {
    int mode = ps_cuda_enter(ps_cuda_device_of(&queue->object));
    ps_cu.StreamSynchronize(queue->object.handle);
    ps_cuda_leave(mode);
}

static bool is_compiling(ps_driver_context *context) {
    (void)context;
    return false;
}

static bool request_wake(ps_event *event) {
    (void)event;
    return false;
}

const ps_driver ps_cuda_driver = {
    .name = "cuda",
    .foreign_queues = &ps_cuda_streams,
    .find_devices = ps_cuda_find_devices,
    .open = open_context,
    .create_queue = create_queue,
    .allocate = ps_cuda_allocate,
    .pin = ps_cuda_pin,
    .build = ps_cuda_build,
    .get_binary = ps_cuda_get_binary,
    .enqueue = ps_cuda_enqueue,
    .mark = ps_cuda_mark,
    .flush = flush,
    .finish = finish,
    .is_compiling = is_compiling,
    .poll = ps_cuda_poll,
    .request_wake = request_wake,
    .duration = ps_cuda_duration,
};
