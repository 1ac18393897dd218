// The adjoint's parameters. Any may be asked for while its function is written, and those that the
// finished function uses make up the signature.
#include <string.h>

#include "compiler/passes/adjoint/state.h"

static const ps_param *forward_param(const ir_reverser *self, const ir_argument *argument) {
    return &self->forward->signature.params[argument->use.param];
}

static bool is_cotangent(ir_use_kind kind) {
    return kind == IR_USE_SEED || kind == IR_USE_GRADIENT;
}

// What a cotangent has in place of narrower floats.
static ps_scalar narrowest_float(const ir_reverser *self, ir_use use) {
    const bool *is_wide = self->request->is_wide;
    return use.kind == IR_USE_GRADIENT && is_wide && is_wide[use.param] ? PS_F64 : PS_F32;
}

static ps_scalar widened(ps_scalar scalar, ps_scalar narrowest) {
    return scalar == PS_F16 || scalar == PS_F32 ? narrowest : scalar;
}

static int field_count_of(const ir_reverser *self, const ir_argument *argument) {
    return argument->use.kind == IR_USE_CLAIMS ? 1 : forward_param(self, argument)->field_count;
}

static ps_role role_of(const ir_reverser *self, const ir_argument *argument) {
    ps_role role = forward_param(self, argument)->role;
    ir_use_kind kind = argument->use.kind;
    bool is_written = kind == IR_USE_WORK || kind == IR_USE_GRADIENT ||
                      (kind == IR_USE_CLAIMS && self->request->is_election);
    if (role == PS_ROLE_GATHER || role == PS_ROLE_SCATTER)
        return is_written ? PS_ROLE_SCATTER : PS_ROLE_GATHER;
    if (is_written)
        return PS_ROLE_OUTPUT;
    return role == PS_ROLE_CONSTANT ? role : PS_ROLE_INPUT;
}

// Whether there is an array on the way to one field of a type.
static bool has_array_axes(const ps_type *type, int field) {
    for (int i = 0; i < type->member_count; field -= type->members[i++].type->field_count)
        if (field < type->members[i].type->field_count)
            return has_array_axes(type->members[i].type, field);
    return type->kind == PS_TYPE_ARRAY;
}

static ps_field field_of(const ir_reverser *self, const ir_argument *argument, int index) {
    const ps_param *param = forward_param(self, argument);
    if (argument->use.kind == IR_USE_CLAIMS)
        return (ps_field){
            .path = "", .scalar = PS_U64, .rank = param->array_rank + 1, .is_subscripted = true};
    const ps_field *model = &self->forward->signature.fields[param->first_field + index];
    ps_scalar wide = widened(model->scalar, narrowest_float(self, argument->use));
    ps_field field = {.path = model->path,
                      .scalar = is_cotangent(argument->use.kind) ? wide : model->scalar,
                      .rank = model->rank,
                      .is_subscripted = role_of(self, argument) != PS_ROLE_CONSTANT &&
                                        has_array_axes(param->type, index)};
    memcpy(field.lengths, model->lengths, sizeof field.lengths);
    return field;
}

static const char *name_for(const ir_reverser *self, ir_use_kind kind, const char *name) {
    static const char *const prefixes[IR_USE_COUNT] = {
        [IR_USE_VALUE] = "",     [IR_USE_WORK] = "work_",  [IR_USE_RESULT] = "new_",
        [IR_USE_SEED] = "seed_", [IR_USE_GRADIENT] = "d_", [IR_USE_CLAIMS] = "claims_"};
    return ps_format(self->arena, "%s%s", prefixes[kind], name);
}

static ir_inst *declare_at_start(ir_reverser *self, ir_inst model) {
    ir_block *body = self->builder.function->body;
    ir_insert(body, body->first, ir_create(&self->builder, &model));
    return body->first;
}

