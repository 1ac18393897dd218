// Memory: the driver's, the host's, pinned, and that of other libraries.
#include <stdlib.h>

#include "base/system/pages.h"
#include "runtime/driver/opencl/opencl.h"

static void destroy_memory(ps_object *object) {
    const ps_opencl_memory *memory = (ps_opencl_memory *)object;
    const ps_cl_api *cl = ps_api_of(object);
    if (memory->mapped_by) {
        ps_cl_queue queue = memory->mapped_by->object.handle;
        cl->EnqueueUnmapMemObject(queue, object->handle, memory->base.address, 0, NULL, NULL);
        cl->Finish(queue);
    }
    if (object->handle)
        cl->ReleaseMemObject(object->handle);
    ps_release(memory->mapped_by);
}

// With no handle yet; or NULL.
static ps_memory *create_memory(const ps_device_info *device, int64_t nbytes) {
    static _Atomic(uint64_t) serials;
    ps_opencl_memory *memory = ps_object_create(sizeof *memory, device, destroy_memory);
    if (!memory)
        return NULL;
    memory->base.nbytes = nbytes;
    memory->serial = ++serials;
    return &memory->base;
}

static ps_status hand_over(ps_status status, ps_memory *memory, ps_memory **out) {
    if (status == PS_OK)
        *out = memory;
    else
        ps_release(memory);
    return status;
}

// The functions that return an int32_t give OpenCL's error code.
static int32_t create_buffer(const ps_driver_queue *queue, ps_memory *memory, uint64_t flags) {
    ps_cl_context context = ((const ps_opencl_queue *)queue)->context->base.object.handle;
    const ps_cl_api *cl = ps_api_of(&queue->object);
    int32_t code;
    memory->object.handle = cl->CreateBuffer(context, PS_CL_MEM_READ_WRITE | flags,
                                             (size_t)memory->nbytes, memory->address, &code);
    return code;
}

static int32_t wrap(const ps_driver_queue *queue, ps_memory *memory, char *host) {
    memory->address = host;
    return create_buffer(queue, memory, PS_CL_MEM_USE_HOST_PTR);
}

// Intel's CPU driver, too, works in the very memory that it is given, provided that it is aligned.
static bool works_in_host_memory(const ps_device_info *device) {
    return device->shares_host_memory ||
           (device->is_cpu && ps_platform_of(device)->vendor == PS_VENDOR_INTEL);
}

// The driver calls this, on any thread, once no command uses the memory.
static void free_pages(ps_cl_memory memory, void *pages) {
    (void)memory;
    free(pages);
}

// Memory of our own has an address that we know, and unlike the driver's it can have huge pages.
static int32_t allocate_on_host(const ps_driver_queue *queue, ps_memory *memory) {
    void *pages = NULL;
    char *start = ps_allocate_for_stream((size_t)memory->nbytes, &pages);
    if (!start)
        return PS_CL_OUT_OF_HOST_MEMORY;
    const ps_cl_api *cl = ps_api_of(&queue->object);
    int32_t code = wrap(queue, memory, start);
    if (code == PS_CL_SUCCESS)
        code = cl->SetMemObjectDestructorCallback(memory->object.handle, free_pages, pages);
    if (code != PS_CL_SUCCESS)
        free(pages);
    return code;
}

// Some drivers allocate at first use, and running out should fail here, not in a launch.
static int32_t allocate_on_device(const ps_driver_queue *queue, ps_memory *memory) {
    static const uint32_t zero = 0;
    const ps_cl_api *cl = ps_api_of(&queue->object);
    int32_t code = create_buffer(queue, memory, 0);
    if (code != PS_CL_SUCCESS || !queue->object.device->allocates_in_queue)
        return code;
    return cl->EnqueueFillBuffer(queue->object.handle, memory->object.handle, &zero, sizeof(zero),
                                 0, sizeof(zero), 0, NULL, NULL);
}

ps_status ps_opencl_allocate(ps_driver_queue *queue, int64_t nbytes, void *host, ps_memory **out,
                             ps_error *err) {
    const ps_device_info *device = queue->object.device;
    ps_memory *memory = create_memory(device, nbytes);
    if (!memory)
        return ps_error_no_host_memory(err);
    int32_t code = host                           ? wrap(queue, memory, host)
                   : works_in_host_memory(device) ? allocate_on_host(queue, memory)
                                                  : allocate_on_device(queue, memory);
    ps_status status = ps_opencl_check(device, "clCreateBuffer", code, err);
    bool is_short = ps_opencl_is_shortage(code) || code == PS_CL_INVALID_BUFFER_SIZE;
    return hand_over(is_short ? PS_MEMORY_ERROR : status, memory, out);
}

