// Working beside other libraries that have queues of their own on the device.
//
// Each command on a buffer with an `other_queue` is put after that queue's work so far, and before
// its later work, so nobody waits on the host. The main queue is those libraries' default one,
// which needs no such care.
#ifndef PS_RUNTIME_DEVICE_FOREIGN_H
#define PS_RUNTIME_DEVICE_FOREIGN_H

#include "runtime/device/connection.h"

// Another library's memory, on a device with foreign queues or one that shares the host's.
typedef struct {
    char *address;
    int64_t nbytes; // At least one.
    bool is_read_only;
    void *queue; // The library's current one, PS_EVERY_QUEUE, or NULL.
    void *owner;
    void (*release_owner)(void *);
} ps_foreign_memory;

// On success the caller owns *out. The owner is released as by ps_buffer_borrow, but on a GPU with
// the buffer itself, since its next use of the memory is in order with ours. If its queue is
// recording a graph, this thread's commands go there from now until that ends. Blocks.
ps_status ps_buffer_import(ps_device *device, const ps_foreign_memory *memory, ps_buffer **out,
                           ps_error *err);
// Lends the memory, which stays until the caller releases *out, whatever becomes of the buffer.
// `queue` is the borrower's, or NULL. It gets the contents as they are after what is queued so far.
ps_status ps_buffer_export(ps_buffer *buffer, void *queue, ps_memory **out, ps_error *err);

// Calls `work`, in which another library may queue commands on the buffers, as if they were ours.
// This thread's commands are not being captured. Blocks.
ps_status ps_buffers_let_in(ps_buffer *const *buffers, int count, void (*work)(void *user),
                            void *user, ps_error *err);

bool ps_capture_goes_on(ps_connection *connection);

// Whether this thread's commands are going into another library's graph.
static inline bool ps_is_captured(ps_connection *connection) {
    return connection && connection->queue.capture && ps_capture_goes_on(connection);
}

// The rest is for the queue and transfers.

// Fails if they are, since the caller needs to wait or to use the host's memory.
ps_status ps_refuse_in_capture(ps_connection *connection, ps_error *err);
ps_status ps_capture(ps_connection *connection, const ps_driver_command *command,
                     ps_buffer *const *buffers, int count, ps_error *err);
// Call these before and after a command on the buffers.
ps_status ps_follow_others(ps_connection *connection, ps_buffer *const *buffers, int count,
                           ps_error *err);
ps_status ps_lead_others(ps_connection *connection, ps_buffer *const *buffers, int count,
                         ps_error *err);

#endif
