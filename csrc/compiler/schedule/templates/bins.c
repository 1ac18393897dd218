// Private bins. Atomics on a small scatter target queue up behind each other, so each work-group
// gathers its updates in shared memory and adds them to the target once. A core has no cheap
// atomics at all, so it takes large targets too, in scratch memory.
#include "compiler/ir/accesses.h"
#include "compiler/schedule/templates/templates.h"

void ps_allot_bins(ps_scheduler *scheduler, bool are_wanted) {
    const ir_kernel *kernel = scheduler->kernel;
    const ps_key *key = scheduler->key;
    ps_scheduled *result = scheduler->result;
    scheduler->bins =
        PS_NEW_ARRAY(scheduler->arena, const ir_memory *, kernel->signature.field_count);
    result->memory_count = kernel->memory_count;
    result->bin_bytes = 0;
    for (int i = 0; are_wanted && i < kernel->signature.field_count; i++) {
        if (!(key->fields[i].flags & PS_FIELD_BINNED))
            continue;
        ir_memory *bins = ps_new_memory(scheduler, *kernel->field_memories[i]);
        bins->name = key->flags & PS_KEY_LARGE_BINS ? "large_bins" : "bins";
        bins->space = key->flags & PS_KEY_LARGE_BINS ? IR_SCRATCH : IR_SHARED;
        if (key->target.schedule == PS_SCHEDULE_CPU)
            result->bin_bytes += PS_SPARE_BIN_BYTES;
        bins->byte_offset = result->bin_bytes;
        scheduler->bins[i] = bins;
        result->bin_bytes += ps_bin_bytes(kernel);
    }
}

// A GPU's shared memory has a bank for each word of a line, and a warp's accesses to one bank take
// turns. Instances that update the same column of their rows would all meet there, so the bins of
// each line are permuted by its number.
static ir_inst *place_of_bin(const ps_scheduler *scheduler, ir_builder *builder, int field,
                             ir_inst *bin) {
    const ir_memory *bins = scheduler->bins[field];
    bool has_rows = bins->rank > 1 || ir_has_loops(scheduler->kernel->element);
    if (scheduler->key->target.schedule != PS_SCHEDULE_GPU || !has_rows)
        return bin;
    int per_line = PS_LINE_BYTES / ps_scalar_bytes(bins->type);
    int shift = __builtin_ctz((unsigned)per_line);
    ir_inst *line = ir_with_integer(builder, IR_SHR, bin, shift);
    line = ir_binary(builder, IR_XOR, line, ir_with_integer(builder, IR_SHR, line, shift));
    return ir_binary(builder, IR_XOR, bin, ir_with_integer(builder, IR_AND, line, per_line - 1));
}

ir_inst *ps_update_bin(const ps_scheduler *self, ir_rewriter *rewriter, const ir_inst *atomic) {
    int field = atomic->memory->field;
    ir_inst *place =
        place_of_bin(self, &rewriter->builder, field, ir_mapped(rewriter, atomic->args[0]));
    ir_inst *update = ir_copy(rewriter, atomic);
    update->memory = self->bins[field];
    update->args[0] = place;
    return update;
}

static ir_inst *untouched(ps_writer *w, int field) {
    ps_scalar type = w->scheduler->bins[field]->type;
    return ir_constant(
        &w->builder, type,
        ir_identity(ir_atomic_operator(w->scheduler->kernel->sole_updates[field]), type));
}

static ir_inst *begin_bins(ps_writer *w, int field) {
    bool is_alone = w->strategy->group_size == 1;
    ir_inst *size = ps_write(w, ps_slot_model(w->scheduler, PS_SLOT_SIZE, field, 0));
    ir_inst *start = is_alone ? VALUE(0) : GROUP_MEMBER;
    ir_inst *bin = ps_begin_for(w, "bin", start, size, is_alone ? VALUE(1) : GROUP_SIZE);
    DO_NOT_UNROLL();
    return bin;
}

static void wait_for_group(ps_writer *w) {
    if (w->strategy->has_bins && w->strategy->group_size > 1)
        BARRIER();
}

static void place_large_bins(ps_writer *w, const ir_memory *bins) {
    ir_inst *set = MUL(AS(PS_I64, GROUP_NUMBER), w->scheduler->result->bin_bytes);
    ir_inst *start = MUL(ADD(set, bins->byte_offset), PARAM(BIN_SCALE));
    ps_write(w, (ir_inst){.op = IR_PLACE, .memory = bins, IR_ARGS(start)});
}

void ps_clear_bins(ps_writer *w) {
    for (int field = 0; field < w->scheduler->kernel->signature.field_count; field++) {
        const ir_memory *bins = w->scheduler->bins[field];
        if (!bins)
            continue;
        if (bins->space == IR_SCRATCH)
            place_large_bins(w, bins);
        ir_inst *bin = begin_bins(w, field);
        ir_store(&w->builder, bins, place_of_bin(w->scheduler, &w->builder, field, bin),
                 untouched(w, field));
        ps_end_loop(w);
    }
    wait_for_group(w);
}

void ps_flush_bins(ps_writer *w) {
    const ir_kernel *kernel = w->scheduler->kernel;
    wait_for_group(w);
    for (int field = 0; field < kernel->signature.field_count; field++) {
        if (!w->scheduler->bins[field])
            continue;
        ir_inst *bin = begin_bins(w, field);
        ir_inst *place = place_of_bin(w->scheduler, &w->builder, field, bin);
        LET(update, ir_load(&w->builder, w->scheduler->bins[field], place));
        IF (NE(update, untouched(w, field)))
            ir_atomically(&w->builder, kernel->sole_updates[field], kernel->field_memories[field],
                          bin, update, NULL);
        ps_end_loop(w);
    }
}

void ps_take_groups(ps_writer *w, void (*take)(ps_writer *w, ir_inst *group)) {
    if (!w->strategy->has_bins) {
        take(w, GROUP_NUMBER);
        return;
    }
    ps_clear_bins(w);
    FOR (group, GROUP_NUMBER, PARAM(GROUPS), GROUP_COUNT)
        take(w, group);
    ps_flush_bins(w);
}
