// Moving bytes to, from and within a device.
//
// A command cannot be cancelled, so one that names the caller's memory must end before the call
// does, even after Ctrl-C. Transfers therefore go through pinned memory of the connection's own: a
// slot if they are small, or a ring of slots. Those that cannot have either wait for an idle queue,
// and then move in pieces that each end soon.
#include "runtime/device/transfer.h"

#include <inttypes.h>
#include <string.h>

#include "base/host.h"
#include "base/wait.h"
#include "runtime/device/connection.h"
#include "runtime/device/direct.h"
#include "runtime/device/profile.h"

enum {
    HOST_PIECE_BYTES = 1 << 26,
    DEVICE_PIECE_BYTES = 1 << 30, // Keeps sizes within 32 bits, for drivers that count in them.
    DRAIN_ATTEMPTS = 3,
    SIDE_SPIN_NS = 2000000 // Longer than a GPU takes over a whole ring.
};

ps_status ps_pin(ps_connection *connection, ps_cl_queue queue, size_t nbytes, ps_pinned *pinned,
                 ps_error *err) {
    int32_t code;
    pinned->buffer = connection->cl->CreateBuffer(
        connection->context, PS_CL_MEM_READ_WRITE | PS_CL_MEM_ALLOC_HOST_PTR, nbytes, NULL, &code);
    PS_TRY(ps_cl_check(connection->device, "clCreateBuffer", code, err));
    pinned->memory = connection->cl->EnqueueMapBuffer(queue, pinned->buffer, PS_CL_TRUE,
                                                      PS_CL_MAP_READ | PS_CL_MAP_WRITE, 0, nbytes,
                                                      0, NULL, NULL, &code);
    return ps_cl_check(connection->device, "clEnqueueMapBuffer", code, err);
}

void ps_unpin(ps_connection *connection, ps_cl_queue queue, ps_pinned *pinned) {
    if (pinned->memory) {
        connection->cl->EnqueueUnmapMemObject(queue, pinned->buffer, pinned->memory, 0, NULL, NULL);
        connection->cl->Finish(queue);
    }
    if (pinned->buffer)
        connection->cl->ReleaseMemObject(pinned->buffer);
    *pinned = (ps_pinned){0};
}

ps_status ps_staging_open(ps_connection *connection, ps_error *err) {
    const size_t nbytes = (size_t)PS_STAGING_SLOTS * PS_STAGING_SLOT_BYTES;
    ps_staging *staging = &connection->staging;
    PS_TRY(ps_pin(connection, connection->queue.id, nbytes, &staging->pinned, err));
    for (int i = 0; i < PS_STAGING_SLOTS; i++)
        staging->slots[i].memory = staging->pinned.memory + (ptrdiff_t)i * PS_STAGING_SLOT_BYTES;
    return PS_OK;
}

