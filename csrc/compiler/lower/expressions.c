// Expressions other than operators, built-ins and calls.
#include <string.h>

#include "compiler/lower/lower.h"

static ir_value lower_literal(ir_lowering *self, const ps_expr *expr) {
    ps_scalar type = ps_arithmetic_scalar(expr->type->scalar);
    return ir_single(self, ps_is_float(type)
                               ? ir_real(&self->builder, type, expr->real)
                               : ir_integer(&self->builder, type, (int64_t)expr->integer));
}

// A vector, or a struct's initialiser: the operands' scalars in turn.
static ir_value lower_sequence(ir_lowering *self, const ps_expr *expr) {
    ir_value whole = ir_new_value(self, ir_scalar_count(self, expr->type));
    ir_inst **next = whole.parts;
    for (int i = 0; i < expr->operand_count; i++) {
        ir_value piece = ir_lower_initializer(self, expr->operands[i]);
        for (int j = 0; j < piece.count; j++)
            *next++ = piece.parts[j];
    }
    return whole;
}

// An array of structs keeps each leaf's elements together.
static ir_value lower_array_list(ir_lowering *self, const ps_expr *expr) {
    ir_value whole = ir_new_value(self, ir_scalar_count(self, expr->type));
    ir_leaf_shapes leaves = ir_leaves_of(self, expr->type->element);
    for (int i = 0; i < expr->operand_count; i++) {
        ir_inst **from = ir_lower_initializer(self, expr->operands[i]).parts, **to = whole.parts;
        for (const ir_leaf_shape *leaf = leaves.items; leaf < leaves.items + leaves.count; leaf++) {
            int64_t size = 1;
            for (int axis = 0; axis < leaf->rank; axis++)
                size *= leaf->lengths[axis];
            memcpy(to + i * size, from, (size_t)size * sizeof(ir_inst *));
            from += size;
            to += expr->type->length * size;
        }
    }
    return whole;
}

ir_value ir_lower_initializer(ir_lowering *self, const ps_expr *expr) {
    if (expr->kind != PS_EXPR_LIST)
        return ir_lower_value(self, expr);
    return expr->type->kind == PS_TYPE_ARRAY ? lower_array_list(self, expr)
                                             : lower_sequence(self, expr);
}

static ir_value lower_compound_literal(ir_lowering *self, const ps_expr *expr) {
    ir_place place = ir_declare_with(self, expr->type, NULL, ir_lower_initializer(self, expr));
    return ir_read(self, &place);
}

static ir_value lower_part(ir_lowering *self, const ps_expr *expr) {
    const ps_expr *whole = expr->kind == PS_EXPR_SWIZZLE ? expr->operands[0] : NULL;
    if (!whole || (whole->kind >= PS_EXPR_VARIABLE && whole->kind <= PS_EXPR_INDEX)) {
        ir_place place = ir_lower_place(self, expr);
        return ir_read(self, &place);
    }
    ir_value vector = ir_lower_value(self, whole), value = ir_new_value(self, expr->type->width);
    for (int i = 0; i < value.count; i++)
        value.parts[i] = vector.parts[expr->components[i]];
    return value;
}

// The passes cannot tell the update of a fixed-point number, or of `v[i]`, from its IR. So it gets
// an atomic form here, in a branch that is left open for the plain one. Returns that, or NULL.
static ir_inst *open_hidden_update(ir_lowering *self, const ps_expr *expr, const ir_place *target,
                                   ir_place *result) {
    ps_scalar scalar = target->leaves->scalar;
    bool is_hidden = target->chooser || scalar == PS_FIXED8 || scalar == PS_FIXED16;
    const ps_expr *compound = is_hidden ? ir_as_compound(self, expr) : NULL;
    if (!compound)
        return NULL;
    self->draft.params[target->param].has_spelt_updates = true;
    *result = ir_declare(self, expr->type, NULL);
    ir_inst *is_contended =
        ir_emit(&self->builder, (ir_inst){.op = IR_IS_CONTENDED, .memory = target->leaves->memory});
    ir_inst *branch = ir_open_nested(self, IR_IF, is_contended);
    ir_write(self, result, ir_lower_update(self, compound));
    ir_otherwise(&self->builder, branch);
    return branch;
}

