// Recognises a reduction that maps and then folds: each accumulator scalar passes from the start
// of the body to its end through one commutative operator, and nothing else looks at it. Working on
// simplified IR makes the spelling irrelevant.
#include <math.h>

#include "compiler/ir/passes.h"
#include "compiler/ir/rewrite.h"

typedef struct {
    enum { UNRELATED, RUNNING, COMPARED } kind;
    int scalar; // Which of the accumulators.
    // COMPARED: an ordering of a running value against another, perhaps and-ed with `guard`.
    const ir_inst *comparison, *guard;
    ir_op extremum; // RUNNING: IR_MIN or IR_MAX on a SELECT that spells one, else IR_CONST.
} taint;

typedef struct {
    ir_rewriter rewriter;
    ir_accumulator *accumulators; // Their `op` is IR_CONST until one is seen.
    bool *takes_numbers;          // By scalar: it is updated with more than 0 and 1.
    taint *taints;                // By id.
} splitter;

static taint taint_of(const splitter *self, const ir_inst *inst) {
    return self->taints[inst->id];
}

static bool is_running(const splitter *self, const ir_inst *inst) {
    return taint_of(self, inst).kind == RUNNING;
}

static bool is_unrelated(const splitter *self, const ir_inst *inst) {
    return taint_of(self, inst).kind == UNRELATED;
}

static bool pass_on(splitter *self, const ir_inst *inst, const ir_inst *running) {
    self->taints[inst->id] = (taint){.kind = RUNNING, .scalar = taint_of(self, running).scalar};
    return true;
}

static bool holds_all_of(ps_scalar wide, ps_scalar narrow) {
    if (ps_is_float(wide) || ps_is_float(narrow))
        return ps_is_float(narrow) && wide >= narrow;
    return wide == narrow || (narrow != PS_U64 && ir_type_low(wide) <= ir_type_low(narrow) &&
                              ir_type_high(wide) >= ir_type_high(narrow));
}

static bool update(splitter *self, const ir_inst *inst, ir_op op, const ir_inst *running,
                   const ir_inst *other) {
    ir_accumulator *accumulator = &self->accumulators[taint_of(self, running).scalar];
    ps_scalar type = accumulator->type;
    if (!is_running(self, running) || !is_unrelated(self, other) ||
        (accumulator->op != IR_CONST && accumulator->op != op))
        return false;
    // Wrapping commutes with the other operators, but not with an ordering.
    if ((op == IR_MIN || op == IR_MAX) && !ps_is_float(type) &&
        !(ir_fits(other, type) && holds_all_of(running->type, type)))
        return false;
    if (type == PS_BOOL && (op == IR_ADD || !ir_fits(other, PS_BOOL)))
        return false;
    self->takes_numbers[accumulator - self->accumulators] |= !ir_fits(other, PS_BOOL);
    accumulator->op = op;
    return pass_on(self, inst, running);
}

static bool update_either(splitter *self, const ir_inst *inst) {
    int running = is_running(self, inst->args[1]);
    return update(self, inst, inst->op, inst->args[running], inst->args[!running]);
}

static const ir_inst *unwidened(const ir_inst *inst) {
    while (inst->op == IR_CONVERT &&
           (holds_all_of(inst->type, inst->args[0]->type) ||
            (!ps_is_float(inst->type) && ir_fits(inst->args[0], inst->type))))
        inst = inst->args[0];
    return inst;
}

static bool is_same_number(const ir_inst *a, const ir_inst *b) {
    if (ir_is_constant(a) && ir_is_constant(b) && ps_is_float(a->type) == ps_is_float(b->type))
        return a->detail.integer == b->detail.integer;
    return unwidened(a) == unwidened(b);
}

static bool follow_extremum(splitter *self, const ir_inst *select) {
    taint condition = taint_of(self, select->args[0]);
    ir_inst *const *compared = condition.comparison->args;
    const ir_inst *chosen = select->args[1], *other = select->args[2];
    bool keeps_lesser = is_same_number(chosen, compared[0]) && is_same_number(other, compared[1]);
    bool keeps_greater = is_same_number(chosen, compared[1]) && is_same_number(other, compared[0]);
    bool chooses_running = is_running(self, chosen);
    if ((!keeps_lesser && !keeps_greater) || (condition.guard && chooses_running))
        return false;
    ir_op op = keeps_lesser ? IR_MIN : IR_MAX;
    if (!update(self, select, op, chooses_running ? chosen : other,
                chooses_running ? other : chosen))
        return false;
    self->taints[select->id].extremum = op;
    return true;
}

