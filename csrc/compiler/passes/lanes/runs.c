// Finds the subscripts that are consecutive across SIMD lanes, or would be but for a border.
//
// A clamp bites, a periodic subscript wraps and a test of a position changes only at a border. So
// each such value gets two uniform companions: its first lane, and a condition that says no border
// or row end has broken the spacing. An access then tests that condition once, in place of working
// out every lane.
//
// The same goes for a whole stretch of a row, as if it were one long vector. Its conditions are
// then tested once, and its vectors only add how far along it they are.
#include <stdlib.h>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/loops/loops.h"
#include "compiler/passes/passes.h"

enum { MAX_SPACING = 4096 };

typedef struct {
    int64_t spacing; // 0 if the lanes are equal.
    ir_inst *first;  // NULL if this is no run.
    ir_inst *holds;  // NULL if it always does.
} run;

// What a condition must do for there to be no fault.
typedef enum { NO_CHECK, MUST_HOLD, MUST_FAIL } check;

typedef struct {
    ir_rewriter rewriter;
    const bool *is_varying;
    run *runs; // By the old id.
    int lanes;
    // Only for a stretch.
    ps_scalar index_type;
    const ir_inst *coordinate; // On the axis of the lanes.
    ir_hoister hoister;
    check *checks; // By the old id.
} run_finder;

static run run_of(run_finder *self, const ir_inst *old) {
    if (!self->is_varying[old->id])
        return (run){.first = ir_mapped(&self->rewriter, old)};
    return self->runs[old->id];
}

typedef struct {
    ir_inst *lowest, *highest;
} run_ends;

static ir_inst *of_stretch(run_finder *self, int what) {
    int64_t limit = self->index_type == PS_I32 ? INT64_C(1) << 30 : INT64_C(1) << 61;
    return ir_emit(&self->rewriter.builder,
                   (ir_inst){.op = IR_STRETCH,
                             .type = self->index_type,
                             .detail.kind = (int16_t)what,
                             .high = what == IR_STRETCH_REACH ? IR_LONGEST_STRETCH : limit});
}

// Adds the condition that the run does not wrap, without which its ends would not bound it.
static run_ends find_ends(run_finder *self, run *of) {
    ir_builder *builder = &self->rewriter.builder;
    ps_scalar type = of->first->type;
    ir_inst *steps = self->checks ? ir_convert(builder, type, of_stretch(self, IR_STRETCH_REACH))
                                  : ir_integer(builder, type, self->lanes - 1);
    ir_inst *length = ir_with_integer(builder, IR_MUL, steps, llabs(of->spacing));
    bool rises = of->spacing > 0;
    ir_inst *last = ir_binary(builder, rises ? IR_ADD : IR_SUB, of->first, length);
    ir_inst *stays =
        rises ? ir_with_integer(builder, IR_LE, of->first, ir_type_high(type) - length->high)
              : ir_binary(builder, IR_LE,
                          ir_with_integer(builder, IR_ADD, length, ir_type_low(type)), of->first);
    of->holds = ir_both(builder, of->holds, stays);
    return rises ? (run_ends){of->first, last} : (run_ends){last, of->first};
}

static run provided(run_finder *self, run found, ir_inst *condition) {
    found.holds = ir_both(&self->rewriter.builder, found.holds, condition);
    return found;
}

// The run, where a MIN or a MAX with `limit` leaves it alone.
static run follow_limit(run_finder *self, ir_op op, run limited, run limit) {
    ir_builder *builder = &self->rewriter.builder;
    run_ends ends = find_ends(self, &limited);
    return provided(self, provided(self, limited, limit.holds),
                    op == IR_MIN ? ir_binary(builder, IR_LE, ends.highest, limit.first)
                                 : ir_binary(builder, IR_LE, limit.first, ends.lowest));
}

// A remainder, or an AND with low bits, where all lanes lie in one period.
static run follow_period(run_finder *self, ir_op op, run whole, ir_inst *operand) {
    ir_builder *builder = &self->rewriter.builder;
    run zero = {.first = ir_integer(builder, operand->type, 0)};
    run last = {.first = op == IR_REM ? ir_with_integer(builder, IR_ADD, operand, -1) : operand};
    if (ir_is_constant(last.first) && last.first->low < 2 * self->lanes * llabs(whole.spacing))
        return (run){0};
    if (op == IR_REM) {
        whole = follow_limit(self, IR_MAX, whole, zero);
        last.holds = ir_binary(builder, IR_LT, zero.first, operand);
    } else {
        ir_inst *period = ir_with_integer(builder, IR_ADD, operand, 1);
        last.holds =
            ir_with_integer(builder, IR_EQ, ir_binary(builder, IR_AND, operand, period), 0);
    }
    run part = {whole.spacing, ir_binary(builder, op, whole.first, operand), whole.holds};
    return follow_limit(self, IR_MIN, follow_limit(self, IR_MAX, part, zero), last);
}

