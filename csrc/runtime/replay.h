// A map's one dispatch, kept so that it can be queued again with other buffers and constants.
#ifndef PS_REPLAY_H
#define PS_REPLAY_H

#include "compiler/opencl/variant.h"
#include "runtime/launch.h"
#include "runtime/program.h"

enum { PS_REPLAY_PARAMETERS = 16, PS_REPLAY_VALUE_BYTES = 256 };

// It owns nothing, and can be used as long as its kernel lasts.
typedef struct ps_replay {
    int dispatch_count; // Zero it before the launch that is to fill it.
    const struct ps_built_variant *built;
    ps_target target;
    ps_dispatch dispatch;
    char value[PS_REPLAY_VALUE_BYTES];
} ps_replay;

// In launch_dispatch.c: copies a constant's bytes to its slot in the struct of arguments.
void ps_fill_value_slot(const ps_launch *launch, const ps_slot *slot, char *bytes);

// For launch_dispatch.c. `built` is NULL for a dispatch that takes more than the launch's
// arguments.
void ps_replay_note(ps_replay *replay, const struct ps_built_variant *built,
                    const ps_dispatch *dispatch);

bool ps_replay_is_ready(const ps_replay *replay, const ps_device *device);
// Queues launch->replay with the launch's buffers and constants. All else about its arguments must
// be as it was, including which of them share a buffer. Blocks.
ps_status ps_replay_run(const ps_launch *launch, ps_error *err);

#endif
