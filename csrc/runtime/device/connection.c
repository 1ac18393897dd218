// Opening a device, shutting it down, and leaving it at exit.
#include "runtime/device/connection.h"

#include <stdlib.h>

#include "base/host.h"
#include "base/system/process.h"
#include "base/system/signals.h"
#include "base/threads/driver_thread.h"
#include "base/threads/wait.h"
#include "runtime/device/program.h"

// Those that are open, and those whose shutdown has not yet seen their work end.
static ps_connection *connections;

static void note_fork(void) {
    ps_fork_count++;
    ps_reset_waits();
    ps_programs_forget_builders();
    for (ps_connection **link = &connections; *link;)
        if (ps_is_orphaned((*link)->device->info)) {
            *link = (*link)->next;
        } else {
            ps_queue_stop(*link);
            link = &(*link)->next;
        }
}

void ps_watch_for_forks(void) {
    ps_after_fork(note_fork);
}

ps_status ps_prepare_to_fork(ps_error *err) {
    ps_device_list all = ps_devices_known();
    for (int i = 0; i < all.count; i++)
        if (all.items[i].info->table->survives_forks)
            PS_TRY(ps_device_wait(&all.items[i], err));
    return PS_OK;
}

ps_status ps_error_forked(const char *parent, ps_error *err) {
    return ps_error_set(err, PS_DEVICE_ERROR,
                        "this process was forked from one %s; start workers with spawn instead, as "
                        "in multiprocessing.get_context('spawn')",
                        parent);
}

ps_status ps_check_process(const ps_device *device, ps_error *err) {
    return ps_is_orphaned(device->info)
               ? ps_error_forked("that had started the OpenCL drivers, which do not survive a fork "
                                 "as ps.device(\"native\") does",
                                 err)
               : PS_OK;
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
    if (--connection->references > 0 || ps_is_orphaned(connection->device->info))
        return;
    ps_staging_close(&connection->staging);
    ps_queue_close(&connection->queue);
    ps_release(connection->context);
    free(connection);
}

typedef struct {
    ps_connection *connection;
    ps_status status;
    ps_error *err;
} opening;

static ps_status open_parts(ps_connection *connection, ps_error *err) {
    const ps_driver *driver = connection->driver;
    PS_TRY(driver->open(connection->device->info, &connection->context, err));
    PS_TRY(
        driver->create_queue(connection->context, PS_QUEUE_MAIN, &connection->queue.current, err));
    return ps_staging_open(connection, err);
}

static void run_opening(void *context) {
    opening *task = context;
    task->status = open_parts(task->connection, task->err);
}

static ps_status open_connection(ps_device *device, ps_error *err) {
    ps_connection *connection = calloc(1, sizeof(*connection));
    if (!connection)
        return ps_error_no_host_memory(err);
    connection->references = 1;
    connection->device = device;
    connection->driver = device->info->table;
    opening task = {.connection = connection, .err = err};
    ps_run_keeping_signal_handlers(run_opening, &task);
    if (task.status != PS_OK) {
        ps_connection_release(connection);
        return task.status;
    }
    connection->is_open = true;
    connection->next = connections;
    device->connection = connections = connection;
    return PS_OK;
}

ps_status ps_connect(ps_device *device, ps_connection **out, ps_error *err) {
    PS_TRY(ps_check_process(device, err));
    if (!device->connection)
        PS_TRY(open_connection(device, err));
    *out = device->connection;
    return PS_OK;
}

ps_status ps_connection_allocate(ps_connection *connection, int64_t nbytes, void *host,
                                 ps_memory **out, ps_error *err) {
    PS_TRY(connection->driver->allocate(connection->queue.current, nbytes, host, out, err));
    connection->queue.queued += connection->device->info->allocates_in_queue;
    return PS_OK;
}

ps_status ps_device_wait(ps_device *device, ps_error *err) {
    PS_TRY(ps_check_process(device, err));
    // A launch from before an unfinished shutdown may still be writing to borrowed memory.
    for (ps_connection *connection = connections; connection; connection = connection->next)
        if (connection->device == device && (connection->is_open || !device->connection))
            return ps_queue_drain(connection, err);
    return PS_OK;
}

static void close_connection(ps_connection *connection) {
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
    connection->driver->finish(connection->queue.current);
    ps_the_host.relock(token);
    return PS_OK;
}

ps_status ps_runtime_shutdown(ps_error *err) {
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
static const int64_t exit_work_ns = 250000000, exit_compiler_ns = 20000000000,
                     exit_poll_ns = 500000;

// A driver that fails to say how far it is may be compiling all the same.
static bool is_known_done(const ps_connection *connection, ps_event *end) {
    ps_error ignored;
    bool is_done = false;
    return end && connection->driver->poll(end, &is_done, &ignored) == PS_OK && is_done;
}

static bool has_time_left(const ps_connection *connection, int64_t began) {
    int64_t work_ns = connection->is_given_up ? 0 : exit_work_ns;
    bool is_compiling = connection->driver->is_compiling(connection->context);
    return ps_now_ns() - began < (is_compiling ? exit_compiler_ns : work_ns);
}

bool ps_finishes_in_time(ps_connection *connection, int64_t began) {
    ps_event *end = ps_queue_mark_end(connection).event;
    while (!is_known_done(connection, end) && has_time_left(connection, began))
        ps_sleep_ns(exit_poll_ns);
    connection->is_given_up = !is_known_done(connection, end);
    ps_release(end);
    return !connection->is_given_up;
}

static bool finish_work(void) {
    int64_t began = ps_now_ns();
    bool has_finished = true;
    for (ps_connection *connection = connections; connection; connection = connection->next)
        if (!ps_queue_is_idle(&connection->queue))
            has_finished &= ps_finishes_in_time(connection, began);
    return has_finished;
}

void ps_await_driver_threads(void) {
    static int64_t waited_ns;
    for (; !ps_fork_count && ps_driver_threads_are_running() && waited_ns < exit_compiler_ns;
         waited_ns += exit_poll_ns)
        ps_sleep_ns(exit_poll_ns);
}

void ps_runtime_prepare_exit(void) {
    bool has_finished = finish_work();
    ps_await_driver_threads();
    if (!has_finished || ps_fork_count)
        ps_exit_limit_wait();
}
