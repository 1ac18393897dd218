// Holding launches back, so that they can be merged.
//
// While a thread records, its launches become nodes of one graph that all threads share. A flush
// has the planner turn the graph into commands, and runs those. Whatever else needs the memory of a
// value that a node uses flushes first, from any thread, so holding never changes a result.
#ifndef PS_RUNTIME_GRAPH_GRAPH_H
#define PS_RUNTIME_GRAPH_GRAPH_H

#include "runtime/graph/value.h"
#include "runtime/launch/launch.h"

// What a launch works on, and how it is run.
typedef struct {
    ps_value *const *values; // One for each argument; NULL for one that has no memory.
    bool is_scan;
    int scan_axis;
    ps_vout_allocator *allocate; // With `user`, for a kernel that pushes.
    void *user;
    // A quicker way than its kernel, for when it merges with nothing; or NULL.
    ps_status (*shortcut)(const ps_launch *launch, ps_error *err);
} ps_submission;

// Runs a launch, or while this thread records, checks it and holds a copy. One that pushes or has
// its own error buffer is always queued on return. The caller holds the values, and the buffers of
// the arguments are set from those. Blocks.
ps_status ps_graph_submit(const ps_launch *launch, const ps_submission *how, ps_error *err);

// These nest, for each thread. The outermost end flushes, and gives buffers to the values that the
// thread has deferred. It blocks.
void ps_graph_begin(void);
ps_status ps_graph_end(ps_error *err);
// After an interrupt: what is held stays so, until something needs it.
void ps_graph_end_without_flush(void);
bool ps_graph_is_recording(void);
// Between these the thread does not record. The second takes what the first returned.
int ps_graph_pause(void);
void ps_graph_resume(int paused);

// Queues everything that is held. `cause` completes "a flush, because ...". Blocks.
ps_status ps_graph_flush(const char *cause, ps_error *err);
// Call after a read, and before collecting faults. It flushes if this thread holds a launch that
// can fault, and fails if another thread's flush has had to give up this one's launches. Blocks.
ps_status ps_graph_flush_faults(ps_error *err);
// Call before a shutdown. It drops all nodes, and ends the deferred values.
void ps_graph_discard(void);

// What this thread's flushes do, as lines of text.
typedef enum {
    PS_NOTE_LAUNCH, // `count` is the number of calls that it stands for.
    PS_NOTE_DETAIL, // Of the launch before it.
    PS_NOTE_DROPPED,
    PS_NOTE_REMARK, // On the launches after it.
    PS_NOTE_FLUSH   // After the launches that it ran.
} ps_note_kind;

typedef struct {
    void (*note)(void *user, ps_note_kind kind, int count, const char *text);
    void *user;
} ps_graph_observer;

// NULL for none. Returns the one that it replaces.
const ps_graph_observer *ps_graph_observe(const ps_graph_observer *observer);

#endif
