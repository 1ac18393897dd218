// Chooses among the ways to make an update atomic, which atomics.cl and ptx.cl define.
#include "compiler/emit/emitter.h"

// OpenCL's name for each kind, and its result. Multiplying by 1UL makes an integer sum unsigned, so
// that it wraps, and leaves a float as it is.
static const struct {
    const char *name, *updated;
} kinds[] = {[IR_ATOMIC_ADD] = {"add", "old_ * 1UL + value_"},
             [IR_ATOMIC_MIN] = {"min", "value_ < old_ || old_ != old_ ? value_ : old_"},
             [IR_ATOMIC_MAX] = {"max", "value_ > old_ || old_ != old_ ? value_ : old_"},
             [IR_ATOMIC_AND] = {"and", "old_ & value_"},
             [IR_ATOMIC_OR] = {"or", "old_ | value_"},
             [IR_ATOMIC_XOR] = {"xor", "old_ ^ value_"},
             [IR_ATOMIC_EXCHANGE] = {"xchg", "value_"},
             [IR_ATOMIC_CAS] = {"cmpxchg", NULL}};

static void define_by_swapping(ps_emitter *self, const ir_inst *inst, const char *space) {
    const char *type = ps_scalar_name(inst->type);
    int bytes = ps_scalar_bytes(inst->type);
    const char *word = bytes == 8 ? "ulong" : bytes == 4 ? "uint" : type;
    if (bytes < 4)
        ps_instantiate(self, "PS_DEFINE_SWAP_OF_PART(%s, %s)", space, type);
    else
        ps_instantiate(self, "PS_DEFINE_SWAP_OF_WORD(%s, %s, %s, %s_cmpxchg)", space, type, word,
                       bytes == 8 ? "atom" : "atomic");
    if (inst->detail.kind != IR_ATOMIC_CAS)
        ps_instantiate(self, "PS_DEFINE_RETRIED(%s, %s, %s, %s, %s)", kinds[inst->detail.kind].name,
                       space, type, word, kinds[inst->detail.kind].updated);
}

static const char *atomic_function(ps_emitter *self, const ir_inst *inst) {
    bool is_local = inst->memory->space == IR_SHARED, adds = inst->detail.kind == IR_ATOMIC_ADD;
    const char *space = is_local ? "local" : "global", *type = ps_scalar_name(inst->type);
    const char *kind = kinds[inst->detail.kind].name;
    int bytes = ps_scalar_bytes(inst->type);
    if (bytes == 8)
        ps_instantiate(self, "#ifdef cl_khr_int64_base_atomics\n"
                             "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n#endif");
    if (ps_is_integer(inst->type) && (bytes == 4 || (bytes == 8 && adds)))
        return ps_format(self->arena, "%s_%s", bytes == 8 ? "atom" : "atomic", kind);
    if (ps_is_float(inst->type) && adds && self->target.has_ptx)
        ps_instantiate(self, "PS_DEFINE_PTX_ADD(%s, %s, \"atom.%s.add.f%d\", \"%c\")", space, type,
                       is_local ? "shared" : "global", 8 * bytes, bytes == 8 ? 'd' : 'f');
    else
        define_by_swapping(self, inst, space);
    return ps_format(self->arena, "ps_atomic_%s_%s_%s", kind, space, type);
}

// Bins that belong to a single work-item need no atomics, and nothing reads their old values.
static void emit_private_update(ps_emitter *self, const ir_inst *inst, const char *memory) {
    const char *type = ps_scalar_name(inst->type), *updated = kinds[inst->detail.kind].updated;
    const char *offset = ps_vector(self, inst->args[0], inst->lanes);
    const char *value = ps_vector(self, inst->args[1], inst->lanes);
    if (inst->lanes)
        ps_emit_line(self, "PS_UPDATE_BINS(%s, %s, %s, %s, %s, %s);", type, ps_mask(self), memory,
                     offset, value, updated);
    else
        ps_emit_line(self, "PS_UPDATE_BIN(%s, %s, %s, %s, %s);", type, memory, offset, value,
                     updated);
}

static bool is_private(const ps_emitter *self, const ir_memory *memory) {
    const ps_strategy *strategy = &self->unit->strategy;
    return memory->space != IR_FIELD && strategy->has_bins && strategy->group_size == 1;
}

// Lanes that add to one element would each wait for the one before, so they add their sum.
static void emit_sum_of_lanes(ps_emitter *self, const ir_inst *inst, const char *memory) {
    const char *type = ps_scalar_name(inst->type), *mask = ps_mask(self);
    const char *offset = ps_vector(self, inst->args[0], 0);
    const char *sum = ps_format(self->arena, "ps_sum_of_%s(%s, %s)", type, mask,
                                ps_vector(self, inst->args[1], inst->lanes));
    ps_instantiate(self, "PS_DEFINE_SUM(%s, %s)", type, inst->type == PS_F64 ? "long" : "int");
    if (is_private(self, inst->memory))
        ps_emit_line(self, "if (ps_any(%s)) %s[%s] += %s;", mask, memory, offset, sum);
    else
        ps_emit_line(self, "if (ps_any(%s)) %s(%s + %s, %s);", mask, atomic_function(self, inst),
                     memory, offset, sum);
}

void ps_emit_atomic(ps_emitter *self, const ir_inst *inst) {
    const char *memory = ps_use_memory(self, inst->memory);
    if (inst->lanes && !inst->args[0]->lanes && inst->detail.kind == IR_ATOMIC_ADD &&
        ps_is_float(inst->type) && !ps_note_of(self, inst)->is_used) {
        emit_sum_of_lanes(self, inst, memory);
        return;
    }
    if (is_private(self, inst->memory)) {
        emit_private_update(self, inst, memory);
        return;
    }
    const char *function = atomic_function(self, inst);
    const char *offset = ps_vector(self, inst->args[0], inst->lanes);
    const char *operands = ps_vector(self, inst->args[1], inst->lanes);
    bool swaps = inst->detail.kind == IR_ATOMIC_CAS;
    if (swaps)
        operands =
            ps_format(self->arena, "%s, %s", operands, ps_vector(self, inst->args[2], inst->lanes));
    const char *call =
        ps_format(self->arena, "%s(%s + %s, %s)", function, memory, offset, operands);
    if (inst->lanes) {
        ps_emit_line(self, "%s %s;", ps_cl_type_of(self, inst), ps_name_of(self, inst));
        ps_emit_line(self, "PS_%s_BY_LANE(%s, %s, %s, %s, %s, %s, %s, %s);",
                     swaps ? "SWAP" : "ATOMIC", ps_scalar_name(inst->type), ps_name_of(self, inst),
                     ps_mask(self), function, memory, ps_scalar_name(inst->args[0]->type), offset,
                     operands);
    } else if (ps_note_of(self, inst)->is_used) {
        ps_emit_definition(self, inst, call);
    } else {
        ps_emit_line(self, "%s;", call);
    }
}
