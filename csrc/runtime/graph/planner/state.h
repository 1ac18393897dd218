// What the planner's files share: the graph as it will be after the commands written so far.
#ifndef PS_RUNTIME_GRAPH_PLANNER_STATE_H
#define PS_RUNTIME_GRAPH_PLANNER_STATE_H

#include "runtime/graph/planner/planner.h"

typedef struct {
    const ps_node_info *info;
    const ir_kernel *kernel;
    const ps_access *accesses;
    const int64_t *numbers; // Of its domain.
    int code;               // By ir_count_code.
    bool repeats;           // Its schedule may run an instance more than once.
    bool may_fault;         // With a fault that nobody has been told of.

    // Set by ps_find_views.
    int64_t size;                    // Positions in its domain.
    bool is_whole;                   // Its domain is all of the enclosing shape, in order.
    bool is_flat;                    // It means the same in any whole domain of that size.
    ps_set before;                   // These run first, or in the same kernel.
    ps_set siblings;                 // Earlier nodes that read the same elements.
    ps_set apart[PS_DATA_OBSTACLES]; // Those of `before` that cannot be in the same kernel.

    ps_set part;    // The nodes with which it makes one merged body. See groups.c.
    int first_link; // While a launch's links are written.

    ps_obstacle obstacle; // The first that has kept it from an earlier node,
    int kept_from;        // and that node.
} ps_planned_node;

// Accesses that are alike: to the same elements of one value, in the same way.
typedef struct ps_view {
    struct ps_view *next;    // Of the same value.
    const ps_access *access; // The first.
    ps_set users, writers;
    int element_rank;
    ps_obstacle obstacle; // None, if each instance touches just its own element.
    // These three are set only without an obstacle.
    int64_t elements;
    bool is_dense;    // Elements follow each other as the domain's positions do,
    bool fills_value; // and are all of the value.

    // While a launch's links are written.
    int head; // The first of the launch's fields in this view, or -1.
    bool awaits_store;
} ps_view;

typedef struct {
    const ps_value_info *info;
    ps_set users, writers; // Of the nodes that have not been retired.
    ps_view *views;
    bool has_buffer;
    bool is_spared; // It is held, but will not be stored. See liveness.c.
} ps_planned_value;

typedef struct {
    const ps_snapshot *snapshot;
    ps_planned_node *nodes;
    ps_planned_value *values;
    ps_view *views;
    int view_count;
    ps_view **view_of_access;

    ps_set present;    // The nodes that have not been retired.
    ps_set pending;    // Those that have yet to run.
    ps_set repeatable; // Those that may stay afterwards, to fill a spared value.

    ps_group_form form; // Of the launch that is being tried or written.

    ps_command_list *list;
    // The next free places in the list's storage.
    ir_link *links;
    ps_recomputation *recomputations;
    ir_supply *supplies;
    ps_hull *hulls;
    ps_donation *donations;
    ps_reason *reasons;
} ps_planner;

#define PS_FOR_EACH_ACCESS(access, node)                                                           \
    for (const ps_access *(access) = (node)->accesses;                                             \
         (access) < (node)->accesses + (node)->info->access_count; (access)++)

#define PS_FOR_EACH_VALUE(value, planner)                                                          \
    for (ps_planned_value * (value) = (planner)->values;                                           \
         (value) < (planner)->values + (planner)->snapshot->value_count; (value)++)

static inline ps_form ps_node_form(const ps_planned_node *node) {
    return node->kernel->signature.form;
}

static inline ps_shape ps_node_shape(const ps_planned_node *node, ps_domain_part part) {
    return (ps_shape){node->info->rank, node->numbers + (ptrdiff_t)part * node->info->rank};
}

static inline bool ps_node_has_no_gaps(const ps_planned_node *node) {
    return ps_shapes_are_equal(ps_node_shape(node, PS_SHAPE), ps_node_shape(node, PS_COUNT));
}

