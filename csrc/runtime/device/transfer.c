// Moving bytes to, from and within a device.
//
// A transfer cannot be cancelled, so one that names the caller's memory must end before the call
// does, even after Ctrl-C. Transfers therefore go through pinned memory of the connection's own: a
// slot if they are small, or a ring of slots. Those that cannot have either wait for an idle queue,
// and then move in pieces that each end soon.
#include "runtime/device/transfer.h"

#include <inttypes.h>
#include <string.h>

#include "base/host.h"
#include "base/integers.h"
#include "base/threads/wait.h"
#include "runtime/device/connection.h"
#include "runtime/device/foreign.h"
#include "runtime/device/profile.h"
#include "runtime/device/writes.h"

enum {
    HOST_PIECE_BYTES = 1 << 26,
    DEVICE_PIECE_BYTES = 1 << 30, // Keeps sizes within 32 bits, for drivers that count in them.
    DRAIN_ATTEMPTS = 3,
    SIDE_SPIN_NS = 2000000 // Longer than a GPU takes over a whole ring.
};

ps_status ps_staging_open(ps_connection *connection, ps_error *err) {
    const int64_t nbytes = PS_STAGING_SLOTS * PS_STAGING_SLOT_BYTES;
    ps_staging *staging = &connection->staging;
    PS_TRY(connection->driver->pin(connection->queue.current, nbytes, &staging->pinned, err));
    for (int i = 0; i < PS_STAGING_SLOTS; i++)
        staging->slots[i].memory = staging->pinned->address + (ptrdiff_t)i * PS_STAGING_SLOT_BYTES;
    return PS_OK;
}

// No launch is in the queue by now.
void ps_staging_close(ps_staging *staging) {
    for (int i = 0; i < PS_STAGING_SLOTS; i++)
        ps_release(staging->slots[i].last_use.event);
    ps_release(staging->pinned);
    ps_ring_close(&staging->up);
    ps_ring_close(&staging->down);
}

static ps_staging_slot *take_slot(ps_staging *staging) {
    for (int tried = 0; tried < PS_STAGING_SLOTS; tried++) {
        ps_staging_slot *slot = &staging->slots[staging->next_slot];
        staging->next_slot = (staging->next_slot + 1) % PS_STAGING_SLOTS;
        if (!slot->is_taken) {
            slot->is_taken = true;
            return slot;
        }
    }
    return NULL;
}

// A shutdown takes a buffer's memory, so a command is good only until its maker next blocks.
static ps_driver_command command_of(const ps_transfer *move) {
    return (ps_driver_command){
        move->is_read ? PS_DO_DOWNLOAD : PS_DO_UPLOAD,
        .move = {move->buffer->memory, move->offset, move->nbytes, .host = move->host}};
}

static void note_use(ps_staging_slot *slot, ps_event *event, uint64_t number) {
    ps_release(slot->last_use.event);
    slot->last_use = (ps_milestone){event, number};
}

// A download is not joined: its caller holds the buffer until it has ended or is unwanted.
static ps_status enqueue_aside(ps_connection *connection, ps_driver_queue *side_queue,
                               ps_staging_slot *slot, const ps_transfer *move, ps_error *err) {
    ps_driver_command command = command_of(move);
    ps_event *event = NULL;
    PS_TRY(connection->driver->enqueue(side_queue, &command, &event, err));
    ps_activity_add_command(connection, event);
    note_use(slot, event, 0);
    ps_status status = connection->driver->flush(side_queue, err);
    if (status == PS_OK && !move->is_read)
        status = ps_queue_join(connection, event, move->buffer, err);
    if (status != PS_OK) // The buffer's next user must not meet this command.
        connection->driver->finish(side_queue);
    return status;
}

ps_status ps_slot_enqueue(ps_connection *connection, ps_driver_queue *side_queue,
                          ps_staging_slot *slot, ps_transfer move, ps_error *err) {
    PS_TRY(ps_queue_make_room(connection, err));
    move.host = slot->memory;
    if (side_queue)
        return enqueue_aside(connection, side_queue, slot, &move, err);
    ps_driver_command command = command_of(&move);
    ps_event *event = NULL;
    ps_status status = ps_queue_submit(connection, &command, &move.buffer, 1, &event, err);
    if (event)
        note_use(slot, event, connection->queue.queued);
    return status;
}

ps_status ps_slot_wait(ps_connection *connection, const ps_staging_slot *slot, ps_error *err) {
    bool was_aside = slot->last_use.event && !slot->last_use.number;
    return was_aside ? ps_event_wait(slot->last_use.event, SIDE_SPIN_NS, err)
                     : ps_queue_wait(connection, slot->last_use, err);
}