static ir_value lower_assignment(ir_lowering *self, const ps_expr *expr) {
    ir_repeat *outer_repeats = self->repeats;
    bool is_to_scatter = ir_watch_assignment(self, expr);
    ir_place target = ir_lower_place(self, expr->operands[0]), result = {0};
    ir_inst *branch = is_to_scatter ? open_hidden_update(self, expr, &target, &result) : NULL;
    if (is_to_scatter)
        ir_read_target_once(self, expr, &target);
    ir_value value = ir_lower_value(self, expr->operands[1]);
    self->repeats = outer_repeats;
    self->builder.where = expr->where;
    ir_write(self, &target, value);
    if (!branch)
        return value;
    ir_write(self, &result, value);
    ir_close_nested(self, branch);
    return ir_read(self, &result);
}

static ir_inst *position(ir_lowering *self, const ps_expr *expr, ir_op op, int param, int axis) {
    if (!self->first_position)
        self->first_position = expr->where;
    return ir_emit(
        &self->builder,
        (ir_inst){.op = op, .type = PS_I64, .detail = {.axis = (int16_t)axis, .index = param}});
}

static ir_value lower_position_vector(ir_lowering *self, const ps_expr *expr) {
    int param =
        expr->kind == PS_EXPR_INDEXOF ? self->scope->places[expr->variable->index].param : -1;
    bool is_input = param >= 0 && self->draft.params[param].role == PS_ROLE_INPUT;
    ir_value value = ir_new_value(self, PS_MAX_WIDTH);
    for (int i = 0; i < value.count; i++)
        value.parts[i] = is_input ? position(self, expr, IR_INPUT_POSITION, param, -1 - i)
                                  : position(self, expr, IR_POSITION, 0, -1 - i);
    return ir_convert_value(self, expr->type, value);
}

static ir_value lower_axis_position(ir_lowering *self, const ps_expr *expr) {
    int *rank = &self->kernel->signature.min_domain_rank;
    int needed = expr->number < 0 ? -expr->number : expr->number + 1;
    *rank = needed > *rank ? needed : *rank;
    return ir_single(self, position(self, expr, IR_POSITION, 0, expr->number));
}

static ir_value lower_group_position(ir_lowering *self, const ps_expr *expr) {
    ir_builder *builder = &self->builder;
    ir_require_groups(self, expr->where, "instanceInGroup()");
    ir_inst *rest = ir_emit(builder, (ir_inst){.op = IR_GROUP_MEMBER,
                                               .type = PS_I32,
                                               .high = self->kernel->signature.group_size});
    ir_value value = ir_new_value(self, PS_MAX_WIDTH);
    for (int i = 0; i < 3; i++) {
        value.parts[i] = ir_with_integer(builder, IR_REM, rest, self->entry->group_size[i]);
        rest = ir_with_integer(builder, IR_DIV, rest, self->entry->group_size[i]);
    }
    value.parts[3] = ir_integer(builder, PS_I32, 0);
    return value;
}

static ir_value lower_extent(ir_lowering *self, const ps_expr *expr) {
    ir_place array = ir_lower_place(self, expr->operands[0]);
    return ir_single(self,
                     ir_extent(&self->builder, array.leaves->memory, array.depth + expr->number));
}

static void lower_push(ir_lowering *self, const ps_expr *expr) {
    const ir_place *place = &self->scope->places[expr->variable->index];
    if (place->param < 0 || self->draft.params[place->param].role != PS_ROLE_VOUT ||
        place->type != self->draft.params[place->param].type)
        ps_fail(self->context, expr->where,
                "push needs a whole vout parameter of the kernel '%s', but here it gets '%s'",
                self->entry->name, place->name);
    const ps_param *param = &self->draft.params[place->param];
    ir_value value = ir_read(self, place);
    ir_inst **part = value.parts;
    for (int i = param->first_field; i < param->first_field + param->field_count; i++)
        for (int64_t j = ir_memory_span(self->draft.memories[i], 0); j > 0; j--, part++)
            *part = ir_encode(&self->builder, self->draft.fields[i].scalar, *part);
    ir_emit(&self->builder, (ir_inst){.op = IR_PUSH,
                                      .detail.index = place->param,
                                      .args = value.parts,
                                      .arg_count = value.count,
                                      .where = expr->where});
}

