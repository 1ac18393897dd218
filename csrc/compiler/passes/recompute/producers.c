// Which kernels can run at any of their positions, any number of times, or not at all.
#include "compiler/passes/recompute/recompute.h"

enum { MOST_STEPS = 256 };

// Whether it is the same in every instance. It gives up once it has spent its steps.
static bool is_uniform(const ir_inst *inst, int *steps) {
    bool depends_on_operands_alone =
        inst->op == IR_COUNTER || inst->op == IR_FOR || inst->op == IR_IF || inst->op == IR_FAULT ||
        (ir_is_pure(inst) && !ir_op_has(inst->op, IR_VARIES) && !ir_is_here(inst));
    if (!depends_on_operands_alone || --*steps < 0)
        return false;
    for (int i = 0; i < inst->arg_count; i++)
        if (!is_uniform(inst->args[i], steps))
            return false;
    return true;
}

// If every instance meets the same faults, as in a loop over weights, any one can stand for all.
static bool faults_uniformly(const ir_function *element) {
    IR_FOR_EACH (inst, element) {
        if (inst->op == IR_EXIT)
            return false;
        int steps = MOST_STEPS;
        for (const ir_inst *at = inst; inst->op == IR_FAULT && at; at = ir_enclosing(at))
            if (!is_uniform(at, &steps))
                return false;
    }
    return true;
}

static bool has_plain_parameters(const ps_kernel_signature *signature) {
    for (int i = 0; i < signature->field_count; i++) {
        ps_role role = signature->params[signature->fields[i].param].role;
        bool is_stream = role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT;
        if (is_stream ? signature->fields[i].is_subscripted || signature->fields[i].rank > 1
                      : role != PS_ROLE_GATHER && role != PS_ROLE_CONSTANT)
            return false;
    }
    return true;
}

bool ir_can_recompute(const ir_kernel *kernel) {
    return has_plain_parameters(&kernel->signature) && !kernel->uses_flat_position &&
           !kernel->uses_ordinal && !kernel->uses_input_positions &&
           !ir_contains(kernel->element, IR_LOOP) &&
           (!kernel->traits.can_fault || faults_uniformly(kernel->element));
}
