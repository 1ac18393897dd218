// Some schedules pay only at some sizes. So a launch first finds the variant that suits any size,
// without building it, and that one's offer tells it what else there is: a staged product, the
// loops over a small window written out, so that neighbours share their loads, or loops that suit
// few instances.
#include "compiler/schedule/product.h"

// Whether the loop adds its counter to a position, as a filter does.
static bool slides_window(const ir_inst *loop) {
    IR_FOR_EACH_WITHIN (inst, loop) {
        if ((inst->op != IR_ADD && inst->op != IR_SUB) || ps_is_float(inst->type))
            continue;
        unsigned terms = ps_unit_terms(inst->args[0], ir_counter(loop)) |
                         ps_unit_terms(inst->args[1], ir_counter(loop));
        if (terms & PS_COUNTER_TERM && terms != PS_COUNTER_TERM)
            return true;
    }
    return false;
}

// The offer's count if it has no such bound.
static int find_bound(const ps_offer *offer, const ir_inst *slot) {
    int i = 0;
    for (const ps_slot *bound = offer->bounds; i < offer->bound_count; i++, bound++)
        if ((int)bound->kind == slot->detail.kind && bound->index == slot->detail.index &&
            bound->axis == slot->detail.axis)
            break;
    return i;
}

// False unless integer slots alone decide `value`, and the offer has room for them.
static bool add_bounds(ps_offer *offer, const ir_inst *value, int depth) {
    if (!depth || ps_is_float(value->type) || !ir_op_has(value->op, IR_PURE) ||
        (ir_op_has(value->op, IR_SOURCE) && value->op != IR_SLOT))
        return false;
    if (value->op == IR_SLOT && find_bound(offer, value) == offer->bound_count) {
        if (offer->bound_count == PS_MAX_BOUNDS)
            return false;
        offer->bounds[offer->bound_count++] = ps_slot_of(value);
    }
    for (int i = 0; i < value->arg_count; i++)
        if (!add_bounds(offer, value->args[i], depth - 1))
            return false;
    return true;
}

static void offer_windows(const ir_function *element, ps_offer *offer) {
    enum { DEPTH = 8 };
    IR_FOR_EACH (inst, element) {
        if (!ir_tunable_step(inst))
            continue;
        ps_offer more = *offer;
        if (add_bounds(&more, inst->args[0], DEPTH) && add_bounds(&more, inst->args[1], DEPTH) &&
            more.bound_count > offer->bound_count && slides_window(inst))
            *offer = more;
    }
}

typedef struct {
    ir_rewriter rewriter;
    const ps_offer *offer;
    const uint8_t *values;
} bound_fixer;

static ir_inst *fix_bound(ir_rewriter *rewriter, const ir_inst *old) {
    const bound_fixer *self = (bound_fixer *)rewriter;
    int count = self->offer->bound_count;
    int i = old->op == IR_SLOT ? find_bound(self->offer, old) : count;
    return i < count && self->values[i] ? ir_integer(&rewriter->builder, old->type, self->values[i])
                                        : ir_copy(rewriter, old);
}

static void settle_windows(ps_scheduler *self) {
    bound_fixer fixer = {.offer = &self->result->offer, .values = self->key->sizes.bounds};
    offer_windows(self->element, &self->result->offer);
    bool is_taken = false;
    for (int i = 0; i < PS_MAX_BOUNDS; i++)
        is_taken |= fixer.values[i] != 0;
    if (!is_taken)
        return;
    const ir_function *fixed = ps_unroll_short_loops(
        self, ir_rewrite_and_simplify(&fixer.rewriter, self->arena, self->element, fix_bound));
    // A GPU gains only from what rows of a tile share, so it needs the whole window written out.
    IR_FOR_EACH (inst, fixed)
        if (inst->op == IR_FOR && self->strategy.kind == PS_TEMPLATE_MAP_GPU && slides_window(inst))
            return;
    self->element = fixed;
    self->strategy = ps_choose_strategy(self, self->element);
}

static ps_product *find_in_source(const ps_scheduler *self) {
    return ps_find_product(
        self, ps_specialize_rolled(self, self->kernel->element, PS_RESULTS_AS_THEY_ARE));
}

// A nest that is no product as it stands may become one once its inner loops are written out.
void ps_settle_offer(ps_scheduler *self) {
    ps_template kind = self->strategy.kind;
    if ((kind != PS_TEMPLATE_MAP_CPU && kind != PS_TEMPLATE_MAP_GPU) || self->strategy.has_bins ||
        !ir_contains(self->kernel->element, IR_FOR))
        return;
    const ps_product *product = find_in_source(self);
    settle_windows(self);
    product = product ? product : ps_find_product(self, self->element);
    if (!product)
        return;
    if (self->key->sizes.tile[PS_ROWS]) {
        const ps_product *simpler = ps_find_product(self, ps_without_idle_clamps(self, product));
        // The launch has vouched for the rounds of no other loops.
        if (simpler && simpler->loops.count <= product->loops.count)
            product = simpler;
        self->product = product;
        self->strategy = ps_choose_product_strategy(self);
    }
    ps_offer_product(self, product, &self->result->offer);
}

// A GPU fills one instance's waits with the work of others. With few, each must fill its own: it
// has a work-item to itself, more rounds in flight, and the registers for them.
void ps_offer_for_few(const ps_scheduler *self) {
    ps_template kind = self->strategy.kind;
    self->result->offer.is_for_few |=
        (kind == PS_TEMPLATE_MAP_GPU || kind == PS_TEMPLATE_FOLD_TEAM ||
         kind == PS_TEMPLATE_FOLD_COLUMNS) &&
        !self->kernel->joined_fold_count && ir_has_loops(self->element);
}
