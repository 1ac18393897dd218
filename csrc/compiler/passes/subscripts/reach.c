// Follows the subscripts of each GATHER back to the position.
#include "compiler/passes/subscripts/reach.h"

enum { FURTHEST = 1 << 20, MOST_STEPS = 64 };

typedef struct {
    int param, axis, domain_rank;
} question;

static bool is_of_param(const question *asked, const ir_memory *memory) {
    return memory->space == IR_FIELD && memory->param == asked->param;
}

static bool is_integer(const ir_inst *inst, int64_t value) {
    return inst->op == IR_CONST && inst->detail.integer == value;
}

static bool is_last_index(const question *asked, const ir_inst *inst) {
    if (!(inst->op == IR_ADD && is_integer(inst->args[1], -1)) &&
        !(inst->op == IR_SUB && is_integer(inst->args[1], 1)))
        return false;
    const ir_inst *extent = inst->args[0];
    return extent->op == IR_EXTENT && is_of_param(asked, extent->memory) &&
           extent->detail.axis == asked->axis;
}

static bool is_signed_index(const ir_inst *inst) {
    return inst->type == PS_I32 || inst->type == PS_I64;
}

// The source may have clamps of its own, to the same bounds.
static const ir_inst *before_the_clamp(const question *asked, const ir_inst *index) {
    while (is_signed_index(index) &&
           (index->op == IR_CLAMP || index->op == IR_CONVERT ||
            (index->op == IR_MAX && is_integer(index->args[1], 0)) ||
            (index->op == IR_MIN && is_last_index(asked, index->args[1]))))
        index = index->args[0];
    return index;
}

static bool is_small(const ir_inst *inst) {
    return inst->low >= -FURTHEST && inst->high <= FURTHEST;
}

// Follows a sum back to the position. With so few and such small terms, it cannot wrap.
static ir_reach reach_of(const question *asked, const ir_inst *index) {
    ir_reach reach = {0};
    for (int step = 0; step < MOST_STEPS && is_signed_index(index); step++) {
        if (index->op == IR_POSITION) {
            int axis = index->detail.axis;
            reach.is_known = (axis < 0 ? axis + asked->domain_rank : axis) == asked->axis;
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
    const question asked = {param, axis, domain_rank};
    ir_reach all = {.is_known = kernel->signature.params[param].role == PS_ROLE_GATHER &&
                                kernel->signature.form != PS_FORM_ORDERED_FOLD &&
                                axis < domain_rank};
    if (!kernel->unexpanded)
        return (ir_reach){0};
    IR_FOR_EACH (inst, kernel->unexpanded->element) {
        if (inst->op != IR_GATHER || !is_of_param(&asked, inst->memory))
            continue;
        ir_reach one = reach_of(&asked, before_the_clamp(&asked, inst->args[axis]));
        all.is_known &= one.is_known;
        all.lowest = one.lowest < all.lowest ? one.lowest : all.lowest;
        all.highest = one.highest > all.highest ? one.highest : all.highest;
    }
    return all;
}
