// Holding launches back, so that they can be merged.
//
// While a thread records, its launches wait in one list that all threads share, and its new streams
// are only promised memory. A flush drops the launches that nobody needs, groups the rest, and runs
// each group as one kernel. Whatever else touches a buffer of a held launch flushes first, from any
// thread, so holding never changes a result.
#ifndef PS_RUNTIME_GRAPH_FUSION_H
#define PS_RUNTIME_GRAPH_FUSION_H

#include "runtime/launch/launch.h"

// How a launch is run. All zeros is ps_launch_run, at any time.
typedef struct {
    bool is_scan;
    int scan_axis;
    ps_vout_allocator *allocate; // With `user`, for a kernel that pushes.
    void *user;
    // A quicker way than its kernel, for when it merges with nothing; or NULL.
    ps_status (*run_alone)(const ps_launch *launch, ps_error *err);
} ps_submission;

// Runs a launch, or while this thread records, checks it and holds a copy. One that pushes or has
// its own watch is always queued on return. Blocks.
ps_status ps_fusion_submit(const ps_launch *launch, const ps_submission *how, ps_error *err);
// Readies the buffers of a launch that the caller will run by itself. Blocks.
ps_status ps_fusion_settle(const ps_launch *launch, ps_error *err);

// Queues the held launches that use a buffer, and gives it its memory. Blocks.
ps_status ps_fusion_settle_buffer(ps_buffer *buffer, ps_error *err);

// These nest, for each thread. The outermost end flushes, and keeps its promises. It blocks.
void ps_fusion_begin(void);
ps_status ps_fusion_end(ps_error *err);
// After an interrupt: what is held stays so, until something needs it.
void ps_fusion_end_without_flush(void);
bool ps_fusion_is_recording(void);
// Between these the thread does not record. The second takes what the first returned.
int ps_fusion_pause(void);
void ps_fusion_resume(int paused);

// Queues everything that is held. `cause` completes "a flush, because ...". Blocks.
ps_status ps_fusion_flush(const char *cause, ps_error *err);
// The same, but only if this thread holds a launch that can fault.
ps_status ps_fusion_flush_faults(ps_error *err);

// Like ps_buffer_create_for_stream, but the buffer gets its memory only if that proves necessary.
ps_status ps_buffer_promise(ps_device *device, int64_t nbytes, int64_t stream_bytes,
                            ps_buffer **out, ps_error *err);
// Says that a promised buffer is likely to be released soon after the next flush. That flush then
// does without storing it, and keeps hold of the launches that could fill it after all.
void ps_buffer_expect_release(ps_buffer *buffer);

// Says that a buffer exists only for the sake of merging, so the plain calls would have done
// without.
void ps_buffer_mark_extra(ps_buffer *buffer);

// What this thread's flushes do, as lines of text.
typedef enum {
    PS_NOTE_LAUNCH, // `count` is the number of calls that it stands for.
    PS_NOTE_DETAIL, // Of the launch before it.
    PS_NOTE_DROPPED,
    PS_NOTE_FLUSH // After the launches that it ran.
} ps_note_kind;

typedef struct {
    void (*note)(void *user, ps_note_kind kind, int count, const char *text);
    void *user;
} ps_fusion_observer;

// NULL for none. Returns the one that it replaces.
const ps_fusion_observer *ps_fusion_observe(const ps_fusion_observer *observer);

void ps_fusion_forget_kernel(ps_kernel *kernel); // For module.c, as it ends one.

// For buffer.c.
void ps_fusion_note_orphan(const ps_buffer *buffer); // Only held launches now refer to it.
void ps_fusion_recount(void);              // A buffer's size in the count of streams has changed.
void ps_fusion_recycle(ps_buffer *buffer); // Takes one with no memory and no references.
void ps_fusion_discard(void);              // For a shutdown.

#endif
