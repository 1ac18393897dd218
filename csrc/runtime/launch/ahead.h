// Builds the programs of several launches at once, before the first of them is queued.
#ifndef PS_RUNTIME_LAUNCH_AHEAD_H
#define PS_RUNTIME_LAUNCH_AHEAD_H

#include "runtime/device/program.h"
#include "runtime/launch/launch.h"

enum { PS_MAX_BUILDS_AHEAD = 16 };

// All zeros is empty.
typedef struct {
    ps_program *programs[PS_MAX_BUILDS_AHEAD];
    int count;
} ps_builds;

// Starts what ps_launch_run would build, if there is a processor to spare. Buffers may be NULL. It
// fails only by an interrupt: any other failure is left for the launch itself to meet. Blocks.
ps_status ps_build_ahead(ps_builds *builds, const ps_launch *launch, ps_error *err);
// Call once the launches have been queued, or given up.
void ps_builds_release(ps_builds *builds);

#endif
