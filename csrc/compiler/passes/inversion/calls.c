// The parameters of the two new kernels, and the body of the one that does the rest.
#include <string.h>

#include "compiler/passes/inversion/state.h"
#include "compiler/passes/pipeline.h"

void ir_start_call(ir_call_maker *self, const ir_inverter *inverter, const char *name) {
    const ir_kernel *old = inverter->draft.kernel;
    ir_kernel empty = {.signature.name = name,
                       .optimize = true,
                       .fast_math = old->fast_math,
                       .names_double = old->signature.uses_double,
                       .sites = old->sites,
                       .site_count = old->site_count};
    *self = (ir_call_maker){
        .rewriter.builder = ir_start_function(inverter->arena, true),
        .draft = ir_start_draft(inverter->context, &empty),
        .inverter = inverter,
        .memories = PS_NEW_ARRAY(inverter->arena, const ir_memory *, old->memory_count)};
}

static ps_field with_axes_added(ps_field old, int added) {
    ps_field field = {.path = old.path, .scalar = old.scalar, .rank = old.rank + added};
    for (int back = 1; back <= old.rank && back <= field.rank; back++)
        field.lengths[field.rank - back] = old.lengths[old.rank - back];
    return field;
}

// In the inverse, the axes that the target's element keeps have this launch's lengths.
static ps_field as_output(const ir_inverter *inverter, ps_field old, int array_rank) {
    ps_field field = with_axes_added(old, -inverter->rank);
    memcpy(field.lengths, inverter->extents + inverter->rank, (size_t)array_rank * sizeof(int64_t));
    field.is_subscripted = array_rank || (old.path[0] && field.rank);
    return field;
}

void ir_take_param(ir_call_maker *self, int index, ps_role role, int array_rank) {
    const ir_draft *from = &self->inverter->draft;
    ps_param old = from->params[index], param = old;
    param.role = role;
    param.array_rank = array_rank;
    param.has_spelt_updates = false;
    ir_add_param(&self->draft, param);
    PS_APPEND(from->arena, self->arguments, (ir_argument){.param = index});
    for (int i = old.first_field; i < old.first_field + old.field_count; i++) {
        ps_field field = from->fields[i];
        if (index == self->inverter->launch->target && role == PS_ROLE_OUTPUT) {
            field = as_output(self->inverter, field, array_rank);
        } else if (array_rank != old.array_rank) {
            field = with_axes_added(field, array_rank - old.array_rank);
            field.is_subscripted = true;
        }
        int added = ir_add_field(&self->draft, field, from->memories[i]->name);
        self->memories[from->memories[i]->id] = self->draft.memories[added];
    }
}

ir_inst *ir_take_number(ir_call_maker *self, int64_t number) {
    ir_builder *builder = &self->rewriter.builder;
    if (number == 0 || number == 1)
        return ir_integer(builder, PS_I32, number);
    int index = 0;
    while (index < self->arguments.count && (self->arguments.items[index].param != IR_NUMBER ||
                                             self->arguments.items[index].number != number))
        index++;
    if (index == self->arguments.count) {
        ir_add_param(&self->draft, (ps_param){.name = "size",
                                              .declaration = "int size",
                                              .type = ps_numeric_type(PS_I32, 1),
                                              .role = PS_ROLE_CONSTANT});
        const char *name = ps_format(self->draft.arena, "size%d", index);
        ir_add_field(&self->draft, (ps_field){.path = "", .scalar = PS_I32}, name);
        PS_APPEND(self->draft.arena, self->arguments, (ir_argument){IR_NUMBER, number});
    }
    const ir_memory *memory = self->draft.memories[self->draft.params[index].first_field];
    return ir_emit(builder, (ir_inst){.op = IR_CONSTANT, .type = PS_I32, .memory = memory});
}

ir_inst *ir_take_extent(ir_call_maker *self, const ir_inst *extent) {
    int64_t number = ir_launch_extent(self->inverter, extent->memory, extent->detail.axis);
    return ir_convert(&self->rewriter.builder, PS_I64, ir_take_number(self, number));
}

static const ir_memory *take_memory(ir_call_maker *self, const ir_memory *old) {
    if (!self->memories[old->id] && old->space == IR_FIELD) {
        const ps_param *param = &self->inverter->draft.params[old->param];
        ir_take_param(self, old->param, param->role, param->array_rank);
    } else if (!self->memories[old->id]) {
        ir_memory *copy = PS_NEW(self->draft.arena, ir_memory);
        *copy = *old;
        copy->id = self->draft.kernel->memory_count++;
        self->memories[old->id] = copy;
    }
    return self->memories[old->id];
}

