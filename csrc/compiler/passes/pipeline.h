// The passes that every kernel goes through, in one order. Those that depend on a launch come
// later, and are the scheduler's to choose.
#ifndef PS_COMPILER_PASSES_PIPELINE_H
#define PS_COMPILER_PASSES_PIPELINE_H

#include "compiler/ir/draft.h"

// A kernel enters at the stage that suits the way in which it was made.
typedef enum {
    IR_STAGE_RESOLVE,  // Each function as it is lowered: what depends on how the source spells it.
    IR_STAGE_OPTIMIZE, // Gives the unexpanded kernel.
    IR_STAGE_EXPAND,   // Applies its `windows` and `fit`, and expands its gathers and scatters.
    IR_STAGE_FINISH    // Kernels that are built from expanded ones enter here.
} ir_stage;

// Runs the first stage.
const ir_function *ir_resolve(ir_draft *draft, const ir_function *function);
// Runs any of the others, and returns the draft's kernel. Fails through the context.
const ir_kernel *ir_run_stage(ir_draft *draft, ir_stage stage);

// In order, and NULL after the last.
const char *ps_pass_name(int index);
// Simplified and with its loops counted, even if the kernel is not to be optimized.
const ir_function *ir_optimized(const ir_draft *draft, const ir_function *function);

#endif
