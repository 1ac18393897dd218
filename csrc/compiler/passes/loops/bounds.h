// Bounds of the integers in a loop, as expressions that can be worked out before it starts.
//
// They are true bounds only if the conditions that were gathered on the way hold.
#ifndef PS_COMPILER_PASSES_LOOPS_BOUNDS_H
#define PS_COMPILER_PASSES_LOOPS_BOUNDS_H

#include "compiler/passes/loops/loops.h"

// A long, or NULL for zero, plus a constant. Their sum never overflows.
typedef struct {
    ir_inst *base;
    int64_t constant;
} ir_bound;

typedef struct {
    ir_bound low, high;
    bool is_known;
    int point; // One more than that of the prover that last looked at it.
} ir_interval;

// small <= large + slack
typedef struct {
    ir_inst *small, *large;
    int64_t slack;
} ir_inequality;

typedef PS_LIST(ir_inequality) ir_inequalities;

typedef struct {
    ir_rewriter *rewriter;
    ir_hoister *hoister;
    const bool *is_varying; // NULL, or the values that no condition may use.
    ir_interval *intervals; // By the old id.
    int point;              // The id of the loop.
    ir_inequalities sound;  // What the intervals rest on.
    ir_inequalities wanted; // What has been assumed.
} ir_prover;

// Each adds what it takes for this to be so on every round, or returns false if it cannot.
bool ir_assume_order(ir_prover *self, const ir_inst *small, const ir_inst *large, bool is_strict);
bool ir_assume_true(ir_prover *self, const ir_inst *condition);

// All the conditions, as one bool.
ir_inst *ir_emit_conditions(ir_prover *self);

#endif
