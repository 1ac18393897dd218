// A launch's part in keeping track of what a stop leaves half written: see runtime/device/writes.h.
#ifndef PS_RUNTIME_LAUNCH_FAULTS_STOPS_H
#define PS_RUNTIME_LAUNCH_FAULTS_STOPS_H

#include "runtime/launch/launch.h"

// How far the device's queue was when a launch began.
typedef struct {
    uint64_t queued, stops;
} ps_queue_state;

// Fails if the launch would read what is lost. Blocks while the queue is full.
ps_status ps_stops_before_launch(const ps_launch *launch, const ps_kernel_signature *signature,
                                 ps_queue_state *before, ps_error *err);
// Notes what it writes. `status` is that of queueing its passes, and is returned if it is a
// failure.
ps_status ps_stops_after_launch(const ps_launch *launch, const ps_kernel_signature *signature,
                                ps_queue_state before, ps_status status, ps_error *err);

#endif