static ps_status move_through_slot(ps_connection *connection, const ps_transfer *move,
                                   ps_staging_slot *slot, ps_error *err) {
    if (!move->is_read) {
        PS_TRY(ps_slot_wait(connection, slot, err));
        memcpy(slot->memory, move->host, (size_t)move->nbytes);
    }
    PS_TRY(ps_slot_enqueue(connection, NULL, slot, *move, err));
    if (move->is_read) {
        PS_TRY(ps_slot_wait(connection, slot, err));
        memcpy(move->host, slot->memory, (size_t)move->nbytes);
    }
    return PS_OK;
}

static ps_status move_piece(ps_connection *connection, const ps_transfer *piece, ps_error *err) {
    // Other threads may queue more meanwhile, but they must not hold this one up for ever.
    for (int attempt = 0; attempt < DRAIN_ATTEMPTS; attempt++)
        PS_TRY(ps_queue_drain(connection, err));
    PS_TRY(ps_buffer_check(piece->buffer, err));
    ps_driver_queue *queue = connection->queue.current;
    ps_driver_command command = command_of(piece);
    command.move.blocks = true;
    ps_retain(command.move.memory);
    void *token = ps_the_host.unlock();
    int64_t began = ps_now_ns();
    ps_status status = connection->driver->enqueue(queue, &command, NULL, err);
    int64_t ended = ps_now_ns();
    ps_the_host.relock(token);
    ps_activity_add_time(ended - began);
    ps_release(command.move.memory);
    return status;
}

static ps_status move_in_pieces(ps_connection *connection, const ps_transfer *move, ps_error *err) {
    for (int64_t done = 0; done < move->nbytes; done += HOST_PIECE_BYTES) {
        if (done > 0)
            PS_TRY(ps_check_interrupt(err));
        ps_transfer piece = {move->buffer, move->offset + done,
                             ps_least(move->nbytes - done, HOST_PIECE_BYTES), move->host + done,
                             move->is_read};
        PS_TRY(move_piece(connection, &piece, err));
    }
    return PS_OK;
}

static ps_status check_range(const ps_buffer *buffer, int64_t offset, int64_t nbytes,
                             ps_error *err) {
    PS_TRY(ps_buffer_check(buffer, err));
    if (nbytes == 0 || (offset >= 0 && nbytes > 0 && nbytes <= buffer->capacity - offset))
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "internal error: %" PRId64 " bytes at %" PRId64 " of a buffer of %" PRId64,
                        nbytes, offset, buffer->capacity);
}

static ps_status move_somehow(ps_connection *connection, const ps_transfer *move, ps_error *err) {
    ps_driver_command command = command_of(move);
    if (ps_queue_run_here(connection, &command))
        return PS_OK;
    ps_ring *ring = NULL;
    PS_TRY(ps_ring_take(connection, move, &ring, err));
    if (ring)
        return ps_ring_move(connection, ring, move, err);
    ps_staging_slot *slot =
        move->nbytes <= PS_STAGING_SLOT_BYTES ? take_slot(&connection->staging) : NULL;
    if (!slot)
        return move_in_pieces(connection, move, err);
    ps_status status = move_through_slot(connection, move, slot, err);
    slot->is_taken = false;
    return status;
}

static ps_status run_transfer(const ps_transfer *move, ps_error *err) {
    PS_TRY(check_range(move->buffer, move->offset, move->nbytes, err));
    if (move->nbytes == 0)
        return PS_OK;
    PS_TRY(ps_refuse_in_capture(move->buffer->connection, err));
    PS_TRY(ps_follow_others(move->buffer->connection, &move->buffer, 1, err));
    ps_connection *connection = ps_connection_retain(move->buffer->connection);
    ps_activity *activity =
        ps_activity_begin(move->is_read ? PS_ACTIVITY_DOWNLOAD : PS_ACTIVITY_UPLOAD,
                          connection->device, move->nbytes);
    ps_status status = ps_activity_end(activity, move_somehow(connection, move, err));
    ps_connection_release(connection);
    return status;
}

ps_status ps_buffer_write(ps_buffer *buffer, int64_t offset, const void *from, int64_t nbytes,
                          ps_error *err) {
    PS_TRY(run_transfer(&(ps_transfer){buffer, offset, nbytes, (char *)from, false}, err));
    ps_writes_forget(buffer, ps_span_of_bytes(offset, nbytes));
    return PS_OK;
}

ps_status ps_buffer_read(ps_buffer *buffer, int64_t offset, void *to, int64_t nbytes,
                         ps_error *err) {
    PS_TRY(ps_writes_check(buffer, ps_span_of_bytes(offset, nbytes), err));
    return run_transfer(&(ps_transfer){buffer, offset, nbytes, to, true}, err);
}

