// Keeps idle buffers by size class, within an allowance.
#include "runtime/device/pool.h"

#include <stdlib.h>

#include "runtime/device/connection.h"

enum { SMALLEST_STEP_BITS = 8, STEPS_PER_DOUBLING = 8, MAX_IDLE_BUFFERS = 4096 };

void ps_buffer_list_add(ps_buffer_list *list, ps_buffer_chain chain, ps_buffer *buffer) {
    buffer->links[chain].newer = NULL;
    buffer->links[chain].older = list->newest;
    *(list->newest ? &list->newest->links[chain].newer : &list->oldest) = buffer;
    list->newest = buffer;
}

void ps_buffer_list_remove(ps_buffer_list *list, ps_buffer_chain chain, ps_buffer *buffer) {
    ps_buffer *newer = buffer->links[chain].newer, *older = buffer->links[chain].older;
    *(newer ? &newer->links[chain].older : &list->newest) = older;
    *(older ? &older->links[chain].newer : &list->oldest) = newer;
}

// Sizes in one class agree in the bits above these, once 1 is taken off.
static int step_bits(int64_t nbytes) {
    int bits = SMALLEST_STEP_BITS;
    while ((nbytes - 1) >> bits >= 2 * STEPS_PER_DOUBLING)
        bits++;
    return bits;
}

int64_t ps_pool_round_up(int64_t nbytes) {
    int bits = step_bits(nbytes);
    return (((nbytes - 1) >> bits) + 1) << bits;
}

static ps_buffer_list *size_class(ps_pool *pool, int64_t nbytes) {
    int bits = step_bits(nbytes);
    return &pool->idle_by_size[(bits - SMALLEST_STEP_BITS) * STEPS_PER_DOUBLING +
                               ((nbytes - 1) >> bits)];
}

static void remove_idle(ps_connection *connection, ps_buffer *buffer) {
    ps_pool *pool = &connection->pool;
    ps_buffer_list_remove(&pool->idle, PS_BY_STATE, buffer);
    ps_buffer_list_remove(size_class(pool, buffer->capacity), PS_BY_SIZE, buffer);
    pool->idle_count--;
    connection->device->memory.pooled -= buffer->capacity;
}

ps_buffer *ps_pool_take(ps_connection *connection, int64_t nbytes) {
    ps_buffer *buffer = size_class(&connection->pool, nbytes)->newest;
    while (buffer && buffer->capacity < nbytes)
        buffer = buffer->links[PS_BY_SIZE].older;
    if (buffer)
        remove_idle(connection, buffer);
    return buffer;
}

static void destroy(ps_buffer *buffer) {
    ps_release(buffer->memory);
    free(buffer);
}

void ps_pool_shrink(ps_connection *connection, int64_t nbytes) {
    const ps_pool *pool = &connection->pool;
    ps_buffer *buffer = pool->idle.oldest;
    while (buffer &&
           (connection->device->memory.pooled > nbytes || pool->idle_count > MAX_IDLE_BUFFERS)) {
        ps_buffer *next = buffer->links[PS_BY_STATE].newer;
        remove_idle(connection, buffer);
        destroy(buffer);
        buffer = next;
    }
}

// A CPU's memory is wanted by the rest of the program too, so less of it is kept.
static int64_t pool_allowance(const ps_device *device) {
    int64_t share = device->total_memory / (device->is_cpu ? 4 : 2);
    int64_t spare = device->memory_limit - device->memory.live;
    return spare < share ? spare : share;
}

void ps_pool_put(ps_connection *connection, ps_buffer *buffer) {
    int64_t allowance = pool_allowance(connection->device);
    if (buffer->capacity > allowance || buffer->is_shared) {
        destroy(buffer);
        return;
    }
    ps_pool *pool = &connection->pool;
    ps_buffer_list_add(&pool->idle, PS_BY_STATE, buffer);
    ps_buffer_list_add(size_class(pool, buffer->capacity), PS_BY_SIZE, buffer);
    pool->idle_count++;
    connection->device->memory.pooled += buffer->capacity;
    ps_pool_shrink(connection, allowance);
}

void ps_device_trim(ps_device *device) {
    if (device->connection)
        ps_pool_shrink(device->connection, 0);
}

void ps_device_limit_memory(ps_device *device, int64_t nbytes) {
    device->memory_limit = nbytes;
    if (device->connection)
        ps_pool_shrink(device->connection, pool_allowance(device));
}
