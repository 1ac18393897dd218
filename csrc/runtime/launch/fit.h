// Chooses the form of a kernel that suits a launch's arguments, domain and device.
#ifndef PS_RUNTIME_LAUNCH_FIT_H
#define PS_RUNTIME_LAUNCH_FIT_H

#include "runtime/launch/launch.h"

// May replace launch->kernel with one derived from it. Every launch of a user's kernel passes here.
// With no arguments, it goes by the device alone.
ps_status ps_launch_fit(ps_launch *launch, ps_error *err);

#endif