// It holds where all lanes are on one side of `limit`.
static run follow_comparison(run_finder *self, ir_op op, run moving, run limit, bool is_swapped) {
    ir_builder *builder = &self->rewriter.builder;
    run_ends ends = find_ends(self, &moving);
    run found = provided(self, (run){.holds = moving.holds}, limit.holds);
    ir_inst *at = limit.first;
    if (op == IR_EQ || op == IR_NE) {
        found.first = ir_integer(builder, PS_BOOL, op == IR_NE);
        return provided(self, found,
                        ir_binary(builder, IR_OR, ir_binary(builder, IR_LT, at, ends.lowest),
                                  ir_binary(builder, IR_LT, ends.highest, at)));
    }
    ir_inst *results[2] = {ends.lowest, ends.highest};
    for (int i = 0; i < 2; i++)
        results[i] = is_swapped ? ir_binary(builder, op, at, results[i])
                                : ir_binary(builder, op, results[i], at);
    found.first = results[0];
    return provided(self, found,
                    ir_unary(builder, IR_NOT, ir_binary(builder, IR_XOR, results[0], results[1])));
}

// Of arms with different spacings, the one that rises faster is taken for the usual one.
static run follow_select(run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    run condition = run_of(self, old->args[0]);
    run a = run_of(self, old->args[1]), b = run_of(self, old->args[2]);
    if (!condition.first || (!a.first && !b.first))
        return (run){0};
    if (ir_is_constant(condition.first))
        return provided(self, condition.first->detail.integer ? a : b, condition.holds);
    if (a.first && b.first && a.spacing == b.spacing) {
        a.first = ir_select(builder, condition.first, a.first, b.first);
        return provided(self, provided(self, a, b.holds), condition.holds);
    }
    bool takes_a = a.first && (!b.first || a.spacing > b.spacing);
    if (!(takes_a ? a : b).spacing)
        return (run){0};
    return provided(self, provided(self, takes_a ? a : b, condition.holds),
                    takes_a ? condition.first : ir_unary(builder, IR_NOT, condition.first));
}

static run follow_arithmetic(run_finder *self, const ir_inst *old, run a, run b) {
    int64_t spacing = old->op == IR_SUB ? a.spacing - b.spacing : a.spacing + b.spacing;
    if (old->op == IR_MUL && (a.spacing || b.spacing)) {
        if (!ir_is_constant(old->args[1]) || !ir_fits(b.first, PS_I32))
            return (run){0};
        spacing = a.spacing * b.first->detail.integer;
    }
    if (llabs(spacing) > MAX_SPACING)
        return (run){0};
    ir_inst *first = ir_binary(&self->rewriter.builder, old->op, a.first, b.first);
    return provided(self, (run){spacing, first, a.holds}, b.holds);
}

// Only a divisor that is truly uniform is sure to be safe in the first lane.
static run follow_division(run_finder *self, const ir_inst *old, run a, run b) {
    if (self->is_varying[old->args[1]->id])
        return (run){0};
    run found = a.spacing ? follow_period(self, IR_REM, a, b.first) : a;
    if (!found.first || (a.spacing && old->op == IR_REM))
        return found;
    return (run){0, ir_binary(&self->rewriter.builder, old->op, a.first, b.first), found.holds};
}

static run follow_binary(run_finder *self, const ir_inst *old) {
    run a = run_of(self, old->args[0]), b = run_of(self, old->args[1]);
    ir_op op = old->op;
    if (!a.first || !b.first)
        return (run){0};
    if (op == IR_DIV || op == IR_REM)
        return follow_division(self, old, a, b);
    if ((op >= IR_ADD && op <= IR_MUL) || (!a.spacing && !b.spacing))
        return follow_arithmetic(self, old, a, b);
    if (a.spacing && b.spacing)
        return (run){0};
    run moving = a.spacing ? a : b, fixed = a.spacing ? b : a;
    if (op == IR_MIN || op == IR_MAX)
        return follow_limit(self, op, moving, fixed);
    if (op == IR_AND)
        return follow_period(self, op, provided(self, moving, fixed.holds), fixed.first);
    return op >= IR_EQ ? follow_comparison(self, op, moving, fixed, !a.spacing) : (run){0};
}

