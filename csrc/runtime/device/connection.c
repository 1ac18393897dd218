#include "runtime/device/connection.h"

#include <stdlib.h>

#include "base/exit_limit.h"
#include "base/host.h"
#include "base/signals.h"
#include "base/wait.h"
#include "runtime/device/saver.h"
#include "runtime/graph/graph.h"
#include "runtime/launch/faults/faults.h"

bool ps_is_forked;

// Those that are open, and those whose shutdown has not yet seen their work end.
static ps_connection *connections;

ps_status ps_check_process(ps_error *err) {
    if (!ps_is_forked)
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "this process was forked from one that had started the OpenCL drivers, "
                        "which do not survive a fork; start workers with spawn instead, as in "
                        "multiprocessing.get_context('spawn')");
}

ps_status ps_cl_failure(const ps_device *device, const char *call, int32_t code, ps_error *err) {
    bool is_memory =
        code == PS_CL_MEM_OBJECT_ALLOCATION_FAILURE || code == PS_CL_OUT_OF_HOST_MEMORY;
    return ps_error_set(err, is_memory ? PS_MEMORY_ERROR : PS_DEVICE_ERROR,
                        "the driver of %s failed: %s gave %s (%d). If the device stays unusable, "
                        "pystream.shutdown() starts it afresh",
                        device->name, call, ps_cl_error_name(code), code);
}

ps_status ps_error_shut_down(ps_error *err) {
    return ps_error_set(
        err, PS_FREED_ERROR,
        "pystream.shutdown() has freed what this call uses; make the streams again");
}

ps_connection *ps_connection_retain(ps_connection *connection) {
    connection->references++;
    return connection;
}

void ps_connection_release(ps_connection *connection) {
    if (--connection->references > 0 || ps_is_forked)
        return;
    ps_staging_close(connection);
    ps_queue_close(connection);
    if (connection->context)
        connection->cl->ReleaseContext(connection->context);
    free(connection);
}

typedef struct {
    ps_connection *connection;
    ps_status status;
    ps_error *err;
} opening;

static ps_status open_parts(ps_connection *connection, ps_error *err) {
    const ps_device *device = connection->device;
    intptr_t properties[] = {PS_CL_CONTEXT_PLATFORM, (intptr_t)device->platform->id, 0};
    int32_t code;
    connection->context =
        connection->cl->CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    PS_TRY(ps_cl_check(device, "clCreateContext", code, err));
    PS_TRY(ps_queue_open(connection, err));
    return ps_staging_open(connection, err);
}

static void run_opening(void *context) {
    opening *task = context;
    task->status = open_parts(task->connection, task->err);
}

ps_status ps_connect(ps_device *device, ps_connection **out, ps_error *err) {
    PS_TRY(ps_check_process(err));
    if (!device->connection) {
        ps_connection *connection = calloc(1, sizeof(*connection));
        if (!connection)
            return ps_error_no_host_memory(err);
        connection->references = 1;
        connection->device = device;
        connection->cl = &device->platform->cl;
        opening task = {.connection = connection, .err = err};
        ps_run_keeping_signal_handlers(run_opening, &task);
        if (task.status != PS_OK) {
            ps_connection_release(connection);
            return task.status;
        }
        connection->is_open = true;
        connection->next = connections;
        device->connection = connections = connection;
    }
    *out = device->connection;
    return PS_OK;
}

ps_status ps_device_wait(ps_device *device, ps_error *err) {
    PS_TRY(ps_check_process(err));
    // A launch from before an unfinished shutdown may still be writing to borrowed memory.
    for (ps_connection *connection = connections; connection; connection = connection->next)
        if (connection->device == device && (connection->is_open || !device->connection))
            return ps_queue_drain(connection, err);
    return PS_OK;
}

ps_status ps_device_sync(ps_device *device, ps_error *err) {
    PS_TRY(ps_graph_flush("the host waits for the device", err));
    PS_TRY(ps_check_process(err));
    return ps_faults_sync(device, err);
}

static void close_connection(ps_connection *connection) {
    ps_faults_discard();
    connection->is_open = false;
    connection->device->connection = NULL;
    ps_buffers_end(connection);
    ps_programs_end(connection);
}

static void forget_connection(ps_connection *connection) {
    for (ps_connection **link = &connections; *link; link = &(*link)->next)
        if (*link == connection) {
            *link = connection->next;
            connection->references--;
            return;
        }
}

static ps_connection *first_closed_connection(void) {
    ps_connection *connection = connections;
    while (connection && connection->is_open)
        connection = connection->next;
    return connection;
}

// Shutting down is the remedy for a driver's failure, so it does not fail with one. But that may
// have spoilt only the wait, and borrowed memory must outlast the commands that use it.
static ps_status outlast_commands(ps_connection *connection, ps_error *err) {
    ps_status status = ps_queue_drain(connection, err);
    if (status == PS_OK || status == PS_INTERRUPTED)
        return status;
    void *token = ps_the_host.unlock();
    connection->cl->Finish(connection->queue.id);
    ps_the_host.relock(token);
    return PS_OK;
}

ps_status ps_runtime_shutdown(ps_error *err) {
    if (ps_is_forked)
        return PS_OK;
    for (ps_connection *connection = connections; connection; connection = connection->next)
        if (connection->is_open)
            close_connection(connection);
    for (ps_connection *connection; (connection = first_closed_connection());) {
        ps_connection_retain(connection);
        bool is_interrupted = outlast_commands(connection, err) == PS_INTERRUPTED;
        if (!is_interrupted) {
            forget_connection(connection);
            ps_queue_note_finished(connection, connection->queue.queued);
        }
        ps_connection_release(connection);
        if (is_interrupted)
            return PS_INTERRUPTED;
    }
    return PS_OK;
}

// A driver's compiler crashes if exit() destroys its globals under it, whereas a running kernel
// does no harm, and may never end. So work gets a moment to finish, and a compiler gets longer.
// Then the disk cache gets a moment, unless the work has been given up.
void ps_runtime_prepare_exit(void) {
    const int64_t work_ns = 250000000, compiler_ns = 20000000000, poll_ns = 500000;
    if (ps_is_forked) {
        ps_exit_limit_wait();
        return;
    }
    int64_t began = ps_now_ns();
    bool is_given_up = false;
    for (ps_connection *connection = connections; connection; connection = connection->next) {
        if (connection->queue.finished == connection->queue.queued)
            continue;
        // A driver that fails to say how far it is may be compiling all the same.
        ps_cl_event end = ps_queue_mark_end(connection);
        while (!(end && ps_event_status(connection, end) == PS_CL_COMPLETE) &&
               ps_now_ns() - began < (ps_queue_is_compiling(connection) ? compiler_ns : work_ns))
            ps_sleep_ns(poll_ns);
        if (!end || ps_event_status(connection, end) != PS_CL_COMPLETE)
            is_given_up = true;
    }
    while (ps_programs_are_building() && ps_now_ns() - began < compiler_ns)
        ps_sleep_ns(poll_ns);
    ps_saver_finish(!is_given_up);
    if (is_given_up)
        ps_exit_limit_wait();
}
