// Recognises a reduction that maps and then folds: each accumulator scalar passes from the start
// of the body to its end through one commutative operator, and nothing else looks at it. Working on
// simplified IR makes the spelling irrelevant. A flag, which is only ever set to one constant, has
// the operator IR_SELECT.
#include "compiler/passes/passes.h"
#include "compiler/passes/subscripts/expand.h"

typedef struct {
    // NEGATED is the opposite of a running truth. SHORT_CIRCUITED marks the SET of the right-hand
    // side of && or ||.
    enum { UNRELATED, RUNNING, COMPARED, NEGATED, SHORT_CIRCUITED } kind;
    int scalar; // Which of the accumulators.
    // COMPARED: an ordering of a running value against another, perhaps and-ed with `guard`.
    // RUNNING: the ordering whose operands an extremum takes, if its own arm is narrowed.
    const ir_inst *comparison, *guard;
    ir_op extremum; // RUNNING: IR_MIN or IR_MAX on a SELECT that spells one, else IR_CONST.
} taint;

typedef struct {
    ir_rewriter rewriter;
    ir_accumulator *accumulators; // Their `op` is IR_CONST until one is seen.
    bool *takes_numbers;          // By scalar: it is updated with more than 0 and 1.
    ir_detail *flags;             // By scalar: what a flag is set to.
    taint *taints;                // By id.
    const ir_accumulator *outgrown;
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

// Whether the lesser or the greater of `other` and a value of `type` is sure to be one too.
static bool keeps_in_range(ir_op op, const ir_inst *other, ps_scalar type) {
    if (ir_fits(other, type))
        return true;
    return ir_has_range(other) &&
           (op == IR_MIN ? other->low >= ir_type_low(type) : other->high <= ir_type_high(type));
}

static bool update(splitter *self, const ir_inst *inst, ir_op op, const ir_inst *running,
                   const ir_inst *other) {
    ir_accumulator *accumulator = &self->accumulators[taint_of(self, running).scalar];
    ps_scalar type = accumulator->type;
    if (!is_running(self, running) || !is_unrelated(self, other) ||
        (accumulator->op != IR_CONST && accumulator->op != op))
        return false;
    // Wrapping commutes with the other operators, but not with an ordering.
    if ((op == IR_MIN || op == IR_MAX) && !ps_is_float(type)) {
        if (!holds_all_of(running->type, type))
            return false;
        if (!keeps_in_range(op, other, type)) {
            self->outgrown = accumulator;
            return false;
        }
    }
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

// `if (x < r) r = x` narrows x if r is narrower. Whether that loses anything is for `update` to
// say.
static bool is_narrowed(const ir_inst *arm, const ir_inst *compared) {
    if (arm->op != IR_CONVERT || !ps_is_integer(arm->type))
        return false;
    for (; ps_is_integer(compared->type); compared = compared->args[0]) {
        if (compared == arm->args[0])
            return true;
        if (compared->op != IR_CONVERT ||
            ps_scalar_bytes(compared->type) < ps_scalar_bytes(arm->type))
            break;
    }
    return false;
}

static bool follow_narrowed_extremum(splitter *self, const ir_inst *select) {
    taint condition = taint_of(self, select->args[0]);
    ir_inst *const *compared = condition.comparison->args;
    int running = is_running(self, compared[1]), kept = is_running(self, select->args[1]) ? 1 : 2;
    if (!is_running(self, select->args[kept]) || !is_unrelated(self, select->args[3 - kept]) ||
        !is_same_number(select->args[kept], compared[running]) ||
        !is_narrowed(select->args[3 - kept], compared[!running]) || (condition.guard && kept == 1))
        return false;
    ir_op op = (kept == 1) == (running == 0) ? IR_MIN : IR_MAX;
    if (!update(self, select, op, compared[running], compared[!running]))
        return false;
    self->taints[select->id].extremum = op;
    self->taints[select->id].comparison = condition.comparison;
    return true;
}

static bool follow_extremum(splitter *self, const ir_inst *select) {
    taint condition = taint_of(self, select->args[0]);
    ir_inst *const *compared = condition.comparison->args;
    const ir_inst *chosen = select->args[1], *other = select->args[2];
    bool keeps_lesser = is_same_number(chosen, compared[0]) && is_same_number(other, compared[1]);
    bool keeps_greater = is_same_number(chosen, compared[1]) && is_same_number(other, compared[0]);
    bool chooses_running = is_running(self, chosen);
    if (!keeps_lesser && !keeps_greater)
        return follow_narrowed_extremum(self, select);
    if (condition.guard && chooses_running)
        return false;
    ir_op op = keeps_lesser ? IR_MIN : IR_MAX;
    if (!update(self, select, op, chooses_running ? chosen : other,
                chooses_running ? other : chosen))
        return false;
    self->taints[select->id].extremum = op;
    return true;
}

static bool is_number(const ir_inst *inst, int number) {
    return ir_is_constant(inst) && ps_is_float(inst->type) ? inst->detail.real == number
                                                           : ir_equals(inst, number);
}

// On some path, `value` takes the place of the running value.
static bool set_flag(splitter *self, int scalar, const ir_inst *value) {
    ir_accumulator *accumulator = &self->accumulators[scalar];
    if (!ir_is_constant(value))
        return false;
    ir_detail flag = ir_convert_number(accumulator->type, value->type, value->detail);
    ir_op op = IR_SELECT;
    if (accumulator->type == PS_BOOL)
        op = is_number(value, 0) ? IR_AND : IR_OR;
    if (accumulator->op != IR_CONST &&
        (accumulator->op != op || (op == IR_SELECT && self->flags[scalar].integer != flag.integer)))
        return false;
    accumulator->op = op;
    self->flags[scalar] = flag;
    return true;
}

static bool follow_select(splitter *self, const ir_inst *inst) {
    ir_inst *const *args = inst->args;
    if (taint_of(self, args[0]).kind == COMPARED)
        return follow_extremum(self, inst);
    if (is_running(self, args[0]))
        return is_number(args[1], 1) && is_number(args[2], 0) && pass_on(self, inst, args[0]);
    int kept = is_running(self, args[1]) ? 1 : 2;
    if (is_unrelated(self, args[0]) && is_running(self, args[kept]) &&
        set_flag(self, taint_of(self, args[kept]).scalar, args[3 - kept]))
        return pass_on(self, inst, args[kept]);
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
    const ir_accumulator *accumulator = &self->accumulators[taint_of(self, source).scalar];
    bool keeps_value = ps_is_float(inst->type) == ps_is_float(accumulator->type) &&
                       ps_scalar_bytes(inst->type) >= ps_scalar_bytes(accumulator->type);
    return is_running(self, source) &&
           (keeps_value || (accumulator->is_truth && ir_fits(source, PS_BOOL))) &&
           pass_on(self, inst, source);
}

// Whether all that comes out of a branch's first arm is the value that it sets last.
static bool is_self_contained(const splitter *self, const ir_inst *branch) {
    for (const ir_inst *inst = branch->body->first; inst != branch->body->last;
         inst = ir_following(inst)) {
        ps_charge_steps(self->rewriter.builder.arena, IR_FLATTEN_CHEAP);
        if (inst->op == IR_SCATTER ||
            (inst->link && inst->op != IR_GET && !ir_lies_in(inst->link, branch)))
            return false;
    }
    return true;
}

// An && or an || stays a branch if its right-hand side has a loop.
static bool follow_short_circuit(splitter *self, const ir_inst *branch) {
    const ir_inst *condition = branch->args[0];
    const ir_inst *evaluated = branch->body->last, *skipped = branch->otherwise->first;
    bool is_or = taint_of(self, condition).kind == NEGATED;
    const ir_inst *running = is_or ? condition->args[0] : condition;
    if (!evaluated || !skipped || skipped->next || evaluated->op != IR_SET ||
        skipped->op != IR_SET || skipped->args[0] != running || !is_self_contained(self, branch))
        return false;
    self->taints[evaluated->id].kind = SHORT_CIRCUITED;
    return update(self, branch, is_or ? IR_OR : IR_AND, running, evaluated->args[0]);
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
        return is_running(self, args[0]) && is_number(args[1], 0) && pass_on(self, inst, args[0]);
    case IR_NOT:
        self->taints[inst->id].kind = NEGATED;
        return is_running(self, args[0]) && inst->type == PS_BOOL;
    case IR_IF:
        return follow_short_circuit(self, inst);
    case IR_LT:
    case IR_LE:
        self->taints[inst->id] = (taint){.kind = COMPARED, .comparison = inst};
        return true;
    case IR_SELECT:
        return follow_select(self, inst);
    case IR_SET:
        return is_running(self, args[0]) && is_unrelated(self, inst) &&
               pass_on(self, inst->link, args[0]);
    default:
        return inst->op == IR_RESULT;
    }
}

// Once everything is marked: no path may replace a running value, unless by a flag's constant, or
// swap it for another.
static bool is_consistent(splitter *self, const ir_inst *inst) {
    if (inst->op != IR_RESULT &&
        !(inst->op == IR_SET && is_running(self, inst->link) && is_unrelated(self, inst)))
        return true;
    int scalar = inst->op == IR_RESULT ? inst->detail.index : taint_of(self, inst->link).scalar;
    const ir_accumulator *accumulator = &self->accumulators[scalar];
    bool is_logical =
        (accumulator->op == IR_AND || accumulator->op == IR_OR) && !self->takes_numbers[scalar];
    const ir_inst *value = inst->args[0];
    return (is_running(self, value) ? taint_of(self, value).scalar == scalar
                                    : set_flag(self, scalar, value)) &&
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
    taint found = taint_of(self, old);
    const ir_inst *left = found.comparison ? found.comparison->args[0] : old->args[side];
    const ir_inst *right = found.comparison ? found.comparison->args[1] : old->args[3 - side];
    ir_inst *a = ir_mapped(rewriter, left), *b = ir_mapped(rewriter, right);
    ir_inst *extremum = ir_convert(builder, old->type, ir_binary(builder, found.extremum, a, b));
    const ir_inst *guard = taint_of(self, old->args[0]).guard;
    return guard ? ir_select(builder, ir_mapped(rewriter, guard), extremum, running) : extremum;
}

// A flag that nothing sets is 0, unless that is what would set it.
static ir_detail identity_of(const splitter *self, int scalar) {
    const ir_accumulator *accumulator = &self->accumulators[scalar];
    ps_scalar type = accumulator->type;
    ir_detail flag = self->flags[scalar];
    bool is_one = accumulator->op == IR_AND;
    if (accumulator->op == IR_SELECT)
        is_one = ps_is_float(type) ? flag.real == 0 : flag.integer == 0;
    else if (!accumulator->is_truth)
        return ir_identity(accumulator->op, type);
    return ir_convert_number(type, PS_BOOL, (ir_detail){.integer = is_one});
}

static const ir_function *split(ps_arena *arena, const ir_function *step,
                                ir_accumulator *accumulators, int count, bool *all_updated,
                                ir_obstacle *obstacle) {
    step = ir_simplify_for_analysis(arena, step);
    for (int i = 0; i < count; i++) {
        accumulators[i].op = IR_CONST;
        accumulators[i].is_truth = false;
    }
    splitter self = {.rewriter.builder.arena = arena,
                     .accumulators = accumulators,
                     .takes_numbers = PS_NEW_ARRAY(arena, bool, count),
                     .flags = PS_NEW_ARRAY(arena, ir_detail, count),
                     .taints = PS_NEW_ARRAY(arena, taint, step->id_count)};
    obstacle->inst = find_obstacle(&self, step);
    obstacle->outgrown = self.outgrown;
    if (obstacle->inst)
        return NULL;
    *all_updated = true;
    for (int i = 0; i < count; i++) {
        ir_accumulator *each = &accumulators[i];
        if (each->op == IR_CONST) {
            *all_updated = false;
            each->op = each->type == PS_BOOL ? IR_OR : IR_ADD;
        }
        each->identity = identity_of(&self, i);
    }
    const ir_function *map = ir_rewrite(&self.rewriter, arena, step, true, rewrite);
    ir_remove_dead_code(arena, map);
    return map;
}

static ir_inst *drop_faults(ir_rewriter *rewriter, const ir_inst *old) {
    if (ir_is_subscript_check(old))
        return ir_copy_unchecked(rewriter, old);
    if (old->op == IR_IS_LOST)
        return ir_emit(&rewriter->builder,
                       (ir_inst){.op = IR_IS_LOST, .detail.kind = IR_CHECKED_EARLIER});
    // An assertion stays, since one about an accumulator could not be restored.
    return old->op == IR_FAULT && old->detail.kind != IR_ASSERTION ? NULL : ir_copy(rewriter, old);
}

static bool has_checks(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (ir_is_check(inst))
            return true;
    return false;
}

static ir_inst *drop_results(ir_rewriter *rewriter, const ir_inst *old) {
    const splitter *self = (splitter *)rewriter;
    if (old->op == IR_OPERAND)
        return ir_constant(&rewriter->builder, old->type,
                           self->accumulators[old->detail.index].identity);
    return old->op == IR_RESULT ? NULL : ir_copy(rewriter, old);
}

// The faults of `step`, as a first element would meet them, and then `map`.
static const ir_function *restore_faults(ps_arena *arena, const ir_function *step,
                                         const ir_function *map, ir_accumulator *accumulators) {
    splitter self = {.accumulators = accumulators};
    ir_rewrite(&self.rewriter, arena, step, false, drop_results);
    ir_rewrite_append(&self.rewriter, map, ir_copy);
    return ir_simplify(arena, self.rewriter.builder.function);
}

const ir_function *ir_split_fold(ps_arena *arena, const ir_function *step,
                                 ir_accumulator *accumulators, int count, bool *all_updated,
                                 ir_obstacle *obstacle) {
    const ir_function *map = split(arena, step, accumulators, count, all_updated, obstacle);
    if (map || !has_checks(step) || ir_contains(step, IR_PRINT))
        return map;
    // A check of a subscript keeps its branch from being flattened, which can hide a fold.
    ir_rewriter rewriter;
    map = split(arena, ir_rewrite(&rewriter, arena, step, false, drop_faults), accumulators, count,
                all_updated, obstacle);
    return map ? restore_faults(arena, step, map, accumulators) : NULL;
}

// The number, or its truth.
static bool is_operand(const ir_inst *value, int scalar) {
    value = unwidened(value);
    if (value->op == IR_NE && is_number(value->args[1], 0))
        value = unwidened(value->args[0]);
    return value->op == IR_OPERAND && value->detail.index == scalar;
}

static bool are_operands(ir_inst *const *values, int scalar) {
    return is_operand(values[0], scalar) && is_operand(values[1], scalar);
}

static bool is_plain_fold(const ir_inst *value, int scalar) {
    while (value->op == IR_CONVERT || value->op == IR_NE)
        value = value->args[0];
    if (value->op == IR_SELECT) {
        const ir_inst *condition = value->args[0];
        if (is_number(value->args[1], 1))
            return is_operand(condition, scalar) && is_operand(value->args[2], scalar);
        return (condition->op == IR_LT || condition->op == IR_LE) &&
               are_operands(condition->args, scalar) && are_operands(value->args + 1, scalar);
    }
    return value->op == IR_OPERAND || ir_is_constant(value) ||
           (value->arg_count == 2 && value->op != IR_SUB && are_operands(value->args, scalar));
}

bool ir_folds_like_with_like(ps_arena *arena, const ir_function *combine) {
    combine = ir_simplify_for_analysis(arena, combine);
    IR_FOR_EACH (inst, combine)
        if (inst->op == IR_RESULT && !is_plain_fold(inst->args[0], inst->detail.index))
            return false;
    return true;
}
