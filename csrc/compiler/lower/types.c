// How a type falls apart into leaves.
#include "compiler/lower/lower.h"

static void collect_leaves(ir_lowering *self, const ps_type *type, ir_leaf_shape shape,
                           ir_leaf_shapes *leaves) {
    for (; type->kind == PS_TYPE_ARRAY; type = type->element)
        shape.lengths[shape.rank++] = type->length;
    if (ps_has_components(type)) {
        shape.type = type;
        if (type->rows)
            shape.lengths[shape.rank++] = type->rows;
        if (type->width > 1)
            shape.lengths[shape.rank++] = type->width;
        PS_APPEND(self->arena, *leaves, shape);
    }
    const char *path = shape.path;
    for (int i = 0; type->kind == PS_TYPE_STRUCT && i < type->member_count; i++) {
        shape.path =
            ps_format(self->arena, "%s%s%s", path, *path ? "." : "", type->members[i].name);
        collect_leaves(self, type->members[i].type, shape, leaves);
    }
}

ir_leaf_shapes ir_leaves_of(ir_lowering *self, const ps_type *type) {
    ir_leaf_shapes leaves = {0};
    collect_leaves(self, type, (ir_leaf_shape){.path = ""}, &leaves);
    return leaves;
}

bool ir_has_array_axes(const ir_leaf_shape *shape) {
    return shape->rank > shape->type->axis_count;
}

int ir_scalar_count(ir_lowering *self, const ps_type *type) {
    double count = ps_component_count(type);
    if (type->kind == PS_TYPE_ARRAY)
        count = (double)type->length * ir_scalar_count(self, type->element);
    for (int i = 0; type->kind == PS_TYPE_STRUCT && i < type->member_count; i++)
        count += ir_scalar_count(self, type->members[i].type);
    if (count > IR_MAX_INSTRUCTIONS)
        ps_fail(self->context, self->builder.where,
                "a value of type %s is too large to copy whole; work on its elements in a loop",
                ps_type_name(self->arena, type));
    return (int)count;
}

ir_value ir_new_value(ir_lowering *self, int count) {
    return (ir_value){PS_NEW_ARRAY(self->arena, ir_inst *, count), count};
}

ir_value ir_single(ir_lowering *self, ir_inst *scalar) {
    ir_value value = ir_new_value(self, 1);
    value.parts[0] = scalar;
    return value;
}
