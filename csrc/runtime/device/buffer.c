// Where buffers come from, and where they go.
#include "runtime/device/buffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/host.h"
#include "base/integers.h"
#include "runtime/device/connection.h"
#include "runtime/device/writes.h"

enum {
    WORD_BYTES = 16,
    EXEMPT_SCRATCH_BYTES = 1 << 16 // So that streams which just fit the limit can still be used.
};

static const int64_t absurd_bytes = INT64_C(1) << 60;

typedef struct {
    ps_device *device;
    int64_t nbytes, stream_bytes;
    const char *obstacle; // Why the latest attempt failed.
} request;

static int64_t charge_of(const request *wanted) {
    return wanted->stream_bytes >= 0 ? wanted->stream_bytes : wanted->nbytes;
}

static ps_status wrap_memory(ps_connection *connection, int64_t capacity, void *host_memory,
                             ps_buffer **out, ps_error *err) {
    ps_buffer *buffer = calloc(1, sizeof(*buffer));
    if (!buffer)
        return ps_error_no_host_memory(err);
    ps_status status =
        ps_connection_allocate(connection, capacity, host_memory, &buffer->memory, err);
    if (status != PS_OK) {
        free(buffer);
        return status;
    }
    buffer->device = connection->device;
    buffer->connection = connection;
    buffer->capacity = capacity;
    buffer->host_memory = host_memory;
    *out = buffer;
    return PS_OK;
}

static void put_to_use(ps_buffer *buffer, int64_t stream_bytes) {
    buffer->references = 1;
    buffer->stream_bytes = stream_bytes;
    ps_buffer_list_add(&buffer->connection->pool.in_use, PS_BY_STATE, buffer);
    if (stream_bytes < 0)
        return;
    ps_memory_use *use = &buffer->device->memory;
    use->streams++;
    use->live += stream_bytes;
    use->peak = ps_greatest(use->peak, use->live);
}

static void take_from_use(ps_buffer *buffer) {
    if (buffer->is_shared)
        ps_buffer_list_remove(&buffer->connection->pool.shared, PS_BY_SHARING, buffer);
    ps_buffer_list_remove(&buffer->connection->pool.in_use, PS_BY_STATE, buffer);
    if (buffer->stream_bytes < 0)
        return;
    buffer->device->memory.streams--;
    buffer->device->memory.live -= buffer->stream_bytes;
}

// Rounds the size up to its class if there is `slack` and room for that.
static ps_status try_to_allocate(request *wanted, bool slack, ps_buffer **out, ps_error *err) {
    ps_device *device = wanted->device;
    ps_connection *connection = NULL;
    wanted->obstacle = "the driver has no more";
    PS_TRY(ps_connect(device, &connection, err));
    int64_t spare = device->memory_limit - device->memory.live;
    bool is_exempt = wanted->stream_bytes < 0 && wanted->nbytes <= EXEMPT_SCRATCH_BYTES;
    if (charge_of(wanted) > 0 && charge_of(wanted) > spare && !is_exempt) {
        wanted->obstacle = "that would pass the limit";
        return PS_MEMORY_ERROR;
    }
    if (wanted->nbytes > device->info->largest_allocation || wanted->nbytes > absurd_bytes) {
        wanted->obstacle = "that is more than the device's max_allocation";
        return PS_MEMORY_ERROR;
    }
    int64_t words = wanted->nbytes > 0 ? (wanted->nbytes - 1) / WORD_BYTES + 1 : 1;
    int64_t needed = words * WORD_BYTES;
    ps_buffer *buffer = ps_pool_take(connection, needed);
    if (!buffer) {
        int64_t capacity = ps_pool_round_up(needed);
        if (!slack || capacity > spare || capacity > device->info->largest_allocation)
            capacity = needed;
        ps_pool_shrink(connection, spare - capacity);
        device->memory.allocations++;
        ps_status status = wrap_memory(connection, capacity, NULL, &buffer, err);
        if (!buffer)
            return status;
    }
    put_to_use(buffer, wanted->stream_bytes);
    *out = buffer;
    return PS_OK;
}

// The driver keeps a released buffer until the commands that use it have run.
ps_status ps_device_reclaim_memory(ps_device *device, bool collects_garbage, ps_error *err) {
    if (collects_garbage)
        ps_the_host.collect_garbage();
    ps_device_trim(device);
    return device->connection ? ps_queue_drain(device->connection, err) : PS_OK;
}

typedef struct {
    char text[64];
} size_text;

static size_text describe_size(int64_t nbytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_text size;
    int length = snprintf(size.text, sizeof(size.text), "%" PRId64 " bytes", nbytes);
    int unit = 0;
    int64_t scaled = nbytes;
    for (; scaled >= 1 << 20; scaled >>= 10)
        unit++;
    if (scaled >= 1024)
        snprintf(size.text + length, sizeof(size.text) - (size_t)length, " (%d.%d %s)",
                 (int)(scaled >> 10), (int)((scaled & 1023) * 10 >> 10), units[unit]);
    return size;
}

static ps_status report_shortage(const request *wanted, ps_error *err) {
    const ps_device *device = wanted->device;
    return ps_error_set(err, PS_MEMORY_ERROR,
                        "cannot allocate %s on %s: %s. Live: %s in %" PRId64 " streams; "
                        "memory_limit: %s; max_allocation: %s. Free some streams, or work in "
                        "smaller pieces",
                        describe_size(charge_of(wanted)).text, device->name, wanted->obstacle,
                        describe_size(device->memory.live).text, device->memory.streams,
                        describe_size(device->memory_limit).text,
                        describe_size(device->max_allocation).text);
}