static ir_value lower_by_kind(ir_lowering *self, const ps_expr *expr) {
    switch (expr->kind) {
    case PS_EXPR_LITERAL:
        return lower_literal(self, expr);
    case PS_EXPR_VARIABLE:
    case PS_EXPR_MEMBER:
    case PS_EXPR_SWIZZLE:
    case PS_EXPR_INDEX:
        return lower_part(self, expr);
    case PS_EXPR_CONVERT:
        return ir_convert_for(self, expr, ir_lower_value(self, expr->operands[0]));
    case PS_EXPR_CONSTRUCT:
        return lower_sequence(self, expr);
    case PS_EXPR_LIST:
        return lower_compound_literal(self, expr);
    case PS_EXPR_UNARY:
        return ir_lower_unary(self, expr);
    case PS_EXPR_BINARY:
        return ir_lower_binary(self, expr);
    case PS_EXPR_CONDITIONAL:
        return ir_lower_conditional(self, expr);
    case PS_EXPR_COMMA:
        for (int i = 0; i < expr->operand_count - 1; i++)
            ir_lower_value(self, expr->operands[i]);
        return ir_lower_value(self, expr->operands[expr->operand_count - 1]);
    case PS_EXPR_ASSIGN:
        return lower_assignment(self, expr);
    case PS_EXPR_UPDATE:
        return ir_lower_update(self, expr);
    case PS_EXPR_CALL:
        return ir_lower_call(self, expr);
    case PS_EXPR_BUILTIN:
        return ir_lower_builtin(self, expr);
    case PS_EXPR_INSTANCE:
    case PS_EXPR_INDEXOF:
        return lower_position_vector(self, expr);
    case PS_EXPR_INSTANCE_IN_GROUP:
        return lower_group_position(self, expr);
    case PS_EXPR_POSITION:
        return lower_axis_position(self, expr);
    case PS_EXPR_FLAT_POSITION:
        return ir_single(self, position(self, expr, IR_FLAT_POSITION, 0, 0));
    case PS_EXPR_EXTENT:
        return lower_extent(self, expr);
    case PS_EXPR_PUSH:
        lower_push(self, expr);
        break;
    case PS_EXPR_PRINT:
        ir_lower_print(self, expr);
        break;
    case PS_EXPR_ASSERT:
        ir_lower_assert(self, expr);
        break;
    case PS_EXPR_SYNC_GROUP:
        ir_require_groups(self, expr->where, "syncGroup()");
        if (self->kernel->signature.group_size > 1)
            ir_emit(&self->builder, (ir_inst){.op = IR_BARRIER});
        break;
    }
    return ir_new_value(self, 0);
}

static const ps_expr *on_device(ir_lowering *self, const ps_expr *expr) {
    if (ir_type_of(self, expr) == expr->type)
        return expr;
    ps_expr *narrowed = PS_NEW(self->arena, ps_expr);
    *narrowed = *expr;
    narrowed->type = ir_type_of(self, expr);
    return narrowed;
}

ir_value ir_lower_value(ir_lowering *self, const ps_expr *expr) {
    const ir_value *known = ir_recall(self, expr);
    if (known)
        return *known;
    ir_enter(self, expr->where);
    self->kernel->widens_to_double |= expr->is_widened;
    self->kernel->names_double |= expr->type->scalar == PS_F64 && !expr->is_widened;
    ir_value value = lower_by_kind(self, on_device(self, expr));
    ir_remember(self, expr, value);
    ir_leave(self);
    return value;
}
