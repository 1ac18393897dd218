// The planner's whole input: a graph, written out as one block of bytes.
//
// The same bytes are the key of the cache of command lists. So whatever planning needs must be put
// here, and is then part of the key. The planner follows no pointer but `kernel`, and only to what
// never changes. The values of constants and the identities of buffers are left out.
#ifndef PS_RUNTIME_GRAPH_PLANNER_SNAPSHOT_H
#define PS_RUNTIME_GRAPH_PLANNER_SNAPSHOT_H

#include "compiler/types/target.h"
#include "runtime/launch/launch.h"

typedef struct {
    const ps_kernel *kernel;
    uint64_t module_serial; // Tells the kernel from an earlier one at its address.
    const void *device;
    int64_t headroom; // Bytes by which the device's streams may grow, going by the plain calls.
    ps_target target;
    int thread; // The same for the nodes of one thread.
    int first_access, access_count;
    int rank, first_number; // Of its domain. See ps_domain_part.
    bool is_scan, scans_one_axis, pushes, has_initial;
    bool has_shortcut; // By itself, it may be run by other means than its kernel.
    bool is_urgent;    // It must run, and cannot stay in the graph.
    bool has_run;      // It stayed in the graph to fill a spared value.
} ps_node_info;

// A domain's numbers are a run of `rank` for each of these. Only a fold has the last.
typedef enum {
    PS_SHAPE,
    PS_START,
    PS_STEP,
    PS_COUNT,
    PS_FOLD_SHAPE,
    PS_DOMAIN_PARTS
} ps_domain_part;

typedef struct {
    const void *device;
    int64_t bytes; // That it adds to the memory of the device's streams. 0 for scratch.
    bool has_buffer;
    bool is_held;         // Something outside the graph can still read it,
    bool expects_release; // but is likely to let go soon after the flush.
} ps_value_info;

// A node's use of one plane of a value.
typedef struct {
    int value, field;
    int64_t offset; // From the value's first access, so that the rows of a matrix are all alike.
    ps_scalar scalar;
    int rank, first_number; // Its shape, and then its strides.
    bool is_fresh, is_resized;
} ps_access;

// Its nodes, values, accesses and numbers follow it, in that order.
typedef struct {
    int64_t size; // In bytes, with all that follows. A multiple of 8.
    int node_count, value_count, access_count;
    bool may_merge;     // False after a failure, to run the calls as a plain function would.
    bool may_keep_tail; // The graph is only making room, so fewer than half of it may stay pending.
} ps_snapshot;

static inline const ps_node_info *ps_snapshot_nodes(const ps_snapshot *snapshot) {
    return (const ps_node_info *)(snapshot + 1);
}

static inline const ps_value_info *ps_snapshot_values(const ps_snapshot *snapshot) {
    return (const ps_value_info *)(ps_snapshot_nodes(snapshot) + snapshot->node_count);
}

static inline const ps_access *ps_snapshot_accesses(const ps_snapshot *snapshot) {
    return (const ps_access *)(ps_snapshot_values(snapshot) + snapshot->value_count);
}

static inline const int64_t *ps_snapshot_numbers(const ps_snapshot *snapshot) {
    return (const int64_t *)(ps_snapshot_accesses(snapshot) + snapshot->access_count);
}

#endif
