// SIMD lanes whose loop starts at a different counter in each must gather what it reads. Often
// their ranges overlap, as those of neighbouring particles do in a cell list. One loop over the
// union of the ranges then reads each element once for all. A lane sits out the rounds that are not
// its own, so it still takes its own in order.
//
// The ranges of a triangular loop, such as `j < i`, differ by only a few rounds at one end. Those
// get a loop of their own, which leaves the others with no masks at all.
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

// Costs are in simple operations on a vector.
enum { GATHER_COST = 24, SLOW_COST = 16, GUARD_COST = 6, MIN_ROUNDS = 16, MAX_DEPTH = 8 };

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    bool has_shared;
} sharer;

// Of one round.
typedef struct {
    int shared, apart;
} costs;

static bool varies_by_counter_alone(const sharer *self, const ir_inst *value,
                                    const ir_inst *counter, int depth) {
    if (value == counter || !self->is_varying[value->id])
        return true;
    if (!depth || !value->arg_count || !ir_is_pure(value))
        return false;
    for (int i = 0; i < value->arg_count; i++)
        if (!varies_by_counter_alone(self, value->args[i], counter, depth - 1))
            return false;
    return true;
}

// Both are 0 unless the loop is innermost, which bounds the growth of the code.
static costs weigh(const sharer *self, const ir_inst *loop) {
    costs round = {.shared = GUARD_COST};
    IR_FOR_EACH_WITHIN (inst, loop) {
        if (ir_is_loop(inst))
            return (costs){0};
        bool gathers = ir_is_access(inst) && self->is_varying[inst->args[0]->id];
        int cost = gathers ? GATHER_COST : ir_is_slow_math(inst) ? SLOW_COST : 1;
        round.apart += cost;
        if (!varies_by_counter_alone(self, inst, ir_counter(loop), MAX_DEPTH))
            round.shared += cost;
    }
    return round;
}

static bool is_candidate(const sharer *self, const ir_inst *loop) {
    if (ir_tunable_step(loop) != 1 || loop->detail.kind || loop->args[0]->type != PS_I32)
        return false;
    return self->is_varying[loop->args[0]->id] && !ir_counter_may_wrap(loop) &&
           ir_can_copy(loop->body);
}

// The greatest `value` among the lanes that have rounds to run.
static ir_inst *greatest(ir_builder *builder, ir_inst *has_rounds, ir_inst *value) {
    ir_inst *none = ir_integer(builder, value->type, ir_type_low(value->type));
    return ir_unary(builder, IR_LANES_MAX, ir_select(builder, has_rounds, value, none));
}

static ir_inst *times(ir_builder *builder, ir_inst *rounds, int cost) {
    return ir_with_integer(builder, IR_MUL, ir_convert(builder, PS_I64, rounds), cost);
}

// The distance between two ints, where `to` is not below `from`.
static ir_inst *distance(ir_builder *builder, ir_inst *from, ir_inst *to) {
    return ir_convert(builder, PS_U32, ir_binary(builder, IR_SUB, to, from));
}

static ir_inst *share(sharer *self, const ir_inst *old, costs round) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *start = ir_mapped(rewriter, old->args[0]), *limit = ir_mapped(rewriter, old->args[1]);
    ir_inst *rounds = ir_binary(builder, IR_SUB, ir_convert(builder, PS_I32, limit), start);
    if (rounds->high < MIN_ROUNDS)
        return ir_copy(rewriter, old);
    self->has_shared = true;
    ir_inst *has_rounds = ir_for_test(builder, old, start, limit);
    limit = ir_select(builder, has_rounds, ir_convert(builder, PS_I32, limit), start);
    // The complement reverses the order, and cannot overflow.
    ir_inst *first =
        ir_unary(builder, IR_NOT, greatest(builder, has_rounds, ir_unary(builder, IR_NOT, start)));
    ir_inst *end = ir_binary(builder, IR_MAX, first, greatest(builder, has_rounds, limit));
    ir_inst *longest = ir_unary(builder, IR_LANES_MAX, distance(builder, start, limit));
    ir_inst *pays =
        ir_binary(builder, IR_LE, times(builder, distance(builder, first, end), round.shared),
                  times(builder, longest, round.apart));

    ir_inst *choice = ir_open(builder, IR_IF, pays);
    ir_inst *loop =
        ir_open_for(builder, first, end, ir_mapped(rewriter, old->args[2]), old->detail);
    ir_inst *counter = ir_counter(loop);
    counter->name = ir_counter(old)->name;
    ir_inst *is_own = ir_open(builder, IR_IF,
                              ir_both(builder, ir_binary(builder, IR_LE, start, counter),
                                      ir_binary(builder, IR_LT, counter, limit)));
    ir_rewrite_round(rewriter, old, counter);
    ir_close(builder, is_own);
    ir_close(builder, loop);
    ir_otherwise(builder, choice);
    ir_copy(rewriter, old);
    ir_close(builder, choice);
    return choice;
}

