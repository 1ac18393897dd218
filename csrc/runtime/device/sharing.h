// Memory and queues that other libraries use too, with no copy.
#ifndef PS_RUNTIME_DEVICE_SHARING_H
#define PS_RUNTIME_DEVICE_SHARING_H

#include "runtime/device/buffer.h"

// The back end's native handles.
typedef struct {
    void *platform, *device, *context, *queue;
} ps_device_handles;

// The handles last until a shutdown. From now on, waits allow for commands that others queue.
ps_status ps_device_share(ps_device *device, ps_device_handles *out, ps_error *err);
// The handle lasts as long as the buffer. Whoever retains it is safe: the pool will not reuse it.
// Blocks.
ps_status ps_buffer_share(ps_buffer *buffer, void **out, ps_error *err);

// From now on another library may use its memory, and the pool will not reuse it.
void ps_buffer_mark_shared(ps_buffer *buffer);

// Part of a buffer.
typedef struct {
    ps_buffer *buffer;
    int64_t offset, nbytes;
} ps_region;

// Takes in memory of the device's context by its native handle. On success the caller owns
// out->buffer. `owner` is released as by ps_buffer_borrow.
ps_status ps_region_adopt(ps_device *device, void *handle, void *owner,
                          void (*release_owner)(void *), ps_region *out, ps_error *err);

// A buffer's bytes in the host's memory, which stay there, whatever becomes of the buffer and its
// device, until the loan ends.
typedef struct ps_loan {
    ps_memory *memory; // It has an address.
    const ps_device *device;
    struct ps_loan *older, **link;
} ps_loan;

// Sets *out to NULL if the host cannot reach the buffer. Blocks.
ps_status ps_loan_begin(ps_buffer *buffer, ps_loan **out, ps_error *err);
void ps_loan_end(ps_loan *loan);
// Call after queueing work on a buffer, which may be NULL. It waits for the device if the buffer is
// on loan or imported from the host, since the other library knows nothing of the queue. Blocks.
ps_status ps_loan_catch_up(const ps_buffer *buffer, ps_error *err);

// The address of the buffer's first byte, if another library can reach it there; otherwise 0.
// It may be NULL.
int64_t ps_buffer_shared_address(const ps_buffer *buffer);
// Whether they are one buffer, or both lie at addresses for other libraries to reach. Sets
// *shift to what turns an offset in `b` into one in `a`. Either may be NULL.
bool ps_buffers_may_meet(const ps_buffer *a, const ps_buffer *b, int64_t *shift);

// Whether any host address from `begin` to before `end` also belongs to a stream of the device.
bool ps_device_holds_addresses(const ps_device *device, int64_t begin, int64_t end);

#endif
