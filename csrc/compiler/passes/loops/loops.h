// Passes over the counted loops of a simplified function. Each result is simplified too.
#ifndef PS_COMPILER_PASSES_LOOPS_LOOPS_H
#define PS_COMPILER_PASSES_LOOPS_LOOPS_H

#include "compiler/ir/rewrite.h"

// Which values can be worked out early, and the means to do so during a rewrite.
typedef struct {
    // By id: one more than the id of the latest instruction that it needs and that must stay put.
    const int *needs;
    int *hoisted_to; // By id: one more than the `point` of its latest hoist.
} ir_hoister;

ir_hoister ir_new_hoister(ps_arena *arena, const ir_function *function);
// Whether `value` could be worked out just before the instruction whose id is `point`.
static inline bool ir_is_invariant(const ir_hoister *hoister, const ir_inst *value, int point) {
    return hoister->needs[value->id] <= point;
}
// The new form of an invariant value. The rewriter has reached `point`.
ir_inst *ir_hoist(ir_hoister *hoister, ir_rewriter *rewriter, const ir_inst *value, int point);

// `counter` goes from `start` by `step` for as long as it has not reached, or passed, `limit`.
typedef struct {
    const ir_inst *loop, *test; // The test is the IF that leaves the loop.
    const ir_inst *counter;     // A GET. The limit has its type, or is a long.
    const ir_inst *start, *limit;
    int64_t step;
    bool includes_limit;
} ir_counted_loop;

// The IF with which `loop` starts by deciding whether to leave. NULL if it is no such loop.
const ir_inst *ir_loop_test(const ir_inst *loop);
bool ir_find_counter(const ir_hoister *hoister, const ir_inst *loop, ir_counted_loop *found);
// False if it declares an array, which has one place, or has a barrier, which a whole group must
// reach in the same copy.
bool ir_can_copy(const ir_block *block);

// unroll.c
// Writes out the loops that touch memory and have a few, known rounds, while the function stays
// within `budget`.
const ir_function *ir_unroll_fully(ps_arena *arena, const ir_function *function, int budget);
// Gives each innermost loop a twin that takes several rounds at once, at a counter whose low bits
// are known. `rounds_for` says how many: a power of two, or 1 for no twin.
typedef int ir_unroll_rule(const void *state, const ir_counted_loop *loop);
const ir_function *ir_unroll_partly(ps_arena *arena, const ir_function *function,
                                    ir_unroll_rule *rounds_for, const void *state);

// early_loads.c. Works in place, and leaves the ids out of order, so the function is then only for
// emitting.
void ir_load_early(ps_arena *arena, const ir_function *function);

// versions.c
// Gives a loop a twin with no clamps or range checks, and one test that chooses between the two.
// `is_varying`, unless NULL, marks the values that the test may not use.
const ir_function *ir_version_loops(ps_arena *arena, const ir_function *function,
                                    const bool *is_varying);
// Takes for granted each condition of ir_find_runs that could be worked out at the start, and
// returns in *holds whether they all do, as built by `test`.
const ir_function *ir_assume_runs(const ir_function *function, ir_builder *test, ir_inst **holds);

#endif
