// Handing out native handles, taking them in, and lending memory to the host.
#include "runtime/device/sharing.h"

#include <stdlib.h>

#include "runtime/device/connection.h"
#include "runtime/device/writes.h"

static ps_loan *newest_loan;

static ps_status check_has_handles(const ps_device *device, ps_error *err) {
    if (device->info->table->adopt)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "%s does not run through OpenCL, so it has no handles to share; use "
                        "ps.device(\"opencl\"), which needs an OpenCL driver",
                        device->name);
}

ps_status ps_device_share(ps_device *device, ps_device_handles *out, ps_error *err) {
    PS_TRY(check_has_handles(device, err));
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(device, &connection, err));
    PS_TRY(ps_queue_share(connection, err));
    *out = (ps_device_handles){device->info->platform_handle, device->info->handle,
                               connection->context->object.handle,
                               connection->queue.current->object.handle};
    return PS_OK;
}

void ps_buffer_mark_shared(ps_buffer *buffer) {
    if (!buffer->is_shared)
        ps_buffer_list_add(&buffer->connection->pool.shared, PS_BY_SHARING, buffer);
    buffer->is_shared = buffer->memory->is_shared = true;
}

ps_status ps_buffer_share(ps_buffer *buffer, void **out, ps_error *err) {
    PS_TRY(ps_buffer_check(buffer, err));
    PS_TRY(check_has_handles(buffer->device, err));
    ps_buffer_mark_shared(buffer);
    buffer->has_shared_handle = true;
    *out = buffer->memory->object.handle;
    return PS_OK;
}

static ps_buffer *find_shared(const ps_connection *connection, const ps_memory *memory) {
    ps_buffer *buffer = connection->pool.shared.newest;
    while (buffer && buffer->memory->object.handle != memory->object.handle)
        buffer = buffer->links[PS_BY_SHARING].older;
    return buffer;
}

// Sets the model's memory and owner to NULL if a new buffer takes them over.
static ps_status adopt(ps_device *device, void *handle, ps_buffer *model, ps_region *out,
                       ps_error *err) {
    PS_TRY(check_has_handles(device, err));
    PS_TRY(ps_connect(device, &model->connection, err));
    PS_TRY(model->connection->driver->adopt(model->connection->context, handle, &model->memory,
                                            &out->offset, &out->nbytes, err));
    ps_buffer *known = find_shared(model->connection, model->memory);
    if (known) {
        out->buffer = ps_buffer_retain(known);
        return PS_OK;
    }
    model->capacity = model->memory->nbytes;
    model->host_memory = model->memory->address;
    PS_TRY(ps_buffer_adopt(model, &out->buffer, err));
    ps_buffer_mark_shared(out->buffer);
    model->memory = NULL;
    model->owner = NULL;
    return PS_OK;
}

ps_status ps_region_adopt(ps_device *device, void *handle, void *owner,
                          void (*release_owner)(void *), ps_region *out, ps_error *err) {
    ps_buffer model = {.owner = owner, .release_owner = release_owner};
    ps_status status = adopt(device, handle, &model, out, err);
    ps_release(model.memory);
    if (model.owner)
        release_owner(owner);
    return status;
}

ps_status ps_loan_begin(ps_buffer *buffer, ps_loan **out, ps_error *err) {
    *out = NULL;
    PS_TRY(ps_buffer_check(buffer, err));
    PS_TRY(ps_writes_check(buffer, ps_span_of_bytes(0, buffer->capacity), err));
    // The driver cannot keep alive what another owner has lent to it.
    if (buffer->owner || !buffer->memory->address)
        return PS_OK;
    ps_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return ps_error_no_host_memory(err);
    ps_buffer_mark_shared(buffer);
    *loan = (ps_loan){ps_retain(buffer->memory), buffer->device, newest_loan, &newest_loan};
    if (newest_loan)
        newest_loan->link = &loan->older;
    *out = newest_loan = loan;
    return PS_OK;
}

static bool is_on_loan(const ps_memory *memory) {
    for (const ps_loan *loan = newest_loan; loan; loan = loan->older)
        if (loan->memory == memory)
            return true;
    return false;
}

// Its launches may then fuse again, and its memory return to the pool.
static void end_sharing(const ps_device *device, const ps_memory *memory) {
    ps_connection *connection = ps_is_orphaned(device->info) ? NULL : device->connection;
    ps_buffer *buffer = connection ? connection->pool.shared.newest : NULL;
    while (buffer && buffer->memory != memory)
        buffer = buffer->links[PS_BY_SHARING].older;
    if (!buffer || buffer->has_shared_handle)
        return;
    ps_buffer_list_remove(&connection->pool.shared, PS_BY_SHARING, buffer);
    buffer->is_shared = false;
}

void ps_loan_end(ps_loan *loan) {
    *loan->link = loan->older;
    if (loan->older)
        loan->older->link = loan->link;
    if (!is_on_loan(loan->memory))
        end_sharing(loan->device, loan->memory);
    ps_release(loan->memory);
    free(loan);
}

ps_status ps_loan_catch_up(const ps_buffer *buffer, ps_error *err) {
    bool is_lent =
        buffer && buffer->is_shared &&
        (buffer->is_imported ? buffer->device->shares_host_memory : is_on_loan(buffer->memory));
    return is_lent ? ps_device_wait(buffer->device, err) : PS_OK;
}

int64_t ps_buffer_shared_address(const ps_buffer *buffer) {
    if (!buffer || !buffer->is_shared || !buffer->memory || ps_is_orphaned(buffer->device->info))
        return 0;
    const ps_memory *memory = buffer->memory;
    return (intptr_t)(memory->object.device->table->foreign_queues ? memory->object.handle
                                                                   : memory->address);
}

bool ps_buffers_may_meet(const ps_buffer *a, const ps_buffer *b, int64_t *shift) {
    *shift = 0;
    if (a == b)
        return a != NULL;
    int64_t first = ps_buffer_shared_address(a), second = first ? ps_buffer_shared_address(b) : 0;
    *shift = second - first;
    return second != 0;
}

bool ps_device_holds_addresses(const ps_device *device, int64_t begin, int64_t end) {
    const ps_connection *connection = ps_is_orphaned(device->info) ? NULL : device->connection;
    for (const ps_buffer *buffer = connection ? connection->pool.shared.newest : NULL; buffer;
         buffer = buffer->links[PS_BY_SHARING].older) {
        int64_t address = ps_buffer_shared_address(buffer);
        if (address && address < end && begin < address + buffer->capacity)
            return true;
    }
    return false;
}
