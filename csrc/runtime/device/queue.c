#include "runtime/device/queue.h"

#include "base/wait.h"
#include "runtime/device/connection.h"
#include "runtime/device/profile.h"
#include "runtime/device/saver.h"

enum {
    // A sleeping thread wakes too late for a short kernel on a GPU, and its callbacks come later
    // still. On a CPU the driver's threads need the cores, so only the briefest work is spun for.
    GPU_SPIN_NS = 5000000,
    CPU_SPIN_NS = 30000,
    BURST_NS = 100000
};

static ps_status create_queue(ps_connection *connection, bool is_timed, ps_cl_queue *out,
                              ps_error *err) {
    int32_t code;
    *out = connection->cl->CreateCommandQueue(connection->context, connection->device->id,
                                              is_timed ? PS_CL_QUEUE_PROFILING_ENABLE : 0, &code);
    return ps_cl_check(connection->device, "clCreateCommandQueue", code, err);
}

ps_status ps_queue_open(ps_connection *connection, ps_error *err) {
    return create_queue(connection, false, &connection->queue.id, err);
}

void ps_queue_close(ps_connection *connection) {
    ps_queue *queue = &connection->queue;
    for (int i = 0; i < PS_MARKERS_IN_FLIGHT; i++)
        if (queue->markers[i].event)
            connection->cl->ReleaseEvent(queue->markers[i].event);
    for (int i = 0; i < queue->first_launch_count; i++)
        connection->cl->ReleaseEvent(queue->first_launches[i]);
    if (queue->id)
        connection->cl->ReleaseCommandQueue(queue->id);
    if (queue->twin)
        connection->cl->ReleaseCommandQueue(queue->twin);
}

int32_t ps_event_status(const ps_connection *connection, ps_cl_event event) {
    int32_t status = PS_CL_COMPLETE;
    int32_t code = connection->cl->GetEventInfo(event, PS_CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                sizeof(status), &status, NULL);
    return code == PS_CL_SUCCESS ? status : code;
}

typedef struct {
    const ps_connection *connection;
    ps_cl_event event;
    int32_t status;
} event_watch;

static bool event_is_over(void *subject) {
    event_watch *watch = subject;
    ps_saver_hold_back();
    watch->status = ps_event_status(watch->connection, watch->event);
    return watch->status <= PS_CL_COMPLETE;
}

static void wake_on_event(ps_cl_event event, int32_t status, void *context) {
    (void)event, (void)status, (void)context;
    ps_wake_waiters();
}

static bool request_callback(void *subject) {
    event_watch *watch = subject;
    return watch->connection->cl->SetEventCallback(watch->event, PS_CL_COMPLETE, wake_on_event,
                                                   NULL) == PS_CL_SUCCESS;
}

static ps_status flush(ps_connection *connection, ps_error *err) {
    return ps_cl_check(connection->device, "clFlush", connection->cl->Flush(connection->queue.id),
                       err);
}

void ps_queue_note_finished(ps_connection *connection, uint64_t number) {
    if (number > connection->queue.finished)
        connection->queue.finished = number;
    if (connection->queue.finished == connection->queue.queued) {
        ps_programs_release_retired(connection);
        connection->queue.queued += connection->queue.is_shared;
    }
    ps_buffers_return_borrowed(connection);
}

ps_status ps_queue_wait(ps_connection *connection, ps_milestone milestone, ps_error *err) {
    if (milestone.number <= connection->queue.finished)
        return PS_OK;
    const ps_device *device = connection->device;
    PS_TRY(flush(connection, err));
    PS_TRY(ps_cl_check(device, "clRetainEvent", connection->cl->RetainEvent(milestone.event), err));
    event_watch watch = {.connection = ps_connection_retain(connection), .event = milestone.event};
    ps_wait wait = {.is_over = event_is_over,
                    .request_wake = device->is_cpu ? request_callback : NULL,
                    .subject = &watch,
                    .spin_ns = device->is_cpu ? CPU_SPIN_NS : GPU_SPIN_NS};
    ps_status status = ps_wait_for(&wait, err);
    if (status == PS_OK)
        status = ps_cl_check(device, "a queued command", watch.status, err);
    // This returns at once. Unlike a poll, it makes what the commands wrote visible to the host.
    if (status == PS_OK)
        status = ps_cl_check(device, "clWaitForEvents",
                             connection->cl->WaitForEvents(1, &milestone.event), err);
    connection->cl->ReleaseEvent(milestone.event);
    if (status == PS_OK)
        ps_queue_note_finished(connection, milestone.number);
    ps_connection_release(connection);
    return status;
}

static ps_status add_marker(ps_connection *connection, ps_milestone *out, ps_error *err) {
    ps_cl_event event = NULL;
    int32_t code = connection->cl->EnqueueMarkerWithWaitList(connection->queue.id, 0, NULL, &event);
    *out = (ps_milestone){event, connection->queue.queued};
    return ps_cl_check(connection->device, "clEnqueueMarkerWithWaitList", code, err);
}

ps_status ps_queue_drain(ps_connection *connection, ps_error *err) {
    if (connection->queue.finished == connection->queue.queued)
        return PS_OK;
    const ps_cl_api *cl = connection->cl;
    ps_milestone end;
    PS_TRY(add_marker(connection, &end, err));
    ps_status status = ps_queue_wait(connection, end, err);
    cl->ReleaseEvent(end.event);
    return status;
}

