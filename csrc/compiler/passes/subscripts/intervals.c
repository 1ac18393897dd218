// Each rule gives an interval that holds the value at every position of the box, or gives up.
#include "compiler/passes/subscripts/intervals.h"

#include "base/integers.h"
#include "compiler/ir/builder.h"

enum { MAX_DEPTH = 64 };

// Sums of such numbers cannot overflow.
static const int64_t largest = INT64_C(1) << 40;

static const ir_interval unknown = {.axis = IR_NO_AXIS};

static ir_interval between(int64_t low, int64_t high) {
    return low < -largest || high > largest ? unknown
                                            : (ir_interval){true, IR_NO_AXIS, low, high, 0};
}

static bool is_number(ir_interval a) {
    return a.is_known && a.axis == IR_NO_AXIS && !a.modulus && a.low == a.high;
}

// Its least and greatest values.
static ir_interval bounds(const ir_interval_finder *self, ir_interval a) {
    if (a.modulus)
        return between(0, a.modulus - 1);
    if (a.axis == IR_NO_AXIS)
        return a;
    return between(self->box.begin[a.axis] + a.low, self->box.end[a.axis] - 1 + a.high);
}

static ir_interval sum(const ir_interval_finder *self, ir_interval a, ir_interval b) {
    if (a.axis == IR_NO_AXIS && b.axis != IR_NO_AXIS)
        return sum(self, b, a);
    a = a.modulus ? bounds(self, a) : a;
    b = bounds(self, b);
    a.low += b.low;
    a.high += b.high;
    return a.is_known && b.is_known ? a : unknown;
}

static ir_interval difference(const ir_interval_finder *self, ir_interval a, ir_interval b) {
    if (a.axis == b.axis && !a.modulus && !b.modulus)
        a.axis = b.axis = IR_NO_AXIS;
    b = bounds(self, b);
    return b.is_known ? sum(self, a, between(-b.high, -b.low)) : unknown;
}

static ir_interval either(const ir_interval_finder *self, ir_interval a, ir_interval b) {
    if (a.axis != b.axis || a.modulus != b.modulus) {
        a = bounds(self, a);
        b = bounds(self, b);
    }
    a.low = ps_least(a.low, b.low);
    a.high = ps_greatest(a.high, b.high);
    return a.is_known && b.is_known ? a : unknown;
}

static ir_outcome truth(bool is_true, bool is_false) {
    return is_true ? IR_IS_TRUE : is_false ? IR_IS_FALSE : IR_UNDECIDED;
}

// `gap` is the first operand less the second.
static ir_outcome compare(ir_op op, ir_interval gap) {
    bool are_equal = !gap.low && !gap.high, differ = gap.low > 0 || gap.high < 0;
    switch (op) {
    case IR_EQ:
        return truth(are_equal, differ);
    case IR_NE:
        return truth(differ, are_equal);
    case IR_LT:
        return truth(gap.high < 0, gap.low >= 0);
    case IR_LE:
        return truth(gap.high <= 0, gap.low > 0);
    default:
        if (gap.high > 0 && gap.low < 0)
            return IR_UNDECIDED;
        return (gap.high <= 0) == (op == IR_MIN) ? IR_IS_FIRST : IR_IS_SECOND;
    }
}

// Of a REM, or of an AND with a mask of low bits. 0 for anything else.
static int64_t modulus_of(ir_interval_finder *self, const ir_inst *inst) {
    if ((inst->op != IR_REM && inst->op != IR_AND) || inst->type == PS_BOOL)
        return 0;
    ir_interval b = ir_find_interval(self, inst->args[1]);
    if (!is_number(b) || b.low <= 0)
        return 0;
    return inst->op == IR_REM ? b.low : b.low & (b.low + 1) ? 0 : b.low + 1;
}

static ir_outcome reduce(ir_interval_finder *self, const ir_inst *inst) {
    int64_t modulus = modulus_of(self, inst);
    ir_interval a = bounds(self, ir_find_interval(self, inst->args[0]));
    if (!a.is_known || a.low < 0)
        return IR_UNDECIDED;
    if (a.high < modulus)
        return IR_IS_FIRST;
    return inst->op == IR_REM && a.low >= modulus && a.high < 2 * modulus ? IR_IS_DIFFERENCE
                                                                          : IR_UNDECIDED;
}

static bool is_whole_number(const ir_inst *inst) {
    return inst->type == PS_BOOL || ps_is_integer(inst->type);
}

ir_outcome ir_find_outcome(ir_interval_finder *self, const ir_inst *inst) {
    if (inst->arg_count != 2 || !is_whole_number(inst->args[0]))
        return IR_UNDECIDED;
    if (inst->op == IR_REM || (inst->op == IR_AND && inst->type != PS_BOOL))
        return reduce(self, inst);
    if (inst->op != IR_MIN && inst->op != IR_MAX && (inst->op < IR_EQ || inst->op > IR_LE))
        return IR_UNDECIDED;
    ir_interval a = ir_find_interval(self, inst->args[0]);
    ir_interval gap = bounds(self, difference(self, a, ir_find_interval(self, inst->args[1])));
    return gap.is_known ? compare(inst->op, gap) : IR_UNDECIDED;
}

