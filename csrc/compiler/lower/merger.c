// The kernel that folds a reduction's partial results: the same combining step, with elements that
// are its accumulators, unrounded.
#include "compiler/lower/lower.h"
#include "compiler/passes/passes.h"

typedef struct {
    ps_arena *arena;
    ir_kernel *merger;
    ir_builder builder;
    PS_LIST(ps_param) params;
    PS_LIST(ps_field) fields;
    PS_LIST(const ir_memory *) memories;
    int next_result;
} derivation;

const ps_type *ir_unrounded_type(ps_arena *arena, const ps_type *type) {
    if (type->kind == PS_TYPE_NUMERIC)
        return ps_numeric_type(ps_arithmetic_scalar(type->scalar), type->width);
    ps_type *copy = PS_NEW(arena, ps_type);
    *copy = *type;
    if (type->kind == PS_TYPE_ARRAY) {
        copy->element = ir_unrounded_type(arena, type->element);
        return copy;
    }
    ps_member *members = PS_NEW_ARRAY(arena, ps_member, type->member_count);
    for (int i = 0; i < type->member_count; i++)
        members[i] =
            (ps_member){type->members[i].name, ir_unrounded_type(arena, type->members[i].type)};
    copy->members = members;
    return copy;
}

static void read_as_results(derivation *self, const ir_memory *memory, ps_scalar scalar) {
    ir_builder *builder = &self->builder;
    for (int64_t part = 0; part < ir_memory_span(memory, 0); part++) {
        ir_inst *indices[PS_MAX_ELEMENT_RANK];
        for (int axis = 0; axis < memory->rank; axis++)
            indices[axis] = ir_integer(
                builder, PS_I64, part / ir_memory_span(memory, axis + 1) % memory->lengths[axis]);
        ir_inst *offset = ir_emit(builder, (ir_inst){.op = IR_OFFSET,
                                                     .type = PS_I64,
                                                     .memory = memory,
                                                     .detail.kind = true,
                                                     .args = indices,
                                                     .arg_count = memory->rank});
        ir_result(builder, self->next_result++,
                  ir_decode(builder, scalar, ir_load(builder, memory, offset)));
    }
}

static void add_input_like(derivation *self, ps_param param) {
    int first = param.first_field;
    param.name = ps_format(self->arena, "%s.partials", param.name);
    param.role = PS_ROLE_INPUT;
    param.type = ir_unrounded_type(self->arena, param.type);
    param.first_field = self->fields.count;
    for (int i = first; i < first + param.field_count; i++) {
        ps_field field = self->fields.items[i];
        field.param = self->params.count;
        field.scalar = ps_arithmetic_scalar(field.scalar);
        ir_memory *memory = PS_NEW(self->arena, ir_memory);
        *memory = *self->memories.items[i];
        memory->name = ps_format(self->arena, "%s.partials", memory->name);
        memory->type = ir_stored_type(field.scalar);
        memory->id = self->merger->memory_count++;
        memory->field = self->fields.count;
        PS_APPEND(self->arena, self->fields, field);
        PS_APPEND(self->arena, self->memories, memory);
        read_as_results(self, memory, field.scalar);
    }
    PS_APPEND(self->arena, self->params, param);
}

static void copy_signature(derivation *self, const ir_kernel *kernel) {
    const ps_kernel_signature *signature = &kernel->signature;
    for (int i = 0; i < signature->param_count; i++) {
        ps_param param = signature->params[i];
        if (param.role == PS_ROLE_INPUT)
            param.role = PS_ROLE_CONSTANT;
        PS_APPEND(self->arena, self->params, param);
    }
    for (int i = 0; i < signature->field_count; i++) {
        PS_APPEND(self->arena, self->fields, signature->fields[i]);
        PS_APPEND(self->arena, self->memories, kernel->field_memories[i]);
    }
}

const ir_kernel *ir_merger_of(ps_context *context, const ir_kernel *kernel) {
    ps_arena *arena = context->arena;
    const ps_kernel_signature *signature = &kernel->signature;
    ir_kernel *merger = PS_NEW(arena, ir_kernel);
    *merger = *kernel;
    derivation self = {
        .arena = arena, .merger = merger, .builder = ir_start_function(arena, false)};
    copy_signature(&self, kernel);
    for (int i = 0; i < signature->param_count; i++)
        if (signature->params[i].role == PS_ROLE_ACCUMULATOR)
            add_input_like(&self, signature->params[i]);

    merger->merges = kernel;
    merger->signature.params = self.params.items;
    merger->signature.param_count = self.params.count;
    merger->signature.fields = self.fields.items;
    merger->signature.field_count = self.fields.count;
    merger->signature.min_domain_rank = 0;
    merger->field_memories = self.memories.items;
    merger->element = ir_simplify(arena, self.builder.function);
    ir_summarize(arena, merger, self.fields.items);
    return merger;
}
