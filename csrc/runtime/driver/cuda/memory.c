// Memory: the GPU's, pinned, and that of other libraries.
//
// The GPU's is allocated and freed in the order of the default stream, since a plain cuMemFree
// would wait for every running kernel.
#include <stdlib.h>

#include "runtime/driver/cuda/cuda.h"

// What another library has been lent cannot return to the runtime's pool. So that a loop which
// lends each result does not map pages afresh, the driver's pool keeps this share of the GPU's
// memory.
enum { KEPT_SHARE = 16 };

int ps_cuda_create_pool(ps_cuda_device *device) {
    ps_cu_pool_properties properties = {.allocation_type = PS_CU_ALLOCATION_PINNED,
                                        .location_type = PS_CU_LOCATION_DEVICE,
                                        .location_id = device->info.ordinal};
    uint64_t kept = (uint64_t)device->info.total_memory / KEPT_SHARE;
    PS_CU_TRY(ps_cu.MemPoolCreate(&device->pool, &properties));
    return ps_cu.MemPoolSetAttribute(device->pool, PS_CU_POOL_RELEASE_THRESHOLD, &kept);
}

void ps_cuda_trim(ps_cuda_device *device, ps_cu_handle done, uint64_t frees) {
    if (frees <= device->trimmed_frees)
        return;
    device->trimmed_frees = frees;
    ps_cu.EventSynchronize(done); // It returns at once, and tells the pool how far the stream is.
    ps_cu.MemPoolTrimTo(device->pool, 0);
}

static void free_and_trim(ps_cuda_device *device, ps_cu_address address) {
    bool is_idle = ps_cu.StreamQuery(PS_CU_DEFAULT_STREAM) == PS_CU_SUCCESS;
    ps_cu.MemFreeAsync(address, PS_CU_DEFAULT_STREAM);
    if (is_idle && ps_cu.StreamSynchronize(PS_CU_DEFAULT_STREAM) == PS_CU_SUCCESS)
        ps_cu.MemPoolTrimTo(device->pool, 0);
    else
        device->frees++;
}

// A borrower may have let go with work still queued, in any of its streams.
void ps_cuda_free_dead(ps_cuda_device *device) {
    ps_cuda_dead_memory *dead = device->dead ? atomic_exchange(&device->dead, NULL) : NULL;
    if (dead)
        ps_cuda_order(device, PS_EVERY_QUEUE, PS_CU_DEFAULT_STREAM);
    while (dead) {
        ps_cuda_dead_memory *next = dead->next;
        if (device->open_count)
            ps_cu.MemFreeAsync(dead->address, PS_CU_DEFAULT_STREAM);
        else
            free_and_trim(device, dead->address);
        free(dead);
        dead = next;
    }
}

// A borrower may let go in the middle of a capture, which a free would spoil. So that is left for
// the next allocation or wait, if there is to be one.
static void destroy_memory(ps_object *object) {
    ps_cuda_memory *memory = (ps_cuda_memory *)object;
    if (!memory->grave && !memory->base.address) // It is another library's.
        return;
    ps_cuda_device *device = ps_cuda_device_of(object);
    ps_cuda_dead_memory *dead = memory->base.is_shared ? memory->grave : NULL;
    if (dead) {
        *dead = (ps_cuda_dead_memory){(uintptr_t)object->handle, device->dead};
        while (!atomic_compare_exchange_weak(&device->dead, &dead->next, dead))
            continue;
        if (device->open_count)
            return;
    }
    int mode = ps_cuda_enter(device);
    if (dead) {
        ps_cuda_free_dead(device);
    } else if (memory->grave) {
        if (object->handle)
            free_and_trim(device, (uintptr_t)object->handle);
        free(memory->grave);
    } else {
        ps_cu.MemFreeHost(memory->base.address);
    }
    ps_cuda_leave(mode);
}

static ps_cuda_memory *create_memory(const ps_driver_queue *queue, int64_t nbytes) {
    ps_cuda_memory *memory = ps_object_create(sizeof *memory, queue->object.device, destroy_memory);
    if (memory)
        memory->base.nbytes = nbytes;
    return memory;
}

static ps_status hand_over(ps_cuda_memory *memory, int code, ps_memory **out, ps_error *err) {
    ps_status status = ps_cuda_check(memory->base.object.device, "allocate memory", code, err);
    if (status == PS_OK)
        *out = &memory->base;
    else
        ps_release(memory);
    return status;
}

// During a capture the default stream is out of bounds, and the memory must outlast any replay.
static int allocate_in_pool(ps_cuda_device *device, size_t nbytes, void **out) {
    ps_cu_handle stream = device->is_captured ? device->allocating_stream : PS_CU_DEFAULT_STREAM;
    ps_cu_address address = 0;
    if (!device->is_captured) {
        ps_cuda_release_keepsakes(device);
        ps_cuda_free_dead(device);
    }
    PS_CU_TRY(ps_cu.MemAllocFromPoolAsync(&address, nbytes, device->pool, stream));
    *out = (void *)(uintptr_t)address;
    return device->is_captured ? ps_cu.StreamSynchronize(stream) : PS_CU_SUCCESS;
}

ps_status ps_cuda_allocate(ps_driver_queue *queue, int64_t nbytes, void *foreign, ps_memory **out,
                           ps_error *err) {
    ps_cuda_device *device = ps_cuda_device_of(&queue->object);
    ps_cuda_memory *memory = create_memory(queue, nbytes);
    if (!memory || (!foreign && !(memory->grave = malloc(sizeof *memory->grave)))) {
        ps_release(memory);
        return ps_error_no_host_memory(err);
    }
    memory->base.object.handle = foreign;
    if (foreign)
        return hand_over(memory, PS_CU_SUCCESS, out, err);
    int mode = ps_cuda_enter(device);
    int code = allocate_in_pool(device, (size_t)nbytes, &memory->base.object.handle);
    ps_cuda_leave(mode);
    return hand_over(memory, code, out, err);
}

ps_status ps_cuda_pin(ps_driver_queue *queue, int64_t nbytes, ps_memory **out, ps_error *err) {
    ps_cuda_memory *memory = create_memory(queue, nbytes);
    if (!memory)
        return ps_error_no_host_memory(err);
    int mode = ps_cuda_enter(ps_cuda_device_of(&queue->object));
    int code = ps_cu.MemHostAlloc((void **)&memory->base.address, (size_t)nbytes, 0);
    ps_cuda_leave(mode);
    return hand_over(memory, code, out, err);
}

int ps_cuda_locate(const void *address) {
    int ordinal = -1;
    int code =
        ps_cu.PointerGetAttribute(&ordinal, PS_CU_POINTER_DEVICE_ORDINAL, (uintptr_t)address);
    return code == PS_CU_SUCCESS ? ordinal : -1;
}
