// Repeats the bodies of counted loops. Neighbouring rounds then have subscripts that differ by
// constants, so their loads can be shared or merged. No arithmetic changes its order.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

enum { MAX_WRITTEN_OUT_ROUNDS = 16, SLOW_MATH_SIZE = 16 };

typedef struct {
    ir_rewriter rewriter;
    int *rounds; // By the id of a loop.
} unroller;

// 0 if that is not known.
static int count_rounds(const ir_inst *loop) {
    int64_t step = ir_tunable_step(loop);
    if (!step || !ir_is_constant(loop->args[0]) || !ir_is_constant(loop->args[1]))
        return 0;
    int64_t at = loop->args[0]->low, limit = loop->args[1]->low;
    for (int rounds = 0; rounds <= MAX_WRITTEN_OUT_ROUNDS; rounds++) {
        if (at == limit ? !(loop->detail.kind & IR_FOR_INCLUSIVE) : (at > limit) == (step > 0))
            return rounds;
        at = ir_wrap(loop->args[0]->type, (uint64_t)at + (uint64_t)step);
    }
    return 0;
}

// Whether it becomes a constant once the short loops around it are written out.
static bool follows_counters(const ir_inst *value, int depth) {
    if (value->op == IR_COUNTER)
        return count_rounds(ir_enclosing(value)) > 0;
    bool follows = depth && value->arg_count && value->op != IR_GET && !value->memory;
    for (int i = 0; follows && i < value->arg_count; i++)
        follows = ir_is_constant(value->args[i]) || follows_counters(value->args[i], depth - 1);
    return follows;
}

// As in `A[i][j]` of a matrix in registers. It is an access, and leaves no operation behind.
static bool chooses_register(const ir_inst *inst) {
    enum { DEPTH = 4 };
    const ir_inst *test = inst->op == IR_SELECT ? inst->args[0] : inst;
    return test->op == IR_EQ && follows_counters(test, DEPTH);
}

typedef struct {
    int64_t size;
    bool has_accesses, has_loops; // The loops are those that stay.
} survey;

static void survey_block(unroller *self, const ir_block *block, int *budget, survey *total);

static void choose_rounds(unroller *self, const ir_inst *loop, int *budget, survey *total) {
    survey body = {0};
    survey_block(self, loop->body, budget, &body);
    int rounds = count_rounds(loop);
    if (rounds && body.has_accesses && !body.has_loops && (rounds - 1) * body.size <= *budget) {
        self->rounds[loop->id] = rounds;
        *budget -= (int)((rounds - 1) * body.size);
        body.size *= rounds;
    }
    total->size += body.size;
    total->has_accesses |= body.has_accesses;
    total->has_loops |= !self->rounds[loop->id];
}

static void survey_block(unroller *self, const ir_block *block, int *budget, survey *total) {
    for (const ir_inst *inst = block ? block->first : NULL; inst; inst = inst->next) {
        if (chooses_register(inst)) {
            total->has_accesses = true;
            continue;
        }
        total->size +=
            ir_is_slow_math(inst) ? SLOW_MATH_SIZE : inst->op != IR_GET && inst->op != IR_SET;
        total->has_accesses |= ir_is_access(inst);
        total->has_loops |= inst->op == IR_ARRAY; // It can be declared only once in a block.
        if (ir_is_loop(inst)) {
            choose_rounds(self, inst, budget, total);
        } else {
            survey_block(self, inst->body, budget, total);
            survey_block(self, inst->otherwise, budget, total);
        }
    }
}

static void repeat_body(ir_rewriter *rewriter, const ir_inst *loop, ir_inst *counter, int rounds) {
    ir_builder *builder = &rewriter->builder;
    for (int round = 0; round < rounds; round++)
        ir_rewrite_round(rewriter, loop,
                         ir_with_integer(builder, IR_ADD, counter, round * ir_tunable_step(loop)));
}

static ir_inst *write_out(ir_rewriter *rewriter, const ir_inst *old) {
    unroller *self = (unroller *)rewriter;
    if (!self->rounds[old->id])
        return ir_copy(rewriter, old);
    repeat_body(rewriter, old, ir_mapped(rewriter, old->args[0]), self->rounds[old->id]);
    return NULL;
}

