// Repeats the bodies of counted loops. Neighbouring rounds then have subscripts that differ by
// constants, so their loads can be shared or merged. No arithmetic changes its order.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

enum { MAX_WRITTEN_OUT_ROUNDS = 16, SLOW_MATH_SIZE = 16 };

typedef struct {
    ir_rewriter rewriter;
    ir_hoister hoister;
    int *rounds; // By the id of a loop.
} unroller;

// One round that is known to pass the loop's test.
static void copy_round(unroller *self, const ir_counted_loop *counted) {
    ir_rewriter *rewriter = &self->rewriter;
    for (const ir_inst *old = counted->loop->body->first; old; old = old->next)
        if (old != counted->test)
            rewriter->values[old->id] = rewriter->rule(rewriter, old);
}

// 0 if that is not known.
static int count_rounds(const ir_counted_loop *counted) {
    if (!ir_is_constant(counted->start) || !ir_is_constant(counted->limit))
        return 0;
    int64_t at = counted->start->detail.integer, limit = counted->limit->detail.integer;
    for (int rounds = 0; rounds <= MAX_WRITTEN_OUT_ROUNDS; rounds++) {
        if (at == limit ? !counted->includes_limit : (at > limit) == (counted->step > 0))
            return rounds;
        at = ir_wrap(counted->counter->type, (uint64_t)at + (uint64_t)counted->step);
    }
    return 0;
}

typedef struct {
    int64_t size;
    bool has_accesses, has_loops; // The loops are those that stay.
} survey;

static void survey_block(unroller *self, const ir_block *block, int *budget, survey *total);

static void choose_rounds(unroller *self, const ir_inst *loop, int *budget, survey *total) {
    survey body = {0};
    survey_block(self, loop->body, budget, &body);
    ir_counted_loop counted;
    int rounds = ir_find_counter(&self->hoister, loop, &counted) ? count_rounds(&counted) : 0;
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
        bool is_slow = inst->op == IR_MATH && !ir_is_cheap_math((ir_math)inst->detail.kind);
        total->size += is_slow ? SLOW_MATH_SIZE : inst->op != IR_GET && inst->op != IR_SET;
        total->has_accesses |= inst->op >= IR_LOAD && inst->op <= IR_ATOMIC;
        total->has_loops |= inst->op == IR_ARRAY; // It can be declared only once in a block.
        if (inst->op == IR_LOOP) {
            choose_rounds(self, inst, budget, total);
        } else {
            survey_block(self, inst->body, budget, total);
            survey_block(self, inst->otherwise, budget, total);
        }
    }
}

// The loop itself comes last, cut short at its test, which now fails for certain.
static ir_inst *write_out(ir_rewriter *rewriter, const ir_inst *old) {
    unroller *self = (unroller *)rewriter;
    ir_counted_loop counted;
    if (!self->rounds[old->id] || !ir_find_counter(&self->hoister, old, &counted))
        return ir_copy(rewriter, old);
    for (int round = 0; round < self->rounds[old->id]; round++)
        copy_round(self, &counted);
    for (const ir_inst *each = old->body->first; each != counted.test; each = each->next)
        rewriter->values[each->id] = ir_copy(rewriter, each);
    ir_rewrite_block(rewriter, counted.test->body);
    return NULL;
}

static unroller new_unroller(ps_arena *arena, const ir_function *function) {
    return (unroller){.hoister = ir_new_hoister(arena, function),
                      .rounds = PS_NEW_ARRAY(arena, int, function->id_count)};
}

static const ir_function *unroll(unroller *self, ps_arena *arena, const ir_function *function,
                                 ir_rewrite_rule *rule) {
    IR_FOR_EACH (inst, function)
        if (self->rounds[inst->id])
            return ir_simplify(arena, ir_rewrite(&self->rewriter, arena, function, true, rule));
    return function;
}

const ir_function *ir_unroll_fully(ps_arena *arena, const ir_function *function, int budget) {
    unroller self = new_unroller(arena, function);
    survey_block(&self, function->body, &budget, &(survey){0});
    return unroll(&self, arena, function, write_out);
}

// How many times `stride` fits between the start and the limit. Unsigned, so nothing overflows.
static ir_inst *count_strides(unroller *self, const ir_counted_loop *counted, int64_t stride) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *limit = ir_hoist(&self->hoister, &self->rewriter, counted->limit, counted->loop->id);
    ir_inst *start = ir_convert(builder, limit->type, ir_mapped(&self->rewriter, counted->start));
    ps_scalar type = ps_scalar_bytes(limit->type) == 8 ? PS_U64 : PS_U32;
    ir_inst *distance = ir_convert(builder, type, ir_binary(builder, IR_SUB, limit, start));
    distance = ir_with_integer(builder, IR_ADD, distance, counted->includes_limit);
    return ir_select(builder, ir_binary(builder, IR_LT, start, limit),
                     ir_with_integer(builder, IR_DIV, distance, stride),
                     ir_integer(builder, type, 0));
}

static void add_twin(unroller *self, const ir_counted_loop *counted, int rounds) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    int64_t stride = rounds * counted->step;
    ir_inst *strides = count_strides(self, counted, stride);
    ir_inst *done = ir_variable(builder, strides->type, "strides");
    ir_inst *whole = ir_open(builder, IR_BLOCK, NULL), *twin = ir_open(builder, IR_LOOP, NULL);
    ir_inst *so_far = ir_get(builder, done);
    ir_exit_if(builder, ir_binary(builder, IR_EQ, so_far, strides), whole);
    ir_inst *gone = ir_convert(builder, counted->counter->type, so_far);
    ir_set(builder, ir_mapped(rewriter, counted->counter->link),
           ir_binary(builder, IR_ADD, ir_with_integer(builder, IR_MUL, gone, stride),
                     ir_mapped(rewriter, counted->start)));
    for (int round = 0; round < rounds; round++)
        copy_round(self, counted);
    ir_set(builder, done, ir_with_integer(builder, IR_ADD, so_far, 1));
    ir_close(builder, twin);
    ir_close(builder, whole);
}

// The loop itself takes the rounds that its twin leaves.
static ir_inst *precede_with_twin(ir_rewriter *rewriter, const ir_inst *old) {
    unroller *self = (unroller *)rewriter;
    ir_counted_loop counted;
    if (self->rounds[old->id] && ir_find_counter(&self->hoister, old, &counted))
        add_twin(self, &counted, self->rounds[old->id]);
    return ir_copy(rewriter, old);
}

const ir_function *ir_unroll_partly(ps_arena *arena, const ir_function *function,
                                    ir_unroll_rule *rounds_for, const void *state) {
    unroller self = new_unroller(arena, function);
    IR_FOR_EACH (inst, function) {
        if (inst->op != IR_LOOP)
            continue;
        for (const ir_inst *outer = ir_enclosing(inst); outer; outer = ir_enclosing(outer))
            self.rounds[outer->id] = 0;
        ir_counted_loop counted;
        if (ir_find_counter(&self.hoister, inst, &counted) && counted.step > 0 &&
            ir_can_copy(inst->body)) {
            int rounds = rounds_for(state, &counted);
            self.rounds[inst->id] = rounds > 1 ? rounds : 0;
        }
    }
    return unroll(&self, arena, function, precede_with_twin);
}
