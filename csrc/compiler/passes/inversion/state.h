// What the files of this folder share.
#ifndef PS_COMPILER_PASSES_INVERSION_STATE_H
#define PS_COMPILER_PASSES_INVERSION_STATE_H

#include "compiler/ir/accesses.h"
#include "compiler/passes/inversion/inversion.h"
#include "compiler/passes/subscripts/intervals.h"

enum { IR_MAX_SOURCE_AXES = 30, IR_WIDEST_BORDER = 16 };

// An axis of the domain, or a FOR, whose rounds are like positions on one more axis.
typedef struct {
    const ir_inst *loop;
    int64_t begin, end; // No instance's counter leaves this range.
    int64_t most_rounds;
    bool is_even; // Every instance has that many rounds.
} ir_source_axis;

// One subscript of an update: the coordinate on `axis` plus `shift`, or else the same for all.
typedef struct {
    const ir_inst *value;
    int axis; // Or IR_NO_AXIS.
    int64_t shift;
    int64_t lowest, highest; // The shifts, with those at the borders.
    bool wraps;              // The sum is taken modulo the extent.
    bool has_gaps;           // Some sums are in range, and yet are not the subscript.
} ir_subscript;

typedef struct {
    const ir_inst *atomic;
    ir_subscript on[PS_MAX_RANK];
    int component;
} ir_update;

typedef struct {
    ps_context *context;
    ps_arena *arena;
    const ir_scatter_launch *launch;
    ir_inversion *result;

    ir_draft draft;           // The kernel, with an input for each value that may be saved.
    const ir_memory **saved;  // Those inputs, by the id of a GET of the kernel's element.
    const ir_function *slice; // Only the updates of the target, and what they need.

    // The slice's axes: those of the domain, and then its loops.
    ir_source_axis axes[IR_MAX_SOURCE_AXES];
    int axis_count;
    unsigned *dependences; // By id: a bit for each axis, and IR_ON_OTHERS.
    ir_interval_finder finder;

    // The target's first `rank` axes are the inverse's domain, and the rest are an element's.
    int rank;
    int64_t extents[PS_MAX_RANK];
    int64_t inner_begin[PS_MAX_RANK], inner_end[PS_MAX_RANK]; // No border adds to these.
    PS_LIST(ir_update) updates;
    int64_t shares[PS_MAX_RANK]; // For each axis of the launch's domain, if it is split.
    int lane_axis;               // Shares of this one interleave. It may be IR_NO_AXIS.
} ir_inverter;

enum { IR_ON_OTHERS = 1 << IR_MAX_SOURCE_AXES };

static inline bool ir_is_target(const ir_inverter *self, const ir_memory *memory) {
    return memory && memory->space == IR_FIELD && memory->param == self->launch->target;
}

static inline int64_t ir_length_of(const ir_source_axis *axis) {
    return axis->end - axis->begin;
}

// slice.c
int64_t ir_launch_extent(const ir_inverter *self, const ir_memory *memory, int axis);
bool ir_is_broadcast(const ir_inverter *self, const ir_memory *input, int axis);
// By id: whether it is a variable that a loop changes, and that outlasts that loop's round.
const bool *ir_find_carried(ps_arena *arena, const ir_function *function);
void ir_slice_updates(ir_inverter *self);
// Whether any instance of the slice may run again at any time.
bool ir_can_repeat_slice(const ir_inverter *self);

// axes.c
void ir_find_axes(ir_inverter *self);
// IR_NO_AXIS unless the value depends on one axis, and on nothing else that varies.
int ir_sole_axis(const ir_inverter *self, const ir_inst *value);
// An axis is cut into parts: each position of its borders, and all between them.
int64_t ir_end_of_part(const ir_source_axis *axis, int64_t begin);
// Turns the finder to one part of `axis`, unless that is IR_NO_AXIS. Intervals in a part of several
// positions may then be relative to the coordinate times `scale`.
void ir_look_at(ir_inverter *self, int axis, int64_t part, int scale);
// Whether it is worth running one round of the loop by itself.
bool ir_can_pick_round(const ir_source_axis *axis);
// Writes out the shortest loops, and those whose counters a subscript cannot follow.
void ir_write_out_windows(ir_inverter *self);

// updates.c
// Fills in the rest of the state. False if there can be no inverse, or it would not pay.
bool ir_describe_updates(ir_inverter *self);
// Whether no two instances update one element.
bool ir_is_uncontended(ir_inverter *self);

// calls.c. A new kernel, which gains parameters as it needs them.
typedef struct {
    ir_rewriter rewriter;
    ir_draft draft;
    const ir_inverter *inverter;
    const ir_memory **memories; // By their old ids.
    PS_LIST(ir_argument) arguments;
} ir_call_maker;

void ir_start_call(ir_call_maker *self, const ir_inverter *inverter, const char *name);
// Its fields gain or lose leading axes, to leave the parameter `array_rank`.
void ir_take_param(ir_call_maker *self, int index, ps_role role, int array_rank);
ir_inst *ir_take_number(ir_call_maker *self, int64_t number);        // An int.
ir_inst *ir_take_extent(ir_call_maker *self, const ir_inst *extent); // As such a number.
// Copies an instruction, with the memory that it has in the new kernel.
ir_inst *ir_copy_to_call(ir_call_maker *self, const ir_inst *old);
ir_new_call ir_finish_call(ir_call_maker *self, const ir_function *element);
ir_new_call ir_make_rest(const ir_inverter *inverter);

// inverse.c. Its kernel is NULL if an update needs more than one round of its loop.
ir_new_call ir_make_inverse(const ir_inverter *inverter);

#endif
