// The graph itself, and what the files of this folder share. The host's lock guards it all.
#ifndef PS_RUNTIME_GRAPH_STATE_H
#define PS_RUNTIME_GRAPH_STATE_H

#include "runtime/graph/graph.h"
#include "runtime/graph/planner/planner.h"

// The memory that a device's streams would take, had no launch been held.
typedef struct ps_plain_memory {
    struct ps_plain_memory *next;
    ps_device *device;
    int64_t saved; // That, less what they do take. It may be negative.
    int64_t peak;  // The most at any held call, since recording began.
} ps_plain_memory;

typedef enum { PS_VALUE_DEFERRED, PS_VALUE_PLACED, PS_VALUE_LOST, PS_VALUE_ENDED } ps_value_state;

struct ps_value {
    int holders;
    int uses; // By the arguments of nodes. It is freed when it has neither.
    ps_value_state state;
    ps_buffer *buffer; // A reference, or NULL. While it is deferred, this is only reserved.
    int64_t nbytes, stream_bytes;
    ps_plain_memory *plain; // Its device's.
    int64_t saved;          // Its share of that.
    bool expects_release, is_extra;

    // While it is deferred.
    ps_thread maker;
    ps_value *next, **link;

    // While a snapshot is taken.
    int number;
    int64_t origin;
};

// A held launch. It uses its values, has a reference to its module, and has copies of all else.
typedef struct {
    ps_launch launch;
    ps_submission how;
    const ps_kernel_signature *signature;
    ps_plain_memory *plain; // Its device's.
    bool is_urgent;         // Its caller is waiting for it to be queued.
    bool has_run;           // So a fault would be no news.
    bool is_retired;        // It uses no value any more, and only awaits ps_sweep_nodes.
} ps_node;

// The nodes are in the order of their calls, and those that share a value depend on each other.
// None is added or swept while a thread is flushing, except by that thread.
typedef struct {
    ps_node *nodes[PS_MAX_NODES];
    int count;
    bool is_cancelled; // By a shutdown during the flush.
} ps_graph_state;

extern ps_graph_state ps_graph;

#define PS_FOR_EACH_ARGUMENT(index, node)                                                          \
    for (int(index) = 0; (index) < (node)->signature->param_count; (index)++)                      \
        if ((node)->how.values[index])

static inline bool ps_node_may_fault(const ps_node *node) {
    return node->launch.kernel->ir->traits.can_fault && !node->has_run;
}

// value.c
ps_plain_memory *ps_plain_memory_of(ps_device *device); // NULL if memory runs out.
void ps_forget_plain_peaks(void);
void ps_value_add_use(ps_value *value);
void ps_value_end_use(ps_value *value);
// Fails unless it has a buffer that can be used.
ps_status ps_value_check(const ps_value *value, ps_error *err);
// Reserves a buffer for a value that is deferred and has none. The first retains the one that it is
// given. The second makes a new one, checks the value, and blocks.
void ps_value_offer(ps_value *value, ps_buffer *buffer);
ps_status ps_value_reserve(ps_value *value, ps_error *err);
// Ends any reservation: the value is placed in that buffer, or else gives it up.
void ps_value_settle(ps_value *value, bool keeps_buffer);
void ps_value_lose(ps_value *value);
// Allocates the values that this thread has deferred and no node uses. Blocks.
ps_status ps_allocate_own_values(ps_error *err);
void ps_end_deferred_values(void);

// nodes.c
// There must be room. It checks the launch.
ps_status ps_add_node(const ps_launch *launch, const ps_submission *how, bool is_urgent,
                      ps_error *err);
void ps_retire_node(ps_node *node); // Repeatable.
// Frees the retired nodes, which changes the numbers of the others.
void ps_sweep_nodes(void);

// record.c
bool ps_is_anyone_recording(void);

// flush.c
bool ps_is_flushing_here(void);
// Waits until no other thread is flushing, and then drops the nodes that a stop has ended. Blocks.
ps_status ps_await_flush(ps_error *err);
// With `spares`, it avoids storing the values whose release is expected (see planner/liveness.c).
// It does nothing within this thread's own flush. Blocks.
ps_status ps_flush(const char *cause, bool spares, ps_error *err);
// Makes room in a full graph. The latest nodes may stay, to merge with those to come. Blocks.
ps_status ps_flush_most(ps_error *err);
// Flushes, unless the deferred value can have its buffer within the plain calls' memory. Blocks.
ps_status ps_make_room_for(const ps_value *value, ps_error *err);
// Drops the nodes that nothing needs, unless a flush is sure to do that.
void ps_drop_leftovers(void);
// The error, once, if another thread's flush had to give up this thread's nodes.
ps_status ps_claim_failure(ps_error *err);

// stopped.c: call it before any node is added or run.
ps_status ps_drop_stopped_nodes(ps_error *err);

// snapshot.c
typedef struct {
    bool spares, may_merge, may_keep_tail;
    int later_nodes; // This many at the end are left out, and hold the values that they use.
} ps_flush_options;

// Of the graph, which has nodes and none that is retired. Sets *values to the values by their
// numbers. Both last until the next call. NULL if memory runs out.
const ps_snapshot *ps_take_snapshot(ps_flush_options options, ps_value *const **values);

// cache.c: what the planner makes of a snapshot. It lasts until the next call. NULL if memory runs
// out.
const ps_command_list *ps_find_commands(const ps_snapshot *snapshot);
// True only the first time that it is asked of the list that was found last.
bool ps_claim_first_run(void);

// execute.c
// Runs a launch whose arguments have their buffers. Blocks.
ps_status ps_run_launch(const ps_launch *launch, const ps_submission *how, ps_error *err);
// A number that grows whenever a command is queued on a buffer that the launch writes.
uint64_t ps_count_writes(const ps_launch *launch);
// Whether ps_execute is in a launch that has begun to write, so that starting it again could repeat
// an update.
bool ps_launch_has_started(void);

typedef struct {
    ps_set members; // Of the launch that failed.
    bool has_started;
} ps_failure;

// Stops at the first failure, which it describes, or at a shutdown. Blocks.
ps_status ps_execute(const ps_command_list *list, ps_value *const *values, ps_failure *failure,
                     ps_error *err);

// explain.c: these cost little when nobody is observing.
void ps_note_direct_launch(const ps_launch *launch);
void ps_note_launch(const ps_command *launch);
void ps_note_retired(const ps_node *node);
void ps_note_time_tiles(const char *name, int calls, int rank, const int32_t *grid);
void ps_note_untiled(const ps_node *first, const char *reason);
void ps_note_flush(const char *cause);

#endif
