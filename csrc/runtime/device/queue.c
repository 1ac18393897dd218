// Numbering commands, flushing them, and waiting for them.
#include "runtime/device/queue.h"

#include "base/threads/wait.h"
#include "runtime/device/connection.h"
#include "runtime/device/foreign.h"
#include "runtime/device/profile.h"
#include "runtime/device/program.h"
#include "runtime/device/writes.h"

// A sleeping thread wakes too late for a short kernel on a GPU, and its callbacks come later still.
// On a CPU the driver's threads need the cores, so only the briefest work is spun for.
enum { GPU_SPIN_NS = 5000000, CPU_SPIN_NS = 30000 };
// After an interrupt, work that ends this soon is not stopped, and so loses nothing.
enum { GRACE_NS = 100000000, GRACE_POLL_NS = 500000 };

static _Thread_local const ps_connection *batching; // Where this thread has a batch open.

void ps_queue_close(ps_queue *queue) {
    for (int i = 0; i < PS_MARKERS_IN_FLIGHT; i++)
        ps_release(queue->markers[i].event);
    ps_release(queue->current);
    ps_release(queue->spare);
}

bool ps_event_is_over(ps_event *event) {
    ps_error ignored;
    bool is_done = false;
    return event->object.device->table->poll(event, &is_done, &ignored) != PS_OK || is_done;
}

typedef struct {
    ps_event *event;
    ps_status status;
    ps_error *err;
} polling;

static bool poll_once(void *subject) {
    polling *self = subject;
    bool is_done = false;
    self->status = self->event->object.device->table->poll(self->event, &is_done, self->err);
    return self->status != PS_OK || is_done;
}

static bool request_wake(void *subject) {
    ps_event *event = ((polling *)subject)->event;
    return event->object.device->table->request_wake(event);
}

ps_status ps_event_wait(ps_event *event, int64_t spin_ns, ps_error *err) {
    polling self = {.event = ps_retain(event), .err = err};
    ps_wait wait = {.is_over = poll_once,
                    .request_wake = event->object.device->is_cpu ? request_wake : NULL,
                    .subject = &self,
                    .spin_ns = spin_ns};
    ps_status status = ps_wait_for(&wait, err);
    ps_release(event);
    return status == PS_OK ? self.status : status;
}

static ps_status flush(ps_connection *connection, ps_error *err) {
    return connection->driver->flush(connection->queue.current, err);
}

void ps_queue_note_finished(ps_connection *connection, uint64_t number) {
    ps_queue *queue = &connection->queue;
    if (number > queue->finished)
        queue->finished = number;
    if (ps_queue_is_idle(queue)) {
        ps_programs_release_retired(connection);
        queue->queued += queue->is_shared;
    }
    ps_buffers_return_borrowed(connection);
}

uint64_t ps_stop_count;

void ps_queue_stop(ps_connection *connection) {
    const uint64_t first = connection->driver->stop(connection->context);
    if (!first)
        return;
    connection->queue.stops++;
    ps_stop_count++;
    for (ps_buffer *buffer = connection->pool.in_use.oldest; buffer;
         buffer = buffer->links[PS_BY_STATE].newer)
        ps_writes_lose(buffer, first);
}

// It keeps the lock, so no other thread can queue more or read what is lost.
static void stop_after_grace(ps_connection *connection) {
    ps_event *end = ps_queue_mark_end(connection).event;
    for (int64_t until = ps_now_ns() + GRACE_NS;
         end && !ps_event_is_over(end) && ps_now_ns() < until;)
        ps_sleep_ns(GRACE_POLL_NS);
    ps_release(end);
    ps_queue_stop(connection);
}

ps_status ps_queue_check_stops(const ps_connection *connection, uint64_t seen, ps_error *err) {
    if (connection->queue.stops == seen)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "Ctrl-C stopped the launches on %s while this call was waiting for them",
                        connection->device->name);
}

// A caller that was only cancelled has no say over other threads' launches.
static bool is_cancelled(void) {
    const bool *flag = ps_interrupt_on(NULL);
    ps_interrupt_on(flag);
    return flag && *flag;
}

