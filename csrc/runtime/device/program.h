// Building programs, by way of the disk cache, and putting their entry points on a device's queue.
#ifndef PS_RUNTIME_DEVICE_PROGRAM_H
#define PS_RUNTIME_DEVICE_PROGRAM_H

#include "runtime/device/buffer.h"

typedef struct ps_program ps_program;

// On success the caller owns *out. A failure's message has the driver's log. Blocks.
ps_status ps_program_build(ps_device *device, const char *source, const char *options,
                           const char *const *entry_names, int entry_count, ps_program **out,
                           ps_error *err);
// The same without waiting. *out is good only to release. Until then, an equal build joins this
// one.
ps_status ps_program_start(ps_device *device, const char *source, const char *options,
                           const char *const *entry_names, int entry_count, ps_program **out,
                           ps_error *err);
void ps_program_release(ps_program *program);
ps_program *ps_program_retain(ps_program *program);
// False after a shutdown: release it and build again.
bool ps_program_is_live(const ps_program *program);
// The largest work-group that every entry can run with, given the registers that it uses.
int ps_program_group_limit(const ps_program *program);

// An entry's parameters are its buffers and then, unless `value_bytes` is 0, one struct by value.
typedef struct {
    int entry;
    ps_buffer *const *buffers;
    int buffer_count;
    const void *value;
    size_t value_bytes;
    int64_t group_count; // At least 1. The range has one dimension and no offset.
    int group_size;
    bool is_brief;         // It is sure to end within about a millisecond, and needs little stack.
    const ps_bands *bands; // Or NULL.
} ps_dispatch;

// A buffer from before a shutdown is a PS_FREED_ERROR. Blocks if the queue or the device is full.
ps_status ps_program_enqueue(ps_program *program, const ps_dispatch *dispatch, ps_error *err);

// Where the host keeps binaries for later processes. Both block, and only borrow their arguments.
typedef struct {
    // Gives a binary that the caller frees, if the cache has one. *is_on is false if there is no
    // cache, and then nothing is saved.
    ps_status (*load)(ps_bytes key, bool *is_on, ps_bytes *binary, ps_error *err);
    ps_status (*save)(ps_bytes key, ps_bytes binary, ps_error *err);
} ps_disk_cache;

// NULL until the host sets it.
extern const ps_disk_cache *ps_the_disk_cache;

// For exit: waits for the builds whose callers were interrupted, and saves them. Blocks.
ps_status ps_programs_save_abandoned(ps_error *err);

// For this folder.
// Takes the driver's objects from every program of the connection, for a shutdown.
void ps_programs_end(struct ps_connection *connection);
// Call in a forked child.
void ps_programs_forget_builders(void);
// Call when the connection's queue is idle.
void ps_programs_release_retired(struct ps_connection *connection);

#endif