static void start_field(ir_reverser *self, ir_argument *argument, int index) {
    ps_field field = field_of(self, argument, index);
    int first_field = forward_param(self, argument)->first_field;
    ir_use_kind kind = argument->use.kind;
    ir_stand_in *stand_in = &argument->fields[index];
    *stand_in = (ir_stand_in){
        .memory = {.space = kind == IR_USE_WORK ? IR_PRIVATE : IR_FIELD,
                   .type = ir_stored_type(field.scalar),
                   .name = name_for(self, kind,
                                    self->forward->field_memories[first_field + index]->name),
                   .id = self->draft.kernel->memory_count++,
                   .rank = field.rank},
        .home = IR_FIELD,
        .argument = argument};
    memcpy(stand_in->memory.lengths, field.lengths, sizeof field.lengths);
    if (kind == IR_USE_WORK)
        declare_at_start(self, (ir_inst){.op = IR_ARRAY, .memory = &stand_in->memory});
}

static ir_argument *find_argument(ir_reverser *self, ir_use use) {
    ps_charge_steps(self->arena, self->arguments.count);
    for (int i = 0; use.kind != IR_USE_WORK && i < self->arguments.count; i++)
        if (self->arguments.items[i]->use.kind == use.kind &&
            self->arguments.items[i]->use.param == use.param)
            return self->arguments.items[i];
    ir_argument *argument = PS_NEW(self->arena, ir_argument);
    argument->use = use;
    int count = field_count_of(self, argument);
    argument->fields = PS_NEW_ARRAY(self->arena, ir_stand_in, count);
    argument->shares = PS_NEW_ARRAY(self->arena, ir_inst **, count);
    for (int i = 0; i < count; i++)
        start_field(self, argument, i);
    PS_APPEND(self->arena, self->arguments, argument);
    return argument;
}

static int place_in_param(const ir_reverser *self, const ir_memory *field) {
    return field->field - self->forward->signature.params[field->param].first_field;
}

const ir_memory *ir_argument_memory(ir_reverser *self, ir_use_kind kind, const ir_memory *field) {
    ir_argument *argument = find_argument(self, (ir_use){kind, field->param});
    return &argument->fields[kind == IR_USE_CLAIMS ? 0 : place_in_param(self, field)].memory;
}

ir_stand_in *ir_declare_like(ir_reverser *self, const ir_memory *model, ir_space home) {
    ir_stand_in *stand_in = PS_NEW(self->arena, ir_stand_in);
    *stand_in = (ir_stand_in){.memory = {.space = IR_PRIVATE,
                                         .type = model->type,
                                         .name = model->name,
                                         .id = self->draft.kernel->memory_count++,
                                         .rank = model->rank},
                              .home = home};
    memcpy(stand_in->memory.lengths, model->lengths, sizeof model->lengths);
    ir_emit(&self->builder, (ir_inst){.op = IR_ARRAY, .memory = &stand_in->memory});
    return stand_in;
}

ir_inst *ir_gradient_share(ir_reverser *self, const ir_memory *field, int64_t part) {
    ir_argument *gradient = find_argument(self, (ir_use){IR_USE_GRADIENT, field->param});
    ir_inst ***shares = &gradient->shares[place_in_param(self, field)];
    if (!*shares)
        *shares = PS_NEW_ARRAY(self->arena, ir_inst *, ir_memory_span(field, 0));
    if (!(*shares)[part])
        (*shares)[part] =
            declare_at_start(self, (ir_inst){.op = IR_VAR, .type = ir_cotangent_type(field->type)});
    return (*shares)[part];
}

static void store_field(ir_reverser *self, const ir_argument *gradient, int index) {
    ir_builder *builder = &self->builder;
    const ir_memory *memory = &gradient->fields[index].memory;
    ir_inst *const *shares = gradient->shares[index];
    for (int64_t part = 0; part < ir_memory_span(memory, 0); part++) {
        ir_inst *value = shares && shares[part] ? ir_get(builder, shares[part])
                                                : ir_integer(builder, memory->type, 0);
        ir_element element = ir_element_at(builder, memory, NULL, 0, part);
        element.is_here = true;
        if (field_of(self, gradient, index).is_subscripted)
            ir_scatter(builder, &element, value);
        else
            ir_store(builder, memory, ir_offset(builder, &element), value);
    }
}