ps_status ps_queue_await(ps_connection *connection, ps_event *event, int64_t spin_ns,
                         ps_error *err) {
    const uint64_t stops = connection->queue.stops;
    ps_status status = ps_event_wait(event, spin_ns, err);
    if (status == PS_INTERRUPTED && connection->driver->stop && !is_cancelled())
        stop_after_grace(connection);
    return status == PS_OK ? ps_queue_check_stops(connection, stops, err) : status;
}

ps_status ps_queue_wait(ps_connection *connection, ps_milestone milestone, ps_error *err) {
    if (milestone.number <= connection->queue.finished)
        return PS_OK;
    PS_TRY(flush(connection, err));
    ps_connection_retain(connection);
    ps_status status = ps_queue_await(connection, milestone.event,
                                      connection->device->is_cpu ? CPU_SPIN_NS : GPU_SPIN_NS, err);
    if (status == PS_OK)
        ps_queue_note_finished(connection, milestone.number);
    ps_connection_release(connection);
    return status;
}

static ps_status add_marker(ps_connection *connection, ps_milestone *out, ps_error *err) {
    *out = (ps_milestone){.number = connection->queue.queued};
    return connection->driver->mark(connection->queue.current, NULL, &out->event, err);
}

ps_status ps_queue_drain(ps_connection *connection, ps_error *err) {
    PS_TRY(ps_refuse_in_capture(connection, err));
    if (ps_queue_is_idle(&connection->queue))
        return PS_OK;
    ps_milestone end;
    PS_TRY(add_marker(connection, &end, err));
    ps_status status = ps_queue_wait(ps_connection_retain(connection), end, err);
    ps_release(end.event);
    ps_connection_release(connection);
    return status;
}

ps_milestone ps_queue_mark_end(ps_connection *connection) {
    ps_milestone end;
    ps_error ignored;
    if (add_marker(connection, &end, &ignored) == PS_OK)
        flush(connection, &ignored);
    return end;
}

static bool is_marker_due(const ps_queue *queue, uint64_t coming) {
    return queue->queued - queue->marked + coming > PS_COMMANDS_PER_MARKER;
}

// Replaces the oldest marker, once that has been reached. Other threads may do so first.
static ps_status renew_marker(ps_connection *connection, uint64_t coming, ps_error *err) {
    ps_queue *queue = &connection->queue;
    while (connection->is_open && is_marker_due(queue, coming)) {
        ps_milestone *oldest = &queue->markers[queue->next_marker];
        if (oldest->number > queue->finished) {
            PS_TRY(ps_queue_wait(connection, *oldest, err));
            continue;
        }
        ps_milestone newest;
        PS_TRY(add_marker(connection, &newest, err));
        ps_release(oldest->event);
        *oldest = newest;
        queue->marked = queue->queued;
        queue->next_marker = (queue->next_marker + 1) % PS_MARKERS_IN_FLIGHT;
    }
    return connection->is_open ? PS_OK : ps_error_shut_down(err);
}

// What is queued in the spare from now on comes after all that is queued so far.
static ps_status chain_spare(ps_connection *connection, ps_error *err) {
    ps_milestone end;
    PS_TRY(add_marker(connection, &end, err));
    ps_status status = flush(connection, err);
    if (status == PS_OK)
        status = connection->driver->mark(connection->queue.spare, end.event, NULL, err);
    ps_release(end.event);
    return status;
}

static ps_status change_to_spare(ps_connection *connection, ps_error *err) {
    ps_queue *queue = &connection->queue;
    if (!queue->spare)
        PS_TRY(connection->driver->create_queue(connection->context,
                                                queue->is_timed ? PS_QUEUE_MAIN : PS_QUEUE_TIMED,
                                                &queue->spare, err));
    if (!ps_queue_is_idle(queue))
        PS_TRY(chain_spare(connection, err));
    ps_driver_queue *former = queue->current;
    queue->current = queue->spare;
    queue->spare = former;
    queue->is_timed = !queue->is_timed;
    return PS_OK;
}

