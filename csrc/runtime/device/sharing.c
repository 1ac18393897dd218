#include "runtime/device/sharing.h"

#include <stdlib.h>

#include "runtime/device/connection.h"
#include "runtime/device/memory.h"
#include "runtime/graph/graph.h"

static ps_loan *newest_loan;

ps_status ps_device_share(ps_device *device, ps_device_handles *out, ps_error *err) {
    ps_connection *connection = NULL;
    PS_TRY(ps_graph_flush("another library uses the queue", err));
    PS_TRY(ps_connect(device, &connection, err));
    PS_TRY(ps_queue_share(connection, err));
    *out = (ps_device_handles){device->platform->id, device->id, connection->context,
                               connection->queue.id};
    return PS_OK;
}

static void mark_shared(ps_buffer *buffer) {
    if (!buffer->is_shared)
        ps_buffer_list_add(&buffer->connection->pool.shared, PS_BY_SHARING, buffer);
    buffer->is_shared = true;
}

ps_status ps_buffer_share(ps_buffer *buffer, ps_cl_memory *out, ps_error *err) {
    PS_TRY(ps_buffer_check(buffer, err));
    mark_shared(buffer);
    *out = buffer->memory;
    return PS_OK;
}

static ps_status ask(const ps_connection *connection, ps_cl_memory memory, uint32_t query,
                     size_t size, void *answer, ps_error *err) {
    int32_t code = connection->cl->GetMemObjectInfo(memory, query, size, answer, NULL);
    if (code == PS_CL_SUCCESS)
        return PS_OK;
    return ps_error_set(err, PS_ARGUMENT_ERROR,
                        "expected an OpenCL buffer of %s, but clGetMemObjectInfo gave %s (%d)",
                        connection->device->name, ps_cl_error_name(code), code);
}

// One driver must not be shown another's object. Each object starts with its driver's table.
static bool is_of_same_driver(const ps_connection *connection, ps_cl_memory memory) {
#ifdef __APPLE__
    (void)connection, (void)memory;
    return true;
#else
    return *(void **)memory == *(void **)connection->context;
#endif
}

static ps_status check_foreign(const ps_connection *connection, ps_cl_memory memory,
                               ps_error *err) {
    const uint64_t restrictions = PS_CL_MEM_READ_ONLY | PS_CL_MEM_WRITE_ONLY |
                                  PS_CL_MEM_HOST_READ_ONLY | PS_CL_MEM_HOST_WRITE_ONLY |
                                  PS_CL_MEM_HOST_NO_ACCESS;
    ps_cl_context context = NULL;
    uint32_t type = 0;
    uint64_t flags = 0;
    if (is_of_same_driver(connection, memory))
        PS_TRY(ask(connection, memory, PS_CL_MEM_CONTEXT, sizeof(void *), (void *)&context, err));
    if (context != connection->context)
        return ps_error_set(err, PS_ARGUMENT_ERROR,
                            "the buffer belongs to another OpenCL context than pystream's on %s; "
                            "create it in pystream.to_pyopencl(device).context, or copy it "
                            "through NumPy",
                            connection->device->name);
    PS_TRY(ask(connection, memory, PS_CL_MEM_TYPE, sizeof type, &type, err));
    PS_TRY(ask(connection, memory, PS_CL_MEM_FLAGS, sizeof flags, &flags, err));
    if (type == PS_CL_MEM_OBJECT_BUFFER && !(flags & restrictions))
        return PS_OK;
    return ps_error_set(err, PS_ARGUMENT_ERROR,
                        "expected a buffer that kernels and the host may read and write, got %s; "
                        "create one with CL_MEM_READ_WRITE",
                        type == PS_CL_MEM_OBJECT_BUFFER ? "one with restricted access"
                                                        : "an image");
}

// A sub-buffer is taken as a part of its parent, so that overlaps between them are seen.
static ps_status locate(const ps_connection *connection, ps_cl_memory *memory, ps_region *region,
                        ps_error *err) {
    size_t offset = 0, nbytes = 0;
    ps_cl_memory parent = NULL;
    PS_TRY(ask(connection, *memory, PS_CL_MEM_SIZE, sizeof nbytes, &nbytes, err));
    PS_TRY(ask(connection, *memory, PS_CL_MEM_OFFSET, sizeof offset, &offset, err));
    PS_TRY(ask(connection, *memory, PS_CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(void *), (void *)&parent,
               err));
    *memory = parent ? parent : *memory;
    *region = (ps_region){.offset = (int64_t)offset, .nbytes = (int64_t)nbytes};
    return PS_OK;
}

