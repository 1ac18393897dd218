// OpenCL programs, and putting their entry points on a device's queue.
#ifndef PS_RUNTIME_DEVICE_PROGRAM_H
#define PS_RUNTIME_DEVICE_PROGRAM_H

#include "runtime/device/buffer.h"

enum { PS_MAX_ENTRIES = 4 };

typedef struct ps_program ps_program;

// On success the caller owns *out. A failure's message has the driver's log. Blocks.
ps_status ps_program_build(ps_device *device, const char *source, const char *options,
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
    bool is_brief; // It is sure to end within microseconds, and needs little stack.
} ps_dispatch;

// Blocks only if the queue or the device is full.
// A buffer from before a shutdown is a PS_FREED_ERROR.
ps_status ps_program_enqueue(ps_program *program, const ps_dispatch *dispatch, ps_error *err);

#endif