static bool follow_select(splitter *self, const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    if (taint_of(self, args[0]).kind == COMPARED)
        return follow_extremum(self, inst);
    return is_unrelated(self, args[0]) && is_running(self, args[1]) && is_running(self, args[2]) &&
           taint_of(self, args[1]).scalar == taint_of(self, args[2]).scalar &&
           pass_on(self, inst, args[1]);
}

static bool follow_guard(splitter *self, const ir_inst *inst) {
    int side = taint_of(self, inst->args[1]).kind == COMPARED;
    taint compared = taint_of(self, inst->args[side]);
    if (compared.kind != COMPARED)
        return update_either(self, inst);
    if (compared.guard || !is_unrelated(self, inst->args[!side]))
        return false;
    compared.guard = inst->args[!side];
    self->taints[inst->id] = compared;
    return true;
}

static bool follow_conversion(splitter *self, const ir_inst *inst) {
    const ir_inst *source = inst->args[0];
    ps_scalar type = self->accumulators[taint_of(self, source).scalar].type;
    return is_running(self, source) && ps_is_float(inst->type) == ps_is_float(type) &&
           ps_scalar_bytes(inst->type) >= ps_scalar_bytes(type) && pass_on(self, inst, source);
}

// Called for an instruction with a tainted operand. False if it is no part of a fold.
static bool follow(splitter *self, const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    switch (inst->op) {
    case IR_ADD:
    case IR_MUL:
    case IR_MIN:
    case IR_MAX:
    case IR_OR:
    case IR_XOR:
        return update_either(self, inst);
    case IR_AND:
        return follow_guard(self, inst);
    case IR_SUB:
        return update(self, inst, IR_ADD, args[0], args[1]);
    case IR_FMA:
        return is_unrelated(self, args[0]) && update(self, inst, IR_ADD, args[2], args[1]);
    case IR_CONVERT:
        return follow_conversion(self, inst);
    case IR_NE:
        self->accumulators[taint_of(self, args[0]).scalar].is_truth = true;
        return is_running(self, args[0]) && ir_equals(args[1], 0) && pass_on(self, inst, args[0]);
    case IR_LT:
    case IR_LE:
        self->taints[inst->id] = (taint){.kind = COMPARED, .comparison = inst};
        return true;
    case IR_SELECT:
        return follow_select(self, inst);
    case IR_SET:
        return is_running(self, args[0]) && pass_on(self, inst->link, args[0]);
    default:
        return inst->op == IR_RESULT;
    }
}

// Once everything is marked: no path may replace a running value, or swap it for another.
static bool is_consistent(const splitter *self, const ir_inst *inst) {
    if (inst->op != IR_RESULT && !(inst->op == IR_SET && is_running(self, inst->link)))
        return true;
    int scalar = inst->op == IR_RESULT ? inst->detail.index : taint_of(self, inst->link).scalar;
    const ir_accumulator *accumulator = &self->accumulators[scalar];
    bool is_logical =
        (accumulator->op == IR_AND || accumulator->op == IR_OR) && !self->takes_numbers[scalar];
    return is_running(self, inst->args[0]) && taint_of(self, inst->args[0]).scalar == scalar &&
           (!accumulator->is_truth || is_logical || accumulator->type == PS_BOOL);
}

static const ir_inst *find_obstacle(splitter *self, const ir_function *step) {
    // A loop's variable is first set before the loop, so one walk in program order is enough.
    IR_FOR_EACH (inst, step) {
        bool is_tainted = false;
        for (int i = 0; i < inst->arg_count; i++)
            is_tainted = is_tainted || !is_unrelated(self, inst->args[i]);
        if (inst->op == IR_OPERAND)
            self->taints[inst->id] = (taint){.kind = RUNNING, .scalar = inst->detail.index};
        else if (inst->op == IR_GET)
            self->taints[inst->id] = taint_of(self, inst->link);
        else if (is_tainted && !follow(self, inst))
            return inst;
    }
    IR_FOR_EACH (inst, step)
        if (!is_consistent(self, inst))
            return inst;
    return NULL;
}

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

