// Makes kernels, and variations of them for unusual launches. Each fails through the context.
#ifndef PS_COMPILER_LOWER_KERNEL_H
#define PS_COMPILER_LOWER_KERNEL_H

#include "compiler/front/front.h"
#include "compiler/ir/draft.h"
#include "compiler/passes/reductions/merger.h"
#include "compiler/passes/subscripts/addresses.h"

const ir_kernel *ir_lower_kernel(ps_context *context, const ps_unit *unit,
                                 const ps_function *function, ps_options options);
// Makes a kernel that ir_lower_kernel has made once more, to fill in `dump`.
void ir_dump_kernel(ps_context *context, const ir_kernel *kernel, ir_dump *dump);

// The same kernel for arguments that are `windows`, to which it points. Extents and clamps are the
// whole array's, and a subscript that then misses the window is a fault, and stays inside it.
//
// It has one more parameter, a constant: the IR_WINDOW_NUMBERS of each axis in turn, as ints, or as
// longs if `is_wide`.
const ir_kernel *ir_with_windows(ps_context *context, const ir_kernel *kernel,
                                 const ir_windows *windows);
// The result points to `fit`.
const ir_kernel *ir_fitted(ps_context *context, const ir_kernel *kernel, const ir_fit *fit);
// The same reduction, with accumulators of ir_unrounded_type. Its results can be folded further
// with no more rounding or clamping than the whole fold would have had.
const ir_kernel *ir_unrounded(ps_context *context, const ir_kernel *kernel);

// The map in front of a reduction's fold; see ir_map_of_fold.
const ir_kernel *ir_unfolded(ps_context *context, const ir_kernel *kernel);
// What `derive` makes of the kernel with its derivatives marked, such as an adjoint. The result
// points to `recipe`, since a device without double needs it made again.
const ir_kernel *ir_derived(ps_context *context, const ir_kernel *kernel, ir_derivation *derive,
                            const void *recipe);
// See ir_find_dependents.
const bool *ir_dependents_in(ps_context *context, const ir_kernel *kernel, const bool *is_wanted);

#endif
