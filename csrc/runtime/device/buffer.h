// Device memory, counted by reference and recycled through a pool.
//
// The queue is in order, so a buffer may be released while launches that use it are in flight.
#ifndef PS_RUNTIME_DEVICE_BUFFER_H
#define PS_RUNTIME_DEVICE_BUFFER_H

#include "runtime/device/device.h"

typedef struct ps_buffer ps_buffer;

// The contents are undefined. Zero bytes are allowed, and whole 16-byte words are always there.
// On success the caller owns *out. Blocks.
ps_status ps_buffer_create(ps_device *device, int64_t nbytes, ps_buffer **out, ps_error *err);

// The same, counted in the device's memory use as one stream of `stream_bytes`.
ps_status ps_buffer_create_for_stream(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                                      ps_buffer **out, ps_error *err);

// Wraps at least one byte of host memory, on a device that shares it. `release_owner(owner)` is
// called, with the host's lock held, once the buffer is released and no launch can still touch the
// memory; on failure too.
ps_status ps_buffer_borrow(ps_device *device, void *memory, int64_t nbytes, void *owner,
                           void (*release_owner)(void *), ps_buffer **out, ps_error *err);

ps_buffer *ps_buffer_retain(ps_buffer *buffer);
void ps_buffer_release(ps_buffer *buffer); // NULL is allowed.

// Swaps the memory of two live buffers of one device, neither of them borrowed.
void ps_buffer_exchange(ps_buffer *a, ps_buffer *b);

bool ps_buffer_is_live(const ps_buffer *buffer); // False after a shutdown.
ps_device *ps_buffer_device(const ps_buffer *buffer);
// The host address of a borrowed buffer's first byte; 0 for the device's own, which are aligned.
uintptr_t ps_buffer_host_address(const ps_buffer *buffer);

// Both are ordered with launches, and done with the host's memory on return. Both block.
ps_status ps_buffer_write(ps_buffer *buffer, int64_t offset, const void *from, int64_t nbytes,
                          ps_error *err);
ps_status ps_buffer_read(ps_buffer *buffer, int64_t offset, void *to, int64_t nbytes,
                         ps_error *err);
// Queues a fill with a pattern of 1, 2, 4, 8 or 16 bytes, which divides offset and nbytes. Blocks.
ps_status ps_buffer_fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                         int pattern_bytes, ps_error *err);
// Queues a copy between ranges of one device that do not overlap. Blocks.
ps_status ps_buffer_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                         int64_t nbytes, ps_error *err);

#endif
