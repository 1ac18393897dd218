// Pinned host memory, through which transfers pass. Private to the runtime.
#ifndef PS_RUNTIME_DEVICE_TRANSFER_H
#define PS_RUNTIME_DEVICE_TRANSFER_H

#include "runtime/device/buffer.h"
#include "runtime/device/queue.h"

enum { PS_STAGING_SLOTS = 16, PS_STAGING_SLOT_BYTES = 1 << 16, PS_RING_SLOTS = 4 };

typedef struct {
    char *memory;
    ps_milestone last_use; // Its number is 0 if it was in a side queue.
    bool is_taken;         // By a call that is waiting.
} ps_staging_slot;

// For large transfers in one direction. Each part is made at its first use.
typedef struct {
    ps_driver_queue *side_queue;
    ps_memory *pinned[PS_RING_SLOTS];
    ps_staging_slot slots[PS_RING_SLOTS];
    int next_slot;
    bool is_taken;
} ps_ring;

typedef struct {
    ps_memory *pinned;
    ps_staging_slot slots[PS_STAGING_SLOTS];
    int next_slot;
    ps_ring up, down;
    int pipelines; // While there are any, a transfer may overtake launches that do not concern it.
} ps_staging;

typedef struct {
    ps_buffer *buffer;
    int64_t offset, nbytes;
    char *host;
    bool is_read;
} ps_transfer;

// transfer.c
ps_status ps_staging_open(struct ps_connection *connection, ps_error *err);
void ps_staging_close(ps_staging *staging);
// Queues a transfer whose `host` is the slot's memory, which becomes the slot's last use. With no
// `side_queue` it goes in the connection's own. Blocks while that is full.
ps_status ps_slot_enqueue(struct ps_connection *connection, ps_driver_queue *side_queue,
                          ps_staging_slot *slot, ps_transfer move, ps_error *err);
// Waits for that. Blocks.
ps_status ps_slot_wait(struct ps_connection *connection, const ps_staging_slot *slot,
                       ps_error *err);

// Queues a read of the buffer's first bytes into a slot, which the caller finishes or marks as not
// taken before any shutdown. *slot is NULL if there is none to spare. Blocks.
ps_status ps_buffer_start_read(ps_buffer *buffer, int64_t nbytes, ps_staging_slot **slot,
                               ps_error *err);
// Waits for those bytes, and gives the slot back. Blocks.
ps_status ps_buffer_finish_read(ps_buffer *buffer, ps_staging_slot *slot, void *to, int64_t nbytes,
                                ps_error *err);

// transfer_ring.c
// *out is NULL if the transfer should go another way. Blocks.
ps_status ps_ring_take(struct ps_connection *connection, const ps_transfer *move, ps_ring **out,
                       ps_error *err);
// Runs the transfer, and gives the ring back. Blocks.
ps_status ps_ring_move(struct ps_connection *connection, ps_ring *ring, const ps_transfer *move,
                       ps_error *err);
void ps_ring_close(ps_ring *ring);

#endif
