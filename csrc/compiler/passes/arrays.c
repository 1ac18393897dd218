// Takes apart the private arrays whose subscripts are all constants, as they often are once short
// loops are written out. Each element becomes a variable, and an entry of a table a constant.
#include "compiler/passes/passes.h"

enum { MAX_ELEMENTS = 256 };

typedef struct {
    ir_rewriter rewriter;
    // Both by the id of a memory.
    bool *stays_whole;
    ir_inst ***elements;
} splitter;

static bool has_fixed_place(const ir_inst *access) {
    const ir_inst *offset = access->args[0];
    return access->op != IR_ATOMIC && ir_is_constant(offset) && offset->low >= 0 &&
           offset->low < ir_memory_span(access->memory, 0);
}

static void declare_elements(splitter *self, const ir_memory *array) {
    ir_builder *builder = &self->rewriter.builder;
    int64_t count = ir_memory_span(array, 0);
    self->elements[array->id] = PS_NEW_ARRAY(builder->arena, ir_inst *, count);
    for (int i = 0; i < count; i++)
        self->elements[array->id][i] = ir_variable(builder, array->type, array->name);
}

static bool is_split(const splitter *self, const ir_inst *inst) {
    if (inst->op != IR_ARRAY && !ir_is_access(inst))
        return false;
    const ir_memory *memory = inst->memory;
    if (memory->space == IR_TABLE)
        return has_fixed_place(inst);
    return memory->space == IR_PRIVATE && !self->stays_whole[memory->id] &&
           ir_memory_span(memory, 0) <= MAX_ELEMENTS;
}

static ir_inst *split(ir_rewriter *rewriter, const ir_inst *old) {
    splitter *self = (splitter *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (!is_split(self, old))
        return ir_copy(rewriter, old);
    if (old->op == IR_ARRAY) {
        declare_elements(self, old->memory);
        return NULL;
    }
    int64_t place = old->args[0]->low;
    if (old->memory->space == IR_TABLE)
        return ir_constant(builder, old->type, old->memory->values[place]);
    ir_inst *element = self->elements[old->memory->id][place];
    if (old->op == IR_LOAD)
        return ir_get(builder, element);
    ir_set(builder, element, ir_mapped(rewriter, old->args[1]));
    return NULL;
}

const ir_function *ir_split_arrays(ps_arena *arena, const ir_function *function) {
    int count = ir_count_memories(function);
    splitter self = {.stays_whole = PS_NEW_ARRAY(arena, bool, count),
                     .elements = PS_NEW_ARRAY(arena, ir_inst **, count)};
    IR_FOR_EACH (inst, function)
        if (ir_is_access(inst) && !has_fixed_place(inst))
            self.stays_whole[inst->memory->id] = true;
    IR_FOR_EACH (inst, function)
        if (is_split(&self, inst))
            return ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, true, split));
    return function;
}
