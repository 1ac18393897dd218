// Private bins. Atomics on a small scatter target queue up behind each other, so each work-group
// gathers its updates in local memory and adds them to the target once. A core has no cheap atomics
// at all, so it takes large targets too, in scratch memory.
#include "compiler/ir/builder.h"
#include "compiler/schedule/generator.h"

void ps_allot_bins(ps_generator *self, bool are_wanted) {
    const ir_kernel *kernel = self->kernel;
    self->bins = PS_NEW_ARRAY(self->arena, const ir_memory *, kernel->signature.field_count);
    self->memory_count = kernel->memory_count;
    self->bin_bytes = 0;
    for (int i = 0; are_wanted && i < kernel->signature.field_count; i++) {
        if (!(self->key->fields[i].flags & PS_FIELD_BINNED))
            continue;
        ir_memory *bins = PS_NEW(self->arena, ir_memory);
        *bins = *kernel->field_memories[i];
        bins->space = IR_SHARED;
        bins->id = self->memory_count++;
        if (self->key->target.schedule == PS_SCHEDULE_CPU)
            self->bin_bytes += PS_SPARE_BIN_BYTES;
        bins->byte_offset = self->bin_bytes;
        self->bins[i] = bins;
        self->bin_bytes += ps_bin_bytes(kernel);
    }
}

static ir_inst *identity(ir_builder *builder, ir_atomic kind, ps_scalar type) {
    static const ir_op ops[] = {
        [IR_ATOMIC_ADD] = IR_ADD, [IR_ATOMIC_MIN] = IR_MIN, [IR_ATOMIC_MAX] = IR_MAX,
        [IR_ATOMIC_AND] = IR_AND, [IR_ATOMIC_OR] = IR_OR,   [IR_ATOMIC_XOR] = IR_XOR};
    return ir_constant(builder, type, ir_identity(ops[kind], type));
}

static void flush_bin(const ps_generator *self, ir_builder *builder, int field, ir_inst *bin,
                      ir_inst *untouched) {
    const ir_memory *target = self->kernel->field_memories[field];
    ir_inst *value = ir_load(builder, self->bins[field], bin);
    ir_inst *guard = ir_open(builder, IR_IF, ir_binary(builder, IR_NE, value, untouched));
    ir_emit(builder, (ir_inst){.op = IR_ATOMIC,
                               .type = target->type,
                               .memory = target,
                               .detail.kind = (int16_t)self->kernel->sole_updates[field],
                               IR_ARGS(bin, value)});
    ir_close(builder, guard);
}

const ir_function *ps_build_bin_function(const ps_generator *self, bool flushes) {
    ir_builder builder = ir_start_function(self->arena, true);
    ir_inst *bin = ir_emit(&builder, (ir_inst){.op = IR_COORD, .type = self->index_type});
    for (int i = 0; i < self->kernel->signature.field_count; i++) {
        if (!self->bins[i])
            continue;
        ir_inst *size = ir_emit(&builder, (ir_inst){.op = IR_SLOT,
                                                    .type = self->index_type,
                                                    .detail = {.kind = PS_SLOT_SIZE, .index = i}});
        ir_inst *untouched = identity(&builder, self->kernel->sole_updates[i], self->bins[i]->type);
        ir_inst *guard = ir_open(&builder, IR_IF, ir_binary(&builder, IR_LT, bin, size));
        if (flushes)
            flush_bin(self, &builder, i, bin, untouched);
        else
            ir_store(&builder, self->bins[i], bin, untouched);
        ir_close(&builder, guard);
    }
    return builder.function;
}
