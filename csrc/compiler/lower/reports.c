// printf, assert, and the marks at which an adjoint may fault.
#include "compiler/lower/lower.h"

static ir_site site_of(const ir_lowering *self, const ps_expr *expr, ir_site_kind kind,
                       const char *name) {
    return (ir_site){
        .kind = kind, .where = expr->where, .name = name, .axis = -1, .call = self->call};
}

static ir_inst *as_word(ir_builder *builder, ir_inst *value) {
    if (ps_is_float(value->type))
        value = ir_retype(builder, IR_BITCAST, value->type == PS_F64 ? PS_I64 : PS_U32, value);
    return ir_convert(builder, PS_I64, value);
}

void ir_lower_print(ir_lowering *self, const ps_expr *expr) {
    PS_LIST(ir_inst *) words = {0};
    for (int i = 0; i < expr->operand_count; i++) {
        ir_value value = ir_lower_value(self, expr->operands[i]);
        for (int j = 0; j < value.count; j++) {
            ir_inst *word = as_word(&self->builder, value.parts[j]);
            PS_APPEND(self->arena, words, word);
        }
    }
    int site = ir_add_site(&self->draft, site_of(self, expr, IR_SITE_PRINT, expr->format));
    ir_emit(&self->builder, (ir_inst){.op = IR_PRINT,
                                      .detail.index = site,
                                      .args = words.items,
                                      .arg_count = words.count,
                                      .where = expr->where});
    self->kernel->prints = true;
    self->kernel->optimize = false;
}

void ir_lower_assert(ir_lowering *self, const ps_expr *expr) {
    ir_builder *builder = &self->builder;
    ir_inst *holds = ir_lower_value(self, expr->operands[0]).parts[0];
    ir_inst *zero = ir_integer(builder, PS_I64, 0);
    int site = ir_add_site(&self->draft, site_of(self, expr, IR_SITE_ASSERT, ""));
    ir_emit(builder, (ir_inst){.op = IR_FAULT,
                               .detail = {.kind = IR_ASSERTION, .index = site},
                               IR_ARGS(ir_unary(builder, IR_NOT, holds), zero, zero)});
}

// A fault names the call of the decomposition, and not the line within it.
ir_value ir_lower_mark(ir_lowering *self, const ps_expr *expr) {
    ir_builder *builder = &self->builder;
    ir_value value = ir_lower_value(self, expr->operands[0]);
    if (!builder->marks_derivatives || !self->call)
        return value;
    bool is_tie = expr->builtin == PS_BUILTIN_WITH_TIES;
    ir_inst *test = ir_lower_value(self, expr->operands[1]).parts[0];
    test = is_tie ? ir_cast(builder, PS_I32, test) : test;
    int site = ir_add_site(&self->draft, (ir_site){.kind = is_tie ? IR_SITE_TIE : IR_SITE_MARGIN,
                                                   .where = self->call->where,
                                                   .name = self->call->helper,
                                                   .axis = -1,
                                                   .call = self->call->outer});
    ir_value marked = ir_new_value(self, value.count);
    for (int i = 0, width = expr->type->width; i < value.count; i++) {
        int column = expr->type->kind == PS_TYPE_MATRIX ? i % width : IR_NO_COLUMN;
        ir_detail place = {
            .kind = (int16_t)(is_tie ? width : i / width), .axis = (int16_t)column, .index = site};
        marked.parts[i] = ir_emit(builder, (ir_inst){.op = is_tie ? IR_WITH_TIES : IR_WITH_MARGIN,
                                                     .type = value.parts[i]->type,
                                                     .detail = place,
                                                     IR_ARGS(test, value.parts[i])});
    }
    return marked;
}

void ir_refuse_printing_step(const ir_lowering *self) {
    for (int i = 0; i < self->kernel->site_count; i++)
        if (self->draft.sites[i].kind == IR_SITE_PRINT)
            ps_fail(self->context, self->draft.sites[i].where,
                    "the body of the reduction '%s' combines partial results, and does not run "
                    "once for each element, so it cannot print",
                    self->entry->name);
}