ps_status ps_buffer_create_for_stream(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                                      ps_buffer **out, ps_error *err) {
    request wanted = {.device = device, .nbytes = nbytes, .stream_bytes = stream_bytes};
    *out = NULL;
    ps_status status = try_to_allocate(&wanted, true, out, err);
    for (int round = 0; round < 2 && status == PS_MEMORY_ERROR; round++) {
        PS_TRY(ps_device_reclaim_memory(device, round == 1, err));
        status = try_to_allocate(&wanted, false, out, err);
    }
    return status == PS_MEMORY_ERROR ? report_shortage(&wanted, err) : status;
}

ps_status ps_buffer_create(ps_device *device, int64_t nbytes, ps_buffer **out, ps_error *err) {
    return ps_buffer_create_for_stream(device, nbytes, -1, out, err);
}

static ps_status wrap_host_memory(ps_device *device, void *memory, int64_t nbytes, ps_buffer **out,
                                  ps_error *err) {
    if (nbytes > device->max_allocation) {
        request wanted = {device, nbytes, -1, "that is more than the device's max_allocation"};
        return report_shortage(&wanted, err);
    }
    ps_connection *connection = NULL;
    PS_TRY(ps_connect(device, &connection, err));
    return wrap_memory(connection, nbytes, memory, out, err);
}

ps_status ps_buffer_borrow(ps_device *device, void *memory, int64_t nbytes, void *owner,
                           void (*release_owner)(void *), ps_buffer **out, ps_error *err) {
    *out = NULL;
    ps_status status = wrap_host_memory(device, memory, nbytes, out, err);
    if (!*out) {
        release_owner(owner);
        return status;
    }
    (*out)->owner = owner;
    (*out)->release_owner = release_owner;
    ps_connection_retain((*out)->connection);
    put_to_use(*out, -1);
    return PS_OK;
}

ps_status ps_buffer_adopt(const ps_buffer *model, ps_buffer **out, ps_error *err) {
    ps_buffer *buffer = *out = malloc(sizeof(*buffer));
    if (!buffer)
        return ps_error_no_host_memory(err);
    *buffer = *model;
    buffer->device = ps_connection_retain(buffer->connection)->device;
    put_to_use(buffer, -1);
    return PS_OK;
}

static ps_buffer *first_returnable(const ps_connection *connection) {
    ps_buffer *buffer = connection->pool.returning.oldest;
    while (buffer && buffer->last_command > connection->queue.finished)
        buffer = buffer->links[PS_BY_STATE].newer;
    return buffer;
}

static void return_to_owner(ps_buffer *buffer) {
    buffer->release_owner(buffer->owner);
    ps_connection_release(buffer->connection);
    free(buffer);
}

// An owner's release may run any of the host's code, so the search starts again after each.
void ps_buffers_return_borrowed(ps_connection *connection) {
    for (ps_buffer *buffer; (buffer = first_returnable(connection));) {
        ps_buffer_list_remove(&connection->pool.returning, PS_BY_STATE, buffer);
        return_to_owner(buffer);
    }
}

static void end_memory(ps_buffer *buffer) {
    take_from_use(buffer);
    ps_release(buffer->memory);
    buffer->memory = NULL;
}

static void release_borrowed(ps_buffer *buffer) {
    if (buffer->memory)
        end_memory(buffer);
    bool is_in_order = buffer->is_imported && buffer->connection->driver->foreign_queues;
    if (is_in_order || buffer->last_command <= buffer->connection->queue.finished ||
        ps_is_orphaned(buffer->device->info))
        return_to_owner(buffer);
    else
        ps_buffer_list_add(&buffer->connection->pool.returning, PS_BY_STATE, buffer);
}

void ps_buffer_release(ps_buffer *buffer) {
    if (!buffer || --buffer->references > 0)
        return;
    ps_taint_clear(&buffer->taint);
    ps_writes_clear(buffer);
    if (buffer->release_owner) {
        release_borrowed(buffer);
    } else if (buffer->memory) {
        take_from_use(buffer);
        ps_pool_put(buffer->connection, buffer);
    } else {
        free(buffer);
    }
}

void ps_buffers_end(ps_connection *connection) {
    for (ps_buffer *buffer; (buffer = connection->pool.in_use.oldest);) {
        end_memory(buffer);
        if (!buffer->release_owner)
            buffer->connection = NULL;
    }
    ps_pool_shrink(connection, 0);
    connection->device->memory.peak = 0;
}

ps_buffer *ps_buffer_retain(ps_buffer *buffer) {
    buffer->references++;
    return buffer;
}

bool ps_buffer_is_live(const ps_buffer *buffer) {
    return buffer->memory != NULL;
}

ps_status ps_buffer_check(const ps_buffer *buffer, ps_error *err) {
    PS_TRY(ps_check_process(buffer->device, err));
    return buffer->memory ? PS_OK : ps_error_shut_down(err);
}

ps_device *ps_buffer_device(const ps_buffer *buffer) {
    return buffer->device;
}

uintptr_t ps_buffer_host_address(const ps_buffer *buffer) {
    return (uintptr_t)buffer->host_memory;
}

void ps_buffer_exchange(ps_buffer *a, ps_buffer *b) {
    ps_buffer *sides[] = {a, b}, others[] = {*b, *a};
    for (int i = 0; i < 2; i++) {
        sides[i]->memory = others[i].memory;
        sides[i]->capacity = others[i].capacity;
        sides[i]->last_command = others[i].last_command;
        sides[i]->taint = others[i].taint;
        sides[i]->writes = others[i].writes;
    }
}
