// How far a stencil reads from its own position, where the source makes that plain.
#include "base/integers.h"
#include "compiler/passes/subscripts/addresses.h"

enum { FURTHEST = 1 << 20, MOST_STEPS = 64 };

static bool is_signed_index(const ir_inst *inst) {
    return inst->type == PS_I32 || inst->type == PS_I64;
}

static const ir_inst *before_the_clamp(const ir_inst *gather, int axis) {
    const ir_inst *index = gather->args[axis];
    while (is_signed_index(index) &&
           (index->op == IR_CONVERT || ir_clamps_to_axis(index, gather->memory, axis)))
        index = index->args[0];
    return index;
}

static bool is_small(const ir_inst *inst) {
    return inst->low >= -FURTHEST && inst->high <= FURTHEST;
}

// Follows a sum back to the position. With so few and such small terms, it cannot wrap.
static ir_reach reach_of(const ir_inst *index, int axis, int domain_rank) {
    ir_reach reach = {0};
    for (int step = 0; step < MOST_STEPS && is_signed_index(index); step++) {
        if (index->op == IR_POSITION) {
            reach.is_known = index->detail.axis == axis || index->detail.axis == axis - domain_rank;
            break;
        }
        if (index->op == IR_CONVERT) {
            index = index->args[0];
            continue;
        }
        if (index->op != IR_ADD && index->op != IR_SUB)
            break;
        bool is_swapped = index->op == IR_ADD && is_small(index->args[0]);
        const ir_inst *term = index->args[!is_swapped];
        if (!is_small(term))
            break;
        reach.lowest += index->op == IR_ADD ? term->low : -term->high;
        reach.highest += index->op == IR_ADD ? term->high : -term->low;
        index = index->args[is_swapped];
    }
    return reach;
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
        ir_reach one = reach_of(before_the_clamp(inst, axis), axis, domain_rank);
        all.is_known &= one.is_known;
        all.lowest = ps_least(all.lowest, one.lowest);
        all.highest = ps_greatest(all.highest, one.highest);
    }
    return all;
}
