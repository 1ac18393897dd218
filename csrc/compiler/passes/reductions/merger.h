// For a reduction that runs in pieces.
#ifndef PS_COMPILER_PASSES_REDUCTIONS_MERGER_H
#define PS_COMPILER_PASSES_REDUCTIONS_MERGER_H

#include "compiler/ir/kernel.h"

// The same type, with floats for its halves and fixed-point numbers.
const ps_type *ir_unrounded_type(ps_arena *arena, const ps_type *type);
// A reduction that folds results of such types into `kernel`'s. It has one more input for each
// accumulator. The kernel's own inputs become constants that take no argument.
const ir_kernel *ir_merger_of(ps_context *context, const ir_kernel *kernel);

#endif
