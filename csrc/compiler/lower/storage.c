// Gives variables somewhere to live: registers, private or shared arrays, or constant tables.
#include <string.h>

#include "compiler/lower/lower.h"

const char *ir_leaf_name(ir_lowering *self, const char *name, const ir_leaf_shape *shape) {
    return name && *shape->path ? ps_format(self->arena, "%s.%s", name, shape->path) : name;
}

static ir_memory *new_memory(ir_lowering *self, ir_space space, const char *name,
                             const ir_leaf_shape *shape) {
    ir_memory *memory = PS_NEW(self->arena, ir_memory);
    *memory = (ir_memory){.space = space,
                          .type = ir_stored_type(ps_arithmetic_scalar(shape->type->scalar)),
                          .name = ir_leaf_name(self, name ? name : "temporary", shape),
                          .id = self->kernel->memory_count++,
                          .rank = shape->rank};
    memcpy(memory->lengths, shape->lengths, sizeof memory->lengths);
    return memory;
}

// Returns where the array starts in the budget.
static int64_t spend(ir_lowering *self, const ir_memory *memory, int64_t *spent, int64_t limit,
                     const char *what, const char *remedy) {
    int64_t start = (*spent + 7) / 8 * 8, span = ir_memory_span(memory, 0);
    if (span > limit || start + span * ps_scalar_bytes(memory->type) > limit)
        ps_fail(self->context, self->builder.where, "with '%s', %s take more than %d KiB; %s",
                memory->name, what, (int)(limit / 1024), remedy);
    *spent = start + span * ps_scalar_bytes(memory->type);
    return start;
}

static void add_registers(ir_lowering *self, ir_leaf *leaf, const ps_type *type) {
    leaf->type = type;
    leaf->registers = PS_NEW_ARRAY(self->arena, ir_inst *, ps_component_count(type));
}

static const char *component_name(ir_lowering *self, const char *name, const ps_type *type, int i) {
    if (!name || ps_is_scalar(type))
        return name;
    if (type->rows)
        return ps_format(self->arena, "%s.m%d%d", name, i / type->width, i % type->width);
    // Vectors are so common that formatting would show in the time to translate.
    size_t length = strlen(name);
    char *text = PS_NEW_ARRAY(self->arena, char, length + sizeof ".x");
    memcpy(text, name, length + 1);
    text[length] = '.';
    text[length + 1] = "xyzw"[i];
    return text;
}

ir_leaf ir_declare_leaf(ir_lowering *self, const char *name, const ir_leaf_shape *shape) {
    ir_leaf leaf = {.scalar = ps_arithmetic_scalar(shape->type->scalar)};
    if (ir_has_array_axes(shape)) {
        leaf.memory = new_memory(self, IR_PRIVATE, name, shape);
        spend(self, leaf.memory, &self->private_bytes, IR_MAX_PRIVATE_BYTES,
              "the local arrays of one instance",
              "keep the data in a stream of arrays, such as 'out float scratch<>[]'");
        ir_emit(&self->builder, (ir_inst){.op = IR_ARRAY, .memory = leaf.memory});
        return leaf;
    }
    name = ir_leaf_name(self, name, shape);
    add_registers(self, &leaf, shape->type);
    for (int i = 0; i < ps_component_count(shape->type); i++)
        leaf.registers[i] =
            ir_variable(&self->builder, leaf.scalar, component_name(self, name, shape->type, i));
    return leaf;
}

ir_place ir_new_place(ir_lowering *self, const ps_type *type, const char *name) {
    return (ir_place){.type = type,
                      .name = name ? name : "a temporary",
                      .leaves = PS_NEW_ARRAY(self->arena, ir_leaf, type->field_count),
                      .param = -1};
}

ir_place ir_declare(ir_lowering *self, const ps_type *type, const char *name) {
    ir_leaf_shapes shapes = ir_leaves_of(self, type);
    ir_place place = ir_new_place(self, type, name);
    for (int i = 0; i < shapes.count; i++)
        place.leaves[i] = ir_declare_leaf(self, name, &shapes.items[i]);
    return place;
}

ir_place ir_declare_with(ir_lowering *self, const ps_type *type, const char *name, ir_value value) {
    ir_place place = ir_declare(self, type, name);
    ir_write(self, &place, value);
    return place;
}

