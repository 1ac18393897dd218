// Compound assignment and the atomic functions. On memory that instances share, both are atomic.
#include "compiler/lower/lower.h"

typedef struct {
    ir_atomic kind;
    const ps_expr *compound;       // NULL for an atomic function.
    ir_value operand, replacement; // The replacement is compare-and-swap's.
    ir_place old;
} atomic_update;

static bool is_common_memory(const ir_place *place) {
    const ir_memory *memory = place->leaves->memory;
    return memory && !place->leaves->is_positioned &&
           (memory->space == IR_FIELD || memory->space == IR_SHARED);
}

static ir_inst *updated(ir_lowering *self, const atomic_update *update, ir_inst *old,
                        ir_inst *operand) {
    ir_builder *builder = &self->builder;
    ps_scalar type = old->type, worked_in = operand->type < PS_I32 ? PS_I32 : operand->type;
    if (update->compound) {
        old = ir_cast_for(self, update->compound->operands[1], old);
        return ir_cast(builder, type, ir_apply(self, update->compound->op, old, operand));
    }
    old = ir_cast(builder, worked_in, old);
    operand = ir_convert(builder, worked_in, operand);
    return ir_cast(builder, type,
                   ir_binary(builder, ir_atomic_operator(update->kind), old, operand));
}

// The update of one scalar, as it is stored.
typedef struct {
    ir_lowering *lowering;
    const atomic_update *update;
    ps_scalar scalar;
    ir_inst *operand;
} stored_update;

static ir_inst *update_stored(void *state, ir_inst *old) {
    const stored_update *self = state;
    ir_builder *builder = &self->lowering->builder;
    old = ir_decode(builder, self->scalar, old);
    return ir_encode(builder, self->scalar,
                     updated(self->lowering, self->update, old, self->operand));
}

static bool is_one_step(const atomic_update *update, ps_scalar element, ps_scalar operand) {
    if (update->kind == IR_ATOMIC_EXCHANGE || update->kind == IR_ATOMIC_CAS)
        return true;
    if (update->kind == IR_ATOMIC_COUNT)
        return false;
    return ps_is_integer(element) ? ps_is_integer(operand)
                                  : ps_is_float(element) && element == operand;
}

// An adjoint makes no update, so it can take any sum of floats for one step.
static bool counts_as_addition(const ir_lowering *self, const atomic_update *update,
                               ps_scalar element) {
    return self->builder.marks_derivatives && update->kind == IR_ATOMIC_ADD &&
           ps_is_float(ps_stream_scalar(element));
}

// Compare-and-swap has no derivative, but a load and a store have, where nothing contends.
static ir_inst *swap_if_contended(ir_lowering *self, const ir_element *element,
                                  stored_update *change) {
    ir_builder *builder = &self->builder;
    const ir_memory *memory = element->memory;
    ir_inst *old = ir_variable(builder, memory->type, NULL);
    ir_inst *branch = ir_open(builder, IR_IF,
                              ir_emit(builder, (ir_inst){.op = IR_IS_CONTENDED, .memory = memory}));
    ir_set(builder, old, ir_update_by_swapping(builder, element, update_stored, change));
    ir_otherwise(builder, branch);
    ir_element source = *element;
    for (int axis = 0; axis < memory->rank; axis++)
        source.subscripts[axis] =
            ir_clamp_to_axis(builder, memory, axis, element->subscripts[axis]);
    ir_set(builder, old, ir_gather(builder, &source));
    ir_scatter(builder, element, update_stored(change, ir_get(builder, old)));
    ir_close(builder, branch);
    return ir_get(builder, old);
}

