// Weighs each operation by how many of its kind a device does in the time of the simplest.
#include "compiler/passes/work.h"

#include "compiler/passes/loops/loops.h"

enum {
    LOAD_WORK = 4,
    SCATTERED_WORK = 128,
    DIVISION_WORK = 8,
    SLOW_MATH_WORK = 24,
    UNKNOWN_ROUNDS = 256
};

static double count_rounds(const ir_inst *loop) {
    if (loop->op != IR_FOR || loop->args[2]->op != IR_CONST || !loop->args[2]->low ||
        ir_counter(loop)->may_wrap)
        return UNKNOWN_ROUNDS;
    double steps = ((double)ir_counter(loop)->high - (double)ir_counter(loop)->low) /
                   (double)loop->args[2]->low;
    return 1 + (steps < 0 ? -steps : steps);
}

static bool depends_on_data(const ir_inst *value, int depth) {
    for (int i = 0; depth && i < value->arg_count; i++)
        if (depends_on_data(value->args[i], depth - 1))
            return true;
    return value->op == IR_LOAD && value->memory->space == IR_FIELD;
}

static bool calls_library(const ir_inst *inst) {
    return ir_is_slow_math(inst) && inst->detail.kind != IR_MATH_SQRT &&
           inst->detail.kind != IR_MATH_RSQRT;
}

static double weight_of(const ir_inst *inst) {
    enum { SUBSCRIPT_DEPTH = 10 };
    if (ir_is_access(inst))
        return inst->memory->space == IR_FIELD && depends_on_data(inst->args[0], SUBSCRIPT_DEPTH)
                   ? SCATTERED_WORK
                   : LOAD_WORK;
    if (calls_library(inst))
        return SLOW_MATH_WORK;
    if (inst->op == IR_DIV || inst->op == IR_REM || ir_is_slow_math(inst))
        return DIVISION_WORK;
    // What is done in longs is nearly all subscripts, which become the loads' addresses.
    return ir_op_has(inst->op, IR_PURE) && !ir_op_has(inst->op, IR_SOURCE) && inst->type != PS_I64;
}

static double count_block(const ir_block *block, const bool *is_left_out) {
    double work = 0;
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        if (ir_is_loop(inst))
            work += count_rounds(inst) * count_block(inst->body, is_left_out);
        else if (ir_is_construct(inst))
            work += 1 + count_block(inst->body, is_left_out) +
                    count_block(inst->otherwise, is_left_out);
        else if (!is_left_out || !is_left_out[inst->id])
            work += weight_of(inst) * (inst->type == PS_F64 ? 2 : 1);
    }
    return work;
}

double ir_count_work(const ir_function *function) {
    return count_block(function->body, NULL);
}

double ir_count_work_without(const ir_function *function, const bool *is_left_out) {
    return count_block(function->body, is_left_out);
}

static int code_of(const ir_inst *inst) {
    enum { LIBRARY_CODE = 128, DIVISION_CODE = 32 };
    if (!ir_is_slow_math(inst) && (inst->op != IR_DIV || !ps_is_float(inst->type)))
        return 1;
    return (calls_library(inst) ? LIBRARY_CODE : DIVISION_CODE) * (inst->type == PS_F64 ? 2 : 1);
}

int ir_count_code(const ir_function *function) {
    int code = 0;
    IR_FOR_EACH (inst, function)
        code += code_of(inst);
    return code;
}

int ir_count_code_within(const ir_inst *construct) {
    int code = 0;
    IR_FOR_EACH_WITHIN (inst, construct)
        code += code_of(inst);
    return code;
}
