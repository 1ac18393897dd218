// Chooses the maps for instances that each have a row or a cell of their own in memory.
#include "compiler/schedule/row_loops.h"

enum {
    GROUP_SIZE = 128,
    // Any device has 32 KiB of local memory, of which bins take half, and tickets a little.
    LOCAL_BYTES = 14 * 1024,
    MOST_LOCAL_BYTES = 30 * 1024,
    // What one access to a row costs a CPU's lanes, in the arithmetic that they save.
    OPERATIONS_PER_ACCESS = 3,
    SLOW_MATH_OPERATIONS = 24,
    USUAL_ROUNDS = 8,
    CACHE_WAYS = 8
};

// The driver's compiler can then take its own lanes along each row.
static bool has_no_turns(const ps_row_plan *plan, const ir_function *element) {
    IR_FOR_EACH (inst, element)
        if (ir_is_loop(inst) && (!plan->loops[inst->id] || plan->loops[inst->id]->turn_size))
            return false;
    return plan->loop_count > 0;
}

// Lanes store to a scatter one by one, and rows a power of two apart then evict each other's lines.
static bool scatters_along_many_rows(const ps_scheduler *self) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    IR_FOR_EACH (inst, self->element) {
        if (inst->op != IR_STORE || inst->memory->space != IR_FIELD ||
            signature->params[inst->memory->param].role != PS_ROLE_SCATTER)
            continue;
        const ir_inst *loop = ir_enclosing(inst);
        while (loop && loop->op != IR_FOR)
            loop = ir_enclosing(loop);
        if (loop && ps_unit_terms(inst->args[0], ir_counter(loop)) == PS_COUNTER_TERM)
            return self->strategy.width > CACHE_WAYS;
    }
    return false;
}

static bool has_little_arithmetic(const ps_scheduler *self) {
    const bool *is_varying =
        ir_find_divergence(self->arena, self->element, 1U << ps_inner_axis(self->key)).is_varying;
    int credit = 0;
    IR_FOR_EACH (inst, self->element) {
        int rounds = is_varying[inst->id] * (ir_is_in_loop(inst) ? USUAL_ROUNDS : 1);
        if (ir_is_access(inst))
            credit += rounds * OPERATIONS_PER_ACCESS;
        else if (ir_is_slow_math(inst) && inst->detail.kind != IR_MATH_SQRT)
            credit -= rounds * SLOW_MATH_OPERATIONS;
        else if (ps_is_float(inst->type) && ir_is_pure(inst))
            credit -= rounds;
    }
    return credit >= 0;
}

// Lanes across rows wait for the longest, and each scalar must be gathered or transposed. Only much
// arithmetic repays that, or turns that would otherwise wait for each other. A few rows do better
// still with a core each, so that is offered.
static void consider_scalar_map(ps_scheduler *self) {
    if (!self->strategy.is_simd || !self->strategy.has_loops || self->strategy.has_bins)
        return;
    ps_row_plan plan = ps_plan_rows(self);
    bool suits = plan.has_ragged_walk || has_no_turns(&plan, self->element) ||
                 scatters_along_many_rows(self) || self->key->sizes.has_few_instances;
    if (!has_little_arithmetic(self))
        return;
    self->result->offer.is_for_few = !suits && ps_examine(self, self->element).walks_rows;
    if (suits)
        self->strategy = (ps_strategy){.kind = PS_TEMPLATE_MAP_SCALAR,
                                       .width = self->strategy.width,
                                       .height = 1,
                                       .has_loops = true,
                                       .group_size = 1};
}

static int bytes_for_loops(const ps_row_plan *plan, int group, int slots) {
    return group * ((slots + 1) * plan->round_bytes + plan->owner_bytes);
}

// A member that spins for a lock would never reach the barrier at which its holder waits.
static bool may_spin(const ir_function *element) {
    return ir_contains(element, IR_LOOP) && ir_find_function_traits(element).awaits_atomics;
}

static void consider_row_map(ps_scheduler *self) {
    ps_row_plan plan = ps_plan_rows(self);
    if ((!plan.needs_dealing && !plan.cells.count) || may_spin(self->element))
        return;
    int group = GROUP_SIZE, slots = PS_MOST_SLOTS;
    while (group * plan.cell_bytes > LOCAL_BYTES)
        group /= 2;
    while (slots > 1 && bytes_for_loops(&plan, group, slots) > LOCAL_BYTES)
        slots /= 2;
    int room = self->strategy.has_bins ? LOCAL_BYTES : MOST_LOCAL_BYTES;
    if (bytes_for_loops(&plan, group, slots) > room || self->strategy.group_size < group)
        return;
    // The rows of a patch share what they gather.
    bool is_stencil = !plan.loop_count && self->key->rank > 1 &&
                      ps_examine(self, self->element).has_varying_gathers;
    self->strategy = (ps_strategy){.kind = PS_TEMPLATE_MAP_ROWS,
                                   .width = 1,
                                   .height = 1,
                                   .has_bins = self->strategy.has_bins,
                                   .has_loops = self->strategy.has_loops,
                                   .loads = plan.loop_count ? slots : 0,
                                   .widest_group = is_stencil ? PS_WARP : 0,
                                   .group_size = group};
}

void ps_consider_rows(ps_scheduler *self) {
    if (self->strategy.kind == PS_TEMPLATE_MAP_CPU)
        consider_scalar_map(self);
    else if (self->strategy.kind == PS_TEMPLATE_MAP_GPU)
        consider_row_map(self);
}
