// A connection's in-order queue: bounding it, and waiting for it. Private to the runtime.
//
// Commands are numbered from 1, so one count says which have finished. A buffer may be released and
// reused while commands still use it, because its next user comes later in this queue. That holds
// for commands in other queues too once they are joined to this one: see ps_queue_join.
#ifndef PS_RUNTIME_DEVICE_QUEUE_H
#define PS_RUNTIME_DEVICE_QUEUE_H

#include "runtime/device/buffer.h"

struct ps_connection;

enum { PS_COMMANDS_PER_MARKER = 72, PS_MARKERS_IN_FLIGHT = 4 };

// The end of one command.
typedef struct {
    ps_event *event;
    uint64_t number;
} ps_milestone;

typedef struct {
    // A queue that can time its commands makes every wait on a GPU slower. So there are two that
    // take turns, as if they were one: `current` is timed only while a profile is open.
    ps_driver_queue *current, *spare;
    bool is_timed;
    bool is_shared; // Another library may queue commands, so one is always taken to be pending.
    uint64_t queued, finished; // More may have finished than is known.
    uint64_t marked;           // What `queued` was at the latest marker.
    ps_milestone markers[PS_MARKERS_IN_FLIGHT];
    int next_marker;
    uint64_t stops; // How often launches have been stopped.
    int64_t flushed_ns;
    void *capture; // Another library's queue, which records one thread's commands for a graph.
    const void *captured_thread;
} ps_queue;

static inline bool ps_queue_is_idle(const ps_queue *queue) {
    return queue->finished == queue->queued;
}

void ps_queue_close(ps_queue *queue);
// Keeps `current` as it is from now on, and allows for commands that another library puts there.
ps_status ps_queue_share(struct ps_connection *connection, ps_error *err);

// Has the driver do a brief command at once, if it can and nothing is pending. Otherwise it
// returns false, and the caller queues the command.
bool ps_queue_run_here(struct ps_connection *connection, const ps_driver_command *command);
// Blocks until there is room for so many commands, which is less than PS_COMMANDS_PER_MARKER.
ps_status ps_queue_reserve(struct ps_connection *connection, uint64_t count, ps_error *err);
// Whether this thread is between ps_device_begin_batch and its end.
bool ps_queue_is_batching(const struct ps_connection *connection);
// Call before each command. On success the connection is open. Blocks while the queue is full.
ps_status ps_queue_make_room(struct ps_connection *connection, ps_error *err);
// Queues a command, numbers it, makes it the last of each of `buffers`, and starts it. If
// `queued` has grown, the caller owns *event, even on failure. `event` may be NULL.
ps_status ps_queue_submit(struct ps_connection *connection, const ps_driver_command *command,
                          ps_buffer *const *buffers, int buffer_count, ps_event **event,
                          ps_error *err);
// Puts all later commands after `event`, which ends another queue's use of `buffer`. That queue has
// been flushed. Unless it only read data that nobody wants, call this before releasing the buffer.
// On failure the caller must wait for that queue itself.
ps_status ps_queue_join(struct ps_connection *connection, ps_event *event, ps_buffer *buffer,
                        ps_error *err);
// Marks the end of all that is queued, and flushes. The caller owns the event, which is NULL on
// failure.
ps_milestone ps_queue_mark_end(struct ps_connection *connection);

// The sum of every queue's `stops`, past shutdowns too.
extern uint64_t ps_stop_count;
// Has the driver stop the running launch and drop the queued ones. What they write is lost.
void ps_queue_stop(struct ps_connection *connection);
// Fails if that has happened since the count of stops was `seen`.
ps_status ps_queue_check_stops(const struct ps_connection *connection, uint64_t seen,
                               ps_error *err);
// ps_event_wait, which an interrupt ends with a stop. It fails after another thread's stop too.
ps_status ps_queue_await(struct ps_connection *connection, ps_event *event, int64_t spin_ns,
                         ps_error *err);

// These wait in that way, and block. Afterwards the connection may be closed, or gone unless the
// caller has a reference.
ps_status ps_queue_wait(struct ps_connection *connection, ps_milestone milestone, ps_error *err);
ps_status ps_queue_drain(struct ps_connection *connection, ps_error *err);
// Records that commands up to `number` are over, which may call a borrowed buffer's release_owner.
void ps_queue_note_finished(struct ps_connection *connection, uint64_t number);

// Whether its command is done or has failed. It needs no lock.
bool ps_event_is_over(ps_event *event);
// For an event of a queue that has been flushed. It polls for `spin_ns` before it first sleeps, and
// fails if the command did. Blocks.
ps_status ps_event_wait(ps_event *event, int64_t spin_ns, ps_error *err);

#endif