// Starts each accumulator at its identity. A comparison would not skip the NaN that starts a
// minimum, so those become the operator itself.
static ir_inst *rewrite(ir_rewriter *rewriter, const ir_inst *old) {
    splitter *self = (splitter *)rewriter;
    ir_builder *builder = &rewriter->builder;
    if (old->op == IR_OPERAND)
        return ir_constant(builder, old->type, self->accumulators[old->detail.index].identity);
    if (old->op != IR_SELECT || taint_of(self, old).extremum == IR_CONST)
        return ir_copy(rewriter, old);
    int side = is_running(self, old->args[1]) ? 1 : 2;
    ir_inst *running = ir_mapped(rewriter, old->args[side]);
    ir_inst *extremum = ir_binary(builder, taint_of(self, old).extremum, running,
                                  ir_mapped(rewriter, old->args[3 - side]));
    const ir_inst *guard = taint_of(self, old->args[0]).guard;
    return guard ? ir_select(builder, ir_mapped(rewriter, guard), extremum, running) : extremum;
}

const ir_function *ir_split_fold(ps_arena *arena, const ir_function *step,
                                 ir_accumulator *accumulators, int count, bool *all_updated,
                                 const ir_inst **obstacle) {
    step = ir_simplify_for_analysis(arena, step);
    splitter self = {.accumulators = accumulators,
                     .takes_numbers = PS_NEW_ARRAY(arena, bool, count),
                     .taints = PS_NEW_ARRAY(arena, taint, step->id_count)};
    *obstacle = find_obstacle(&self, step);
    if (*obstacle)
        return NULL;
    *all_updated = true;
    for (int i = 0; i < count; i++) {
        ir_accumulator *each = &accumulators[i];
        if (each->op == IR_CONST) {
            *all_updated = false;
            each->op = each->type == PS_BOOL ? IR_OR : IR_ADD;
        }
        each->identity = ir_identity(each->op, each->is_truth ? PS_BOOL : each->type);
    }
    const ir_function *map = ir_rewrite(&self.rewriter, arena, step, true, rewrite);
    ir_remove_dead_code(arena, map);
    return map;
}

static bool are_operands(ir_inst *const *values, int scalar) {
    for (int i = 0; i < 2; i++)
        if (unwidened(values[i])->op != IR_OPERAND || unwidened(values[i])->detail.index != scalar)
            return false;
    return true;
}

static bool is_plain_fold(const ir_inst *value, int scalar) {
    while (value->op == IR_CONVERT || value->op == IR_NE)
        value = value->args[0];
    if (value->op == IR_SELECT) {
        const ir_inst *condition = value->args[0];
        return (condition->op == IR_LT || condition->op == IR_LE) &&
               are_operands(condition->args, scalar) && are_operands(value->args + 1, scalar);
    }
    return value->op == IR_OPERAND ||
           (value->arg_count == 2 && value->op != IR_SUB && are_operands(value->args, scalar));
}

bool ir_folds_like_with_like(ps_arena *arena, const ir_function *combine) {
    combine = ir_simplify_for_analysis(arena, combine);
    IR_FOR_EACH (inst, combine)
        if (inst->op == IR_RESULT && !is_plain_fold(inst->args[0], inst->detail.index))
            return false;
    return true;
}

const ir_function *ir_build_combine(ps_arena *arena, const ir_accumulator *accumulators,
                                    int count) {
    ir_builder builder = ir_start_function(arena, false);
    for (int i = 0; i < count; i++) {
        ps_scalar type = accumulators[i].type;
        ps_scalar promoted = type < PS_I32 ? PS_I32 : type;
        ir_inst *left = ir_convert(&builder, promoted, ir_operand(&builder, type, 0, i));
        ir_inst *right = ir_convert(&builder, promoted, ir_operand(&builder, type, 1, i));
        ir_inst *combined = ir_binary(&builder, accumulators[i].op, left, right);
        ir_result(&builder, i, ir_cast(&builder, type, combined));
    }
    return builder.function;
}