static ps_buffer *find_shared(const ps_connection *connection, ps_cl_memory memory) {
    ps_buffer *buffer = connection->pool.shared.newest;
    while (buffer && buffer->memory != memory)
        buffer = buffer->links[PS_BY_SHARING].older;
    return buffer;
}

static ps_status adopt_whole(ps_buffer *model, ps_buffer **out, ps_error *err) {
    const ps_connection *connection = model->connection;
    size_t capacity = 0;
    PS_TRY(ask(connection, model->memory, PS_CL_MEM_SIZE, sizeof capacity, &capacity, err));
    model->capacity = (int64_t)capacity;
    model->host_memory = ps_memory_address(connection, model->memory);
    PS_TRY(ps_cl_check(connection->device, "clRetainMemObject",
                       connection->cl->RetainMemObject(model->memory), err));
    ps_status status = ps_buffer_adopt(model, out, err);
    if (status == PS_OK)
        mark_shared(*out);
    else
        connection->cl->ReleaseMemObject(model->memory);
    return status;
}

// Sets model->owner to NULL if a new buffer takes it over.
static ps_status adopt(ps_device *device, ps_buffer *model, ps_region *out, ps_error *err) {
    PS_TRY(ps_connect(device, &model->connection, err));
    PS_TRY(check_foreign(model->connection, model->memory, err));
    PS_TRY(locate(model->connection, &model->memory, out, err));
    ps_buffer *known = find_shared(model->connection, model->memory);
    if (known) {
        out->buffer = ps_buffer_retain(known);
        return PS_OK;
    }
    PS_TRY(adopt_whole(model, &out->buffer, err));
    model->owner = NULL;
    return PS_OK;
}

ps_status ps_region_adopt(ps_device *device, ps_cl_memory memory, void *owner,
                          void (*release_owner)(void *), ps_region *out, ps_error *err) {
    ps_buffer model = {.memory = memory, .owner = owner, .release_owner = release_owner};
    ps_status status = adopt(device, &model, out, err);
    if (model.owner)
        release_owner(owner);
    return status;
}

ps_status ps_loan_begin(ps_buffer *buffer, ps_loan **out, ps_error *err) {
    *out = NULL;
    PS_TRY(ps_buffer_check(buffer, err));
    const ps_connection *connection = buffer->connection;
    // The driver cannot keep alive what another owner has lent to it.
    char *address = buffer->owner ? NULL : ps_memory_address(connection, buffer->memory);
    if (!address)
        return PS_OK;
    PS_TRY(ps_cl_check(buffer->device, "clRetainMemObject",
                       connection->cl->RetainMemObject(buffer->memory), err));
    ps_loan *loan = malloc(sizeof *loan);
    if (!loan) {
        connection->cl->ReleaseMemObject(buffer->memory);
        return ps_error_no_host_memory(err);
    }
    mark_shared(buffer);
    *loan = (ps_loan){address, connection->cl, buffer->memory, newest_loan, &newest_loan};
    if (newest_loan)
        newest_loan->link = &loan->older;
    *out = newest_loan = loan;
    return PS_OK;
}

void ps_loan_end(ps_loan *loan) {
    *loan->link = loan->older;
    if (loan->older)
        loan->older->link = loan->link;
    if (!ps_is_forked)
        loan->cl->ReleaseMemObject(loan->memory);
    free(loan);
}

bool ps_has_loans(void) {
    return newest_loan != NULL;
}

ps_status ps_loan_catch_up(const ps_buffer *buffer, ps_error *err) {
    for (const ps_loan *loan = buffer && buffer->is_shared ? newest_loan : NULL; loan;
         loan = loan->older)
        if (loan->memory == buffer->memory)
            return ps_device_wait(buffer->device, err);
    return PS_OK;
}

int64_t ps_buffer_shared_address(const ps_buffer *buffer) {
    if (!buffer || !buffer->is_shared || !buffer->memory || ps_is_forked)
        return 0;
    return (intptr_t)ps_memory_address(buffer->connection, buffer->memory);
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
    const ps_connection *connection = ps_is_forked ? NULL : device->connection;
    for (const ps_buffer *buffer = connection ? connection->pool.shared.newest : NULL; buffer;
         buffer = buffer->links[PS_BY_SHARING].older) {
        int64_t address = ps_buffer_shared_address(buffer);
        if (address && address < end && begin < address + buffer->capacity)
            return true;
    }
    return false;
}
