// Cuts a kernel down to its updates of the target.
//
// The inverse evaluates an instance once for each element that it updates, and must not repeat a
// whole loop each time. So what a loop leaves behind is read from a saved stream.
#include "compiler/passes/inversion/state.h"
#include "compiler/passes/passes.h"

typedef struct {
    ir_rewriter rewriter;
    ir_inverter *inverter;
    const bool *is_carried;
} slicer;

int64_t ir_launch_extent(const ir_inverter *self, const ir_memory *memory, int axis) {
    ir_inst source = {.op = IR_EXTENT, .memory = memory, .detail.axis = (int16_t)axis};
    int64_t extent = 0;
    self->launch->read(self->launch->state, &source, &extent);
    return extent;
}

// The axis counts from the end. A saved stream has the enclosing shape.
bool ir_is_broadcast(const ir_inverter *self, const ir_memory *input, int axis) {
    const ir_scatter_launch *launch = self->launch;
    return input->param < launch->kernel->signature.param_count &&
           (-axis > launch->leading_ranks[input->param] ||
            ir_launch_extent(self, input, axis) != launch->shape[launch->rank + axis]);
}

const bool *ir_find_carried(ps_arena *arena, const ir_function *function) {
    bool *is_carried = PS_NEW_ARRAY(arena, bool, function->id_count);
    IR_FOR_EACH (inst, function)
        for (const ir_inst *at = inst; inst->op == IR_SET && at; at = ir_enclosing(at))
            is_carried[inst->link->id] |= ir_is_loop(at) && !ir_lies_in(inst->link, at);
    return is_carried;
}

static ir_inst *read_saved(slicer *self, const ir_inst *get) {
    ir_builder *builder = &self->rewriter.builder;
    ir_draft *draft = &self->inverter->draft;
    ir_add_param(draft, (ps_param){.name = "saved",
                                   .declaration = ps_scalar_name(get->type),
                                   .type = ps_numeric_type(get->type, 1),
                                   .role = PS_ROLE_INPUT});
    int field = ir_add_field(draft, (ps_field){.path = "", .scalar = get->type},
                             ps_format(draft->arena, "saved%d", get->id));
    const ir_memory *memory = self->inverter->saved[get->id] = draft->memories[field];
    return ir_decode(builder, get->type,
                     ir_load(builder, memory, ir_offset_here(builder, memory, 0)));
}

// Every position is spelt in one way, with an axis that counts from the start.
static ir_inst *position(slicer *self, const ir_inst *old, int axis) {
    ir_builder *builder = &self->rewriter.builder;
    axis += axis < 0 ? self->inverter->launch->rank : 0;
    ir_inst model = *old;
    model.op = IR_POSITION;
    model.detail = (ir_detail){.axis = (int16_t)axis};
    return axis < 0 ? ir_integer(builder, PS_I64, 0) : ir_emit(builder, model);
}

static ir_inst *input_position(slicer *self, const ir_inst *old) {
    const ir_kernel *kernel = self->inverter->launch->kernel;
    int field = kernel->signature.params[old->detail.index].first_field;
    return ir_is_broadcast(self->inverter, kernel->field_memories[field], old->detail.axis)
               ? ir_integer(&self->rewriter.builder, PS_I64, 0)
               : position(self, old, old->detail.axis);
}

// The result of another atomic becomes an OPERAND, which ir_can_repeat_slice refuses.
static ir_inst *slice(ir_rewriter *rewriter, const ir_inst *old) {
    slicer *self = (slicer *)rewriter;
    bool is_field = old->memory && old->memory->space == IR_FIELD;
    if (old->op == IR_FAULT || (old->op == IR_STORE && is_field))
        return NULL;
    if (old->op == IR_ATOMIC && !ir_is_target(self->inverter, old->memory))
        return ir_operand(&rewriter->builder, old->type, 0, 0);
    if (old->op == IR_GET && self->is_carried[old->link->id] && !ir_is_in_loop(old))
        return read_saved(self, old);
    if (old->op == IR_POSITION)
        return position(self, old, old->detail.axis);
    if (old->op == IR_FLAT_POSITION && self->inverter->launch->rank == 1)
        return position(self, old, 0);
    return old->op == IR_INPUT_POSITION ? input_position(self, old) : ir_copy(rewriter, old);
}

void ir_slice_updates(ir_inverter *self) {
    const ir_function *element = self->launch->kernel->element;
    slicer pass = {.inverter = self, .is_carried = ir_find_carried(self->arena, element)};
    self->saved = PS_NEW_ARRAY(self->arena, const ir_memory *, element->id_count);
    self->slice =
        ir_simplify(self->arena, ir_rewrite(&pass.rewriter, self->arena, element, false, slice));
}

bool ir_can_repeat_slice(const ir_inverter *self) {
    IR_FOR_EACH (inst, self->slice) {
        if (inst->op == IR_OPERAND || inst->op == IR_ARRAY)
            return false;
        if (inst->op != IR_LOAD || inst->memory->space == IR_TABLE)
            continue;
        ps_role role = self->draft.params[inst->memory->param].role;
        if (role != PS_ROLE_INPUT && role != PS_ROLE_GATHER)
            return false;
    }
    return true;
}
