// What a kernel's functions use, which decides what its launches must check and pass.
#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/coverage.h"
#include "compiler/passes/traits.h"

static void note_position(ir_kernel *kernel, int axis) {
    if (axis < 0)
        kernel->trailing_axes |= 1U << (-1 - axis);
    else
        kernel->leading_axes |= 1U << axis;
}

static void note(ir_kernel *kernel, ps_field *fields, const ir_inst *inst) {
    bool has_double = inst->type == PS_F64;
    for (int i = 0; i < inst->arg_count; i++)
        has_double |= inst->args[i]->type == PS_F64;
    kernel->signature.uses_double |= has_double && kernel->names_double;
    if (inst->memory && inst->memory->space == IR_FIELD) {
        ps_field *field = &fields[inst->memory->field];
        bool is_initial = kernel->signature.params[field->param].role == PS_ROLE_ACCUMULATOR;
        field->is_read |= inst->op == IR_LOAD || inst->op == IR_ATOMIC ||
                          (inst->op == IR_CONSTANT && !is_initial);
        field->is_written |= inst->op == IR_STORE || inst->op == IR_ATOMIC;
        if (inst->op == IR_EXTENT && inst->detail.kind == IR_AS_INT)
            field->int_axes |= 1U << inst->detail.axis;
    }
    if ((inst->op == IR_POSITION || inst->op == IR_FLAT_POSITION) && inst->detail.kind == IR_AS_INT)
        kernel->int_positions |=
            inst->op == IR_POSITION ? ps_only_axis(inst->detail.axis) : IR_FLAT;
    if (inst->op == IR_POSITION || inst->op == IR_INPUT_POSITION)
        note_position(kernel, inst->detail.axis);
    kernel->uses_input_positions |= inst->op == IR_INPUT_POSITION;
    kernel->uses_flat_position |= inst->op == IR_FLAT_POSITION;
    kernel->uses_ordinal |= inst->op == IR_ORDINAL;
}

static void find_sole_updates(ps_arena *arena, ir_kernel *kernel) {
    int count = kernel->signature.field_count;
    ir_atomic *kinds = PS_NEW_ARRAY(arena, ir_atomic, count);
    bool *is_seen = PS_NEW_ARRAY(arena, bool, count);
    IR_FOR_EACH (inst, kernel->element) {
        for (int i = 0; i < inst->arg_count; i++)
            if (inst->args[i]->op == IR_ATOMIC && inst->args[i]->memory->space == IR_FIELD)
                kinds[inst->args[i]->memory->field] = IR_ATOMIC_COUNT;
        if (!ir_is_access(inst) || inst->memory->space != IR_FIELD)
            continue;
        int field = inst->memory->field;
        ir_atomic kind = inst->op == IR_ATOMIC ? (ir_atomic)inst->detail.kind : IR_ATOMIC_COUNT;
        kinds[field] = is_seen[field] && kinds[field] != kind ? IR_ATOMIC_COUNT : kind;
        is_seen[field] = true;
    }
    kernel->solely_updated_count = 0;
    for (int i = 0; i < count; i++) {
        if (!is_seen[i] || kinds[i] > IR_ATOMIC_XOR)
            kinds[i] = IR_ATOMIC_COUNT;
        kernel->solely_updated_count += kinds[i] != IR_ATOMIC_COUNT;
    }
    kernel->sole_updates = kinds;
}

void ir_summarize(ir_draft *draft) {
    ir_kernel *kernel = draft->kernel;
    ps_field *fields = draft->fields;
    find_sole_updates(draft->arena, kernel);
    kernel->leading_axes = kernel->trailing_axes = 0;
    kernel->uses_input_positions = kernel->uses_flat_position = kernel->uses_ordinal = false;
    for (int i = 0; i < kernel->signature.field_count; i++) {
        fields[i].is_read = fields[i].is_written = false;
        fields[i].is_filled = fields[i].is_subscripted &&
                              draft->params[fields[i].param].role == PS_ROLE_OUTPUT &&
                              ir_fills_element(kernel->element, kernel->field_memories[i]);
    }
    for (int i = 0; i < IR_FUNCTION_COUNT && kernel->functions[i]; i++)
        IR_FOR_EACH (inst, kernel->functions[i])
            note(kernel, fields, inst);
    kernel->traits = ir_find_traits(kernel);
}
