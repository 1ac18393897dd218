// The skeleton of a pass that copies a function, changing some instructions on the way.
#ifndef PS_COMPILER_IR_REWRITE_H
#define PS_COMPILER_IR_REWRITE_H

#include "compiler/ir/builder.h"

typedef struct ir_rewriter ir_rewriter;

// Emits the new form of `old`, most often through ir_copy, and returns its value if it has one.
typedef ir_inst *ir_rewrite_rule(ir_rewriter *rewriter, const ir_inst *old);

// A pass puts this first in its own state.
struct ir_rewriter {
    ir_builder builder;
    ir_inst **values; // By the old id.
    ir_rewrite_rule *rule;
};

const ir_function *ir_rewrite(ir_rewriter *rewriter, ps_arena *arena, const ir_function *old,
                              bool simplifies, ir_rewrite_rule *rule);
// The same in two steps, for a pass that adds something before or after.
void ir_rewrite_start(ir_rewriter *rewriter, ps_arena *arena, const ir_function *old,
                      bool simplifies, ir_rewrite_rule *rule);
void ir_rewrite_block(ir_rewriter *rewriter, const ir_block *old);
// Adds a whole function to the one that the rewriter's builder is making.
void ir_rewrite_append(ir_rewriter *rewriter, const ir_function *old, ir_rewrite_rule *rule);
// The body of a FOR, with `counter` for its COUNTER.
void ir_rewrite_round(ir_rewriter *rewriter, const ir_inst *loop, ir_inst *counter);

// The new value of `old`, which has been passed already.
ir_inst *ir_mapped(ir_rewriter *rewriter, const ir_inst *old);
ir_inst *ir_copy(ir_rewriter *rewriter, const ir_inst *old);

// For passes with a walk of their own. `values` is by the old id.
ir_inst *ir_value_in(ir_builder *builder, ir_inst *const *values, const ir_inst *old);
// A construct's copy is left open and empty.
ir_inst *ir_copy_with(ir_builder *builder, ir_inst *const *values, const ir_inst *old);
// The same for a construct, which also enters `values` and takes over the merge variables. The walk
// then copies what it holds, a FOR's COUNTER included.
ir_inst *ir_open_like(ir_builder *builder, ir_inst **values, const ir_inst *old);

#endif
