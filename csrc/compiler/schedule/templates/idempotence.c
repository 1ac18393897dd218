// Whether an instance may run a second time, so that a row's last vector can go back.
#include "compiler/schedule/templates/templates.h"

// Whether `inst` does no more than pass on an old value of an output, which `sources` has the load
// of, towards the store that puts it back. A branch that leaves an output alone does that.
static bool passes_on(const ir_inst **sources, const ir_inst *inst, int operand) {
    const ir_inst *load = sources[inst->args[operand]->id];
    if (inst->op == IR_STORE)
        return operand == 1 && inst->memory == load->memory && inst->args[0] == load->args[0];
    const ir_inst **source = &sources[inst->op == IR_SET ? inst->link->id : inst->id];
    bool passes = (inst->op == IR_SET || (inst->op == IR_SELECT && operand)) &&
                  !ir_is_in_loop(inst) && (!*source || *source == load);
    *source = load;
    return passes;
}

bool ps_is_idempotent(const ps_scheduler *scheduler) {
    const ir_function *element = scheduler->element;
    const ir_inst **sources = PS_NEW_ARRAY(scheduler->arena, const ir_inst *, element->id_count);
    IR_FOR_EACH (inst, element) {
        int field =
            ir_is_access(inst) && inst->memory->space == IR_FIELD ? inst->memory->field : -1;
        if (inst->op == IR_ATOMIC ||
            (field >= 0 && scheduler->key->fields[field].flags & PS_FIELD_ALIASED))
            return false;
        if (inst->op == IR_LOAD && field >= 0 &&
            scheduler->kernel->signature.fields[field].is_written)
            sources[inst->id] = inst;
        if (inst->op == IR_GET)
            sources[inst->id] = sources[inst->link->id];
        for (int i = 0; i < inst->arg_count; i++)
            if (!ir_is_constant(inst->args[i]) && sources[inst->args[i]->id] &&
                !passes_on(sources, inst, i))
                return false;
    }
    return true;
}