// No launch is in the queue by now.
void ps_staging_close(ps_connection *connection) {
    ps_staging *staging = &connection->staging;
    for (int i = 0; i < PS_STAGING_SLOTS; i++)
        if (staging->slots[i].last_use.event)
            connection->cl->ReleaseEvent(staging->slots[i].last_use.event);
    ps_unpin(connection, connection->queue.id, &staging->pinned);
    ps_ring_close(connection, &staging->up);
    ps_ring_close(connection, &staging->down);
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

static const char *call_of(const ps_transfer *move) {
    return move->is_read ? "clEnqueueReadBuffer" : "clEnqueueWriteBuffer";
}

// Without an `event` to fill, it returns when the bytes have moved.
static int32_t enqueue_move(const ps_connection *connection, ps_cl_queue queue, ps_cl_memory memory,
                            const ps_transfer *move, ps_cl_event *event) {
    uint32_t blocks = event ? PS_CL_FALSE : PS_CL_TRUE;
    size_t offset = (size_t)move->offset, nbytes = (size_t)move->nbytes;
    if (move->is_read)
        return connection->cl->EnqueueReadBuffer(queue, memory, blocks, offset, nbytes, move->host,
                                                 0, NULL, event);
    return connection->cl->EnqueueWriteBuffer(queue, memory, blocks, offset, nbytes, move->host, 0,
                                              NULL, event);
}

// Nothing need wait for a download: its caller holds the buffer until it has ended or is unwanted.
static ps_status join_main_queue(ps_connection *connection, ps_cl_queue side_queue,
                                 const ps_transfer *move, ps_cl_event event, ps_error *err) {
    PS_TRY(ps_cl_check(connection->device, "clFlush", connection->cl->Flush(side_queue), err));
    if (move->is_read)
        return PS_OK;
    int32_t code = connection->cl->EnqueueMarkerWithWaitList(connection->queue.id, 1, &event, NULL);
    if (code != PS_CL_SUCCESS) // The buffer's next user must not meet this upload.
        connection->cl->WaitForEvents(1, &event);
    move->buffer->last_command = connection->queue.queued + (code == PS_CL_SUCCESS);
    return ps_queue_submit(connection, "clEnqueueMarkerWithWaitList", code, err);
}

ps_status ps_slot_enqueue(ps_connection *connection, ps_cl_queue side_queue, ps_staging_slot *slot,
                          ps_transfer move, ps_error *err) {
    PS_TRY(ps_queue_make_room(connection, err));
    move.host = slot->memory;
    ps_cl_event event = NULL;
    int32_t code = enqueue_move(connection, side_queue ? side_queue : connection->queue.id,
                                move.buffer->memory, &move, &event);
    PS_TRY(ps_cl_check(connection->device, call_of(&move), code, err));
    ps_activity_add_command(connection, event);
    if (slot->last_use.event)
        connection->cl->ReleaseEvent(slot->last_use.event);
    slot->last_use = (ps_milestone){event, side_queue ? 0 : connection->queue.queued + 1};
    if (side_queue)
        return join_main_queue(connection, side_queue, &move, event, err);
    move.buffer->last_command = slot->last_use.number;
    return ps_queue_submit(connection, call_of(&move), code, err);
}

typedef struct {
    const ps_connection *connection;
    ps_cl_event event;
} side_command;

static bool has_ended(void *subject) {
    const side_command *command = subject;
    return ps_event_status(command->connection, command->event) <= PS_CL_COMPLETE;
}

ps_status ps_slot_wait(ps_connection *connection, const ps_staging_slot *slot, ps_error *err) {
    if (!slot->last_use.event || slot->last_use.number)
        return ps_queue_wait(connection, slot->last_use, err);
    side_command command = {connection, slot->last_use.event};
    PS_TRY(ps_wait_for(
        &(ps_wait){.is_over = has_ended, .subject = &command, .spin_ns = SIDE_SPIN_NS}, err));
    // This returns at once, with the command's failure if it had one.
    return ps_cl_check(connection->device, "clWaitForEvents",
                       connection->cl->WaitForEvents(1, &command.event), err);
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
    ps_cl_memory memory = piece->buffer->memory; // A shutdown may take it from the buffer.
    PS_TRY(ps_cl_check(connection->device, "clRetainMemObject",
                       connection->cl->RetainMemObject(memory), err));
    void *token = ps_the_host.unlock();
    int64_t began = ps_now_ns();
    int32_t code = enqueue_move(connection, connection->queue.id, memory, piece, NULL);
    int64_t ended = ps_now_ns();
    ps_the_host.relock(token);
    ps_activity_add_time(ended - began);
    connection->cl->ReleaseMemObject(memory);
    return ps_cl_check(connection->device, call_of(piece), code, err);
}

static int64_t next_piece(int64_t nbytes, int64_t done, int64_t piece_bytes) {
    return nbytes - done < piece_bytes ? nbytes - done : piece_bytes;
}

static ps_status move_in_pieces(ps_connection *connection, const ps_transfer *move, ps_error *err) {
    for (int64_t done = 0; done < move->nbytes; done += HOST_PIECE_BYTES) {
        if (done > 0)
            PS_TRY(ps_check_interrupt(err));
        ps_transfer piece = {move->buffer, move->offset + done,
                             next_piece(move->nbytes, done, HOST_PIECE_BYTES), move->host + done,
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
    if (ps_direct_transfer(move))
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
    return run_transfer(&(ps_transfer){buffer, offset, nbytes, (char *)from, false}, err);
}

ps_status ps_buffer_read(ps_buffer *buffer, int64_t offset, void *to, int64_t nbytes,
                         ps_error *err) {
    return run_transfer(&(ps_transfer){buffer, offset, nbytes, to, true}, err);
}

ps_status ps_buffer_start_read(ps_buffer *buffer, int64_t nbytes, ps_staging_slot **slot,
                               ps_error *err) {
    PS_TRY(check_range(buffer, 0, nbytes, err));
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
    ps_status status = ps_check_process(err);
    if (status == PS_OK)
        status = ps_slot_wait(connection, slot, err);
    if (status == PS_OK)
        memcpy(to, slot->memory, (size_t)nbytes);
    slot->is_taken = false;
    ps_connection_release(connection);
    return status;
}

// Writes the start of the range, and then copies what is done so far until all of it is.
static ps_status fill_by_doubling(ps_buffer *buffer, int64_t offset, int64_t nbytes,
                                  const void *pattern, int pattern_bytes, ps_error *err) {
    char seed[4096];
    for (size_t i = 0; i < sizeof(seed); i += (size_t)pattern_bytes)
        memcpy(seed + i, pattern, (size_t)pattern_bytes);
    PS_TRY(ps_buffer_write(buffer, offset, seed, next_piece(nbytes, 0, sizeof(seed)), err));
    for (int64_t done = sizeof(seed); done < nbytes; done *= 2)
        PS_TRY(ps_buffer_copy(buffer, offset + done, buffer, offset, next_piece(nbytes, done, done),
                              err));
    return PS_OK;
}

static ps_status fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                      int pattern_bytes, ps_error *err) {
    if (ps_direct_fill(buffer, offset, nbytes, pattern, pattern_bytes))
        return PS_OK;
    // A GPU's driver fills with a kernel of its own, which cannot be trusted past 31-bit offsets.
    if (!buffer->device->is_cpu && offset + nbytes > INT32_MAX)
        return fill_by_doubling(buffer, offset, nbytes, pattern, pattern_bytes, err);
    ps_connection *connection = buffer->connection;
    for (int64_t done = 0; done < nbytes; done += DEVICE_PIECE_BYTES) {
        PS_TRY(ps_queue_make_room(connection, err));
        ps_cl_event event = NULL;
        int32_t code = connection->cl->EnqueueFillBuffer(
            connection->queue.id, buffer->memory, pattern, (size_t)pattern_bytes,
            (size_t)(offset + done), (size_t)next_piece(nbytes, done, DEVICE_PIECE_BYTES), 0, NULL,
            ps_profile_slot(&event));
        ps_activity_take_command(connection, event);
        buffer->last_command = connection->queue.queued + (code == PS_CL_SUCCESS);
        PS_TRY(ps_queue_submit(connection, "clEnqueueFillBuffer", code, err));
    }
    return PS_OK;
}

ps_status ps_buffer_fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                         int pattern_bytes, ps_error *err) {
    PS_TRY(check_range(buffer, offset, nbytes, err));
    ps_activity *activity = ps_activity_begin(PS_ACTIVITY_FILL, buffer->device, nbytes);
    return ps_activity_end(activity, fill(buffer, offset, nbytes, pattern, pattern_bytes, err));
}

static ps_status copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                      int64_t nbytes, ps_error *err) {
    if (ps_direct_copy(to, to_offset, from, from_offset, nbytes))
        return PS_OK;
    ps_connection *connection = to->connection;
    for (int64_t done = 0; done < nbytes; done += DEVICE_PIECE_BYTES) {
        PS_TRY(ps_queue_make_room(connection, err));
        ps_cl_event event = NULL;
        int32_t code = connection->cl->EnqueueCopyBuffer(
            connection->queue.id, from->memory, to->memory, (size_t)(from_offset + done),
            (size_t)(to_offset + done), (size_t)next_piece(nbytes, done, DEVICE_PIECE_BYTES), 0,
            NULL, ps_profile_slot(&event));
        ps_activity_take_command(connection, event);
        to->last_command = from->last_command = connection->queue.queued + (code == PS_CL_SUCCESS);
        PS_TRY(ps_queue_submit(connection, "clEnqueueCopyBuffer", code, err));
    }
    return PS_OK;
}

ps_status ps_buffer_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                         int64_t nbytes, ps_error *err) {
    PS_TRY(check_range(to, to_offset, nbytes, err));
    PS_TRY(check_range(from, from_offset, nbytes, err));
    ps_activity *activity = ps_activity_begin(PS_ACTIVITY_COPY, to->device, nbytes);
    return ps_activity_end(activity, copy(to, to_offset, from, from_offset, nbytes, err));
}
