// Brief work that the calling thread does itself, on a CPU whose queue is idle.
//
// Waking the driver's threads and waiting for them costs far more than such work does. It cannot be
// interrupted and keeps the host's lock, so its length must be known beforehand.
#ifndef PS_RUNTIME_DEVICE_DIRECT_H
#define PS_RUNTIME_DEVICE_DIRECT_H

#include "runtime/device/program.h"
#include "runtime/device/transfer.h"

// Each takes ranges that have been checked, and returns false if the caller must queue the work.
bool ps_direct_transfer(const ps_transfer *move);
bool ps_direct_fill(ps_buffer *buffer, int64_t offset, int64_t nbytes, const void *pattern,
                    int pattern_bytes);
bool ps_direct_copy(ps_buffer *to, int64_t to_offset, ps_buffer *from, int64_t from_offset,
                    int64_t nbytes);

// For a brief dispatch on an open connection. If it cannot be run here, *has_run is false and the
// caller queues it. Blocks, and the connection may then be closed.
ps_status ps_direct_launch(ps_program *program, const ps_dispatch *dispatch, bool *has_run,
                           ps_error *err);

#endif
