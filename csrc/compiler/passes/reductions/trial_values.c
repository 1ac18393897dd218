// The values of trials: small numbers, and the step's own constants with their neighbours.
#include <math.h>

#include "compiler/ir/builder.h"
#include "compiler/passes/reductions/trials.h"

enum { MAX_CONSTANTS = 64, PLAINEST_VALUES = 3, TRIALS_PER_NEW_VALUE = 2, SMALL_TRIALS = 32 };

// Anything less is likely to be there to keep a divisor from zero.
static const double least_positive = 0x1p-10;

static const double positives[] = {1, 2, 3, 4, 5, 7, 8, 12};
static const double smalls[] = {1, 2,  3, 0,   -1,   -2,   -3,  4,  5,
                                7, -9, 8, 0.5, -0.5, 0.25, 1.5, 12, -5};

static void note_constant(ps_arena *arena, ir_value_source *self, const ir_inst *constant) {
    if (self->constants.count == MAX_CONSTANTS || constant->type == PS_BOOL ||
        (ps_is_float(constant->type) && !isfinite(constant->detail.real)))
        return;
    for (int i = 0; i < self->constants.count; i++)
        if (self->constants.items[i] == constant)
            return;
    PS_APPEND(arena, self->constants, constant);
}

// Lowering guards an integer division against the lowest number, which the author never wrote.
static bool is_division_guard(const ir_inst *inst) {
    const ir_inst *other = inst->next;
    return inst->op == IR_EQ && ps_is_signed(inst->args[1]->type) &&
           ir_equals(inst->args[1], ir_type_low(inst->args[1]->type)) && other &&
           other->op == IR_EQ && ir_equals(other->args[1], -1);
}

// A subscript's arithmetic has many constants, so those that are compared with come first.
ir_value_source ir_start_values(ps_arena *arena, const ir_step *step) {
    ir_value_source self = {.step = step, .state = 1};
    for (int pass = 0; pass < 2; pass++)
        IR_FOR_EACH (inst, step->function) {
            bool compares = (inst->op >= IR_EQ && inst->op <= IR_LE) || inst->op == IR_MIN ||
                            inst->op == IR_MAX;
            for (int i = 0; compares == (pass == 0) && i < inst->arg_count; i++)
                if (ir_is_constant(inst->args[i]) && !is_division_guard(inst))
                    note_constant(arena, &self, inst->args[i]);
        }
    return self;
}

static int draw_below(ir_value_source *self, int limit) {
    self->state = self->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((self->state >> 33) % (uint64_t)limit);
}

static ir_detail as_scalar(ps_scalar type, double number) {
    if (!ps_is_float(type) && !ps_is_signed(type))
        number = fabs(number);
    return ir_convert_number(type, PS_F64, (ir_detail){.real = number});
}

static ir_detail draw_small(ir_value_source *self, ir_value_set set, int trial, ps_scalar type) {
    bool is_positive = set == IR_POSITIVE_VALUES;
    int count = is_positive ? PS_COUNT_OF(positives) : PS_COUNT_OF(smalls);
    int known = PLAINEST_VALUES + trial / TRIALS_PER_NEW_VALUE;
    return as_scalar(
        type, (is_positive ? positives : smalls)[draw_below(self, known < count ? known : count)]);
}

static double real_near(ir_value_source *self, double x, bool is_positive) {
    const double near[] = {x, x, x, x - 1, x + 1, x / 2, x * 2};
    double chosen = near[draw_below(self, PS_COUNT_OF(near))];
    if (is_positive)
        return x >= 1 && chosen < 1 ? x : chosen;
    return draw_below(self, 4) ? chosen : 0 - chosen;
}

static int64_t integer_near(ir_value_source *self, int64_t x, bool may_negate) {
    uint64_t bits = (uint64_t)x;
    const uint64_t near[] = {bits, bits, bits, bits - 1, bits + 1, (uint64_t)(x / 2), bits * 2};
    uint64_t chosen = near[draw_below(self, PS_COUNT_OF(near))];
    return (int64_t)(may_negate && !draw_below(self, 4) ? -chosen : chosen);
}

// False if what comes out is not in the set.
static bool draw_constant(ir_value_source *self, ir_value_set set, ps_scalar type,
                          ir_detail *value) {
    const ir_inst *constant = self->constants.items[draw_below(self, self->constants.count)];
    bool is_positive = set == IR_POSITIVE_VALUES;
    *value = ir_convert_number(type, constant->type, constant->detail);
    if (ps_is_float(type)) {
        if (is_positive && value->real < least_positive)
            return false;
        *value = as_scalar(type, real_near(self, value->real, is_positive));
        return isfinite(value->real);
    }
    bool may_negate = !is_positive && ps_is_signed(type);
    int64_t chosen = integer_near(self, value->integer, may_negate);
    bool is_whole_range = type == PS_U64 && value->integer < 0;
    value->integer = chosen;
    return is_whole_range ||
           (chosen >= (is_positive ? 1 : ir_type_low(type)) && chosen <= ir_type_high(type));
}

static ir_detail draw_extreme(ir_value_source *self, ps_scalar type) {
    static const double extremes[] = {NAN, INFINITY, -INFINITY, 1e-30, -1e-30, 1e9, -1e9, 70001.3};
    return as_scalar(type, extremes[draw_below(self, PS_COUNT_OF(extremes))]);
}

static ir_detail draw_scalar(ir_value_source *self, ir_value_set set, int trial,
                             ps_scalar declared) {
    ps_scalar type = ps_arithmetic_scalar(declared);
    if (type == PS_BOOL)
        return (ir_detail){.integer = draw_below(self, 2)};
    if (declared == PS_FIXED8 || declared == PS_FIXED16)
        return (ir_detail){
            .real = (set == IR_POSITIVE_VALUES ? 1 + draw_below(self, 16) : draw_below(self, 17)) /
                    16.0};
    if (set == IR_EXTREME_VALUES && !draw_below(self, 4))
        return draw_extreme(self, type);
    ir_detail value;
    if (trial >= SMALL_TRIALS && self->constants.count && draw_below(self, 2) &&
        draw_constant(self, set, type, &value))
        return value;
    return draw_small(self, set, trial, type);
}

void ir_draw_tuple(ir_value_source *self, ir_value_set set, int trial, ir_detail *tuple) {
    for (int i = 0; i < self->step->count; i++)
        tuple[i] = draw_scalar(self, set, trial, self->step->input_scalars[i]);
}

// Neither 0 nor 1, which would hide what an argument does. All are among the small values.
ir_detail ir_trial_argument(const ir_inst *source, int setting) {
    static const double integers[IR_ARGUMENT_SETTINGS] = {3, 7, 2, 8};
    static const double reals[IR_ARGUMENT_SETTINGS] = {0.5, 2, 3, 0.25};
    int place = source->memory->id + (source->op == IR_CONSTANT ? source->detail.index : 0);
    int which = (place + setting) % IR_ARGUMENT_SETTINGS;
    // A bool is stored as a byte, so those must be 0 at times.
    if (source->type == PS_U8 && which == 0)
        return (ir_detail){.integer = 0};
    return as_scalar(source->type, (ps_is_float(source->type) ? reals : integers)[which]);
}
