// Tries a reduction's combining step on made-up values. The same step always meets the same ones.
#ifndef PS_COMPILER_PASSES_REDUCTIONS_TRIALS_H
#define PS_COMPILER_PASSES_REDUCTIONS_TRIALS_H

#include "compiler/ir/kernel.h"

typedef struct {
    const ir_function *function; // Tuples 0 and 1 to RESULTs.
    const ir_accumulator *accumulators;
    const ps_scalar *input_scalars; // As declared, for each of those.
    int count;
} ir_step;

// A step as combine(accumulator, map(input)). The map takes tuple 1.
typedef struct {
    const ir_function *map, *combine;
} ir_factors;

// step_factors.c. Guesses, so the factors must be tried. Both are NULL if there is nothing to map.
ir_factors ir_factor_step(ps_arena *arena, const ir_step *step);
// What the step makes of tuple 0 as its input, when every accumulator holds `start`.
const ir_function *ir_first_step(ps_arena *arena, const ir_step *step, int start);
// Runs `first`, and then `second` with the `count` RESULTs of that as its tuple.
const ir_function *ir_chain(ps_arena *arena, const ir_function *first, const ir_function *second,
                            int count);

// trials.c
typedef struct {
    // For the middle two, only the data of a launch can tell.
    enum { IR_ASSOCIATIVE, IR_UNSURE, IR_ONLY_FOR_POSITIVES, IR_NOT_ASSOCIATIVE } kind;
    const char *counterexample; // NOT_ASSOCIATIVE: in words.
} ir_verdict;

ir_verdict ir_try_step(ps_arena *arena, const ir_step *step);
// Whether folding mapped inputs in any grouping gives what the step does from left to right.
bool ir_try_factors(ps_arena *arena, const ir_step *step, ir_factors factors,
                    bool must_be_idempotent);
// Whether `first_step` changes some elements, but no fold of two or more, before it or after.
bool ir_try_first_step(ps_arena *arena, const ir_step *step, const ir_function *first_step);

// trial_values.c
typedef enum {
    IR_POSITIVE_VALUES, // Whole numbers, as counts are, and the step's positive constants.
    IR_FINITE_VALUES,
    IR_EXTREME_VALUES // Those, the ends of each type's range, and NaN.
} ir_value_set;

typedef struct {
    const ir_step *step;
    PS_LIST(const ir_inst *) constants;
    uint64_t state;
} ir_value_source;

enum { IR_ARGUMENT_SETTINGS = 4 };

ir_value_source ir_start_values(ps_arena *arena, const ir_step *step);
// Early trials get the plainest values, which make the clearest counterexamples.
void ir_draw_tuple(ir_value_source *self, ir_value_set set, int trial, ir_detail *tuple);
ir_detail ir_trial_argument(const ir_inst *source, int setting);

#endif
