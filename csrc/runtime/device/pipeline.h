// For a caller that keeps several pieces of work in a device's queue, and waits for each in turn.
// Meanwhile, transfers for the others run beside the launches.
#ifndef PS_RUNTIME_DEVICE_PIPELINE_H
#define PS_RUNTIME_DEVICE_PIPELINE_H

#include "runtime/device/device.h"
#include "runtime/device/queue.h"

typedef struct {
    struct ps_connection *connection;
    uint64_t stops; // Its queue's count, when it opened.
} ps_pipeline;

// *pipeline starts zeroed, and may be closed whether or not this succeeds.
ps_status ps_pipeline_open(ps_pipeline *pipeline, ps_device *device, ps_error *err);
void ps_pipeline_close(ps_pipeline *pipeline);

// Marks the end of all that is queued. *mark starts zeroed, and must be forgotten.
ps_status ps_pipeline_mark(ps_pipeline *pipeline, ps_milestone *mark, ps_error *err);
// Blocks.
ps_status ps_pipeline_wait(ps_pipeline *pipeline, ps_milestone mark, ps_error *err);
void ps_pipeline_forget(ps_milestone *mark);
// Waits for all that is queued, or for about `patience_ns` if that is sooner. Blocks.
ps_status ps_pipeline_rest(ps_pipeline *pipeline, int64_t patience_ns, bool *has_ended,
                           ps_error *err);

// For tests: a device that shares the host's memory then moves data as a discrete GPU does.
void ps_stage_on_every_device(bool is_on);

#endif
