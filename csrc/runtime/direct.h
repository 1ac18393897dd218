// Brief work that the calling thread does itself, on a CPU whose queue is idle.
//
// Waking the driver's threads and waiting for them costs far more than such work does. It cannot be
// interrupted and keeps the host's lock, so its length must be known beforehand.
#ifndef PS_DIRECT_H
#define PS_DIRECT_H

#include "runtime/program.h"

// Where the buffer starts, if the caller should move `nbytes` of it by itself, at once; else NULL.
char *ps_direct_access(ps_buffer *buffer, int64_t nbytes);

// For a brief dispatch on an open connection. If it cannot be run here, *has_run is false and the
// caller queues it. Blocks, and the connection may then be closed.
ps_status ps_direct_launch(ps_program *program, const ps_dispatch *dispatch, bool *has_run,
                           ps_error *err);

#endif