static run follow(run_finder *self, const ir_inst *old) {
    ir_builder *builder = &self->rewriter.builder;
    switch (old->op) {
    case IR_COORD: {
        self->coordinate = old;
        if (self->checks)
            return (run){1, of_stretch(self, IR_STRETCH_START), ir_integer(builder, PS_BOOL, 1)};
        ir_inst model = *old;
        model.op = IR_FIRST_COORD;
        ir_inst *first = ir_emit(builder, model);
        return (run){1, first, ir_emit(builder, (ir_inst){.op = IR_ALL_ACTIVE, .type = PS_BOOL})};
    }
    case IR_CONVERT: {
        run converted = self->runs[old->args[0]->id];
        if (!converted.first)
            return converted;
        if (converted.spacing && ps_scalar_bytes(old->type) > ps_scalar_bytes(old->args[0]->type))
            find_ends(self, &converted);
        converted.first = ir_convert(builder, old->type, converted.first);
        return converted;
    }
    case IR_NEG:
    case IR_NOT: {
        run turned = self->runs[old->args[0]->id];
        if (!turned.first)
            return turned;
        return (run){-turned.spacing, ir_unary(builder, old->op, turned.first), turned.holds};
    }
    case IR_SELECT:
        return follow_select(self, old);
    default:
        return old->op >= IR_ADD && old->op <= IR_LE && old->arg_count == 2
                   ? follow_binary(self, old)
                   : (run){0};
    }
}

// Offsets that are in range do not wrap, and saying so lets a driver step a pointer along the row.
static ir_inst *along_stretch(run_finder *self, run offsets) {
    ir_builder *builder = &self->rewriter.builder;
    ir_inst *base = offsets.first, *constant = ir_integer(builder, base->type, 0);
    if (base->op == IR_ADD && ir_is_constant(base->args[1]) && base->args[1]->low > -IR_MAX_STEP &&
        base->args[1]->low < IR_MAX_STEP) {
        constant = base->args[1];
        base = base->args[0];
    }
    ir_inst *gone =
        ir_with_integer(builder, IR_MUL, of_stretch(self, IR_STRETCH_DONE), offsets.spacing);
    ir_inst *moved = ir_emit(builder, (ir_inst){.op = IR_ADD,
                                                .type = base->type,
                                                .detail.kind = IR_CANNOT_WRAP,
                                                IR_ARGS(base, gone)});
    return ir_binary(builder, IR_ADD, moved, constant);
}

static ir_inst *annotate_access(run_finder *self, const ir_inst *old, run offsets) {
    ir_inst *args[4] = {NULL};
    ir_inst model = *old;
    for (int i = 0; i < old->arg_count; i++)
        args[i] = ir_mapped(&self->rewriter, old->args[i]);
    args[model.arg_count++] = self->checks ? along_stretch(self, offsets) : offsets.first;
    args[model.arg_count++] = offsets.holds;
    model.args = args;
    model.detail.index = (int32_t)offsets.spacing;
    return ir_emit(&self->rewriter.builder, model);
}

static ir_inst *likely(ir_builder *builder, ir_inst *condition) {
    return ir_emit(builder, (ir_inst){.op = IR_LIKELY, .type = PS_BOOL, IR_ARGS(condition)});
}

// The same condition, in a form that is uniform wherever its run is taken for granted.
static ir_inst *expect(run_finder *self, const ir_inst *old, ir_inst *condition) {
    ir_builder *builder = &self->rewriter.builder;
    run found = self->is_varying[old->id] ? self->runs[old->id] : (run){.first = condition};
    if (!found.first || !ir_is_invariant(&self->hoister, old, 0))
        return condition;
    if (self->checks[old->id] != NO_CHECK) {
        bool passes = self->checks[old->id] == MUST_HOLD;
        found =
            provided(self, found, passes ? found.first : ir_unary(builder, IR_NOT, found.first));
        found.first = ir_integer(builder, PS_BOOL, passes);
    } else if (!self->is_varying[old->id] || old->op < IR_EQ || old->op > IR_LE) {
        return condition;
    }
    if (self->is_varying[old->id])
        self->runs[old->id] = found;
    return ir_select(builder, likely(builder, found.holds), found.first, condition);
}