static ir_interval position(const ir_interval_finder *self, int axis) {
    axis += axis < 0 ? self->rank : 0;
    if (axis < 0 || axis >= self->rank)
        return between(0, 0);
    int64_t first = self->box.begin[axis];
    return self->box.end[axis] == first + 1 ? between(first, first)
                                            : (ir_interval){true, axis, 0, 0, 0};
}

static ir_interval table_entry(const ir_memory *table) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < ir_memory_span(table, 0); i++) {
        low = ps_least(low, table->values[i].integer);
        high = ps_greatest(high, table->values[i].integer);
    }
    return between(low, high);
}

// Of a MIN or a MAX that neither operand decides.
static ir_interval extreme(const ir_interval_finder *self, ir_op op, ir_interval a, ir_interval b) {
    if (a.axis != b.axis || a.modulus || b.modulus) {
        a = bounds(self, a);
        b = bounds(self, b);
    }
    int64_t (*pick)(int64_t, int64_t) = op == IR_MIN ? ps_least : ps_greatest;
    a.low = pick(a.low, b.low);
    a.high = pick(a.high, b.high);
    return a.is_known && b.is_known ? a : unknown;
}

static ir_interval wrap_round(ir_interval_finder *self, const ir_inst *inst, ir_interval a) {
    ir_interval all = bounds(self, a);
    if (a.modulus || !all.is_known || (all.low < 0 && inst->op == IR_REM))
        return unknown;
    a.modulus = modulus_of(self, inst);
    return a.modulus ? a : unknown;
}

static ir_interval of_two_numbers(const ir_inst *inst, ir_interval a, ir_interval b) {
    ir_detail result, args[] = {{.integer = a.low}, {.integer = b.low}};
    if (!ir_compute(inst, args, &result))
        return unknown;
    int64_t number = ir_wrap(inst->type, (uint64_t)result.integer);
    return between(number, number);
}

static ir_interval of_binary(ir_interval_finder *self, const ir_inst *inst) {
    ir_outcome outcome = ir_find_outcome(self, inst);
    if (outcome == IR_IS_FALSE || outcome == IR_IS_TRUE)
        return between(outcome == IR_IS_TRUE, outcome == IR_IS_TRUE);
    ir_interval a = ir_find_interval(self, inst->args[0]);
    ir_interval b = ir_find_interval(self, inst->args[1]);
    if (outcome == IR_IS_FIRST || outcome == IR_IS_SECOND)
        return outcome == IR_IS_FIRST ? a : b;
    if (is_number(a) && is_number(b))
        return of_two_numbers(inst, a, b);
    if (inst->op == IR_SUB || outcome == IR_IS_DIFFERENCE)
        return difference(self, a, b);
    if (inst->op == IR_ADD)
        return sum(self, a, b);
    if (inst->op == IR_MIN || inst->op == IR_MAX)
        return extreme(self, inst->op, a, b);
    if (inst->type == PS_BOOL && (inst->op == IR_AND || inst->op == IR_OR))
        return extreme(self, inst->op == IR_AND ? IR_MIN : IR_MAX, a, b);
    return wrap_round(self, inst, a);
}

static ir_interval of_select(ir_interval_finder *self, const ir_inst *inst) {
    ir_interval condition = ir_find_interval(self, inst->args[0]);
    if (is_number(condition))
        return ir_find_interval(self, inst->args[condition.low ? 1 : 2]);
    ir_interval a = ir_find_interval(self, inst->args[1]);
    return either(self, a, ir_find_interval(self, inst->args[2]));
}

static ir_interval apply_rule(ir_interval_finder *self, const ir_inst *inst) {
    int64_t number = 0;
    if (inst->op == IR_POSITION)
        return position(self, inst->detail.axis);
    if (inst->op == IR_EXTENT || inst->op == IR_CONSTANT)
        return self->read(self->state, inst, &number) ? between(number, number) : unknown;
    if (inst->op == IR_LOAD && inst->memory->space == IR_TABLE)
        return table_entry(inst->memory);
    if (!inst->arg_count || inst->op > IR_CONVERT || !is_whole_number(inst->args[0]))
        return unknown;
    if (inst->op == IR_SELECT)
        return of_select(self, inst);
    if (inst->arg_count == 2)
        return of_binary(self, inst);
    ir_interval a = ir_find_interval(self, inst->args[0]);
    if (inst->op == IR_CONVERT)
        return a;
    int64_t from = inst->op == IR_NEG ? 0 : inst->type == PS_BOOL ? 1 : -1; // NEG or NOT
    return difference(self, between(from, from), a);
}

static bool fits_type(const ir_interval_finder *self, ir_interval a, ps_scalar type) {
    a = bounds(self, a);
    return a.is_known && a.low >= ir_type_low(type) && a.high <= ir_type_high(type);
}

ir_interval ir_find_interval(ir_interval_finder *self, const ir_inst *value) {
    if (!is_whole_number(value))
        return unknown;
    ir_interval usual = ir_has_range(value) ? between(value->low, value->high) : unknown;
    if (ir_is_constant(value) || self->depth == MAX_DEPTH)
        return usual;
    if (self->stamps[value->id] != self->stamp) {
        self->depth++;
        ir_interval found = apply_rule(self, value);
        self->depth--;
        self->intervals[value->id] = fits_type(self, found, value->type) ? found : usual;
        self->stamps[value->id] = self->stamp;
    }
    return self->intervals[value->id];
}
