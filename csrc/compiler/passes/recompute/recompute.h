// Joins kernels that read each other's results at other positions, through gathers or views.
//
// The members are divided into parts, and ir_fuse makes a body of each. Part 0 is the root, which
// runs over the launch's domain. The others are producers. They store nothing: wherever one of
// their elements is read, they are inlined at its position.
//
// No struct here has padding, so they compare as bytes. None holds a size, so new sizes make no new
// kernel. Sizes arrive at run time, as bounds.
#ifndef PS_COMPILER_PASSES_RECOMPUTE_RECOMPUTE_H
#define PS_COMPILER_PASSES_RECOMPUTE_RECOMPUTE_H

#include "compiler/passes/fuse.h"

enum {
    IR_MAX_AXES = 5, // Of a part's domain and the field's own, together.
    IR_MAX_PARTS = 24,
    IR_MAX_PART_MEMBERS = 64, // In all.
    IR_BOUND_FIELDS = 4,
    IR_MAX_BOUNDS = IR_BOUND_FIELDS * PS_MAX_ELEMENT_RANK,
    IR_LARGEST_BOUND = 1 << 28, // So that every coordinate is an int.
    IR_NONE = -1
};

// An extent, or an end of a domain. Tests against it are left out where its margin decides them: a
// position of the launch, on `axis`, can move that far towards it and stay inside.
typedef struct {
    int8_t axis, margin; // The axis may be IR_NONE.
} ir_bound;

// One coordinate of an array is `step` times the reader's coordinate `from`, plus `shift`.
typedef struct {
    int8_t from, step, shift; // With IR_NONE, it is just the shift.
} ir_axis_map;

typedef enum {
    IR_SUPPLY_OWN,    // Its accesses are left alone.
    IR_SUPPLY_ZEROS,  //
    IR_SUPPLY_MEMORY, // The plane of `field`, which equal or shifted views have in common.
    IR_SUPPLY_PART    // What the producer with `field` stores through that.
} ir_supply_kind;

// Where a field's elements come from. For a producer's output, they are those outside its domain.
// The reader's coordinates are a gather's subscripts, or else the position and then the component.
typedef struct {
    int16_t field; // Counted as the links are.
    uint8_t kind, rank;
    ir_axis_map axes[IR_MAX_AXES]; // `rank` of them.
    // Of each axis of a gather.
    int8_t extents[IR_MAX_AXES]; // Bounds.
    int8_t covers[IR_MAX_AXES];  // An axis of the reader's domain that is no longer, or IR_NONE.
    int8_t unused;
} ir_supply;

typedef struct {
    int8_t rank;
    int8_t extents[IR_MAX_AXES];                   // Bounds, for the enclosing shape.
    int8_t starts[IR_MAX_AXES], ends[IR_MAX_AXES]; // Or IR_NONE where the domain has no gap.
} ir_part;

typedef struct {
    int8_t part_count, bound_count;
    int8_t part_of[IR_MAX_PART_MEMBERS];
    int8_t zero_margins[IR_MAX_AXES]; // For the bound 0, on each axis of the launch.
    ir_part parts[IR_MAX_PARTS];
    ir_bound bounds[IR_MAX_BOUNDS];
} ir_recomputation;

// All that a merged kernel depends on.
typedef struct {
    const ir_kernel *const *members;
    int count, link_count;
    const ir_link *links;
    // NULL, unless there are producers. Then no chain leaves its part.
    const ir_recomputation *recomputation;
    const ir_supply *supplies; // One beside each link.
} ir_merge;

// Whether it can be a member of a producer: it is sure to end, and has no effect but its outputs
// and faults that all of its instances share.
bool ir_can_recompute(const ir_kernel *kernel);

// As ir_fuse, but it leaves as over its budget if the result is huge. The parameter whose origin
// has the member IR_NONE is a gather that is never read: the extents of its fields are the bounds.
// The gathers after it are those that supply memory.
const ir_kernel *ir_recompute(ps_context *context, const ir_merge *merge,
                              const ir_origin **origins);

#endif
