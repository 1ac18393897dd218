// Takes in and lends memory, and keeps commands in order with those of its other users.
#include "runtime/device/foreign.h"

#include "runtime/device/sharing.h"

static _Thread_local char this_thread; // Only its address matters.

static const ps_foreign_queues *foreign_of(const ps_connection *connection) {
    return connection->driver->foreign_queues;
}

static void look_for_capture(ps_connection *connection, void *other) {
    if (!other || other == PS_EVERY_QUEUE || ps_is_captured(connection) ||
        connection->queue.capture)
        return;
    if (foreign_of(connection)->is_capturing(connection->queue.current, other)) {
        connection->queue.capture = other;
        connection->queue.captured_thread = &this_thread;
    }
}

bool ps_capture_goes_on(ps_connection *connection) {
    ps_queue *queue = &connection->queue;
    if (!foreign_of(connection)->is_capturing(queue->current, queue->capture))
        queue->capture = NULL;
    return queue->capture && queue->captured_thread == &this_thread;
}

ps_status ps_buffer_import(ps_device *device, const ps_foreign_memory *memory, ps_buffer **out,
                           ps_error *err) {
    PS_TRY(ps_buffer_borrow(device, memory->address, memory->nbytes, memory->owner,
                            memory->release_owner, out, err));
    ps_buffer *buffer = *out;
    ps_buffer_mark_shared(buffer);
    buffer->is_read_only = memory->is_read_only;
    buffer->is_imported = true;
    buffer->other_queue = memory->queue;
    look_for_capture(buffer->connection, memory->queue);
    return PS_OK;
}

// A borrower may move on to any queue, so each later command keeps in order with them all.
ps_status ps_buffer_export(ps_buffer *buffer, void *queue, ps_memory **out, ps_error *err) {
    PS_TRY(ps_buffer_check(buffer, err));
    ps_connection *connection = buffer->connection;
    look_for_capture(connection, queue);
    ps_buffer_mark_shared(buffer);
    buffer->other_queue = PS_EVERY_QUEUE;
    if (queue && !ps_is_captured(connection))
        PS_TRY(foreign_of(connection)->order(connection->queue.current, queue, false, err));
    *out = ps_retain(buffer->memory);
    return PS_OK;
}

ps_status ps_refuse_in_capture(ps_connection *connection, ps_error *err) {
    if (!ps_is_captured(connection))
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "another library is capturing a graph on %s, and this call needs to wait "
                        "for the device or to "
                        "move data to or from the host, which a graph cannot hold. Pass only "
                        "arrays on the device, with one for each "
                        "result of a reduction, and make the same calls once before the capture",
                        connection->device->name);
}

// The graph may be replayed at any time, in any queue.
ps_status ps_capture(ps_connection *connection, const ps_driver_command *command,
                     ps_buffer *const *buffers, int count, ps_error *err) {
    for (int i = 0; i < count; i++) {
        ps_buffer_mark_shared(buffers[i]);
        buffers[i]->other_queue = PS_EVERY_QUEUE;
    }
    return foreign_of(connection)
        ->capture(connection->queue.current, connection->queue.capture, command, err);
}

// One queue may stand for several in a row.
static ps_status order_with_each(ps_connection *connection, ps_buffer *const *buffers, int count,
                                 bool are_earlier, ps_error *err) {
    const void *latest = NULL;
    for (int i = 0; i < count && latest != PS_EVERY_QUEUE; i++) {
        void *other = buffers[i]->other_queue;
        if (!other || other == latest)
            continue;
        PS_TRY(foreign_of(connection)->order(connection->queue.current, other, are_earlier, err));
        connection->queue.queued += are_earlier; // The queue is no longer known to be idle.
        latest = other;
    }
    return PS_OK;
}

ps_status ps_follow_others(ps_connection *connection, ps_buffer *const *buffers, int count,
                           ps_error *err) {
    return order_with_each(connection, buffers, count, true, err);
}

ps_status ps_lead_others(ps_connection *connection, ps_buffer *const *buffers, int count,
                         ps_error *err) {
    return order_with_each(connection, buffers, count, false, err);
}

ps_status ps_buffers_let_in(ps_buffer *const *buffers, int count, void (*work)(void *), void *user,
                            ps_error *err) {
    for (int i = 0; i < count; i++)
        PS_TRY(ps_buffer_check(buffers[i], err));
    ps_connection *connection = buffers[0]->connection;
    PS_TRY(ps_queue_make_room(connection, err));
    PS_TRY(ps_follow_others(connection, buffers, count, err));
    ps_status status = foreign_of(ps_connection_retain(connection))
                           ->let_in(connection->queue.current, work, user, err);
    connection->queue.queued++;
    for (int i = 0; i < count; i++)
        buffers[i]->last_command = connection->queue.queued;
    if (status == PS_OK)
        status = ps_lead_others(connection, buffers, count, err);
    ps_connection_release(connection);
    return status;
}