// The run of a FOR's start, if its limit keeps the same distance from it in every lane.
static run follow_bounds(run_finder *self, const ir_inst *loop) {
    run start = run_of(self, loop->args[0]), limit = run_of(self, loop->args[1]);
    int64_t step = ir_tunable_step(loop);
    if (!start.spacing || limit.spacing != start.spacing || !step || !ir_can_copy(loop->body) ||
        loop->args[0]->type != loop->args[1]->type || !ps_is_signed(loop->args[0]->type) ||
        !ir_is_invariant(&self->hoister, loop->args[0], 0) ||
        !ir_is_invariant(&self->hoister, loop->args[1], 0))
        return (run){0};
    ir_builder *builder = &self->rewriter.builder;
    find_ends(self, &start);
    // No lane's counter may wrap on its way past the limit.
    ps_scalar type = limit.first->type;
    run edge = {.first = ir_integer(builder, type,
                                    (step > 0 ? ir_type_high(type) : ir_type_low(type)) - step)};
    return provided(self, start, follow_limit(self, step > 0 ? IR_MIN : IR_MAX, limit, edge).holds);
}

// A loop such as `for (i = x - r; i <= x + r; i++)` gets a version that all lanes share, in which
// each adds its own distance to one counter.
static ir_inst *share_loop(run_finder *self, const ir_inst *old, run start) {
    ir_rewriter *rewriter = &self->rewriter;
    ir_builder *builder = &rewriter->builder;
    ir_inst *distance = ir_binary(builder, IR_SUB, ir_emit(builder, *self->coordinate),
                                  of_stretch(self, IR_STRETCH_START));
    distance = ir_with_integer(builder, IR_MUL, ir_convert(builder, start.first->type, distance),
                               start.spacing);
    ir_inst *choice = ir_open(builder, IR_IF, likely(builder, start.holds));
    ir_inst *loop = ir_open_for(builder, start.first, run_of(self, old->args[1]).first,
                                ir_mapped(rewriter, old->args[2]), old->detail);
    ir_counter(loop)->name = ir_counter(old)->name;
    ir_rewrite_round(rewriter, old, ir_binary(builder, IR_ADD, distance, ir_counter(loop)));
    ir_close(builder, loop);
    ir_otherwise(builder, choice);
    ir_rewrite_rule *rule = rewriter->rule;
    rewriter->rule = ir_copy;
    ir_copy(rewriter, old);
    rewriter->rule = rule;
    ir_close(builder, choice);
    return choice;
}

static bool is_new_run(const run_finder *self, const ir_inst *old) {
    if ((old->op != IR_LOAD && old->op != IR_STORE) || old->memory->space == IR_PRIVATE ||
        old->arg_count > 2)
        return false;
    return self->runs[old->args[0]->id].spacing &&
           (!self->checks || ir_is_invariant(&self->hoister, old->args[0], 0));
}

static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    run_finder *self = (run_finder *)rewriter;
    run start = self->checks && old->op == IR_FOR ? follow_bounds(self, old) : (run){0};
    if (start.first)
        return share_loop(self, old, start);
    if (is_new_run(self, old))
        return annotate_access(self, old, self->runs[old->args[0]->id]);
    if (self->is_varying[old->id] &&
        (old->type == PS_BOOL || (ps_is_integer(old->type) && ps_scalar_bytes(old->type) >= 4)))
        self->runs[old->id] = follow(self, old);
    ir_inst *copy = ir_copy(rewriter, old);
    return self->checks && old->type == PS_BOOL && ir_op_has(old->op, IR_PURE)
               ? expect(self, old, copy)
               : copy;
}

static const ir_function *find_runs(run_finder *self, ps_arena *arena, const ir_function *function,
                                    int axis) {
    self->is_varying = ir_find_divergence(arena, function, 1U << axis).is_varying;
    self->runs = PS_NEW_ARRAY(arena, run, function->id_count);
    const ir_function *annotated = ir_rewrite(&self->rewriter, arena, function, true, rewrite);
    ir_remove_dead_code(arena, annotated);
    return ir_checked(arena, "runs", annotated);
}

const ir_function *ir_find_runs(ps_arena *arena, const ir_function *function, int axis, int lanes) {
    return find_runs(&(run_finder){.lanes = lanes}, arena, function, axis);
}

const ir_function *ir_expect_runs(ps_arena *arena, const ir_function *function, int axis, int lanes,
                                  ps_scalar index_type) {
    run_finder self = {.lanes = lanes,
                       .index_type = index_type,
                       .hoister = ir_new_hoister(arena, function),
                       .checks = PS_NEW_ARRAY(arena, check, function->id_count)};
    IR_FOR_EACH (inst, function) {
        const ir_inst *fails = inst->op == IR_FAULT ? inst->args[0] : NULL;
        if (fails && fails->op == IR_NOT)
            self.checks[fails->args[0]->id] = MUST_HOLD;
        else if (fails && !ir_is_constant(fails))
            self.checks[fails->id] = MUST_FAIL;
    }
    return find_runs(&self, arena, function, axis);
}
