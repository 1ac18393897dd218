// What a buffer is made of, and the pool of idle ones. Private to the runtime.
#ifndef PS_RUNTIME_DEVICE_POOL_H
#define PS_RUNTIME_DEVICE_POOL_H

#include "runtime/device/buffer.h"
#include "runtime/device/taint.h"

struct ps_connection;

// Each buffer is in one list by its state. An idle one is also in the list of its size class, and a
// shared one, which is never idle, in the list of those.
typedef enum { PS_BY_STATE, PS_BY_SIZE, PS_BY_SHARING = PS_BY_SIZE } ps_buffer_chain;

struct ps_buffer {
    int references;
    ps_device *device;
    struct ps_connection *connection; // NULL after a shutdown, unless the buffer is borrowed.
    ps_memory *memory;                // NULL after a shutdown.
    uint64_t last_command;
    int64_t capacity;
    int64_t stream_bytes;   // -1 unless it counts as a stream.
    bool is_shared;         // Another library can reach its memory, which is therefore not reused.
    bool has_shared_handle; // So it stays shared, even with no loan.
    bool is_imported, is_read_only; // By ps_buffer_import.
    void *other_queue; // Where that library uses it, if commands must keep in order with that.

    ps_taint taint;
    struct ps_write *writes; // Belongs to writes.c.

    void *host_memory, *owner; // Of a borrowed buffer, which holds a reference to its connection.
    void (*release_owner)(void *);

    struct {
        ps_buffer *newer, *older;
    } links[2];
};

typedef struct {
    ps_buffer *newest, *oldest;
} ps_buffer_list;

enum { PS_SIZE_CLASSES = 512 };

typedef struct {
    ps_buffer_list in_use, idle, shared;
    ps_buffer_list returning; // Borrowed and released, but perhaps still used by a command.
    ps_buffer_list idle_by_size[PS_SIZE_CLASSES];
    int idle_count;
} ps_pool;

void ps_buffer_list_add(ps_buffer_list *list, ps_buffer_chain chain, ps_buffer *buffer);
void ps_buffer_list_remove(ps_buffer_list *list, ps_buffer_chain chain, ps_buffer *buffer);

// The largest size in the class of `nbytes`: at most an eighth more, or 256.
int64_t ps_pool_round_up(int64_t nbytes);
// An idle buffer of that class that is large enough, or NULL.
ps_buffer *ps_pool_take(struct ps_connection *connection, int64_t nbytes);
// Keeps the buffer for reuse, or destroys it.
void ps_pool_put(struct ps_connection *connection, ps_buffer *buffer);
// Destroys the buffers that have been idle longest, until at most `nbytes` are left.
void ps_pool_shrink(struct ps_connection *connection, int64_t nbytes);

// Makes a borrowed buffer of another library's memory, and takes over a reference to that on
// success. `model` has the connection, memory, capacity, host address if any, and owner.
ps_status ps_buffer_adopt(const ps_buffer *model, ps_buffer **out, ps_error *err);
// Fails after a shutdown or a fork.
ps_status ps_buffer_check(const ps_buffer *buffer, ps_error *err);
// Gives back to their owners the borrowed buffers whose commands have finished.
void ps_buffers_return_borrowed(struct ps_connection *connection);
// Takes the memory from every buffer, for a shutdown.
void ps_buffers_end(struct ps_connection *connection);

#endif