void ir_store_gradients(ir_reverser *self) {
    for (int i = 0; i < self->arguments.count; i++) {
        const ir_argument *argument = self->arguments.items[i];
        const ps_param *param = forward_param(self, argument);
        for (int j = 0; argument->use.kind == IR_USE_GRADIENT && j < param->field_count; j++)
            if (!self->forward->signature.fields[param->first_field + j].is_subscripted)
                store_field(self, argument, j);
    }
}

static const ps_type *widened_type(ps_arena *arena, const ps_type *type, ps_scalar narrowest) {
    if (ps_has_components(type)) {
        ps_scalar scalar = widened(type->scalar, narrowest);
        return scalar == type->scalar ? type : ps_with_scalar(type, scalar);
    }
    ps_type *copy = PS_NEW(arena, ps_type);
    ps_member *members = PS_NEW_ARRAY(arena, ps_member, type->member_count);
    *copy = *type;
    copy->members = members;
    if (type->kind == PS_TYPE_ARRAY)
        copy->element = widened_type(arena, type->element, narrowest);
    for (int i = 0; i < type->member_count; i++)
        members[i] = (ps_member){type->members[i].name,
                                 widened_type(arena, type->members[i].type, narrowest)};
    return copy;
}

static const ps_type *array_of_claims(ps_arena *arena, int rank) {
    if (!rank)
        return ps_numeric_type(PS_U64, 1);
    ps_type *array = PS_NEW(arena, ps_type);
    *array = (ps_type){.kind = PS_TYPE_ARRAY,
                       .element = array_of_claims(arena, rank - 1),
                       .bytes = ps_scalar_bytes(PS_U64),
                       .field_count = 1,
                       .axis_count = rank};
    return array;
}

static void add_param(ir_reverser *self, ir_use *uses, ir_use use, ps_param param) {
    bool is_output = param.role == PS_ROLE_OUTPUT || param.role == PS_ROLE_SCATTER;
    bool is_stream = param.role == PS_ROLE_OUTPUT || param.role == PS_ROLE_INPUT;
    param.array_rank = ps_type_rank(param.type);
    param.declaration =
        ps_format(self->arena, "%s%s %s%s", is_output ? "out " : "",
                  ps_type_name(self->arena, param.type), param.name, is_stream ? "<>" : "");
    uses[ir_add_param(&self->draft, param)] = use;
}

static void add_argument(ir_reverser *self, ir_use *uses, ir_argument *argument) {
    const ps_param *model = forward_param(self, argument);
    ir_use_kind kind = argument->use.kind;
    const ps_type *type = model->type;
    if (is_cotangent(kind))
        type = widened_type(self->arena, type, narrowest_float(self, argument->use));
    self->draft.kernel->names_double |= narrowest_float(self, argument->use) == PS_F64;
    if (kind == IR_USE_CLAIMS)
        type = array_of_claims(self->arena, model->array_rank + 1);
    add_param(self, uses, argument->use,
              (ps_param){.name = name_for(self, kind, model->name),
                         .type = type,
                         .role = role_of(self, argument)});
    for (int i = 0; i < field_count_of(self, argument); i++) {
        ir_stand_in *stand_in = &argument->fields[i];
        int field = ir_add_field(&self->draft, field_of(self, argument, i), stand_in->memory.name);
        stand_in->settled = self->draft.memories[field];
    }
}

static bool gives_enclosing_shape(const ir_reverser *self, const ir_argument *argument) {
    ps_role role = role_of(self, argument);
    return argument->is_needed && is_cotangent(argument->use.kind) &&
           (role == PS_ROLE_INPUT || role == PS_ROLE_OUTPUT);
}

