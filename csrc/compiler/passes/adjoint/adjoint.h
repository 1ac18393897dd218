// Reverse-mode differentiation. An adjoint is a map over the forward call's domain, in which each
// instance computes again what it needs and then takes its operations in reverse. It repeats no
// printf and no assert.
//
// Cotangents have their parameter's type, with float in place of half. Their integer members are
// ignored or zero, and a complex number counts as two reals.
#ifndef PS_COMPILER_PASSES_ADJOINT_ADJOINT_H
#define PS_COMPILER_PASSES_ADJOINT_ADJOINT_H

#include "compiler/ir/draft.h"

// What an adjoint's parameter holds for one of the forward kernel's. Unless it says otherwise, the
// argument must have the shape that the forward one had.
typedef enum {
    // The argument from before the call. An output becomes an input, and a scatter a gather.
    IR_USE_VALUE,
    IR_USE_WORK,   // A copy of that, to overwrite. There may be several for one parameter.
    IR_USE_RESULT, // A scatter as the call left it.
    // A result's cotangent. For an accumulator, that of what each instance gives to the fold, in
    // the enclosing shape.
    IR_USE_SEED,
    // For a constant, an input or an output's old value: a `<>` output of the enclosing shape, with
    // each instance's share. Its arrays must start as zero.
    // For a gather: a scatter that is added to, at the clamped subscripts.
    // For a scatter: one that starts as the seed, and ends as the cotangent of the old contents.
    // If the scatter is wanted and has none, the seed is that cotangent.
    IR_USE_GRADIENT,
    // Ulongs that start as zero: the scatter's own axes, then one for the scalars of an element.
    IR_USE_CLAIMS,
    IR_USE_SHAPE, // Bytes of the enclosing shape, never read, if nothing else would give that.
    IR_USE_COUNT
} ir_use_kind;

typedef struct ir_use {
    ir_use_kind kind;
    int param; // -1 for SHAPE.
} ir_use;

typedef struct {
    // By parameter: what it held before the call depends on what is being differentiated. Integers
    // do so if they hold the bits of such floats.
    const bool *is_wanted;
    const bool *is_seeded; // By parameter: it is a result that has a cotangent.
    // By parameter, unless it is NULL: it is a gather whose GRADIENT has doubles for floats.
    const bool *is_wide;
    int domain_rank;
    // Asks for the kernel that must run first if the adjoint has CLAIMS. It finds which of the
    // instances that stored to one element left its value there.
    bool is_election;
} ir_adjoint_request;

// These three take a kernel that is not yet expanded, and fail through the context at the line that
// has no rule. See lower/kernel.h for the ways to them.

// The result's `uses` describe its parameters, which are only those that it needs. So a wanted
// parameter with no GRADIENT, unless it is a scatter, has a gradient of exactly zero. The
// parameters come in the order of their kinds, and then of the forward kernel's.
const ir_kernel *ir_differentiate(ps_context *context, const ir_kernel *forward,
                                  const ir_adjoint_request *request);
// The map in front of a fold: the same parameters, with each accumulator as an output.
const ir_kernel *ir_map_of_fold(ps_context *context, const ir_kernel *reduction);
// By parameter: whether it is a result that depends on one that is wanted.
const bool *ir_find_dependents(ps_context *context, const ir_kernel *forward,
                               const bool *is_wanted);

// Takes a finished kernel. Whether its results may depend, beyond rounding, on the order in which
// instances reach a scatter.
bool ir_may_race(const ir_kernel *kernel, int domain_rank);

// The length of the last axis of a scatter's CLAIMS.
int64_t ir_claims_per_element(const ps_kernel_signature *forward, int scatter);

#endif
