// Takes up a variant's offer, where the launch's sizes suit it.
#include <string.h>

#include "compiler/ir/builder.h"
#include "runtime/launch/passes/passes.h"
#include "runtime/shape/domain.h"

enum { MAX_COMPUTED_IDS = 1024, LARGE_LAUNCH = 1 << 18, LARGEST_BOUND = 16, FEW_PER_UNIT = 512 };

static int64_t integer_in(const ps_nest *nest, ps_slot slot) {
    if (slot.kind != PS_SLOT_VALUE)
        return ps_slot_number(nest, &slot);
    const char *value = nest->launch->arguments[slot.axis].constant;
    uint64_t bits = 0;
    if (value)
        memcpy(&bits, value + slot.index, (size_t)ps_scalar_bytes(slot.type));
    return ir_wrap(slot.type, bits);
}

// The result of integer arithmetic on slots. 0 if the host cannot be sure of it.
static int64_t compute(const ps_nest *nest, const ir_function *function) {
    ir_detail values[MAX_COMPUTED_IDS], args[3] = {{0}};
    if (function->id_count > MAX_COMPUTED_IDS)
        return 0;
    IR_FOR_EACH (inst, function) {
        for (int i = 0; i < inst->arg_count; i++)
            args[i] =
                ir_is_constant(inst->args[i]) ? inst->args[i]->detail : values[inst->args[i]->id];
        if (inst->op == IR_RESULT)
            return args[0].integer;
        if (ps_is_float(inst->type))
            return 0;
        if (inst->op == IR_SLOT)
            values[inst->id].integer = integer_in(nest, ps_slot_of(inst));
        else if (!ir_compute(inst, args, &values[inst->id]))
            return 0;
    }
    return 0;
}

// Each new value costs a build, so it takes a large launch.
static void fix_bounds(ps_nest *nest, const ps_offer *offer) {
    if (ps_nest_size(nest, 0, nest->rank) < LARGE_LAUNCH)
        return;
    for (int i = 0; i < offer->bound_count; i++) {
        int64_t value = integer_in(nest, offer->bounds[i]);
        nest->key->sizes.bounds[i] = value > 0 && value <= LARGEST_BOUND ? (uint8_t)value : 0;
    }
}

static bool take_product(ps_nest *nest, const ps_offer *offer) {
    if (!offer->rounds || !ps_shape_product(nest, offer, compute(nest, offer->rounds)))
        return false;
    int64_t bits = compute(nest, offer->idle_clamps);
    for (int i = 0; i < PS_MAX_CLAMPS / 8; i++)
        nest->key->sizes.idle_clamps[i] = (uint8_t)(bits >> 8 * i);
    return true;
}

// On a CPU only long rows repay a build, and part of a domain says nothing of their length.
static bool has_few_instances(const ps_nest *nest) {
    enum { FEW_PER_CORE = 2, LONG_ROW = 4096 };
    int64_t instances = ps_nest_size(nest, 0, nest->rank);
    int64_t units = nest->launch->device->compute_units;
    if (nest->key->target.schedule != PS_SCHEDULE_CPU)
        return instances <= FEW_PER_UNIT * units;
    return instances && instances <= FEW_PER_CORE * units &&
           ps_domain_is_whole(&nest->launch->domain) && ps_typical_row(nest, instances) >= LONG_ROW;
}

bool ps_take_offer(ps_nest *nest, const ps_offer *offer) {
    ps_sizes_key before = nest->key->sizes;
    if (before.tile[PS_ROWS] || (!offer->rounds && !offer->bound_count && !offer->is_for_few))
        return false;
    if (!take_product(nest, offer)) {
        fix_bounds(nest, offer);
        nest->key->sizes.has_few_instances |= offer->is_for_few && has_few_instances(nest);
    }
    return memcmp(&before, &nest->key->sizes, sizeof before) != 0;
}
