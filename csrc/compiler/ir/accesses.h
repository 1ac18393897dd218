// Accesses to memory, by subscripts and by offsets.
#ifndef PS_COMPILER_IR_ACCESSES_H
#define PS_COMPILER_IR_ACCESSES_H

#include "compiler/ir/rewrite.h"

// One scalar of a memory.
typedef struct {
    const ir_memory *memory;
    bool is_here; // It is in the instance's own element of a stream.
    ir_inst *subscripts[PS_MAX_ELEMENT_RANK];
} ir_element;

// `subscripts` are the first `depth`, and `rest` counts scalars over the other axes.
ir_element ir_element_at(ir_builder *builder, const ir_memory *memory, ir_inst *const *subscripts,
                         int depth, int64_t rest);
// The new form of what a GATHER or a scatter accesses.
ir_element ir_mapped_element(ir_rewriter *rewriter, const ir_inst *access);

ir_inst *ir_gather(ir_builder *builder, const ir_element *element);
void ir_scatter(ir_builder *builder, const ir_element *element, ir_inst *value);
// These two return the old value. `replacement` is NULL but for compare-and-swap.
ir_inst *ir_scatter_atomically(ir_builder *builder, ir_atomic kind, const ir_element *element,
                               ir_inst *operand, ir_inst *replacement);
// For what no device does in one step. `update` emits the new value, given the old one.
ir_inst *ir_update_by_swapping(ir_builder *builder, const ir_element *element,
                               ir_inst *(*update)(void *state, ir_inst *old), void *state);

// The operator that an atomic from ADD to XOR applies, and the reverse, or else IR_ATOMIC_COUNT.
ir_op ir_atomic_operator(ir_atomic kind);
ir_atomic ir_atomic_for(ir_op op);

// What a LOAD, a STORE or an ATOMIC takes.
ir_inst *ir_offset(ir_builder *builder, const ir_element *element);
// Of scalar `part` of the instance's own element.
ir_inst *ir_offset_here(ir_builder *builder, const ir_memory *memory, int64_t part);

ir_inst *ir_extent(ir_builder *builder, const ir_memory *memory, int axis);
// A CLAMP that reports nothing.
ir_inst *ir_clamp_to_axis(ir_builder *builder, const ir_memory *memory, int axis,
                          ir_inst *subscript);
void ir_fault(ir_builder *builder, ir_inst *condition, int site, ir_inst *index, ir_inst *extent);

// Between a value and the form in which memory holds `scalar`.
ir_inst *ir_decode(ir_builder *builder, ps_scalar scalar, ir_inst *stored);
ir_inst *ir_encode(ir_builder *builder, ps_scalar scalar, ir_inst *value);

#endif