static const ir_function *unroll(unroller *self, ps_arena *arena, const ir_function *function,
                                 ir_rewrite_rule *rule) {
    IR_FOR_EACH (inst, function)
        if (self->rounds[inst->id])
            return ir_simplify(arena, ir_rewrite(&self->rewriter, arena, function, true, rule));
    return function;
}

const ir_function *ir_unroll_fully(ps_arena *arena, const ir_function *function, int budget) {
    unroller self = {.rounds = PS_NEW_ARRAY(arena, int, function->id_count)};
    survey_block(&self, function->body, &budget, &(survey){0});
    return unroll(&self, arena, function, write_out);
}

// How many times `stride` fits between the start and the limit. Unsigned, so nothing overflows.
static ir_inst *count_strides(ir_builder *builder, const ir_inst *loop, ir_inst *start,
                              ir_inst *limit, int64_t stride) {
    start = ir_convert(builder, limit->type, start);
    ps_scalar type = ps_scalar_bytes(limit->type) == 8 ? PS_U64 : PS_U32;
    ir_inst *distance = ir_convert(builder, type, ir_binary(builder, IR_SUB, limit, start));
    distance =
        ir_with_integer(builder, IR_ADD, distance, (loop->detail.kind & IR_FOR_INCLUSIVE) != 0);
    return ir_select(builder, ir_binary(builder, IR_LT, start, limit),
                     ir_with_integer(builder, IR_DIV, distance, stride),
                     ir_integer(builder, type, 0));
}

static ir_inst *counter_after(ir_builder *builder, ir_inst *start, ir_inst *strides,
                              int64_t stride) {
    ir_inst *gone = ir_convert(builder, start->type, strides);
    return ir_binary(builder, IR_ADD, ir_with_integer(builder, IR_MUL, gone, stride), start);
}

ir_inst *ir_split_into_strides(ir_rewriter *rewriter, const ir_inst *old, int rounds,
                               ir_repeater *repeat) {
    ir_builder *builder = &rewriter->builder;
    int64_t stride = rounds * ir_tunable_step(old);
    ir_inst *start = ir_mapped(rewriter, old->args[0]), *limit = ir_mapped(rewriter, old->args[1]);
    ir_inst *strides = count_strides(builder, old, start, limit, stride);
    ir_inst *zero = ir_integer(builder, strides->type, 0);
    ir_inst *loop =
        ir_open_for(builder, zero, strides, ir_integer(builder, strides->type, 1), (ir_detail){0});
    ir_counter(loop)->name = "strides";
    repeat(rewriter, old, counter_after(builder, start, ir_counter(loop), stride), rounds);
    ir_close(builder, loop);

    start = counter_after(builder, start, strides, stride);
    loop = ir_open_for(builder, start, limit, ir_mapped(rewriter, old->args[2]), old->detail);
    loop->detail.axis = IR_NO_UNROLL;
    ir_counter(loop)->name = ir_counter(old)->name;
    ir_rewrite_round(rewriter, old, ir_counter(loop));
    ir_close(builder, loop);
    return loop;
}

static ir_inst *split_into_strides(ir_rewriter *rewriter, const ir_inst *old) {
    int rounds = ((unroller *)rewriter)->rounds[old->id];
    return rounds ? ir_split_into_strides(rewriter, old, rounds, repeat_body)
                  : ir_copy(rewriter, old);
}

const ir_function *ir_unroll_partly(ps_arena *arena, const ir_function *function,
                                    ir_unroll_rule *rounds_for, const void *state) {
    unroller self = {.rounds = PS_NEW_ARRAY(arena, int, function->id_count)};
    IR_FOR_EACH (inst, function) {
        if (!ir_is_loop(inst))
            continue;
        for (const ir_inst *outer = ir_enclosing(inst); outer; outer = ir_enclosing(outer))
            self.rounds[outer->id] = 0;
        if (ir_tunable_step(inst) > 0 && ir_can_copy(inst->body)) {
            int rounds = rounds_for(state, inst);
            self.rounds[inst->id] = rounds > 1 ? rounds : 0;
        }
    }
    return unroll(&self, arena, function, split_into_strides);
}
