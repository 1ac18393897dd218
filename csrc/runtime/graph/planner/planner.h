// The planner turns a snapshot of the graph into a list of commands. It drops the nodes that
// nothing needs, puts the rest in groups, orders those, and says when each value gets and loses its
// buffer.
//
// It is a pure function: it reads only the snapshot, and writes only the list.
#ifndef PS_RUNTIME_GRAPH_PLANNER_PLANNER_H
#define PS_RUNTIME_GRAPH_PLANNER_PLANNER_H

#include "compiler/passes/recompute/recompute.h"
#include "runtime/graph/planner/set.h"
#include "runtime/graph/planner/snapshot.h"

// Limits of one merged kernel. Drivers build larger ones slowly, and they gain little more.
enum {
    PS_MAX_MEMBERS = 32,
    PS_MAX_MERGED_FIELDS = 192,
    PS_MAX_MERGED_STREAMS = 112 // Every driver has room for 128 pointers.
};

// Why two nodes do not merge. explain.c has the words.
typedef enum {
    PS_NO_OBSTACLE,
    PS_APART_SUBSCRIPTS,
    PS_APART_RESULT,
    PS_APART_VIEWS,
    PS_DATA_OBSTACLES, // Those above come from the memory that they share.
    PS_APART_DOMAINS,
    PS_APART_OPTIONS,
    PS_APART_FOLDS,
    PS_APART_COLUMNS,
    PS_APART_FEW_ROWS,
    PS_APART_SWEEPS,
    PS_APART_SCATTER,
    PS_APART_REPEATS,
    PS_APART_LANES,
    PS_APART_PRODUCT,
    PS_APART_SOLITARY,
    PS_APART_THREADS,
    PS_APART_SIZE,
    PS_APART_ORDER,
    PS_APART_MEMORY,
    PS_APART_EFFECTS,
    PS_APART_LAYOUT,
    PS_APART_OVERWRITES,
    PS_APART_STEPS,
    PS_APART_COST,
    PS_APART_FAILURE
} ps_obstacle;

// What becomes of an output that another member of its launch reads.
typedef enum { PS_NEVER_STORED, PS_RECOMPUTED, PS_STORED_FOR_HOLDER, PS_STORED_FOR_LAUNCH } ps_fate;

// A reason for a decision. With an obstacle, `node` stays apart from `other`. Without, its
// parameter `param` has this fate.
typedef struct {
    int node, other, param;
    ps_obstacle obstacle;
    ps_fate fate;
} ps_reason;

// A new output takes over the buffer of an input that nothing needs afterwards.
typedef struct {
    int from, to;
} ps_donation;

// How the members of a launch work together.
typedef enum {
    PS_GROUP_MERGED,     // They have one domain, and pass values on at the same position.
    PS_GROUP_ROWS,       // Folds along rows pass their results on too. See rows.c.
    PS_GROUP_RECOMPUTED, // One part runs, and the others are inlined wherever they are read.
} ps_group_form;

// The indices of a plane that take in all the views which share it. The launch is given that box,
// so no subscript leaves its plane. It is all zeros for a field that supplies none.
typedef struct {
    int64_t begin[IR_MAX_AXES], end[IR_MAX_AXES];
} ps_hull;

typedef struct {
    ir_recomputation plan;
    int32_t bounds[IR_MAX_BOUNDS];
} ps_recomputation;

typedef enum {
    PS_COMMAND_ALLOCATE, // Reserves a buffer for the value `index`, which `members` will fill.
    PS_COMMAND_LAUNCH,   // Queues `members` as one kernel, over the domain of the node `index`.
    PS_COMMAND_RETIRE    // Takes the node `index` out of the graph, which frees what only it used.
} ps_command_kind;

// Nodes and values go by their numbers in the snapshot.
typedef struct {
    ps_command_kind kind;
    int index;
    ps_set members;

    // Of a launch.
    ps_group_form form;
    int link_count, donation_count, reason_count;
    ir_link *links;                  // For the merged kernel, if it has several members.
    ps_recomputation *recomputation; // These two are for it too, with PS_GROUP_RECOMPUTED.
    ir_supply *supplies;
    ps_hull *hulls; // One beside each supply.
    ps_donation *donations;
    ps_reason *reasons;
} ps_command;

// It starts by retiring the nodes that need not run. Those that it never retires stay in the graph.
typedef struct {
    int64_t peak; // The most that it adds at once to the memory of any device's streams.
    int count;
    ps_command commands[];
} ps_command_list;

// The caller frees the list, which points to nothing outside itself. NULL if memory runs out.
ps_command_list *ps_plan_commands(const ps_snapshot *snapshot);

// Whether its schedule may run an instance more than once.
static inline bool ps_repeats_instances(const ps_kernel *kernel, bool scans_or_pushes) {
    return scans_or_pushes || kernel->ir->compare;
}

#endif