// Whether it is made from the lane's position with no scaling, so that lanes differ little.
static bool follows_position(const bool *is_varying, const ir_inst *value, int depth) {
    if (value->op == IR_COORD || !is_varying[value->id])
        return true;
    bool follows = depth && ps_is_signed(value->type) &&
                   (value->op == IR_ADD || value->op == IR_SUB || value->op == IR_MIN ||
                    value->op == IR_MAX || value->op == IR_CONVERT);
    for (int i = 0; follows && i < value->arg_count; i++)
        follows = follows_position(is_varying, value->args[i], depth - 1);
    return follows;
}

bool ir_is_triangular(const bool *is_varying, const ir_inst *loop) {
    if (ir_tunable_step(loop) != 1 || ir_counter_may_wrap(loop) || !ir_can_copy(loop->body))
        return false;
    const ir_inst *start = loop->args[0], *limit = loop->args[1];
    if (is_varying[start->id] == is_varying[limit->id] || !ps_is_signed(start->type) ||
        !ps_is_signed(limit->type) || !ir_fits(start, PS_I32) || !ir_fits(limit, PS_I32) ||
        (loop->detail.kind && limit->high == INT32_MAX) || limit->high - start->low < MIN_ROUNDS)
        return false;
    IR_FOR_EACH_WITHIN (inst, loop)
        if (ir_is_loop(inst) || (inst->op == IR_EXIT && inst->link->id < loop->id))
            return false;
    return follows_position(is_varying, is_varying[start->id] ? start : limit, MAX_DEPTH);
}

// Over the lanes that are on. It keeps the bound's range, which shows that no counter wraps.
static ir_inst *extreme_bound(ir_builder *builder, ir_op op, ir_inst *bound) {
    int64_t flip = op == IR_MIN ? -1 : 0;
    ir_inst *lanes = ir_with_integer(builder, IR_XOR, ir_convert(builder, PS_I32, bound), flip);
    ir_inst *found = ir_with_integer(builder, IR_XOR, ir_unary(builder, IR_LANES_MAX, lanes), flip);
    found = ir_with_integer(builder, IR_MAX, found, bound->low);
    return ir_convert(builder, bound->type, ir_with_integer(builder, IR_MIN, found, bound->high));
}

static ir_inst *copy_between(ir_rewriter *rewriter, const ir_inst *old, ir_inst *start,
                             ir_inst *limit, ir_detail detail) {
    ir_inst *loop =
        ir_open_for(&rewriter->builder, start, limit, ir_mapped(rewriter, old->args[2]), detail);
    ir_counter(loop)->name = ir_counter(old)->name;
    ir_rewrite_round(rewriter, old, ir_counter(loop));
    ir_close(&rewriter->builder, loop);
    return loop;
}

static ir_inst *split_triangle(sharer *self, const ir_inst *old) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *start = ir_mapped(rewriter, old->args[0]), *limit = ir_mapped(rewriter, old->args[1]);
    ir_detail exclusive = old->detail;
    exclusive.kind = 0;
    ir_inst *end = ir_with_integer(builder, IR_ADD, ir_convert(builder, start->type, limit),
                                   (old->detail.kind & IR_FOR_INCLUSIVE) != 0);
    bool starts_apart = self->is_varying[old->args[0]->id];
    ir_inst *cut =
        starts_apart ? extreme_bound(builder, IR_MAX, start) : extreme_bound(builder, IR_MIN, end);
    self->has_shared = true;
    copy_between(rewriter, old, start, starts_apart ? ir_binary(builder, IR_MIN, cut, end) : cut,
                 exclusive);
    return copy_between(rewriter, old, starts_apart ? cut : ir_binary(builder, IR_MAX, cut, start),
                        end, exclusive);
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    sharer *self = (sharer *)rewriter;
    if (ir_is_triangular(self->is_varying, old))
        return split_triangle(self, old);
    costs round = is_candidate(self, old) ? weigh(self, old) : (costs){0};
    return round.apart > round.shared + GATHER_COST / 2 ? share(self, old, round)
                                                        : ir_copy(rewriter, old);
}

const ir_function *ir_share_overlapping_loops(ps_arena *arena, const ir_function *function,
                                              int axis) {
    sharer self = {.is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying};
    IR_FOR_EACH (inst, function) {
        if (!is_candidate(&self, inst) && !ir_is_triangular(self.is_varying, inst))
            continue;
        const ir_function *shared = ir_rewrite(&self.rewriter, arena, function, true, rewrite);
        return self.has_shared ? ir_simplify(arena, shared) : function;
    }
    return function;
}
