// The OpenCL back end's table, with its contexts, queues and errors.
#include "runtime/driver/opencl/opencl.h"

ps_status ps_opencl_check(const ps_device_info *device, const char *call, int32_t code,
                          ps_error *err) {
    if (code == PS_CL_SUCCESS)
        return PS_OK;
    bool is_memory =
        code == PS_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == PS_CL_OUT_OF_HOST_MEMORY;
    ps_error_set(err, PS_DEVICE_ERROR,
                 "the driver of %s failed: %s gave %s (%d). If the device stays unusable, "
                 "pystream.shutdown() starts it afresh",
                 device->name, call, ps_cl_error_name(code), code);
    return is_memory ? PS_MEMORY_ERROR : PS_DEVICE_ERROR;
}

bool ps_opencl_is_shortage(int32_t code) {
    return code == PS_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == PS_CL_OUT_OF_RESOURCES ||
           code == PS_CL_OUT_OF_HOST_MEMORY;
}

static void destroy_context(ps_object *object) {
    const ps_opencl_context *context = (ps_opencl_context *)object;
    for (int i = 0; i < context->first_launch_count; i++)
        ps_release(context->first_launches[i]);
    if (object->handle)
        ps_api_of(object)->ReleaseContext(object->handle);
}

static ps_status open_context(const ps_device_info *device, ps_driver_context **out,
                              ps_error *err) {
    ps_driver_context *context =
        ps_object_create(sizeof(ps_opencl_context), device, destroy_context);
    if (!context)
        return ps_error_no_host_memory(err);
    intptr_t properties[] = {PS_CL_CONTEXT_PLATFORM, (intptr_t)device->platform_handle, 0};
    ps_cl_device id = device->handle;
    int32_t code;
    context->object.handle =
        ps_api_of(&context->object)->CreateContext(properties, 1, &id, NULL, NULL, &code);
    if (code == PS_CL_SUCCESS)
        *out = context;
    else
        ps_release(context);
    return ps_opencl_check(device, "clCreateContext", code, err);
}

static void destroy_queue(ps_object *object) {
    if (object->handle)
        ps_api_of(object)->ReleaseCommandQueue(object->handle);
    ps_release(((ps_opencl_queue *)object)->context);
}

static ps_status create_queue(ps_driver_context *context, ps_queue_kind kind, ps_driver_queue **out,
                              ps_error *err) {
    const ps_device_info *device = context->object.device;
    const ps_cl_api *cl = ps_api_of(&context->object);
    ps_opencl_queue *queue = ps_object_create(sizeof *queue, device, destroy_queue);
    if (!queue)
        return ps_error_no_host_memory(err);
    queue->context = ps_retain(context);
    int32_t code;
    queue->base.object.handle =
        cl->CreateCommandQueue(context->object.handle, device->handle,
                               kind == PS_QUEUE_MAIN ? 0 : PS_CL_QUEUE_PROFILING_ENABLE, &code);
    if (code == PS_CL_SUCCESS)
        *out = &queue->base;
    else
        ps_release(queue);
    return ps_opencl_check(device, "clCreateCommandQueue", code, err);
}

static ps_status flush(ps_driver_queue *queue, ps_error *err) {
    int32_t code = ps_api_of(&queue->object)->Flush(queue->object.handle);
    return ps_opencl_check(queue->object.device, "clFlush", code, err);
}

static void finish(ps_driver_queue *queue) {
    ps_api_of(&queue->object)->Finish(queue->object.handle);
}

const ps_driver ps_opencl_driver = {
    .name = "opencl",
    .find_devices = ps_opencl_find_devices,
    .open = open_context,
    .create_queue = create_queue,
    .allocate = ps_opencl_allocate,
    .pin = ps_opencl_pin,
    .adopt = ps_opencl_adopt,
    .build = ps_opencl_build,
    .get_binary = ps_opencl_get_binary,
    .enqueue = ps_opencl_enqueue,
    .mark = ps_opencl_mark,
    .flush = flush,
    .finish = finish,
    .is_compiling = ps_opencl_is_compiling,
    .poll = ps_opencl_poll,
    .request_wake = ps_opencl_request_wake,
    .duration = ps_opencl_duration,
};
