// Questions about instructions, and the lists that hold them.
#include "compiler/ir/ir.h"

bool ir_is_pure(const ir_inst *inst) {
    if (inst->op == IR_LOAD || inst->op == IR_GATHER)
        return inst->memory->is_stable;
    return ir_op_has(inst->op, IR_PURE) && !ir_is_check(inst);
}

bool ir_is_cheap_math(ir_math math) {
#define X(id, name, is_cheap) is_cheap,
    static const bool table[] = {IR_MATHS(X)};
#undef X
    return table[math];
}

int64_t ir_memory_span(const ir_memory *memory, int axis) {
    int64_t span = 1;
    for (; axis < memory->rank; axis++)
        if (__builtin_mul_overflow(span, memory->lengths[axis], &span))
            return INT64_MAX;
    return span;
}

ps_scalar ir_stored_type(ps_scalar declared) {
    if (declared == PS_BOOL)
        return PS_U8;
    return declared == PS_F16 ? PS_U16 : ps_stream_scalar(declared);
}

ir_inst *ir_after(const ir_inst *inst) {
    while (!inst->next) {
        const ir_inst *owner = ir_enclosing(inst);
        if (!owner)
            return NULL;
        if (inst->parent == owner->body && owner->otherwise && owner->otherwise->first)
            return owner->otherwise->first;
        inst = owner;
    }
    return inst->next;
}

bool ir_is_inside(const ir_inst *inst, ir_op construct) {
    for (inst = ir_enclosing(inst); inst; inst = ir_enclosing(inst))
        if (inst->op == construct)
            return true;
    return false;
}

bool ir_is_in_loop(const ir_inst *inst) {
    return ir_is_inside(inst, IR_FOR) || ir_is_inside(inst, IR_LOOP);
}

bool ir_lies_in(const ir_inst *inst, const ir_inst *construct) {
    while (inst && inst != construct)
        inst = ir_enclosing(inst);
    return inst != NULL;
}

bool ir_has_loops(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (ir_is_loop(inst))
            return true;
    return false;
}

int ir_count_memories(const ir_function *function) {
    int count = 0;
    IR_FOR_EACH (inst, function)
        if (inst->memory && inst->memory->id >= count)
            count = inst->memory->id + 1;
    return count;
}

bool ir_contains(const ir_function *function, ir_op op) {
    IR_FOR_EACH (inst, function)
        if (inst->op == op)
            return true;
    return false;
}

void ir_unlink(ir_inst *inst) {
    *(inst->previous ? &inst->previous->next : &inst->parent->first) = inst->next;
    *(inst->next ? &inst->next->previous : &inst->parent->last) = inst->previous;
}

void ir_insert(ir_block *block, ir_inst *next, ir_inst *inst) {
    inst->parent = block;
    inst->next = next;
    inst->previous = next ? next->previous : block->last;
    *(inst->previous ? &inst->previous->next : &block->first) = inst;
    *(next ? &next->previous : &block->last) = inst;
}
