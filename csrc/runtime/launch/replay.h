// The dispatches of a map or a fold, kept so that they can be queued again without a plan.
#ifndef PS_RUNTIME_LAUNCH_REPLAY_H
#define PS_RUNTIME_LAUNCH_REPLAY_H

#include "compiler/schedule/variant.h"
#include "runtime/device/program.h"
#include "runtime/launch/launch.h"

enum { PS_REPLAY_PASSES = 3, PS_REPLAY_VALUE_BYTES = 256 };

typedef struct {
    ps_dispatch dispatch;
    char value[PS_REPLAY_VALUE_BYTES]; // Its offsets count from those of the planes.
} ps_replay_pass;

// It owns nothing, and can be used as long as its kernel lasts.
typedef struct ps_replay {
    const struct ps_built_variant *built; // NULL if there is nothing to replay.
    ps_target target;
    int64_t partial_bytes; // Of a fold's scratch memory.
    int pass_count;
    ps_replay_pass passes[PS_REPLAY_PASSES];
} ps_replay;

bool ps_replay_is_ready(const ps_replay *replay, const ps_device *device);
// Queues launch->replay with the launch's buffers, constants and offsets. All else about its
// arguments must be as it was, including their alignment and how they overlap. Blocks.
ps_status ps_replay_run(const ps_launch *launch, ps_error *err);

#endif
