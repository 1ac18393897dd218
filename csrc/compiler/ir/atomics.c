// Builds atomic updates.
#include "compiler/ir/builder.h"

ir_inst *ir_atomically(ir_builder *builder, ir_atomic kind, const ir_memory *memory,
                       ir_inst *offset, ir_inst *operand, ir_inst *replacement) {
    ir_inst *args[] = {offset, operand, replacement};
    return ir_emit(builder, (ir_inst){.op = IR_ATOMIC,
                                      .type = memory->type,
                                      .memory = memory,
                                      .detail.kind = (int16_t)kind,
                                      .args = args,
                                      .arg_count = replacement ? 3 : 2});
}

static ir_inst *bits_of(ir_builder *builder, ir_inst *value) {
    if (!ps_is_float(value->type))
        return ir_convert(builder, PS_I64, value);
    return ir_retype(builder, IR_BITCAST, value->type == PS_F32 ? PS_U32 : PS_U64, value);
}

// The first guess at the old value is zero.
ir_inst *ir_update_by_swapping(ir_builder *builder, const ir_memory *memory, ir_inst *offset,
                               ir_inst *(*update)(void *state, ir_inst *old), void *state) {
    ir_inst *guess = ir_variable(builder, memory->type, NULL);
    ir_inst *done = ir_open(builder, IR_BLOCK, NULL);
    ir_inst *loop = ir_open(builder, IR_LOOP, NULL);
    ir_inst *expected = ir_get(builder, guess);
    ir_inst *found =
        ir_atomically(builder, IR_ATOMIC_CAS, memory, offset, expected, update(state, expected));
    ir_set(builder, guess, found);
    ir_inst *found_bits = bits_of(builder, found);
    ir_exit_if(builder, ir_binary(builder, IR_EQ, found_bits, bits_of(builder, expected)), done);
    ir_close(builder, loop);
    ir_close(builder, done);
    return ir_get(builder, guess);
}
