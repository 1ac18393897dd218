// A connection's in-order queue: bounding it, and waiting for it. Private to the runtime.
//
// Commands are numbered from 1, so one count says which have finished.
#ifndef PS_RUNTIME_DEVICE_QUEUE_H
#define PS_RUNTIME_DEVICE_QUEUE_H

#include <stdbool.h>

#include "base/error.h"
#include "runtime/driver/opencl/api.h"

struct ps_connection;

enum { PS_COMMANDS_PER_MARKER = 64, PS_MARKERS_IN_FLIGHT = 4, PS_MAX_FIRST_LAUNCHES = 64 };

// The end of one command.
typedef struct {
    ps_cl_event event;
    uint64_t number;
} ps_milestone;

typedef struct {
    // A queue that can time its commands makes every wait on NVIDIA's driver slower. So there are
    // two that take turns, as if they were one: `id` is timed only while a profile is open.
    ps_cl_queue id, twin;
    bool is_timed;
    uint64_t queued, finished; // More may have finished than is known.
    uint64_t marked;           // What `queued` was at the latest marker.
    ps_milestone markers[PS_MARKERS_IN_FLIGHT];
    int next_marker;
    bool is_shared; // Another library may queue commands, so one is always taken to be pending.
    uint64_t before_brief,
        last_brief; // The commands after one, up to the other, are brief launches.
    int64_t flushed_ns;
    ps_cl_event first_launches[PS_MAX_FIRST_LAUNCHES]; // The driver may yet compile for these.
    int first_launch_count;
} ps_queue;

ps_status ps_queue_open(struct ps_connection *connection, ps_error *err);
void ps_queue_close(struct ps_connection *connection);

// Keeps queue.id as it is from now on, and allows for commands that another library puts there.
ps_status ps_queue_share(struct ps_connection *connection, ps_error *err);

// Call before each command. On success the connection is open. Blocks while the queue is full.
ps_status ps_queue_make_room(struct ps_connection *connection, ps_error *err);
// Call after each, with what the OpenCL function `call` gave: it numbers the command and starts it.
ps_status ps_queue_submit(struct ps_connection *connection, const char *call, int32_t code,
                          ps_error *err);

// After these the connection may be closed, or gone unless the caller has a reference. They block.
ps_status ps_queue_wait(struct ps_connection *connection, ps_milestone milestone, ps_error *err);
ps_status ps_queue_drain(struct ps_connection *connection, ps_error *err);
// Records that commands up to `number` are over, which may call a borrowed buffer's release_owner.
void ps_queue_note_finished(struct ps_connection *connection, uint64_t number);

// Takes over the event of a launch for which the driver may compile, on a thread of its own.
void ps_queue_note_first_launch(struct ps_connection *connection, ps_cl_event event);
bool ps_queue_is_compiling(const struct ps_connection *connection);
// An event, which the caller owns, for the end of all that is queued; NULL on failure.
ps_cl_event ps_queue_mark_end(struct ps_connection *connection);
// PS_CL_COMPLETE, more before then, or an error code.
int32_t ps_event_status(const struct ps_connection *connection, ps_cl_event event);

#endif
