// A kernel's parameters: their signature, and how an instance gets and leaves their values.
#include <string.h>

#include "compiler/lower/lower.h"

static const char *declaration_of(ps_arena *arena, const ps_variable *variable) {
    static const char *const prefixes[PS_ROLE_GLOBAL] = {[PS_ROLE_OUTPUT] = "out ",
                                                         [PS_ROLE_SCATTER] = "out ",
                                                         [PS_ROLE_ACCUMULATOR] = "reduce ",
                                                         [PS_ROLE_VOUT] = "vout[] "};
    ps_role role = variable->role;
    const char *prefix = prefixes[role] ? prefixes[role] : "", *axes = "";
    if (variable->push_bound)
        prefix = ps_format(arena, "vout[%lld] ", (long long)variable->push_bound);
    const ps_type *type = variable->type;
    for (; type->kind == PS_TYPE_ARRAY; type = type->element)
        axes = type->length ? ps_format(arena, "%s[%lld]", axes, (long long)type->length)
                            : ps_format(arena, "%s[]", axes);
    bool is_stream = role != PS_ROLE_CONSTANT && role != PS_ROLE_GATHER && role != PS_ROLE_SCATTER;
    return ps_format(arena, "%s%s %s%s%s", prefix, ps_type_name(arena, type), variable->name,
                     is_stream ? "<>" : "", axes);
}

static void describe_field(ir_lowering *self, const ps_variable *variable,
                           const ir_leaf_shape *shape) {
    ps_role role = variable->role;
    if (role == PS_ROLE_VOUT && shape->rank == PS_MAX_ELEMENT_RANK)
        ps_fail(self->context, variable->where, "the field '%s' has too many axes for a vout",
                shape->path);
    ps_field field = {.path = shape->path,
                      .scalar = shape->type->scalar,
                      .rank = shape->rank,
                      .is_subscripted = ir_has_array_axes(shape) && role != PS_ROLE_CONSTANT};
    memcpy(field.lengths, shape->lengths, sizeof field.lengths);
    ir_add_field(&self->draft, field, ir_leaf_name(self, variable->name, shape));
    self->kernel->names_double |= shape->type->scalar == PS_F64;
}

void ir_describe_parameters(ir_lowering *self) {
    for (int i = 0; i < self->entry->parameter_count; i++) {
        const ps_variable *variable = self->entry->variables[i];
        self->builder.where = variable->where;
        const ps_type *stored =
            self->kernel->source.is_unrounded && variable->role == PS_ROLE_ACCUMULATOR
                ? ir_unrounded_type(self->arena, variable->type)
                : variable->type;
        ir_leaf_shapes shapes = ir_leaves_of(self, stored);
        ir_add_param(&self->draft, (ps_param){.name = variable->name,
                                              .declaration = declaration_of(self->arena, variable),
                                              .type = stored,
                                              .role = variable->role,
                                              .push_bound = variable->push_bound});
        for (const ps_type *type = variable->type; type->kind == PS_TYPE_ARRAY;
             type = type->element)
            self->draft.params[i].array_rank++;
        for (int j = 0; j < shapes.count; j++)
            describe_field(self, variable, &shapes.items[j]);
    }
}

// The argument's own memory.
ir_place ir_field_place(ir_lowering *self, int param) {
    const ps_param *described = &self->draft.params[param];
    ir_place place = ir_new_place(self, described->type, described->name);
    place.param = param;
    for (int i = 0; i < described->field_count; i++)
        place.leaves[i] = (ir_leaf){.scalar = self->draft.fields[described->first_field + i].scalar,
                                    .memory = self->draft.memories[described->first_field + i],
                                    .is_positioned = described->role != PS_ROLE_GATHER &&
                                                     described->role != PS_ROLE_SCATTER};
    return place;
}

ir_value ir_read_constant(ir_lowering *self, int param) {
    ir_builder *builder = &self->builder;
    ir_place fields = ir_field_place(self, param);
    ir_value value = ir_new_value(self, ir_scalar_count(self, fields.type));
    int part = 0;
    for (const ir_leaf *leaf = fields.leaves; part < value.count; leaf++)
        for (int i = 0; i < ir_memory_span(leaf->memory, 0); i++) {
            ir_inst *stored = ir_emit(builder, (ir_inst){.op = IR_CONSTANT,
                                                         .type = leaf->memory->type,
                                                         .memory = leaf->memory,
                                                         .detail.index = i});
            value.parts[part++] = ir_decode(builder, leaf->scalar, stored);
        }
    return value;
}

