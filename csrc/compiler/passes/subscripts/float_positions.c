// Past 2^24 a float cannot tell neighbouring positions apart. In `x * dx` that is just rounding.
// In `x % 2`, `floor(x / width)` or `x == last` it is a wrong answer, so it is an error.
#include <math.h>

#include "compiler/ir/accesses.h"
#include "compiler/ir/worklist.h"
#include "compiler/passes/passes.h"

// A value's marks are the positions that it is made of, and what has been done to them.
enum { POSITIONS = 2 * IR_FLAT - 1, SHIFTED = 2 * IR_FLAT, SCALED = 4 * IR_FLAT };

// A multiple of a position, by any factor; and such a multiple plus a position, as in `y * w + x`.
enum { MULTIPLE = 8 * IR_FLAT, FLATTENED = 16 * IR_FLAT };

static bool is_small_constant(const ir_inst *value) {
    return ir_is_constant(value) &&
           (!ps_is_float(value->type) || fabs(value->detail.real) < 0x1p24);
}

static unsigned with(unsigned marks, unsigned more) {
    return marks ? marks | more : 0;
}

static unsigned mark_sum(unsigned a, unsigned b) {
    bool flattens = (a & MULTIPLE && b & POSITIONS && !(b & MULTIPLE)) ||
                    (b & MULTIPLE && a & POSITIONS && !(a & MULTIPLE));
    return with(a | b, SHIFTED) | (flattens ? FLATTENED : 0);
}

// A factor that only the launch knows makes the product inexact on a short axis too.
static unsigned mark_product(const bool *has_shadow, const unsigned *marks, const ir_inst *inst) {
    unsigned found = 0;
    for (int i = 0; i < 2; i++) {
        unsigned own = marks[inst->args[i]->id];
        bool is_exact = ir_is_constant(inst->args[1 - i]) || has_shadow[inst->args[1 - i]->id];
        found |= with(is_exact ? own : 0, SCALED) | (own ? MULTIPLE : 0);
    }
    return inst->op == IR_FMA ? mark_sum(found, marks[inst->args[2]->id]) : found;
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
        return inst->type >= PS_I32 && inst->type != PS_F64 ? sources : 0;
    case IR_GET:
    case IR_SET:
    case IR_SELECT:
    case IR_NEG:
        return sources;
    case IR_ADD:
    case IR_SUB:
        if (is_small_constant(inst->args[0]) || is_small_constant(inst->args[1]))
            return sources;
        return mark_sum(marks[inst->args[0]->id], marks[inst->args[1]->id]);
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

// A conversion to double is one too, since it asks for more digits than there are.
static bool takes_whole_part(const bool *has_shadow, const ir_inst *inst) {
    if (inst->op == IR_TO_INTEGER || inst->op == IR_SUBSCRIPT)
        return !has_shadow[inst->args[0]->id];
    if (inst->op == IR_CONVERT)
        return inst->type == PS_F64;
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

static unsigned mark_data(const void *state, const unsigned *marks, const ir_inst *inst) {
    (void)state;
    return ir_is_access(inst) || ir_is_subscripted(inst) || ir_source_marks(marks, inst);
}

// No axis need be long for a flattened position to be, so its value is tested as the kernel runs.
static void check_size(ir_draft *draft, ir_builder *builder, ir_inst *use) {
    ir_move_before(builder, use);
    ir_inst *size = ir_call_math(builder, IR_MATH_FABS, use->args[0], NULL);
    ir_inst *zero = ir_integer(builder, PS_I64, 0);
    ir_site site = {.kind = IR_SITE_FLATTENED, .where = use->where, .name = "", .axis = -1};
    ir_fault(builder, ir_binary(builder, IR_LT, ir_real(builder, PS_F32, 0x1p24), size),
             ir_add_site(draft, site), zero, zero);
}

static bool may_have_float_positions(const ir_function *function) {
    bool has_positions = false, has_conversions = false;
    IR_FOR_EACH (inst, function) {
        has_positions |= inst->op >= IR_POSITION && inst->op <= IR_INPUT_POSITION;
        has_conversions |= inst->op == IR_CONVERT && inst->type == PS_F32;
    }
    return has_positions && has_conversions;
}

const ir_function *ir_check_float_positions(ir_draft *draft, const ir_function *function) {
    if (!may_have_float_positions(function))
        return function;
    ps_arena *arena = draft->arena;
    ir_builder builder = ir_start_editing(arena, function);
    const bool *has_shadow = ir_find_shadows(arena, function);
    const unsigned *marks = ir_spread_marks(arena, function, mark, has_shadow);
    const unsigned *is_data = ir_spread_marks(arena, function, mark_data, NULL);
    IR_FOR_EACH (inst, function) {
        if (!inst->arg_count || inst->args[0]->type != PS_F32)
            continue;
        unsigned own = marks[inst->args[0]->id], found = 0;
        if (inst->op >= IR_EQ && inst->op <= IR_LE)
            found = compared_positions(marks, inst);
        else if (takes_whole_part(has_shadow, inst) && !(inst->op == IR_CONVERT && own & MULTIPLE))
            found = own;
        draft->kernel->float_positions |= found & POSITIONS;
        // A float subscript has a limit of its own, and data may be large without being whole.
        if (found & FLATTENED && inst->op != IR_SUBSCRIPT && inst->op > IR_LE &&
            !is_data[inst->args[0]->id])
            check_size(draft, &builder, inst);
    }
    return builder.function;
}
