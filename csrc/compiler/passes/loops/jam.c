// Unrolls a loop that holds another, and jams the copies of the inner one into a single loop. They
// then share what only the inner counter decides, as the distances to several centres share a
// point, and their chains of arithmetic overlap. Each chain keeps its order.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

enum { MAX_JAMMED_SIZE = 600 };

typedef struct {
    ir_rewriter rewriter;
    int id_count;
    // All by the old id.
    int *rounds;   // Of a loop to jam.
    bool *is_own;  // It differs from one round of that loop to the next.
    bool *is_late; // It needs the round before to have finished.
} jammer;

// What follows this in the body of `loop` runs a round at a time.
static const ir_inst *last_inner_loop(const ir_inst *loop) {
    const ir_inst *inst = loop->body->last;
    while (inst && inst->op != IR_FOR)
        inst = inst->previous;
    return inst;
}

static bool has_marked_operand(const bool *marks, const ir_inst *inst) {
    for (int i = 0; i < inst->arg_count; i++)
        if (marks[inst->args[i]->id])
            return true;
    return false;
}

// Marks `inst`, and says whether it may run before the earlier rounds end, or else can wait.
static bool survey(jammer *self, const ir_inst *loop, const ir_inst *inst) {
    bool is_reference = inst->op == IR_GET || inst->op == IR_SET;
    bool is_carried = is_reference && !ir_lies_in(inst->link, loop);
    self->is_own[inst->id] = is_reference || has_marked_operand(self->is_own, inst);
    self->is_late[inst->id] = is_carried || has_marked_operand(self->is_late, inst);
    if (self->is_late[inst->id])
        return inst->parent == loop->body && (inst->op == IR_GET || ir_is_pure(inst));
    if (inst->op == IR_FOR)
        return !self->is_own[inst->id];
    return ir_is_pure(inst) || is_reference || inst->op == IR_VAR || inst->op == IR_COUNTER ||
           inst->op == IR_IF;
}

// `most` is the number of scalars that the inner loops may carry together.
static int choose_rounds(jammer *self, const ir_inst *loop, int most) {
    const ir_inst *last = last_inner_loop(loop);
    if (!last || ir_tunable_step(loop) <= 0 || !ir_can_copy(loop->body))
        return 0;
    int carried = 0;
    bool shares_loads = false;
    self->is_own[ir_counter(loop)->id] = true;
    for (const ir_inst *inst = ir_counter(loop)->next; inst != ir_after(last);
         inst = ir_following(inst)) {
        if (!survey(self, loop, inst))
            return 0;
        carried += inst->op == IR_VAR && inst->parent == loop->body;
        shares_loads |=
            inst->op == IR_LOAD && inst->parent != loop->body && !self->is_own[inst->id];
    }
    int rounds = most;
    while (rounds > 1 && (rounds * carried > most ||
                          rounds * (loop->body->last->id - loop->id) > MAX_JAMMED_SIZE))
        rounds /= 2;
    return shares_loads && rounds > 1 ? rounds : 0;
}

// Copies `old` for each round, whose values are in `values`.
static void jam(jammer *self, const ir_inst *old, ir_inst ***values, int rounds) {
    ir_rewriter *rewriter = &self->rewriter;
    if (old->op != IR_FOR) {
        for (int round = 0; round < rounds; round++) {
            rewriter->values = values[round];
            values[round][old->id] = ir_copy(rewriter, old);
        }
        return;
    }
    ir_inst *loop = values[0][old->id] = ir_copy_with(&rewriter->builder, values[0], old);
    ir_inst *counter = ir_copy_with(&rewriter->builder, values[0], ir_counter(old));
    for (int round = 0; round < rounds; round++)
        values[round][ir_counter(old)->id] = counter;
    for (const ir_inst *inst = ir_counter(old)->next; inst; inst = inst->next)
        jam(self, inst, values, rounds);
    ir_close(&rewriter->builder, loop);
}

static void jam_rounds(ir_rewriter *rewriter, const ir_inst *loop, ir_inst *counter, int rounds) {
    jammer *self = (jammer *)rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst **outside = rewriter->values;
    ir_inst ***values = PS_NEW_ARRAY(builder->arena, ir_inst **, rounds);
    for (int round = 0; round < rounds; round++) {
        values[round] = PS_NEW_ARRAY(builder->arena, ir_inst *, self->id_count);
        for (int id = 0; id < self->id_count; id++)
            values[round][id] = outside[id];
        values[round][ir_counter(loop)->id] =
            ir_with_integer(builder, IR_ADD, counter, round * ir_tunable_step(loop));
    }
    const ir_inst *first = ir_counter(loop)->next, *last = last_inner_loop(loop);
    for (const ir_inst *inst = first; inst != last->next; inst = inst->next)
        if (!self->is_late[inst->id])
            jam(self, inst, values, rounds);
    for (int round = 0; round < rounds; round++) {
        bool is_past = false;
        for (const ir_inst *inst = first; inst; is_past |= inst == last, inst = inst->next)
            if (is_past || self->is_late[inst->id])
                jam(self, inst, values + round, 1);
    }
    rewriter->values = outside;
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    int rounds = ((jammer *)rewriter)->rounds[old->id];
    return rounds ? ir_split_into_strides(rewriter, old, rounds, jam_rounds)
                  : ir_copy(rewriter, old);
}

const ir_function *ir_jam_loops(ps_arena *arena, const ir_function *function, int most) {
    int count = function->id_count;
    jammer self = {.id_count = count,
                   .rounds = PS_NEW_ARRAY(arena, int, count),
                   .is_own = PS_NEW_ARRAY(arena, bool, count),
                   .is_late = PS_NEW_ARRAY(arena, bool, count)};
    bool has_any = false;
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_FOR && !ir_is_in_loop(inst))
            has_any |= (self.rounds[inst->id] = choose_rounds(&self, inst, most)) > 0;
    return has_any ? ir_simplify(arena, ir_rewrite(&self.rewriter, arena, function, true, rewrite))
                   : function;
}
