// Copies instructions from one function to another.
#include "compiler/ir/rewrite.h"

ir_inst *ir_value_in(ir_builder *builder, ir_inst *const *values, const ir_inst *old) {
    return ir_is_constant(old) ? ir_constant(builder, old->type, old->detail) : values[old->id];
}

ir_inst *ir_copy_with(ir_builder *builder, ir_inst *const *values, const ir_inst *old) {
    ir_inst *few[4];
    ir_inst model = *old;
    model.args = old->arg_count <= PS_COUNT_OF(few)
                     ? few
                     : PS_NEW_ARRAY(builder->arena, ir_inst *, old->arg_count);
    for (int i = 0; i < old->arg_count; i++)
        model.args[i] = ir_value_in(builder, values, old->args[i]);
    model.link = old->link && old->op != IR_VAR ? values[old->link->id] : NULL;
    return ir_is_construct(old) ? ir_open_with(builder, model) : ir_emit(builder, model);
}

ir_inst *ir_open_like(ir_builder *builder, ir_inst **values, const ir_inst *old) {
    ir_inst *construct = values[old->id] = ir_copy_with(builder, values, old);
    for (const ir_inst *variable = old->previous;
         variable && variable->op == IR_VAR && variable->link == old; variable = variable->previous)
        values[variable->id]->link = construct;
    return construct;
}

ir_inst *ir_mapped(ir_rewriter *rewriter, const ir_inst *old) {
    return ir_value_in(&rewriter->builder, rewriter->values, old);
}

ir_inst *ir_copy(ir_rewriter *rewriter, const ir_inst *old) {
    ir_builder *builder = &rewriter->builder;
    if (!ir_is_construct(old))
        return ir_copy_with(builder, rewriter->values, old);
    ir_inst *construct = ir_open_like(builder, rewriter->values, old);
    ir_rewrite_block(rewriter, old->body);
    if (old->otherwise) {
        ir_otherwise(builder, construct);
        ir_rewrite_block(rewriter, old->otherwise);
    }
    ir_close(builder, construct);
    return construct;
}

static void rewrite_list(ir_rewriter *rewriter, const ir_inst *first) {
    for (const ir_inst *inst = first; inst; inst = inst->next) {
        rewriter->builder.where = inst->where;
        rewriter->values[inst->id] = rewriter->rule(rewriter, inst);
    }
}

void ir_rewrite_block(ir_rewriter *rewriter, const ir_block *old) {
    rewrite_list(rewriter, old->first);
}

void ir_rewrite_round(ir_rewriter *rewriter, const ir_inst *loop, ir_inst *counter) {
    rewriter->values[ir_counter(loop)->id] = counter;
    rewrite_list(rewriter, ir_counter(loop)->next);
}

void ir_rewrite_start(ir_rewriter *rewriter, ps_arena *arena, const ir_function *old,
                      bool simplifies, ir_rewrite_rule *rule) {
    rewriter->builder = ir_start_function(arena, simplifies);
    rewriter->values = PS_NEW_ARRAY(arena, ir_inst *, old->id_count);
    rewriter->rule = rule;
}

void ir_rewrite_append(ir_rewriter *rewriter, const ir_function *old, ir_rewrite_rule *rule) {
    rewriter->values = PS_NEW_ARRAY(rewriter->builder.arena, ir_inst *, old->id_count);
    rewriter->rule = rule;
    ir_rewrite_block(rewriter, old->body);
}

const ir_function *ir_rewrite(ir_rewriter *rewriter, ps_arena *arena, const ir_function *old,
                              bool simplifies, ir_rewrite_rule *rule) {
    ir_rewrite_start(rewriter, arena, old, simplifies, rule);
    ir_rewrite_block(rewriter, old->body);
    return rewriter->builder.function;
}
