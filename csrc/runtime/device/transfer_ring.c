// Large transfers, through a ring of pinned slots: threads fill or empty one slot while the device
// moves the others.
//
// During a pipeline, a transfer whose buffer no queued command uses goes in a side queue, and so
// runs beside the launches. All that is queued after an upload still waits for it.
#include "base/host.h"
#include "base/threads/copies.h"
#include "base/threads/wait.h"
#include "runtime/device/connection.h"
#include "runtime/device/pipeline.h"

enum { SLOT_BYTES = 8 << 20, MAPPED_BYTES = 12 * SLOT_BYTES, LEAST_BYTES = 1 << 20 };

static bool stages_everywhere;

void ps_stage_on_every_device(bool is_on) {
    stages_everywhere = is_on;
}

// A new buffer has no last command, though one may have been queued to make the driver allocate it.
static bool can_overtake(const ps_connection *connection, const ps_buffer *buffer) {
    const ps_queue *queue = &connection->queue;
    return connection->staging.pipelines > 0 && !queue->is_shared && !buffer->is_shared &&
           !ps_queue_is_idle(queue) && buffer->last_command > 0 &&
           buffer->last_command <= queue->finished;
}

static int64_t part_count(const ps_transfer *move) {
    return (move->nbytes - 1) / SLOT_BYTES + 1;
}

static ps_transfer part_of(const ps_transfer *move, int64_t number) {
    int64_t done = number * SLOT_BYTES, rest = move->nbytes - done;
    return (ps_transfer){move->buffer, move->offset + done, rest < SLOT_BYTES ? rest : SLOT_BYTES,
                         move->host + done, move->is_read};
}

static bool make_slot(ps_connection *connection, ps_ring *ring, int index) {
    ps_error ignored;
    const ps_driver *driver = connection->driver;
    if (!ring->side_queue && driver->create_queue(connection->context, PS_QUEUE_SIDE,
                                                  &ring->side_queue, &ignored) != PS_OK)
        return false;
    if (driver->pin(ring->side_queue, SLOT_BYTES, &ring->pinned[index], &ignored) != PS_OK)
        return false;
    ring->slots[index].memory = ring->pinned[index]->address;
    return true;
}

// Pinning is slow, so a program that moves little pins little. A driver may also make it wait for
// running launches, deaf to Ctrl-C, so they are waited for first.
static ps_status make_slots(ps_connection *connection, ps_ring *ring, int64_t count, bool *has_all,
                            ps_error *err) {
    *has_all = true;
    for (int i = 0; i < count && i < PS_RING_SLOTS && *has_all; i++) {
        int index = (ring->next_slot + i) % PS_RING_SLOTS;
        if (ring->slots[index].memory)
            continue;
        PS_TRY(ps_queue_drain(connection, err));
        void *token = ps_the_host.unlock();
        *has_all = make_slot(connection, ring, index);
        ps_the_host.relock(token);
    }
    return PS_OK;
}

ps_status ps_ring_take(ps_connection *connection, const ps_transfer *move, ps_ring **out,
                       ps_error *err) {
    ps_ring *ring = move->is_read ? &connection->staging.down : &connection->staging.up;
    *out = NULL;
    // Where the device's memory is the host's, a slot would only be a second copy.
    if (ring->is_taken || (connection->device->shares_host_memory && !stages_everywhere) ||
        (move->nbytes < LEAST_BYTES && !can_overtake(connection, move->buffer)))
        return PS_OK;
    ring->is_taken = true;
    bool has_all = false;
    ps_status status = make_slots(connection, ring, part_count(move), &has_all, err);
    ring->is_taken = status == PS_OK && has_all;
    *out = ring->is_taken ? ring : NULL;
    return status;
}

static void fill_slot(const ps_staging_slot *slot, ps_transfer part) {
    void *token = ps_the_host.unlock();
    ps_parallel_copy(slot->memory, part.host, (size_t)part.nbytes);
    ps_the_host.relock(token);
}

static void empty_slot(const ps_staging_slot *slot, ps_transfer part) {
    void *token = ps_the_host.unlock();
    ps_parallel_copy_out(part.host, slot->memory, (size_t)part.nbytes);
    ps_the_host.relock(token);
}

// Mapping a new array's pages takes longer than filling them.
static void map_ahead(const ps_transfer *move, int64_t done) {
    int64_t rest = move->nbytes - done;
    void *token = ps_the_host.unlock();
    ps_parallel_map_pages(move->host + done, (size_t)(rest < MAPPED_BYTES ? rest : MAPPED_BYTES));
    ps_the_host.relock(token);
}

typedef struct {
    ps_connection *connection;
    const ps_transfer *move;
    ps_ring *ring;
    ps_driver_queue *side_queue; // NULL unless it overtakes.
} passage;

static ps_staging_slot *slot_of(const passage *self, int64_t part) {
    return &self->ring->slots[(self->ring->next_slot + part) % PS_RING_SLOTS];
}

static ps_status start_part(const passage *self, int64_t number, ps_error *err) {
    ps_staging_slot *slot = slot_of(self, number);
    ps_transfer part = part_of(self->move, number);
    PS_TRY(ps_slot_wait(self->connection, slot, err));
    if (!part.is_read)
        fill_slot(slot, part);
    return ps_slot_enqueue(self->connection, self->side_queue, slot, part, err);
}

static ps_status upload(const passage *self, ps_error *err) {
    for (int64_t number = 0; number < part_count(self->move); number++) {
        if (number > 0)
            PS_TRY(ps_check_interrupt(err));
        PS_TRY(start_part(self, number, err));
    }
    return PS_OK;
}

static ps_status download(const passage *self, ps_error *err) {
    int64_t count = part_count(self->move), started = 0;
    for (int64_t number = 0; number < count; number++) {
        if (number > 0)
            PS_TRY(ps_check_interrupt(err));
        for (; started < count && started < number + PS_RING_SLOTS; started++)
            PS_TRY(start_part(self, started, err));
        if (number * SLOT_BYTES % MAPPED_BYTES == 0)
            map_ahead(self->move, number * SLOT_BYTES);
        PS_TRY(ps_slot_wait(self->connection, slot_of(self, number), err));
        empty_slot(slot_of(self, number), part_of(self->move, number));
    }
    return PS_OK;
}

ps_status ps_ring_move(ps_connection *connection, ps_ring *ring, const ps_transfer *move,
                       ps_error *err) {
    passage self = {connection, move, ring,
                    can_overtake(connection, move->buffer) ? ring->side_queue : NULL};
    ps_status status = move->is_read ? download(&self, err) : upload(&self, err);
    // A download leaves its slots idle, but the next upload should not wait for this one.
    if (!move->is_read)
        ring->next_slot = (int)((ring->next_slot + part_count(move)) % PS_RING_SLOTS);
    ring->is_taken = false;
    return status;
}

void ps_ring_close(ps_ring *ring) {
    for (int i = 0; i < PS_RING_SLOTS; i++) {
        ps_release(ring->slots[i].last_use.event);
        ps_release(ring->pinned[i]);
    }
    ps_release(ring->side_queue);
}
