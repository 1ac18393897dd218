// How a type falls apart into leaves, and how scalars are encoded in memory.
#include "compiler/lower/lower.h"

static void collect_leaves(ir_lowering *self, const ps_type *type, ir_leaf_shape shape,
                           ir_leaf_shapes *leaves) {
    for (; type->kind == PS_TYPE_ARRAY; type = type->element)
        shape.lengths[shape.rank++] = type->length;
    if (type->kind == PS_TYPE_NUMERIC) {
        shape.scalar = type->scalar;
        shape.width = type->width;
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
    return shape->rank > (shape->width > 1);
}

int ir_scalar_count(ir_lowering *self, const ps_type *type) {
    double count = type->kind == PS_TYPE_NUMERIC ? type->width : 0;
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

static ir_inst *fixed_scale(ir_builder *builder, ps_scalar scalar) {
    return ir_integer(builder, PS_F32, ir_type_high(ps_stream_scalar(scalar)));
}

ir_inst *ir_decode(ir_builder *builder, ps_scalar scalar, ir_inst *stored) {
    if (scalar == PS_F16)
        return ir_retype(builder, IR_FROM_HALF, PS_F32, stored);
    ir_inst *value = ir_cast(builder, ps_arithmetic_scalar(scalar), stored);
    return scalar > PS_F16 ? ir_binary(builder, IR_DIV, value, fixed_scale(builder, scalar))
                           : value;
}

ir_inst *ir_encode(ir_builder *builder, ps_scalar scalar, ir_inst *value) {
    if (scalar == PS_F16)
        return ir_retype(builder, IR_TO_HALF, PS_U16, value);
    if (scalar > PS_F16) {
        value = ir_with_integer(builder, IR_MIN, ir_with_integer(builder, IR_MAX, value, 0), 1);
        value = ir_binary(builder, IR_MUL, value, fixed_scale(builder, scalar));
        value = ir_call_math(builder, IR_MATH_RINT, value, NULL);
    }
    return ir_convert(builder, ir_stored_type(scalar), value);
}
