// How far a stencil reads from its own position, where the source makes that plain.
#include "base/integers.h"
#include "compiler/passes/subscripts/addresses.h"

enum { FURTHEST = 1 << 20, MOST_STEPS = 64, LARGEST_SCALE = 4 };

static bool is_signed_index(const ir_inst *inst) {
    return inst->type == PS_I32 || inst->type == PS_I64;
}

static const ir_inst *unconverted(const ir_inst *index) {
    while (is_signed_index(index) && index->op == IR_CONVERT)
        index = index->args[0];
    return index;
}

// Whether it is what a MIN or a MAX needs to keep an index within the axis.
static bool is_end_of_axis(ir_op op, const ir_inst *end, const ir_memory *memory, int axis) {
    end = unconverted(end);
    if (end->op == IR_CONST)
        return op == IR_MAX ? !end->low
                            : memory->lengths[axis] && end->low == memory->lengths[axis] - 1;
    if (op != IR_MIN || (end->op != IR_ADD && end->op != IR_SUB) || !is_signed_index(end) ||
        end->args[1]->op != IR_CONST || end->args[1]->low != (end->op == IR_ADD ? -1 : 1))
        return false;
    const ir_inst *extent = unconverted(end->args[0]);
    return extent->op == IR_EXTENT && extent->memory->param == memory->param &&
           extent->detail.axis == axis;
}

// Clamps in the source change nothing that the gather's own would not.
static const ir_inst *before_the_clamp(const ir_inst *gather, int axis) {
    for (const ir_inst *index = gather->args[axis];;) {
        index = unconverted(index);
        bool is_limit = is_signed_index(index) && (index->op == IR_MIN || index->op == IR_MAX);
        if (index->op == IR_CLAMP ||
            (is_limit && is_end_of_axis(index->op, index->args[1], gather->memory, axis)))
            index = index->args[0];
        else if (is_limit && is_end_of_axis(index->op, index->args[0], gather->memory, axis))
            index = index->args[1];
        else
            return index;
    }
}

static bool is_small(const ir_inst *inst) {
    return inst->low >= -FURTHEST && inst->high <= FURTHEST;
}

static bool is_scaling(const ir_inst *index) {
    return index->op == IR_MUL && index->args[1]->op == IR_CONST && index->args[1]->low > 0 &&
           index->args[1]->low <= LARGEST_SCALE;
}

// Follows a sum back to the position. With so few and such small terms, it cannot wrap.
ir_tap ir_find_tap(const ir_inst *access, int axis, int domain_rank) {
    const ir_inst *index = before_the_clamp(access, axis);
    ir_tap tap = {.scale = 1};
    for (int step = 0; step < MOST_STEPS && is_signed_index(index); step++) {
        if (index->op == IR_POSITION) {
            tap.axis = index->detail.axis + (index->detail.axis < 0 ? domain_rank : 0);
            tap.is_known = tap.axis >= 0 && tap.axis < domain_rank;
            break;
        }
        if (index->op == IR_CONVERT || (tap.scale == 1 && is_scaling(index))) {
            tap.scale *= index->op == IR_MUL ? (int)index->args[1]->low : 1;
            index = index->args[0];
            continue;
        }
        if (index->op != IR_ADD && index->op != IR_SUB)
            break;
        bool is_swapped = index->op == IR_ADD && is_small(index->args[0]);
        const ir_inst *term = index->args[!is_swapped];
        if (!is_small(term))
            break;
        tap.lowest += tap.scale * (index->op == IR_ADD ? term->low : -term->high);
        tap.highest += tap.scale * (index->op == IR_ADD ? term->high : -term->low);
        index = index->args[is_swapped];
    }
    return tap;
}

ir_reach ir_find_reach(const ir_kernel *kernel, int param, int axis, int domain_rank) {
    if (!kernel->unexpanded || kernel->signature.params[param].role != PS_ROLE_GATHER ||
        kernel->signature.form == PS_FORM_ORDERED_FOLD || axis >= domain_rank)
        return (ir_reach){0};
    ir_reach all = {.is_known = true};
    IR_FOR_EACH (inst, kernel->unexpanded->element) {
        if (inst->op != IR_GATHER || inst->memory->space != IR_FIELD ||
            inst->memory->param != param)
            continue;
        ir_tap one = ir_find_tap(inst, axis, domain_rank);
        all.is_known &= one.is_known && one.axis == axis && one.scale == 1;
        all.lowest = ps_least(all.lowest, one.lowest);
        all.highest = ps_greatest(all.highest, one.highest);
    }
    return all;
}