ir_place ir_shared_place(ir_lowering *self, const ps_variable *variable) {
    ps_charge_steps(self->arena, self->shared.count);
    for (int i = 0; i < self->shared.count; i++)
        if (self->shared.items[i].variable == variable)
            return self->shared.items[i].place;
    ir_leaf_shapes shapes = ir_leaves_of(self, variable->type);
    ir_place place = ir_new_place(self, variable->type, variable->name);
    for (int i = 0; i < shapes.count; i++) {
        ir_memory *memory = new_memory(self, IR_SHARED, variable->name, &shapes.items[i]);
        memory->byte_offset = spend(self, memory, &self->kernel->shared_bytes, IR_MAX_SHARED_BYTES,
                                    "the shared arrays", "use smaller groups");
        place.leaves[i] = (ir_leaf){.scalar = ps_arithmetic_scalar(shapes.items[i].type->scalar),
                                    .memory = memory};
    }
    PS_APPEND(self->arena, self->shared, (ir_shared_array){variable, place});
    return place;
}

static const ir_memory *make_table(ir_lowering *self, const char *name, const ir_leaf_shape *shape,
                                   ir_inst *const *parts) {
    ir_memory *table = new_memory(self, IR_TABLE, name, shape);
    spend(self, table, &self->table_bytes, IR_MAX_TABLE_BYTES, "the kernel's constant tables",
          "pass the table as a gather");
    int64_t length = ir_memory_span(table, 0);
    ir_detail *values = PS_NEW_ARRAY(self->arena, ir_detail, length);
    for (int64_t i = 0; i < length; i++)
        if (parts[i])
            values[i] = parts[i]->detail;
    table->values = values;
    table->is_stable = true;
    return table;
}

static ir_place constant_place(ir_lowering *self, const ps_variable *variable, ir_value value) {
    ir_leaf_shapes shapes = ir_leaves_of(self, variable->type);
    ir_place place = ir_new_place(self, variable->type, variable->name);
    ir_inst **parts = value.parts;
    for (int i = 0; i < shapes.count; i++) {
        ir_leaf *leaf = &place.leaves[i];
        leaf->scalar = ps_arithmetic_scalar(shapes.items[i].type->scalar);
        if (ir_has_array_axes(&shapes.items[i])) {
            leaf->memory = make_table(self, variable->name, &shapes.items[i], parts);
            parts += ir_memory_span(leaf->memory, 0);
            continue;
        }
        add_registers(self, leaf, shapes.items[i].type);
        for (int j = 0; j < ps_component_count(leaf->type); j++, parts++)
            leaf->registers[j] = *parts ? *parts : ir_integer(&self->builder, leaf->scalar, 0);
    }
    return place;
}

static bool is_all_constant(ir_value value) {
    for (int i = 0; i < value.count; i++)
        if (value.parts[i] && !ir_is_constant(value.parts[i]))
            return false;
    return true;
}

// An initialiser that does not fold, such as sin(1.0), runs at the start of each instance.
ir_place ir_global_place(ir_lowering *self, const ps_variable *variable) {
    ir_place **page = &self->global_pages[variable->index / IR_GLOBALS_PER_PAGE];
    if (!*page)
        *page = PS_NEW_ARRAY(self->arena, ir_place, IR_GLOBALS_PER_PAGE);
    ir_place *place = *page + variable->index % IR_GLOBALS_PER_PAGE;
    if (place->type)
        return *place;
    ir_builder *builder = &self->builder;
    ir_block *interrupted = builder->block;
    bool was_folding = builder->folds_constants;
    builder->block = self->prologue->body;
    builder->folds_constants = true;
    ir_inst *initialization = ir_open(builder, IR_BLOCK, NULL);
    ir_value value = variable->initializer
                         ? ir_lower_initializer(self, variable->initializer)
                         : ir_new_value(self, ir_scalar_count(self, variable->type));
    *place = is_all_constant(value) ? constant_place(self, variable, value)
                                    : ir_declare_with(self, variable->type, variable->name, value);
    // It goes after those that it has turned out to need.
    ir_unlink(initialization);
    ir_insert(self->prologue->body, NULL, initialization);
    ir_dissolve(initialization);
    builder->block = interrupted;
    builder->folds_constants = was_folding;
    return *place;
}
