// A loop calls a kernel again and again on streams that are laid out alike. Checking and planning
// would come to the same end each time, so such a call replays the launch of the one before it.
// In a fused function it is only spared the checks, since its launch is held.
#ifndef PS_PYTHON_CALL_PRECEDENT_H
#define PS_PYTHON_CALL_PRECEDENT_H

#include "python/call/call.h"
#include "runtime/launch/replay.h"

enum { PS_PRECEDENT_RANK = 4, PS_PRECEDENT_PARAMETERS = 16 };

// All that checks and plans can see of a stream.
typedef struct {
    int type_number, rank;
    int first_sharer; // The first parameter with the same buffer.
    bool is_aliased;
    int64_t offset, shape[PS_PRECEDENT_RANK], strides[PS_PRECEDENT_RANK];
} ps_stream_form;

typedef struct {
    ps_device *device; // NULL while there is no precedent.
    ps_replay replay;
    ps_kernel *kernel; // As it was fitted to that launch.
    ps_stream_form forms[PS_PRECEDENT_PARAMETERS];
    int rank; // And the extents, of its domain.
    int64_t shape[PS_PRECEDENT_RANK];
    int64_t held_layout;           // See ps_submission.
    bool is_followed, is_replayed; // By the call in progress.
} ps_precedent;

// For a call whose arguments have been matched. Returns 1 if it is then ready to launch, 0 if it
// must be checked and placed, or -1.
int ps_call_follow_precedent(ps_call *call);
// For a call that has been placed. If it is of the kind, its launch becomes the precedent.
void ps_call_set_precedent(ps_call *call);

#endif
