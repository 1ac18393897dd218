// What an element's body is like, and how many instances of it fit side by side.
#include "base/integers.h"
#include "compiler/ir/builder.h"
#include "compiler/schedule/scheduler.h"

enum {
    MAX_MOSTLY_ATOMIC_INSTRUCTIONS = 18,
    INSTRUCTIONS_PER_UPDATE = 8, // With the check of its subscript.
    MAX_TILE_BYTES = 256,        // Of `<>` data that a work-item holds in registers.
    CLAMP_DEPTH = 8,
    SIMD_LANES = 16
};

static bool is_stream_field(const ps_scheduler *self, const ir_memory *memory) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    return memory->space == IR_FIELD && !signature->fields[memory->field].is_subscripted &&
           signature->params[signature->fields[memory->field].param].role != PS_ROLE_CONSTANT;
}

static void note_stream_access(const ps_scheduler *self, ps_traits *found,
                               const ir_memory *memory) {
    ps_field_key key = self->key->fields[memory->field];
    int axis = ps_inner_axis(self->key);
    if (key.track.still >> axis & 1 && !key.resized_rank)
        return;
    int bytes = ps_scalar_bytes(memory->type) * (int)ir_memory_span(memory, 0);
    found->element_bytes += ps_scalar_bytes(memory->type);
    found->widest_element = bytes > found->widest_element ? bytes : found->widest_element;
    found->can_widen &= (key.track.unit >> axis & 1) && (key.flags & PS_FIELD_ALIGNED);
}

static unsigned find_terms(const ir_inst *value, const ir_inst *counter, int depth) {
    if (value == counter || value->op == IR_COORD)
        return value == counter ? PS_COUNTER_TERM : 1U << value->detail.axis;
    bool scales_to_vector = value->op == IR_MUL && ir_is_constant(value->args[1]) &&
                            value->args[1]->low > 0 && value->args[1]->low <= PS_MAX_WIDTH;
    if (depth && value->op == IR_SUB)
        return find_terms(value->args[0], counter, depth - 1);
    if (!depth || ps_is_float(value->type) ||
        !(scales_to_vector || value->op == IR_ADD || value->op == IR_MIN || value->op == IR_MAX ||
          value->op == IR_CONVERT))
        return 0;
    unsigned terms = 0;
    for (int i = 0; i < value->arg_count; i++)
        terms |= find_terms(value->args[i], counter, depth - 1);
    return terms;
}

unsigned ps_unit_terms(const ir_inst *offset, const ir_inst *counter) {
    enum { DEPTH = 10 };
    return find_terms(offset, counter, DEPTH);
}

// As in g[2 * x]. A vector's width scales its offset too, but outside the clamp.
static bool skips_elements(const ir_inst *value, unsigned axis, bool is_clamped, int depth) {
    if (is_clamped && value->op == IR_MUL)
        return (ps_unit_terms(value, NULL) & axis) != 0;
    is_clamped |= value->op == IR_MIN || value->op == IR_MAX;
    for (int i = 0; depth && i < value->arg_count; i++)
        if (skips_elements(value->args[i], axis, is_clamped, depth - 1))
            return true;
    return false;
}

static void examine_loads(const ps_scheduler *self, const ir_function *element, ps_traits *found) {
    unsigned across = 1U << ps_inner_axis(self->key), down = across >> 1;
    const bool *varies_across = ir_find_divergence(self->arena, element, across).is_varying;
    const bool *varies_down = ir_find_divergence(self->arena, element, down).is_varying;
    IR_FOR_EACH (inst, element) {
        bool is_across = varies_across[inst->id], is_down = varies_down[inst->id];
        if (inst->op == IR_VAR && !inst->link && (is_across || is_down))
            found->carried_bytes += ps_scalar_bytes(inst->type);
        if (inst->op != IR_LOAD || inst->memory->space != IR_FIELD)
            continue;
        unsigned terms = ps_unit_terms(inst->args[0], NULL);
        found->is_transposed |= is_across && (terms & (across | down)) == down && down;
        if (is_across && !is_stream_field(self, inst->memory)) {
            bool is_run = terms & across &&
                          self->key->fields[inst->memory->field].flags & PS_FIELD_ALIGNED &&
                          !skips_elements(inst->args[0], across, false, CLAMP_DEPTH);
            found->run_gathers += is_run;
            found->has_stray_gathers |= !is_run;
        }
        found->walks_rows |= is_across && !(terms & across) && ir_is_in_loop(inst);
        if (ir_is_in_loop(inst)) {
            found->loops_over_columns |= is_across && !is_down;
            found->loops_over_all |= !is_across && !is_down;
        }
    }
}

ps_traits ps_examine(const ps_scheduler *self, const ir_function *element) {
    ps_traits found = {.body = ir_find_function_traits(element), .can_widen = true};
    ir_divergence divergence = ir_find_divergence(self->arena, element, ~0U);
    IR_FOR_EACH (inst, element) {
        bool is_varying = divergence.is_varying[inst->id];
        found.has_varying_loops |= ir_is_divergent_loop(&divergence, inst);
        found.float_operations +=
            ps_is_float(inst->type) && inst->arg_count && !inst->memory && ir_is_pure(inst);
        if (inst->op != IR_LOAD && inst->op != IR_STORE)
            continue;
        found.stores_triples |= inst->op == IR_STORE && ir_memory_span(inst->memory, 0) == 3;
        if (is_stream_field(self, inst->memory))
            note_stream_access(self, &found, inst->memory);
        else
            found.has_varying_gathers |= is_varying && inst->memory->space == IR_FIELD;
    }
    if (self->key->job == PS_JOB_MAP)
        examine_loads(self, element, &found);
    return found;
}

int ps_simd_lanes(const ps_scheduler *self, const ps_traits *found) {
    // A slow function might round differently in a shorter vector.
    bool is_narrow = self->key->job == PS_JOB_MAP && self->key->flags & PS_KEY_NARROW_ROWS &&
                     !found->body.has_slow_math;
    int lanes = self->kernel->signature.uses_double || is_narrow ? SIMD_LANES / 2 : SIMD_LANES;
    bool fits = lanes * self->kernel->private_bytes <= PS_MAX_GROUP_PRIVATE_BYTES;
    // Atomics and updates of bins go one lane at a time, which costs more than vectors save on a
    // little arithmetic.
    bool has_updates =
        found->body.has_atomics || (self->key->job == PS_JOB_MAP && self->result->bin_bytes > 0);
    int further_targets = (int)ps_greatest(self->kernel->solely_updated_count - 1, 0);
    bool is_mostly_atomics = has_updates && !found->body.has_slow_math &&
                             found->body.instructions - further_targets * INSTRUCTIONS_PER_UPDATE <=
                                 MAX_MOSTLY_ATOMIC_INSTRUCTIONS;
    return fits && !found->body.awaits_atomics && !is_mostly_atomics ? lanes : 1;
}

int ps_tile_size(const ps_scheduler *self, const ps_traits *found, int wanted) {
    bool has_arrays = self->key->job == PS_JOB_MAP ? ir_contains(self->element, IR_ARRAY)
                                                   : self->kernel->private_bytes > 0;
    if (has_arrays || found->has_varying_loops)
        return 1;
    while (wanted > 1 && (wanted * found->body.instructions > PS_MAX_TILE_INSTRUCTIONS ||
                          wanted * found->element_bytes > MAX_TILE_BYTES))
        wanted /= 2;
    return wanted;
}

int ps_width_for_wide_access(const ps_traits *found) {
    int width = 1;
    while (width * found->widest_element % PS_WIDE_ACCESS_BYTES)
        width *= 2;
    return width;
}