static void load_registers(ir_lowering *self, ir_leaf *registers, const ir_leaf *field,
                           bool is_output) {
    ir_builder *builder = &self->builder;
    for (int i = 0; i < ps_component_count(registers->type); i++) {
        ir_output part = {
            .leaf = registers, .component = i, .offset = ir_offset_here(builder, field->memory, i)};
        part.old_stored = ir_load(builder, field->memory, part.offset);
        part.old_value = ir_decode(builder, field->scalar, part.old_stored);
        ir_set(builder, registers->registers[i], part.old_value);
        if (is_output)
            PS_APPEND(self->arena, self->outputs, part);
    }
}

static void copy_array(ir_lowering *self, const ir_leaf *to, const ir_leaf *from) {
    ir_builder *builder = &self->builder;
    ir_inst *start = ir_integer(builder, PS_I32, 0), *step = ir_integer(builder, PS_I32, 1);
    ir_inst *loop =
        ir_open_for(builder, start, ir_integer(builder, PS_I32, ir_memory_span(to->memory, 0)),
                    step, (ir_detail){0});
    ir_element element = {.memory = from->memory, .is_here = true};
    for (int axis = 0; axis < to->memory->rank; axis++) {
        ir_inst *index = ir_with_integer(builder, IR_DIV, ir_counter(loop),
                                         ir_memory_span(to->memory, axis + 1));
        element.subscripts[axis] =
            ir_with_integer(builder, IR_REM, index, to->memory->lengths[axis]);
    }
    ir_inst *value = ir_decode(builder, from->scalar, ir_gather(builder, &element));
    ir_store(builder, to->memory, ir_counter(loop), ir_encode(builder, to->scalar, value));
    ir_close(builder, loop);
}

// Scalars and vectors go to registers. Arrays stay where they are, unless an input's are written.
static ir_place bind_element(ir_lowering *self, const ps_variable *variable) {
    ir_place place = ir_field_place(self, variable->index);
    ir_leaf_shapes shapes = ir_leaves_of(self, variable->type);
    bool is_output = variable->role == PS_ROLE_OUTPUT;
    for (int i = 0; i < shapes.count; i++) {
        ir_leaf field = place.leaves[i];
        bool is_array = ir_has_array_axes(&shapes.items[i]);
        if (is_array && (is_output || !variable->is_written))
            continue;
        if (!ir_memory_span(field.memory, 0))
            ps_fail(self->context, variable->where,
                    "the input '%s' is written to, so its local copy needs a length: write one, as "
                    "in '%s<>[100]', or work in an output array",
                    variable->name, variable->name);
        place.leaves[i] = ir_declare_leaf(self, variable->name, &shapes.items[i]);
        if (is_array)
            copy_array(self, &place.leaves[i], &field);
        else
            load_registers(self, &place.leaves[i], &field, is_output);
    }
    return place;
}

ir_place ir_bind_parameter(ir_lowering *self, int param) {
    const ps_variable *variable = self->entry->variables[param];
    self->builder.where = variable->where;
    if (variable->role == PS_ROLE_INPUT || variable->role == PS_ROLE_OUTPUT)
        return bind_element(self, variable);
    if (variable->role == PS_ROLE_GATHER || variable->role == PS_ROLE_SCATTER)
        return ir_field_place(self, param);
    ir_place place = ir_declare(self, variable->type, variable->name);
    if (variable->role == PS_ROLE_CONSTANT)
        ir_write(self, &place, ir_read_constant(self, param));
    place.param = param;
    return place;
}

// What was never assigned is stored as it was loaded, which specialisation then drops.
void ir_store_outputs(ir_lowering *self) {
    ir_builder *builder = &self->builder;
    for (int i = 0; i < self->outputs.count; i++) {
        const ir_output *output = &self->outputs.items[i];
        const ir_memory *memory = output->old_stored->memory;
        ir_inst *stored = output->old_stored;
        if (output->leaf->assigned & 1U << output->component)
            stored = ir_encode(builder, self->draft.fields[memory->field].scalar,
                               ir_get(builder, output->leaf->registers[output->component]));
        ir_store(builder, memory, output->offset, stored);
    }
}