ps_cl_event ps_queue_mark_end(ps_connection *connection) {
    ps_milestone end;
    ps_error ignored;
    if (add_marker(connection, &end, &ignored) != PS_OK)
        return NULL;
    connection->cl->Flush(connection->queue.id);
    return end.event;
}

static bool is_marker_due(const ps_queue *queue) {
    return queue->queued - queue->marked >= PS_COMMANDS_PER_MARKER;
}

// Replaces the oldest marker, once that has been reached. Other threads may do so first.
static ps_status renew_marker(ps_connection *connection, ps_error *err) {
    ps_queue *queue = &connection->queue;
    while (connection->is_open && is_marker_due(queue)) {
        ps_milestone *oldest = &queue->markers[queue->next_marker];
        if (oldest->number > queue->finished) {
            PS_TRY(ps_queue_wait(connection, *oldest, err));
            continue;
        }
        ps_milestone newest;
        PS_TRY(add_marker(connection, &newest, err));
        if (oldest->event)
            connection->cl->ReleaseEvent(oldest->event);
        *oldest = newest;
        queue->marked = queue->queued;
        queue->next_marker = (queue->next_marker + 1) % PS_MARKERS_IN_FLIGHT;
    }
    return connection->is_open ? PS_OK : ps_error_shut_down(err);
}

// What is queued in the twin from now on comes after all that is queued so far.
static ps_status chain_twin(ps_connection *connection, ps_error *err) {
    ps_milestone end;
    PS_TRY(add_marker(connection, &end, err));
    ps_status status = flush(connection, err);
    if (status == PS_OK)
        status = ps_cl_check(
            connection->device, "clEnqueueMarkerWithWaitList",
            connection->cl->EnqueueMarkerWithWaitList(connection->queue.twin, 1, &end.event, NULL),
            err);
    connection->cl->ReleaseEvent(end.event);
    return status;
}

static ps_status change_to_twin(ps_connection *connection, ps_error *err) {
    ps_queue *queue = &connection->queue;
    if (!queue->twin)
        PS_TRY(create_queue(connection, !queue->is_timed, &queue->twin, err));
    if (queue->finished != queue->queued)
        PS_TRY(chain_twin(connection, err));
    ps_cl_queue former = queue->id;
    queue->id = queue->twin;
    queue->twin = former;
    queue->is_timed = !queue->is_timed;
    return PS_OK;
}

ps_status ps_queue_share(ps_connection *connection, ps_error *err) {
    ps_queue *queue = &connection->queue;
    if (!queue->is_timed) // It cannot be exchanged later, when a profile opens.
        PS_TRY(change_to_twin(connection, err));
    queue->is_shared = true;
    queue->queued += queue->finished == queue->queued;
    return PS_OK;
}

ps_status ps_queue_make_room(ps_connection *connection, ps_error *err) {
    const ps_queue *queue = &connection->queue;
    if (!connection->is_open || is_marker_due(queue)) {
        ps_status status = renew_marker(ps_connection_retain(connection), err);
        ps_connection_release(connection);
        PS_TRY(status);
    }
    bool is_right_kind = queue->is_timed == ps_is_profiling() || queue->is_shared;
    return is_right_kind ? PS_OK : change_to_twin(connection, err);
}

// A driver may hold commands back until a flush. PoCL never does. With NVIDIA's, a burst of short
// launches is flushed only now and then, so that each does not pay for it.
static bool is_flush_due(ps_connection *connection) {
    ps_platform_vendor vendor = connection->device->platform->vendor;
    if (vendor != PS_VENDOR_NVIDIA)
        return !(vendor == PS_VENDOR_POCL && connection->device->is_cpu);
    int64_t now = ps_now_ns();
    if (now - connection->queue.flushed_ns < BURST_NS)
        return false;
    connection->queue.flushed_ns = now;
    return true;
}

ps_status ps_queue_submit(ps_connection *connection, const char *call, int32_t code,
                          ps_error *err) {
    PS_TRY(ps_cl_check(connection->device, call, code, err));
    connection->queue.queued++;
    ps_saver_hold_back();
    return is_flush_due(connection) ? flush(connection, err) : PS_OK;
}

void ps_queue_note_first_launch(ps_connection *connection, ps_cl_event event) {
    ps_queue *queue = &connection->queue;
    int kept = 0;
    for (int i = 0; i < queue->first_launch_count; i++) {
        if (ps_event_status(connection, queue->first_launches[i]) >= PS_CL_SUBMITTED)
            queue->first_launches[kept++] = queue->first_launches[i];
        else
            connection->cl->ReleaseEvent(queue->first_launches[i]);
    }
    if (kept < PS_MAX_FIRST_LAUNCHES)
        queue->first_launches[kept++] = event;
    else
        connection->cl->ReleaseEvent(event);
    queue->first_launch_count = kept;
}

// PoCL compiles between submitting a launch and running it.
bool ps_queue_is_compiling(const ps_connection *connection) {
    for (int i = 0; i < connection->queue.first_launch_count; i++)
        if (ps_event_status(connection, connection->queue.first_launches[i]) == PS_CL_SUBMITTED)
            return true;
    return false;
}