static ps_status create_and_map(ps_driver_queue *queue, ps_memory *memory, ps_error *err) {
    const ps_object *self = &queue->object;
    int32_t code = create_buffer(queue, memory, PS_CL_MEM_ALLOC_HOST_PTR);
    PS_TRY(ps_opencl_check(self->device, "clCreateBuffer", code, err));
    memory->address = ps_api_of(self)->EnqueueMapBuffer(
        self->handle, memory->object.handle, PS_CL_TRUE, PS_CL_MAP_READ | PS_CL_MAP_WRITE, 0,
        (size_t)memory->nbytes, 0, NULL, NULL, &code);
    PS_TRY(ps_opencl_check(self->device, "clEnqueueMapBuffer", code, err));
    ((ps_opencl_memory *)memory)->mapped_by = ps_retain(queue);
    return PS_OK;
}

ps_status ps_opencl_pin(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err) {
    ps_memory *memory = create_memory(queue->object.device, nbytes);
    return memory ? hand_over(create_and_map(queue, memory, err), memory, out)
                  : ps_error_no_host_memory(err);
}

static ps_status ask(const ps_object *context, ps_cl_memory id, uint32_t query, size_t size,
                     void *answer, ps_error *err) {
    int32_t code = ps_api_of(context)->GetMemObjectInfo(id, query, size, answer, NULL);
    if (code == PS_CL_SUCCESS)
        return PS_OK;
    return ps_error_set(err, PS_ARGUMENT_ERROR,
                        "expected an OpenCL buffer of %s, but clGetMemObjectInfo gave %s (%d)",
                        context->device->name, ps_cl_error_name(code), code);
}

// One driver must not be shown another's object. Each object starts with its driver's table.
static bool is_of_same_driver(const ps_object *context, ps_cl_memory id) {
#ifdef __APPLE__
    (void)context, (void)id;
    return true;
#else
    return *(void **)id == *(void **)context->handle;
#endif
}

static ps_status check_context(const ps_object *context, ps_cl_memory id, ps_error *err) {
    ps_cl_context theirs = NULL;
    if (is_of_same_driver(context, id))
        PS_TRY(ask(context, id, PS_CL_MEM_CONTEXT, sizeof(void *), (void *)&theirs, err));
    if (theirs == context->handle)
        return PS_OK;
    return ps_error_set(err, PS_ARGUMENT_ERROR,
                        "the buffer belongs to another OpenCL context than pystream's on %s; "
                        "create it in pystream.to_pyopencl(device).context, or copy it "
                        "through NumPy",
                        context->device->name);
}

static ps_status check_access(const ps_object *context, ps_cl_memory id, ps_error *err) {
    const uint64_t restrictions = PS_CL_MEM_READ_ONLY | PS_CL_MEM_WRITE_ONLY |
                                  PS_CL_MEM_HOST_READ_ONLY | PS_CL_MEM_HOST_WRITE_ONLY |
                                  PS_CL_MEM_HOST_NO_ACCESS;
    uint32_t type = 0;
    uint64_t flags = 0;
    PS_TRY(ask(context, id, PS_CL_MEM_TYPE, sizeof type, &type, err));
    PS_TRY(ask(context, id, PS_CL_MEM_FLAGS, sizeof flags, &flags, err));
    if (type == PS_CL_MEM_OBJECT_BUFFER && !(flags & restrictions))
        return PS_OK;
    return ps_error_set(err, PS_ARGUMENT_ERROR,
                        "expected a buffer that kernels and the host may read and write, got %s; "
                        "create one with CL_MEM_READ_WRITE",
                        type == PS_CL_MEM_OBJECT_BUFFER ? "one with restricted access"
                                                        : "an image");
}

static ps_status ask_size(const ps_object *context, ps_cl_memory id, uint32_t query, int64_t *out,
                          ps_error *err) {
    size_t answer = 0;
    PS_TRY(ask(context, id, query, sizeof answer, &answer, err));
    *out = (int64_t)answer;
    return PS_OK;
}

static ps_status retain_whole(const ps_object *context, ps_cl_memory id, ps_memory *memory,
                              ps_error *err) {
    ps_cl_memory parent = NULL;
    PS_TRY(ask(context, id, PS_CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(void *), (void *)&parent, err));
    id = parent ? parent : id;
    PS_TRY(ask_size(context, id, PS_CL_MEM_SIZE, &memory->nbytes, err));
    if (works_in_host_memory(context->device))
        PS_TRY(ask(context, id, PS_CL_MEM_HOST_PTR, sizeof(void *), (void *)&memory->address, err));
    int32_t code = ps_api_of(context)->RetainMemObject(id);
    PS_TRY(ps_opencl_check(context->device, "clRetainMemObject", code, err));
    memory->object.handle = id;
    return PS_OK;
}

ps_status ps_opencl_adopt(ps_driver_context *context, void *handle, ps_memory **out,
                          int64_t *offset, int64_t *nbytes, ps_error *err) {
    const ps_object *self = &context->object;
    PS_TRY(check_context(self, handle, err));
    PS_TRY(check_access(self, handle, err));
    PS_TRY(ask_size(self, handle, PS_CL_MEM_SIZE, nbytes, err));
    PS_TRY(ask_size(self, handle, PS_CL_MEM_OFFSET, offset, err));
    ps_memory *memory = create_memory(self->device, 0);
    return memory ? hand_over(retain_whole(self, handle, memory, err), memory, out)
                  : ps_error_no_host_memory(err);
}