ir_inst *ir_copy_to_call(ir_call_maker *self, const ir_inst *old) {
    if (!old->memory)
        return ir_copy(&self->rewriter, old);
    ir_inst model = *old;
    model.memory = take_memory(self, old->memory);
    return ir_copy(&self->rewriter, &model);
}

ir_new_call ir_finish_call(ir_call_maker *self, const ir_function *element) {
    self->draft.kernel->element = element;
    return (ir_new_call){ir_run_stage(&self->draft, IR_STAGE_FINISH), self->arguments.items};
}

typedef struct {
    ir_call_maker call;
    ir_inst **saved; // Variables, by the old id of a memory. NULL unless the slice reads it.
} rest_maker;

static void add_plainly(ir_call_maker *self, const ir_inst *atomic) {
    ir_builder *builder = &self->rewriter.builder;
    const ir_memory *memory = self->memories[atomic->memory->id];
    ir_inst *offset = ir_mapped(&self->rewriter, atomic->args[0]);
    ir_inst *term = ir_mapped(&self->rewriter, atomic->args[1]);
    ir_store(builder, memory, offset,
             ir_binary(builder, IR_ADD, ir_load(builder, memory, offset), term));
}

static ir_inst *copy_rest(ir_rewriter *rewriter, const ir_inst *old) {
    rest_maker *self = (rest_maker *)rewriter;
    const ir_inverter *inverter = self->call.inverter;
    bool has_inverse = inverter->result->inverse.kernel;
    if (ir_is_target(inverter, old->memory) && has_inverse)
        return old->op == IR_EXTENT ? ir_take_extent(&self->call, old) : NULL;
    if (ir_is_target(inverter, old->memory) && old->op == IR_ATOMIC) {
        add_plainly(&self->call, old);
        return NULL;
    }
    if (old->op == IR_INPUT_POSITION && has_inverse) {
        ir_inst model = *old;
        model.detail.index -= old->detail.index > inverter->launch->target;
        return ir_copy(rewriter, &model);
    }
    ir_inst *copy = ir_copy_to_call(&self->call, old);
    const ir_memory *saved = inverter->saved[old->id];
    if (saved && self->saved[saved->id])
        ir_set(&rewriter->builder, self->saved[saved->id], copy);
    return copy;
}

static void declare_saved(rest_maker *self) {
    const ir_inverter *inverter = self->call.inverter;
    int own_count = inverter->launch->kernel->signature.param_count;
    IR_FOR_EACH (inst, inverter->slice) {
        const ir_memory *memory = inst->op == IR_LOAD ? inst->memory : NULL;
        if (!memory || memory->space != IR_FIELD || memory->param < own_count ||
            self->saved[memory->id])
            continue;
        ir_take_param(&self->call, memory->param, PS_ROLE_OUTPUT, 0);
        self->saved[memory->id] = ir_variable(&self->call.rewriter.builder,
                                              inverter->draft.fields[memory->field].scalar, NULL);
    }
}

static void store_saved(rest_maker *self) {
    ir_builder *builder = &self->call.rewriter.builder;
    for (int id = 0; id < self->call.inverter->draft.kernel->memory_count; id++) {
        ir_inst *variable = self->saved[id];
        const ir_memory *memory = self->call.memories[id];
        if (variable)
            ir_store(builder, memory, ir_offset_here(builder, memory, 0),
                     ir_encode(builder, variable->type, ir_get(builder, variable)));
    }
}

// It keeps the parameters that it no longer reads, as they may give the enclosing shape.
ir_new_call ir_make_rest(const ir_inverter *inverter) {
    const ir_kernel *old = inverter->launch->kernel;
    rest_maker self = {
        .saved = PS_NEW_ARRAY(inverter->arena, ir_inst *, inverter->draft.kernel->memory_count)};
    ir_start_call(&self.call, inverter, old->signature.name);
    self.call.draft.kernel->private_bytes = old->private_bytes;
    for (int i = 0; i < old->signature.param_count; i++)
        if (i != inverter->launch->target || !inverter->result->inverse.kernel)
            ir_take_param(&self.call, i, old->signature.params[i].role,
                          old->signature.params[i].array_rank);
    if (inverter->result->inverse.kernel)
        declare_saved(&self);
    ir_rewrite_append(&self.call.rewriter, old->element, copy_rest);
    store_saved(&self);
    return ir_finish_call(&self.call, self.call.rewriter.builder.function);
}