ps_status ps_buffer_start_read(ps_buffer *buffer, int64_t nbytes, ps_staging_slot **slot,
                               ps_error *err) {
    PS_TRY(check_range(buffer, 0, nbytes, err));
    PS_TRY(ps_refuse_in_capture(buffer->connection, err));
    *slot = take_slot(&buffer->connection->staging);
    if (!*slot)
        return PS_OK;
    ps_connection *connection = ps_connection_retain(buffer->connection);
    ps_status status =
        ps_slot_enqueue(connection, NULL, *slot, (ps_transfer){buffer, 0, nbytes, NULL, true}, err);
    (*slot)->is_taken = status == PS_OK;
    ps_connection_release(connection);
    return status;
}

ps_status ps_buffer_finish_read(ps_buffer *buffer, ps_staging_slot *slot, void *to, int64_t nbytes,
                                ps_error *err) {
    ps_connection *connection = ps_connection_retain(buffer->connection);
    ps_status status = ps_check_process(buffer->device, err);
    if (status == PS_OK)
        status = ps_slot_wait(connection, slot, err);
    if (status == PS_OK)
        memcpy(to, slot->memory, (size_t)nbytes);
    slot->is_taken = false;
    ps_connection_release(connection);
    return status;
}

// Does a fill, or with `from` a copy, on this thread or else in the queue, a piece at a time.
static ps_status move_within(ps_buffer *to, ps_buffer *from, ps_driver_move whole, ps_error *err) {
    ps_connection *connection = to->connection;
    ps_driver_command command = {from ? PS_DO_COPY : PS_DO_FILL, .move = whole};
    if (whole.nbytes == 0 || ps_queue_run_here(connection, &command))
        return PS_OK;
    ps_driver_move *piece = &command.move;
    for (int64_t done = 0; done < whole.nbytes; done += DEVICE_PIECE_BYTES) {
        PS_TRY(ps_queue_make_room(connection, err));
        piece->memory = to->memory; // Making room may have blocked.
        piece->source = from ? from->memory : NULL;
        piece->offset = whole.offset + done;
        piece->source_offset = whole.source_offset + done;
        piece->nbytes = ps_least(whole.nbytes - done, DEVICE_PIECE_BYTES);
        PS_TRY(ps_queue_submit(connection, &command, (ps_buffer *[]){to, from}, from ? 2 : 1, NULL,
                               err));
    }
    return PS_OK;
}

// Writes the start of the range, and then copies what is done so far until all of it is.
static ps_status fill_by_doubling(ps_buffer *buffer, int64_t offset, int64_t nbytes,
                                  const void *pattern, int pattern_bytes, ps_error *err) {
    char seed[4096];
    for (size_t i = 0; i < sizeof(seed); i += (size_t)pattern_bytes)
        memcpy(seed + i, pattern, (size_t)pattern_bytes);
    PS_TRY(ps_buffer_write(buffer, offset, seed, ps_least(nbytes, sizeof(seed)), err));
    for (int64_t done = sizeof(seed); done < nbytes; done *= 2)
        PS_TRY(ps_buffer_copy(buffer, offset + done, buffer, offset, ps_least(nbytes - done, done),
                              err));
    return PS_OK;
}

ps_status ps_buffer_fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                         int pattern_bytes, ps_error *err) {
    PS_TRY(check_range(buffer, offset, nbytes, err));
    ps_activity *activity = ps_activity_begin(PS_ACTIVITY_FILL, buffer->device, nbytes);
    ps_driver_move move = {buffer->memory, offset, nbytes, .pattern = pattern,
                           .pattern_bytes = pattern_bytes};
    ps_status status = offset + nbytes > buffer->device->info->fill_reach
                           ? fill_by_doubling(buffer, offset, nbytes, pattern, pattern_bytes, err)
                           : move_within(buffer, NULL, move, err);
    if (status == PS_OK)
        ps_writes_forget(buffer, ps_span_of_bytes(offset, nbytes));
    return ps_activity_end(activity, status);
}

ps_status ps_buffer_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                         int64_t nbytes, ps_error *err) {
    PS_TRY(check_range(to, to_offset, nbytes, err));
    PS_TRY(check_range(from, from_offset, nbytes, err));
    const ps_span source = ps_span_of_bytes(from_offset, nbytes);
    PS_TRY(ps_writes_check(from, source, err));
    ps_activity *activity = ps_activity_begin(PS_ACTIVITY_COPY, to->device, nbytes);
    ps_driver_move move = {to->memory, to_offset, nbytes, .source = from->memory,
                           .source_offset = from_offset};
    PS_TRY(ps_activity_end(activity, move_within(to, from, move, err)));
    return ps_writes_copy(to, ps_span_of_bytes(to_offset, nbytes), from, source, err);
}
