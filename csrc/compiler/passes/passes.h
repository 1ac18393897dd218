// Passes and analyses over the IR. A pass leaves its input as it was, unless it says otherwise.
#ifndef PS_COMPILER_PASSES_PASSES_H
#define PS_COMPILER_PASSES_PASSES_H

#include "compiler/ir/draft.h"
#include "compiler/ir/rewrite.h"

// Notes the positions that must be exact as floats, and checks the sums of them that may not be.
// Works in place.
const ir_function *ir_check_float_positions(ir_draft *draft, const ir_function *function);

// Replaces TO_INTEGER, SUBSCRIPT and IS_WHOLE, with exact integer arithmetic where the float has
// an integer shadow. Records the other float subscripts in the fields' `inexact_axes`.
const ir_function *ir_resolve_shadows(ir_draft *draft, const ir_function *function);
// By id, before that pass: whether a float has a shadow.
const bool *ir_find_shadows(ps_arena *arena, const ir_function *function);
// What `value` saturates, if it is the last operation of a conversion to an integer. Else NULL.
const ir_inst *ir_saturated_value(const ir_inst *value);

// Operations that it is cheaper to run needlessly than to branch round.
enum { IR_FLATTEN_CHEAP = 12 };

// Folds constants, reuses equal values, removes dead code, and turns a branch with short, pure arms
// into selects. Afterwards a variable either merges the paths out of one construct or carries a
// value round one loop.
const ir_function *ir_simplify(ps_arena *arena, const ir_function *function);
// The same, unless it has that form already. Simplifying twice may find a little more.
const ir_function *ir_simplified(ps_arena *arena, const ir_function *function);
// As ir_simplify, in one copy with a rule that neither sees nor emits variables and control flow.
const ir_function *ir_rewrite_and_simplify(ir_rewriter *rewriter, ps_arena *arena,
                                           const ir_function *function, ir_rewrite_rule *rule);
// As ir_simplify, but it flattens every pure branch and keeps every arithmetic operator.
const ir_function *ir_simplify_for_analysis(ps_arena *arena, const ir_function *function);

// Turns a private array whose offsets are all constants into variables, and reads tables at
// constant offsets. The function is specialised.
const ir_function *ir_split_arrays(ps_arena *arena, const ir_function *function);

// For scalar code, after the passes over loops.
const ir_function *ir_shorten_range_tests(ps_arena *arena, const ir_function *function);

// Works in place, on a function that the caller has just made.
void ir_remove_dead_code(ps_arena *arena, const ir_function *function);

// Which values can differ between instances that run side by side, in a simplified function.
typedef struct {
    // By id. For an IF or a BLOCK: instances may leave it by different paths. For a LOOP: at
    // different times. For a FOR: its bounds vary.
    bool *is_varying;
    // By the id of a construct: some instances may jump out of it while others stay. By that of a
    // variable: a varying FOR sets it, so it varies after that loop even if it is uniform within.
    bool *leaks;
} ir_divergence;

// Whether it is a loop that instances may leave at different times.
static inline bool ir_is_divergent_loop(const ir_divergence *found, const ir_inst *inst) {
    return ir_is_loop(inst) && (found->is_varying[inst->id] || found->leaks[inst->id]);
}

// Bit n of `axes` says that COORD varies on loop axis n. Positions and operands always vary.
ir_divergence ir_find_divergence(ps_arena *arena, const ir_function *function, unsigned axes);
// A BARRIER that only some of a group may reach, or NULL.
const ir_inst *ir_find_divergent_barrier(ps_arena *arena, const ir_function *function);

// `count` instances on loop `axis`, `pitch` (a SLOT's model) apart, or adjacent if that is NULL.
typedef struct {
    int axis, count;
    const ir_inst *pitch;
} ir_tile_side;

// Interleaves the instances of a tile, which share all that is uniform among them. The function is
// simplified and has no private arrays.
const ir_function *ir_tile(ps_arena *arena, const ir_function *function, ir_tile_side down,
                           ir_tile_side across);

// For SIMD lanes along loop `axis`: where the lanes of a LOAD or STORE are likely to be evenly
// spaced, appends two uniform operands, the first lane's offset and a condition under which they
// are. `detail.index` is then the spacing.
const ir_function *ir_find_runs(ps_arena *arena, const ir_function *function, int axis, int lanes);
// The same over a whole STRETCH, for ir_assume_runs, of what can be worked out at its start. It
// also makes a test of positions uniform, and a check on them pass, under a LIKELY condition.
const ir_function *ir_expect_runs(ps_arena *arena, const ir_function *function, int axis, int lanes,
                                  ps_scalar index_type);

// Where all accesses are certain runs, and a vector's components are treated alike, gives the lanes
// consecutive scalars in place of one component each.
const ir_function *ir_flatten_components(ps_arena *arena, const ir_function *function, int axis,
                                         int lanes);

// For SIMD lanes along loop `axis`. Its result is only for emitting.
const ir_function *ir_halve_lanes(ps_arena *arena, const ir_function *function, int axis);

typedef struct {
    const ir_inst *inst;
    const ir_accumulator *outgrown; // If `inst` is a min or a max that this may not hold.
} ir_obstacle;

// Given a reduction's step (tuple 0 to RESULTs), decides whether it maps and then folds. If it
// does, fills in each accumulator's operator and returns the map. *all_updated is false if some
// scalar is left alone. If not, *obstacle is what is in the way.
const ir_function *ir_split_fold(ps_arena *arena, const ir_function *step,
                                 ir_accumulator *accumulators, int count, bool *all_updated,
                                 ir_obstacle *obstacle);
// True if a combining step that ir_split_fold accepts folds each scalar of tuple 1, unchanged, into
// the same scalar of tuple 0, or else leaves that alone.
bool ir_folds_like_with_like(ps_arena *arena, const ir_function *combine);
ir_detail ir_identity(ir_op op, ps_scalar type);
const ir_function *ir_build_combine(ps_arena *arena, const ir_accumulator *accumulators, int count);

// Works out, from its functions, which fields and positions a kernel uses.
void ir_summarize(ir_draft *draft);

// Derives the scans, or the two maps, that a kernel with vouts runs as.
void ir_expand_pushes(ir_draft *draft);

// Gives the instance's position to each PRINT and assertion.
void ir_locate_instances(ir_draft *draft);
// The same for every other FAULT.
const ir_function *ir_locate_faults(ps_arena *arena, const ir_function *function);

#endif
