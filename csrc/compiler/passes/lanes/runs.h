// Finds the subscripts that are consecutive across SIMD lanes, or would be but for a border.
//
// A clamp bites, a periodic subscript wraps and a test of a position changes only at a border. So
// each such value gets two uniform companions: its first lane, and a condition that says no border
// or row end has broken the spacing. An access then tests that condition once, in place of working
// out every lane.
//
// The same goes for a whole stretch of a row, as if it were one long vector. Its conditions are
// then tested once, and its vectors only add how far along it they are.
#ifndef PS_COMPILER_PASSES_LANES_RUNS_H
#define PS_COMPILER_PASSES_LANES_RUNS_H

#include "compiler/passes/loops/loops.h"

typedef struct {
    int64_t spacing; // 0 if the lanes are equal.
    ir_inst *first;  // NULL if this is no run.
    ir_inst *holds;  // NULL if it always does.
    // Only for one that rises in every other lane, as x / 2 does. It is 0 or 1, and lane k has
    // first + (phase + k) / 2. The spacing is then 1.
    ir_inst *phase;
} ir_run;

// What a condition must do for there to be no fault.
typedef enum { IR_NO_CHECK, IR_MUST_HOLD, IR_MUST_FAIL } ir_check_kind;

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    ir_run *runs; // By the old id.
    int lanes;
    bool is_for_stretch; // The rest is only for that.
    ps_scalar index_type;
    const ir_inst *coordinate; // On the axis of the lanes.
    ir_hoister hoister;
    ir_check_kind *checks; // By the old id.
} ir_run_finder;

// run_rules.c
// Of a value that has been passed. A uniform one is a run with no spacing.
ir_run ir_run_of(ir_run_finder *self, const ir_inst *old);
// Of a varying integer or bool, from those of its operands.
ir_run ir_follow_run(ir_run_finder *self, const ir_inst *old);
// Of a FOR's start, if its limit keeps the same distance from it in every lane.
ir_run ir_follow_bounds(ir_run_finder *self, const ir_inst *loop);
// The same run, with one more condition, which may be NULL.
ir_run ir_provided(ir_run_finder *self, ir_run found, ir_inst *condition);
// `what` is IR_STRETCH_START or the like.
ir_inst *ir_of_stretch(ir_run_finder *self, int what);

#endif
