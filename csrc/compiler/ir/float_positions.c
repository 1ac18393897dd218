// Past 2^24 a float cannot tell neighbouring positions apart. In `x * dx` that is ordinary
// rounding. In `x % 2`, `floor(x / width)` or `x == last` it is a wrong answer, so such a launch is
// refused.
#include <math.h>

#include "compiler/ir/builder.h"
#include "compiler/ir/passes.h"
#include "compiler/ir/worklist.h"

// A value's marks are the positions that it is made of, and what has been done to them.
enum { POSITIONS = 2 * IR_FLAT - 1, SHIFTED = 2 * IR_FLAT, SCALED = 4 * IR_FLAT };

static bool is_small_constant(const ir_inst *value) {
    return ir_is_constant(value) &&
           (!ps_is_float(value->type) || fabs(value->detail.real) < 0x1p24);
}

static unsigned with(unsigned marks, unsigned more) {
    return marks ? marks | more : 0;
}

// A factor that only the launch knows makes the product as inexact on a short axis as on a long
// one.
static unsigned mark_product(const bool *has_shadow, const unsigned *marks, const ir_inst *inst) {
    unsigned found = 0;
    for (int i = 0; i < 2; i++)
        if (ir_is_constant(inst->args[1 - i]) || has_shadow[inst->args[1 - i]->id])
            found |= with(marks[inst->args[i]->id], SCALED);
    return inst->op == IR_FMA ? found | with(marks[inst->args[2]->id], SHIFTED) : found;
}

static unsigned mark(const void *state, const unsigned *marks, const ir_inst *inst) {
    unsigned sources = ir_source_marks(marks, inst);
    bool is_float = inst->type == PS_F32;
    switch (inst->op) {
    case IR_POSITION:
    case IR_INPUT_POSITION:
        return ps_only_axis(inst->detail.axis);
    case IR_FLAT_POSITION:
        return IR_FLAT;
    case IR_CONVERT:
        return is_float || inst->type == PS_I32 || inst->type == PS_I64 ? sources : 0;
    case IR_GET:
    case IR_SET:
    case IR_SELECT:
    case IR_NEG:
        return sources;
    case IR_ADD:
    case IR_SUB:
        if (is_small_constant(inst->args[0]) || is_small_constant(inst->args[1]))
            return sources;
        return is_float ? with(sources, SHIFTED) : 0;
    case IR_MUL:
    case IR_FMA:
        return is_float ? mark_product(state, marks, inst) : 0;
    case IR_DIV:
        return is_float ? with(marks[inst->args[0]->id], SCALED) : 0;
    case IR_MIN:
    case IR_MAX:
        return is_float ? sources : 0;
    case IR_MATH:
        return is_float && inst->detail.kind == IR_MATH_FABS ? sources : 0;
    default:
        return 0;
    }
}

static bool takes_whole_part(const bool *has_shadow, const ir_inst *inst) {
    if (inst->op == IR_TO_INTEGER || inst->op == IR_SUBSCRIPT)
        return !has_shadow[inst->args[0]->id];
    int math = inst->op == IR_MATH ? inst->detail.kind : IR_MATH_COUNT;
    return math == IR_MATH_FMOD || math == IR_MATH_FLOOR || math == IR_MATH_CEIL ||
           math == IR_MATH_TRUNC || math == IR_MATH_RINT;
}

// Rounding a large position does not take it past a small bound.
static unsigned compared_positions(const unsigned *marks, const ir_inst *comparison) {
    unsigned found = 0;
    for (int i = 0; i < 2; i++) {
        unsigned own = marks[comparison->args[i]->id];
        if (!(own & SCALED) && (own & SHIFTED || !is_small_constant(comparison->args[1 - i])))
            found |= own;
    }
    return found;
}

ps_axes ir_find_float_positions(ps_arena *arena, const ir_function *function) {
    bool has_positions = false, has_conversions = false;
    IR_FOR_EACH (inst, function) {
        has_positions |= inst->op >= IR_POSITION && inst->op <= IR_INPUT_POSITION;
        has_conversions |= inst->op == IR_CONVERT && inst->type == PS_F32;
    }
    if (!has_positions || !has_conversions)
        return 0;
    const bool *has_shadow = ir_find_shadows(arena, function);
    const unsigned *marks = ir_spread_marks(arena, function, mark, has_shadow);
    unsigned found = 0;
    IR_FOR_EACH (inst, function) {
        if (!inst->arg_count || inst->args[0]->type != PS_F32)
            continue;
        if (takes_whole_part(has_shadow, inst))
            found |= marks[inst->args[0]->id];
        else if (inst->op >= IR_EQ && inst->op <= IR_LE)
            found |= compared_positions(marks, inst);
    }
    return found & POSITIONS;
}
