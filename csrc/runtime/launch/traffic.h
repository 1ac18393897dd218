// A launch as one activity of a profile.
#ifndef PS_RUNTIME_LAUNCH_TRAFFIC_H
#define PS_RUNTIME_LAUNCH_TRAFFIC_H

#include "runtime/device/profile.h"
#include "runtime/launch/launch.h"

// As ps_activity_begin and ps_activity_end, with the kernel's name and the bytes that it moves.
ps_activity *ps_launch_activity_begin(const ps_launch *launch);
ps_status ps_launch_activity_end(ps_activity *activity, const ps_launch *launch, ps_status status);

#endif