static void update_scalar(ir_lowering *self, void *state, int part, ir_leaf *leaf, int component,
                          const ir_element *element) {
    (void)component;
    ir_builder *builder = &self->builder;
    const atomic_update *update = state;
    ir_inst *operand = update->operand.parts[part], *old = NULL;
    if (counts_as_addition(self, update, leaf->scalar))
        operand = ir_convert(builder, ps_arithmetic_scalar(leaf->scalar), operand);
    if (is_one_step(update, leaf->scalar, operand->type) ||
        counts_as_addition(self, update, leaf->scalar)) {
        if (update->compound && update->compound->op == PS_OP_SUBTRACT)
            operand = ir_unary(builder, IR_NEG, operand);
        operand = ir_encode(builder, leaf->scalar, operand);
        ir_inst *replacement =
            update->replacement.count
                ? ir_encode(builder, leaf->scalar, update->replacement.parts[part])
                : NULL;
        old = ir_scatter_atomically(builder, update->kind, element, operand, replacement);
    } else {
        stored_update change = {self, update, leaf->scalar, operand};
        old = builder->marks_derivatives && element->memory->space == IR_FIELD
                  ? swap_if_contended(self, element, &change)
                  : ir_update_by_swapping(builder, element, update_stored, &change);
    }
    ir_set(builder, update->old.leaves->registers[part], ir_decode(builder, leaf->scalar, old));
}

static ir_value run_atomically(ir_lowering *self, const ir_place *target, atomic_update *update) {
    update->old = ir_declare(self, target->type, NULL);
    ir_modify(self, target, update_scalar, update);
    return ir_read(self, &update->old);
}

static ir_value update_atomically(ir_lowering *self, const ps_expr *expr, const ir_place *target) {
    if (ps_mixes_parts(expr))
        ps_fail(self->context, expr->where,
                "a complex product or quotient cannot update '%s' atomically; if no two instances "
                "share an element, write s[i] = s[i] %c z",
                target->name, expr->op == PS_OP_MULTIPLY ? '*' : '/');
    ir_op op = expr->op == PS_OP_SUBTRACT ? IR_ADD : ir_op_for(expr->op);
    atomic_update update = {.kind = ir_atomic_for(op),
                            .compound = expr,
                            .operand = ir_lower_value(self, expr->operands[1])};
    ir_value value = run_atomically(self, target, &update);
    for (int i = 0; i < value.count && !expr->is_postfix; i++)
        value.parts[i] = updated(self, &update, value.parts[i], update.operand.parts[i]);
    return value;
}

ir_value ir_lower_update(ir_lowering *self, const ps_expr *expr) {
    ir_place target = ir_lower_place(self, expr->operands[0]);
    if (is_common_memory(&target))
        return update_atomically(self, expr, &target);
    ir_term operand = ir_lower_term(self, expr->operands[1], expr->op);
    self->builder.where = expr->where;
    ir_value old = ir_read(self, &target);
    ir_term current = {.value = ir_convert_for(self, expr->operands[1], old)};
    ir_value value = ps_mixes_parts(expr) ? ir_mix_parts(self, expr, current.value, operand.value)
                                          : ir_apply_to_terms(self, expr->op, current, operand);
    value = ir_convert_value(self, target.type, value);
    ir_write(self, &target, value);
    return expr->is_postfix ? old : value;
}

ir_value ir_lower_atomic(ir_lowering *self, const ps_expr *expr) {
    static const ir_atomic kinds[] = {[PS_BUILTIN_ATOMIC_ADD] = IR_ATOMIC_ADD,
                                      [PS_BUILTIN_ATOMIC_CAS] = IR_ATOMIC_CAS,
                                      [PS_BUILTIN_ATOMIC_EXCHANGE] = IR_ATOMIC_EXCHANGE,
                                      [PS_BUILTIN_ATOMIC_MAX] = IR_ATOMIC_MAX,
                                      [PS_BUILTIN_ATOMIC_MIN] = IR_ATOMIC_MIN};
    ir_place target = ir_lower_place(self, expr->operands[0]);
    if (!is_common_memory(&target) || target.leaves->memory->is_stable)
        ps_fail(self->context, expr->operands[0]->where,
                "%s needs an element of a scatter output or a shared array, but here it gets '%s'",
                ps_builtin_name(expr->builtin), target.name);
    atomic_update update = {.kind = kinds[expr->builtin],
                            .operand = ir_lower_value(self, expr->operands[1])};
    if (update.kind == IR_ATOMIC_CAS)
        update.replacement = ir_lower_value(self, expr->operands[2]);
    return run_atomically(self, &target, &update);
}