static inline const ps_param *ps_access_param(const ps_planned_node *node,
                                              const ps_access *access) {
    const ps_kernel_signature *signature = &node->kernel->signature;
    return &signature->params[signature->fields[access->field].param];
}

static inline ps_view **ps_view_of(const ps_planner *planner, const ps_access *access) {
    return &planner->view_of_access[access - ps_snapshot_accesses(planner->snapshot)];
}

// Whether the launch at hand must go to memory for it, whoever else uses it.
static inline bool ps_is_unchained(const ps_planner *planner, const ps_view *view) {
    return view->obstacle && !(view->obstacle == PS_APART_RESULT && planner->form == PS_GROUP_ROWS);
}

static inline void ps_keep_apart(ps_planned_node *node, int other, ps_obstacle obstacle) {
    if (node->obstacle)
        return;
    node->obstacle = obstacle;
    node->kept_from = other;
}

// The members that a launch inlines wherever they are read. The last member is never one.
static inline ps_set ps_producers(const ps_planner *planner, ps_set members, ps_group_form form) {
    return form == PS_GROUP_RECOMPUTED
               ? ps_difference(members, planner->nodes[ps_set_last(members)].part)
               : (ps_set){0};
}

// links.c and supplies.c. These write to the list's next free places, and leave them free.
void ps_write_links(const ps_planner *planner, ps_command *launch);
// For a launch that has its links. False if the compiler has no words for it.
bool ps_write_supplies(const ps_planner *planner, ps_command *launch);
// Whether they only read the value, through several views that are small shifts of each other,
// and no other launch takes more of those.
bool ps_reads_like_stencil(const ps_planner *planner, const ps_planned_value *value,
                           ps_set members);

// commands.c
void ps_write_retire(ps_planner *planner, int node);
// Also writes what the launch allocates, and retires the members that are then done with.
void ps_write_launch(ps_planner *planner, ps_set members);

// liveness.c
// Retires those of the nodes that nothing needs. Ones that have just run are needed only for values
// that they left unfilled.
void ps_retire_unneeded(ps_planner *planner, ps_set nodes, bool have_run);
// Sets `is_spared` on values, and `repeatable`.
void ps_choose_spared(ps_planner *planner);
// Whether what a launch of `members` writes to the value must reach memory.
bool ps_must_store(const ps_planner *planner, const ps_planned_value *value, ps_set members);
// Whether that launch must put something in memory through this view.
bool ps_view_is_stored(const ps_planner *planner, const ps_view *view, ps_set members);

// rows.c: mends the links of a launch of the form PS_GROUP_ROWS, whose chains span several views.
void ps_link_rows(const ps_planner *planner, const ps_command *launch);

// views.c
ps_plane ps_access_plane(const ps_planner *planner, const ps_access *access);
bool ps_accesses_overlap(const ps_planner *planner, const ps_access *a, const ps_access *b);
// Finds the views of the pending nodes, and how those nodes depend on each other.
void ps_find_views(ps_planner *planner);

typedef struct {
    ps_set members;
    ps_set group;       // It and the parts with which it is to share a launch,
    ps_group_form form; // in this way.
} ps_part;

// groups.c: lists the parts in an order in which they can run, and returns how many there are. That
// is -1 if memory runs out.
int ps_form_groups(ps_planner *planner, ps_part *ordered);

// memory.c
// How many more bytes the device's streams take than in the snapshot.
int64_t ps_bytes_added(const ps_planner *planner, const void *device);
// Whether a launch of `members` uses the value's memory.
bool ps_needs_buffer(const ps_planner *planner, const ps_planned_value *value, ps_set members);
// Writes that launch's donations to the list's next free places, and returns how many there are.
int ps_choose_donations(const ps_planner *planner, ps_set members);
// Whether they can be the next launch, within the memory that the plain calls would take.
bool ps_fits_in_memory(const ps_planner *planner, ps_set members);
// The longest start of a group that can be the next launch, given what it must store. It is empty
// only if the group does not begin with the first pending node.
ps_set ps_runnable_part(ps_planner *planner, ps_set group);

#endif
