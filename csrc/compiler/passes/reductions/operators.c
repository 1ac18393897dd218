// The operators of a fold that maps first: their identities, and how they combine partial results.
#include <math.h>

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

ir_detail ir_identity(ir_op op, ps_scalar type) {
    if (ps_is_float(type))
        return (ir_detail){.real = op == IR_MIN || op == IR_MAX ? (double)NAN : op == IR_MUL};
    switch (op) {
    case IR_AND:
        return (ir_detail){.integer = ir_wrap(type, UINT64_MAX)};
    case IR_MIN:
        return (ir_detail){.integer = type == PS_U64 ? -1 : ir_type_high(type)};
    case IR_MAX:
        return (ir_detail){.integer = ir_type_low(type)};
    default:
        return (ir_detail){.integer = op == IR_MUL};
    }
}

static ir_inst *combine_scalar(ir_builder *builder, const ir_accumulator *accumulator, int index) {
    ps_scalar type = accumulator->type, promoted = type < PS_I32 ? PS_I32 : type;
    ir_inst *left = ir_convert(builder, promoted, ir_operand(builder, type, 0, index));
    ir_inst *right = ir_convert(builder, promoted, ir_operand(builder, type, 1, index));
    if (accumulator->op == IR_SELECT) {
        // Only `initial=` can be a third value, and it is always on the left.
        ir_inst *unset = ir_constant(builder, promoted, accumulator->identity);
        return ir_select(builder, ir_binary(builder, IR_EQ, right, unset), left, right);
    }
    if (accumulator->is_truth && ps_is_float(type))
        return ir_binary(builder, accumulator->op == IR_OR ? IR_MAX : IR_MIN, left, right);
    return ir_binary(builder, accumulator->op, left, right);
}

const ir_function *ir_build_combine(ps_arena *arena, const ir_accumulator *accumulators,
                                    int count) {
    ir_builder builder = ir_start_function(arena, false);
    for (int i = 0; i < count; i++)
        ir_result(
            &builder, i,
            ir_cast(&builder, accumulators[i].type, combine_scalar(&builder, &accumulators[i], i)));
    return builder.function;
}