static void add_needed_arguments(ir_reverser *self) {
    ir_use *uses = PS_NEW_ARRAY(self->arena, ir_use, self->arguments.count + 1);
    bool has_shape = false;
    for (ir_use_kind kind = 0; kind < IR_USE_COUNT; kind++)
        for (int param = 0; param < self->forward->signature.param_count; param++)
            for (int i = 0; i < self->arguments.count; i++) {
                ir_argument *argument = self->arguments.items[i];
                has_shape |= gives_enclosing_shape(self, argument);
                if (argument->is_needed && argument->use.kind == kind &&
                    argument->use.param == param)
                    add_argument(self, uses, argument);
            }
    if (!has_shape) {
        add_param(
            self, uses, (ir_use){IR_USE_SHAPE, -1},
            (ps_param){.name = "shape", .type = ps_numeric_type(PS_U8, 1), .role = PS_ROLE_INPUT});
        ir_add_field(&self->draft, (ps_field){.path = "", .scalar = PS_U8}, "shape");
    }
    self->draft.kernel->uses = uses;
}

static ir_stand_in *stand_in_used_by(const ir_inst *inst) {
    return inst->memory && inst->memory->space != IR_TABLE ? ir_stand_in_of(inst->memory) : NULL;
}

static bool needs_only_shape(const ir_inst *inst) {
    return inst->op == IR_EXTENT || ir_is_subscript_check(inst);
}

// Any argument of the same shape will do, which spares the caller from keeping the values.
static void borrow_shape(ir_reverser *self, ir_inst *inst) {
    ir_stand_in *stand_in = ir_stand_in_of(inst->memory);
    ir_argument *own = stand_in->argument;
    for (int i = 0; !own->is_needed && i < self->arguments.count; i++) {
        const ir_argument *other = self->arguments.items[i];
        if (other->is_needed && other->use.param == own->use.param &&
            other->use.kind != IR_USE_CLAIMS) {
            inst->memory = &other->fields[stand_in - own->fields].memory;
            return;
        }
    }
    own->is_needed = true;
}

static void find_needed_arguments(ir_reverser *self) {
    IR_FOR_EACH (inst, self->builder.function) {
        const ir_stand_in *stand_in = stand_in_used_by(inst);
        if (stand_in && stand_in->argument && !needs_only_shape(inst))
            stand_in->argument->is_needed = true;
    }
    IR_FOR_EACH (inst, self->builder.function)
        if (inst->memory && needs_only_shape(inst))
            borrow_shape(self, inst);
}

static void settle_array(ir_reverser *self, ir_stand_in *stand_in, ps_location where) {
    ir_kernel *kernel = self->draft.kernel;
    ir_memory *memory = &stand_in->memory;
    if (stand_in->unsaved_at)
        ir_refuse(self->draft.context, self->forward, stand_in->unsaved_at->where,
                  ps_format(self->arena,
                            "this loop reads values of the scatter '%s' that are then overwritten; "
                            "work in a local array, or in a stream of arrays",
                            memory->name));
    int64_t *bytes = stand_in->home == IR_SHARED ? &kernel->shared_bytes : &kernel->private_bytes;
    memory->space = stand_in->home;
    memory->byte_offset = (*bytes + 7) / 8 * 8;
    *bytes = memory->byte_offset + ir_memory_span(memory, 0) * ps_scalar_bytes(memory->type);
    if (kernel->private_bytes > IR_MAX_PRIVATE_BYTES)
        ir_refuse(
            self->draft.context, self->forward, where,
            ps_format(self->arena,
                      "with their copies and cotangents, its local arrays take more than %d KiB",
                      IR_MAX_PRIVATE_BYTES / 1024));
    stand_in->settled = memory;
}

void ir_settle_memories(ir_reverser *self) {
    find_needed_arguments(self);
    add_needed_arguments(self);
    IR_FOR_EACH (inst, self->builder.function) {
        ir_stand_in *stand_in = stand_in_used_by(inst);
        if (!stand_in)
            continue;
        if (!stand_in->settled)
            settle_array(self, stand_in, inst->where);
        inst->memory = stand_in->settled;
        if (inst->op == IR_ARRAY && stand_in->home != IR_PRIVATE)
            ir_unlink(inst);
        if (inst->op == IR_INPUT_POSITION) {
            inst->detail.index = inst->memory->param;
            inst->memory = NULL;
        }
    }
}
