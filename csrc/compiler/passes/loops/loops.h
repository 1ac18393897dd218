// Passes over the loops of a simplified function. Each result is simplified too, and is the
// function itself if there is nothing to do.
#ifndef PS_COMPILER_PASSES_LOOPS_LOOPS_H
#define PS_COMPILER_PASSES_LOOPS_LOOPS_H

#include "compiler/ir/kernel.h"
#include "compiler/ir/rewrite.h"

// All that a construct holds, in program order.
#define IR_FOR_EACH_WITHIN(inst, construct)                                                        \
    for (const ir_inst *(inst) = ir_following(construct), *end_ = ir_after(construct);             \
         (inst) != end_; (inst) = ir_following(inst))

// loops.c
// Which values can be worked out early, and the means to do so during a rewrite.
typedef struct {
    // By id: one more than the id of the latest instruction that it needs and that must stay put.
    const int *needs;
    int *hoisted_to; // By id: one more than the `point` of its latest hoist.
} ir_hoister;

ir_hoister ir_new_hoister(ps_arena *arena, const ir_function *function);
// Whether `value` could be worked out just before the instruction whose id is `point`. A check
// counts too, so hoist one only from where it is sure to run.
static inline bool ir_is_invariant(const ir_hoister *hoister, const ir_inst *value, int point) {
    return hoister->needs[value->id] <= point;
}
// The new form of an invariant value. The rewriter has reached `point`.
ir_inst *ir_hoist(ir_hoister *hoister, ir_rewriter *rewriter, const ir_inst *value, int point);

enum { IR_MAX_STEP = 1 << 20 };

// The step of a FOR that passes may tune: a small constant, towards the limit. Else 0.
int64_t ir_tunable_step(const ir_inst *loop);
// False if it declares an array, which has one place, or has something convergent.
bool ir_can_copy(const ir_block *block);

// counted.c
// The IF with which a LOOP starts by deciding whether to leave, or NULL.
const ir_inst *ir_loop_test(const ir_inst *loop);
// Whether a counter is among the things that end a LOOP, as in `i < n && x < 4`.
bool ir_is_bounded(const ir_hoister *hoister, const ir_inst *loop);
// Turns each LOOP that counts its rounds into a FOR, however the source spells it. This one leaves
// simplifying to its caller, who can do that along with the next rewrite.
const ir_function *ir_count_loops(ps_arena *arena, const ir_function *function);
// The reverse, for the FORs that `which` marks by id, or for all if that is NULL.
const ir_function *ir_expand_counted_loops(ps_arena *arena, const ir_function *function,
                                           const bool *which);

// lost.c
// A search such as `while (g[j] != key) j++` would never end once it has run off its array. So a
// loop with no counter takes its IS_LOST exit after a round with a bad index. `simplified` is
// `function` with its loops counted, and is the basis of the result only if it has such a loop.
const ir_function *ir_end_lost_loops(ps_arena *arena, const ir_kernel *kernel,
                                     const ir_function *function, const ir_function *simplified);

// unroll.c
// Writes out the loops that touch memory and have a few, known rounds, while the function stays
// within `budget`.
const ir_function *ir_unroll_fully(ps_arena *arena, const ir_function *function, int budget);
// Puts before each innermost FOR a version that takes several rounds at once, at a counter whose
// low bits are known. `rounds_for` says how many: a power of two, or 1 for no such version.
typedef int ir_unroll_rule(const void *state, const ir_inst *loop);
const ir_function *ir_unroll_partly(ps_arena *arena, const ir_function *function,
                                    ir_unroll_rule *rounds_for, const void *state);
// Copies a FOR as one that takes `rounds` at a time, which `repeat` emits, and one for the rest.
typedef void ir_repeater(ir_rewriter *rewriter, const ir_inst *loop, ir_inst *counter, int rounds);
ir_inst *ir_split_into_strides(ir_rewriter *rewriter, const ir_inst *old, int rounds,
                               ir_repeater *repeat);

// jam.c
// Takes several rounds of an outermost FOR through its inner loops together, where they share loads
// there. Those loops then carry at most `most` scalars, which is a power of two.
const ir_function *ir_jam_loops(ps_arena *arena, const ir_function *function, int most);

// overlaps.c
// Gives an innermost FOR whose start differs between the SIMD lanes along loop `axis` a version
// with one counter for all, and a test that chooses it where their ranges overlap enough. A
// triangular one is cut in two instead, where the rounds that all lanes share begin or end.
const ir_function *ir_share_overlapping_loops(ps_arena *arena, const ir_function *function,
                                              int axis);
// An innermost FOR with one bound that is uniform, and one that follows the position.
bool ir_is_triangular(const bool *is_varying, const ir_inst *loop);

// early_loads.c. Works in place, and leaves the ids out of order, so no other pass over loops may
// follow it.
void ir_load_early(ps_arena *arena, const ir_function *function);
// The same outside loops, where uniform checks stand between loads. It spoils `function`, but any
// pass may follow on its result.
const ir_function *ir_load_before_checks(ps_arena *arena, const ir_function *function);

// invariants.c. Works in place, on a closed construct of an entry point.
void ir_share_invariants(ps_arena *arena, const ir_function *function, ir_inst *construct);

// versions.c
// Gives a FOR a version with no clamps or range checks, and one test that chooses between the two.
// `is_varying`, unless NULL, marks the values that the test may not use.
const ir_function *ir_version_loops(ps_arena *arena, const ir_function *function,
                                    const bool *is_varying);
// Takes for granted each condition of ir_expect_runs that could be worked out at the start, and
// returns in *holds whether they all do, as built by `test`.
const ir_function *ir_assume_runs(const ir_function *function, ir_builder *test, ir_inst **holds);

#endif
