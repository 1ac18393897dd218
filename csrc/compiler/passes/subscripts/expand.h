// From subscripts to offsets, for the kernel's `fit` and `windows`.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_EXPAND_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_EXPAND_H

#include "compiler/ir/accesses.h"
#include "compiler/ir/draft.h"

// expand.c
// For the analysis of updates, in a kernel that has common memory. Decides each IS_CONTENDED, and
// takes the site from each CLAMP that cannot fault, so that its branch can be flattened.
const ir_function *ir_fit_accesses(ir_draft *draft, const ir_function *function);
// Replaces CLAMP, IN_RANGE, GATHER and the scatters with arithmetic, FAULT, LOAD, STORE and ATOMIC.
const ir_function *ir_expand_accesses(ir_draft *draft, const ir_function *function);
// Copies a CLAMP or an IN_RANGE without its site.
ir_inst *ir_copy_unchecked(ir_rewriter *rewriter, const ir_inst *check);

// windows.c
// An axis of a gather or a scatter whose argument is a window.
typedef struct {
    const ir_kernel *kernel;
    const ir_memory *memory;
    int axis;
    bool is_tied, is_safe; // As in ir_window.
} ir_window_axis;

// Adds the constant through which a launch describes its windows, if the kernel has any.
void ir_add_window_numbers(ir_draft *draft);
// False if the argument is whole on that axis, or `memory` is NULL.
bool ir_find_window(const ir_kernel *kernel, const ir_memory *memory, int axis,
                    ir_window_axis *found);
ir_inst *ir_whole_extent(ir_builder *builder, const ir_window_axis *window);
// Each takes an index of the whole array. The first needs one that is within that.
ir_inst *ir_misses_window(ir_builder *builder, const ir_window_axis *window, ir_inst *index);
ir_inst *ir_enter_window(ir_builder *builder, const ir_window_axis *window, ir_inst *index);

#endif