ps_status ps_queue_share(ps_connection *connection, ps_error *err) {
    ps_queue *queue = &connection->queue;
    if (!queue->is_timed) // It cannot be exchanged later, when a profile opens.
        PS_TRY(change_to_spare(connection, err));
    queue->is_shared = true;
    queue->queued += ps_queue_is_idle(queue);
    return PS_OK;
}

bool ps_queue_run_here(ps_connection *connection, const ps_driver_command *command) {
    if (!connection->device->runs_directly || !connection->is_open)
        return false;
    int64_t began = ps_is_profiling() ? ps_now_ns() : 0;
    if (!connection->driver->run_here(command))
        return false;
    if (ps_is_profiling())
        ps_activity_add_time(ps_now_ns() - began);
    return true;
}

ps_status ps_queue_reserve(ps_connection *connection, uint64_t count, ps_error *err) {
    if (connection->is_open && (batching == connection || ps_is_captured(connection) ||
                                !is_marker_due(&connection->queue, count)))
        return PS_OK;
    ps_status status = renew_marker(ps_connection_retain(connection), count, err);
    ps_connection_release(connection);
    return status;
}

ps_status ps_queue_make_room(ps_connection *connection, ps_error *err) {
    const ps_queue *queue = &connection->queue;
    if (ps_is_captured(connection) && connection->is_open)
        return PS_OK;
    PS_TRY(ps_queue_reserve(connection, 1, err));
    bool is_right_kind = queue->is_timed == ps_is_profiling() || queue->is_shared;
    return is_right_kind ? PS_OK : change_to_spare(connection, err);
}

static bool is_flush_due(ps_connection *connection) {
    int64_t interval = connection->device->info->flush_interval_ns;
    if (interval == PS_NEVER_FLUSH)
        return false;
    int64_t now = ps_now_ns();
    if (now - connection->queue.flushed_ns < interval)
        return false;
    connection->queue.flushed_ns = now;
    return true;
}

// For the command that the driver has just taken.
static ps_status start(ps_connection *connection, ps_buffer *const *buffers, int buffer_count,
                       ps_error *err) {
    uint64_t number = ++connection->queue.queued;
    for (int i = 0; i < buffer_count; i++)
        buffers[i]->last_command = number;
    return is_flush_due(connection) ? flush(connection, err) : PS_OK;
}

ps_status ps_queue_submit(ps_connection *connection, const ps_driver_command *command,
                          ps_buffer *const *buffers, int buffer_count, ps_event **event,
                          ps_error *err) {
    if (ps_is_captured(connection))
        return ps_capture(connection, command, buffers, buffer_count, err);
    PS_TRY(ps_follow_others(connection, buffers, buffer_count, err));
    ps_event *end = NULL;
    PS_TRY(connection->driver->enqueue(connection->queue.current, command,
                                       event || ps_is_profiling() ? &end : NULL, err));
    if (end)
        ps_activity_add_command(connection, end);
    if (event)
        *event = end;
    else
        ps_release(end);
    PS_TRY(start(connection, buffers, buffer_count, err));
    return ps_lead_others(connection, buffers, buffer_count, err);
}

ps_status ps_queue_join(ps_connection *connection, ps_event *event, ps_buffer *buffer,
                        ps_error *err) {
    PS_TRY(connection->driver->mark(connection->queue.current, event, NULL, err));
    return start(connection, &buffer, 1, err);
}

bool ps_queue_is_batching(const ps_connection *connection) {
    return batching == connection;
}

// A marker would cut the batch at a place that differs from one call to the next.
ps_status ps_device_begin_batch(ps_device *device, ps_connection **out, ps_error *err) {
    *out = NULL;
    if (!device->info->table->foreign_queues || !device->connection || batching)
        return PS_OK;
    PS_TRY(ps_queue_make_room(device->connection, err));
    batching = *out = ps_connection_retain(device->connection);
    return PS_OK;
}

ps_status ps_device_end_batch(ps_connection *connection, ps_status status, ps_error *err) {
    if (!connection)
        return status;
    ps_error later;
    batching = NULL;
    ps_status flushed = flush(connection, status == PS_OK ? err : &later);
    ps_connection_release(connection);
    return status == PS_OK ? flushed : status;
}
