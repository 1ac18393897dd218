// Loads, stores and atomics, in scalar, wide and SIMD form.
#include "compiler/emit/emitter.h"

static void declare_field(ps_emitter *self, const ir_memory *memory, const char *name) {
    ps_generator *generator = self->generator;
    const ps_kernel_signature *signature = &generator->kernel->signature;
    const ps_field *field = &signature->fields[memory->field];
    generator->is_param_used[field->param] = true;
    generator->is_param_written[field->param] |= field->is_written;
    const char *pointer =
        ps_format(self->arena, "__global %s%s *", field->is_written ? "" : "const ",
                  ps_scalar_name(memory->type));
    ps_slot offset = {.kind = PS_SLOT_BYTE_OFFSET, .index = memory->field, .type = PS_I64};
    ps_text_printf(&self->declarations, "    %s%s = (%s)(%s + args.%s);\n", pointer, name, pointer,
                   ps_cl_name(self->arena, 'b', field->param, signature->params[field->param].name),
                   ps_use_slot(generator, offset));
}

static void declare_table(ps_generator *generator, const ir_memory *table) {
    for (int i = 0; i < generator->tables.count; i++)
        if (generator->tables.items[i] == table)
            return;
    PS_APPEND(generator->arena, generator->tables, table);
}

static const char *use_memory(ps_emitter *self, const ir_memory *memory) {
    const char *name = ps_cl_memory(self->generator, memory), *type = ps_scalar_name(memory->type);
    if (self->is_memory_declared[memory->id])
        return name;
    self->is_memory_declared[memory->id] = true;
    if (memory->space == IR_FIELD)
        declare_field(self, memory, name);
    else if (memory->space == IR_TABLE)
        declare_table(self->generator, memory);
    else if (memory->space == IR_SHARED)
        ps_text_printf(&self->declarations, "    PS_SHARED_ARRAY(%s, %s, %lld);\n", type, name,
                       (long long)memory->byte_offset);
    return name;
}

// Small scalars travel in words, which every GPU moves well.
typedef struct {
    ps_scalar word;
    int word_count, per_word;
} packing;

static packing packing_of(const ps_access_group *group) {
    ps_scalar type = group->members[0]->memory->type;
    int bytes = ps_scalar_bytes(type), total = bytes * group->count;
    if (bytes >= 4)
        return (packing){type, group->count, 1};
    return total < 4 ? (packing){PS_U16, 1, group->count} : (packing){PS_U32, total / 4, 4 / bytes};
}

static const char *wide_target(ps_emitter *self, const ps_access_group *group,
                               const char *qualifier) {
    packing form = packing_of(group);
    return ps_format(self->arena, "*(__global %s%s *)(%s + (%s + %lld))", qualifier,
                     ps_cl_type(self->arena, form.word, form.word_count),
                     use_memory(self, group->members[0]->memory),
                     group->base ? ps_operand(self, group->base) : "0", (long long)group->start);
}

static void begin_line(ps_emitter *self, ps_line *line) {
    const char *start = wide_target(self, line->first, "const ");
    int id = line->first->members[0]->id;
    line->is_begun = true;
    ps_use_helper(self->generator, ps_cl_ptx_lines);
    if (!line->is_uniform) {
        ps_emit_line(self, "uint4 line%d[PS_LINE_PARTS];", id);
        ps_emit_line(self, "ps_load_line(&%s, line%d);", start, id);
    } else if (self->form.is_tile) {
        ps_emit_line(self, "ps_read_lines_ahead(&%s);", start);
    }
}

static void emit_wide_fetch(ps_emitter *self, const ps_access_group *group) {
    packing form = packing_of(group);
    const char *type = ps_cl_type(self->arena, form.word, form.word_count);
    const char *value = wide_target(self, group, "const ");
    ps_line *line = group->line;
    if (line && !line->is_begun)
        begin_line(self, line);
    if (line && !line->is_uniform)
        value = ps_format(self->arena, "as_%s(line%d[%d])", type, line->first->members[0]->id,
                          (int)(group->start - line->first->start) / group->count);
    ps_emit_line(self, "const %s w%d = %s;", type, group->members[0]->id, value);
}

static void emit_wide_load(ps_emitter *self, const ir_inst *inst, ps_access_group *group) {
    packing form = packing_of(group);
    int index = 0, id = group->members[0]->id;
    while (group->members[index] != inst)
        index++;
    if (!group->emitted++)
        emit_wide_fetch(self, group);
    const char *word = form.word_count == 1
                           ? ps_format(self->arena, "w%d", id)
                           : ps_format(self->arena, "w%d.s%d", id, index / form.per_word);
    if (form.per_word > 1)
        word = ps_format(self->arena, "(%s)(%s >> %d)", ps_scalar_name(inst->type), word,
                         index % form.per_word * 8 * ps_scalar_bytes(inst->type));
    ps_emit_definition(self, inst, word);
}

static void emit_wide_store(ps_emitter *self, ps_access_group *group) {
    if (++group->emitted < group->count)
        return;
    packing form = packing_of(group);
    int bits = 8 * ps_scalar_bytes(group->members[0]->memory->type);
    ps_text words = {.arena = self->arena};
    for (int i = 0; i < group->count; i++) {
        const char *value = ps_operand(self, group->members[i]->args[1]);
        ps_text_add(&words, i % form.per_word ? " | " : (i ? ", " : ""));
        if (form.per_word == 1)
            ps_text_add(&words, value);
        else
            ps_text_printf(&words, "(uint)(%s)%s << %d", bits == 8 ? "uchar" : "ushort", value,
                           i % form.per_word * bits);
    }
    ps_emit_line(self, "%s = (%s)(%s);", wide_target(self, group, ""),
                 ps_cl_type(self->arena, form.word, form.word_count), ps_text_string(&words));
}

// Spelt as a sum that cannot wrap, a constant becomes part of the instruction.
static const char *offset_text(ps_emitter *self, const ir_inst *offset) {
    if (ps_without_constant(offset) == offset)
        return ps_operand(self, offset);
    return ps_format(self->arena, "((long)%s + %s)", ps_operand(self, offset->args[0]),
                     ps_operand(self, offset->args[1]));
}

static const char *element_at(ps_emitter *self, const char *memory, const ir_inst *offset) {
    return ps_format(self->arena, "%s[%s]", memory, offset_text(self, offset));
}

static void emit_scalar_access(ps_emitter *self, const ir_inst *inst, const char *memory) {
    if (inst->op == IR_LOAD) {
        ps_emit_definition(self, inst, element_at(self, memory, inst->args[0]));
        return;
    }
    const char *value = ps_operand(self, inst->args[1]);
    if (inst->op == IR_STORE) {
        ps_emit_line(self, "%s = %s;", element_at(self, memory, inst->args[0]), value);
        return;
    }
    if (inst->detail.kind == IR_ATOMIC_CAS)
        value = ps_format(self->arena, "%s, %s", value, ps_operand(self, inst->args[2]));
    ps_emit_definition(self, inst,
                       ps_format(self->arena, "%s(%s + %s, %s)", ps_atomic_function(self, inst),
                                 memory, ps_operand(self, inst->args[0]), value));
}

// A private array keeps each element's lanes together.
static const char *lane_offsets(ps_emitter *self, const ir_inst *inst) {
    const char *offsets = ps_vector_operand(self, inst->args[0]);
    if (inst->memory->space != IR_PRIVATE)
        return offsets;
    return ps_format(self->arena, "PS_PRIVATE_OFFSETS(%s)", offsets);
}

// Outside a loop, the next steps will read on from a run. Once serves for its neighbours too.
static bool should_read_ahead(const ps_emitter *self, const ir_inst *load) {
    enum { NEARBY = 200 };
    if (load->memory->space != IR_FIELD || ps_run_spacing(load) != 1 || ir_is_inside(load, IR_LOOP))
        return false;
    const ir_inst *earlier = self->generator->strategy.pairs_vectors ? NULL : load->previous;
    for (int i = 0; earlier && i < NEARBY; i++, earlier = earlier->previous)
        if (earlier->op == IR_LOAD && earlier->memory == load->memory && ps_run_spacing(earlier) &&
            ps_without_constant(earlier->args[1]) == ps_without_constant(load->args[1]))
            return false;
    return true;
}

static void emit_lanes_load(ps_emitter *self, const ir_inst *inst, const char *memory) {
    const char *type = ps_scalar_name(inst->type), *offsets = lane_offsets(self, inst);
    if (!ps_is_vector(self, inst->args[0])) {
        ps_emit_definition(
            self, inst,
            ps_format(self->arena, "PS_LOAD(%s, %s)", ps_operand(self, inst->args[0]), memory));
    } else if (inst->arg_count == 1) {
        ps_emit_definition(self, inst,
                           ps_format(self->arena, "PS_GATHER(%s, %s, %s)", type, memory, offsets));
    } else {
        const char *name = ps_operand(self, inst), *first = offset_text(self, inst->args[1]);
        if (should_read_ahead(self, inst))
            ps_emit_line(self, "PS_READ_AHEAD(%s, %s);", memory, first);
        ps_emit_line(self, "%s %s;", ps_cl_type_of(self, inst), name);
        ps_emit_line(self, "PS_LOAD_RUN(%s, %s, %s, %s, %d, %s, %s);", type, name, memory, first,
                     inst->detail.index, ps_operand(self, inst->args[2]), offsets);
    }
}

// An output that the kernel has not read need not be fetched just to be overwritten.
static const char *bypasses_cache(const ps_emitter *self, const ir_memory *memory) {
    const ps_generator *generator = self->generator;
    // A block of rows would leave many lines half written at once.
    if (memory->space != IR_FIELD || !memory->is_stable || generator->strategy.height > 1)
        return "false";
    int flags = generator->key->fields[memory->field].flags;
    bool is_read =
        !(flags & PS_FIELD_FRESH) && generator->kernel->signature.fields[memory->field].is_read;
    return flags & PS_FIELD_ALIASED || is_read ? "false" : "args.bypasses_cache";
}

static void emit_lanes_store(ps_emitter *self, const ir_inst *inst, const char *memory) {
    ps_scalar type = inst->memory->type;
    const char *value = ps_vector_operand(self, inst->args[1]);
    if (inst->memory->space == IR_PRIVATE && !ps_is_vector(self, inst->args[0])) {
        const char *offset = ps_operand(self, inst->args[0]);
        const char *old = ps_format(self->arena, "PS_LOAD(%s, %s)", offset, memory);
        ps_emit_line(self, "PS_STORE(%s, %s, %s);",
                     self->masked_depth ? ps_blend(self, type, "mask", value, old) : value, offset,
                     memory);
        return;
    }
    if (inst->arg_count > 2) {
        const char *first = ps_operand(self, inst->args[2]);
        const char *is_run = ps_format(self->arena, "%s%s", ps_operand(self, inst->args[3]),
                                       self->masked_depth ? " && ps_all(mask)" : "");
        ps_emit_line(self, "PS_STORE_RUN(%s, %s, %s, %s, %d, %s, %s, %s);", ps_scalar_name(type),
                     value, memory, first, inst->detail.index, is_run, lane_offsets(self, inst),
                     bypasses_cache(self, inst->memory));
        return;
    }
    ps_emit_line(self, "PS_SCATTER(%s, %s, %s, %s);", ps_scalar_name(type), value, memory,
                 lane_offsets(self, inst));
}

static void emit_lanes_atomic(ps_emitter *self, const ir_inst *inst, const char *memory) {
    const char *name = ps_operand(self, inst), *operands = ps_vector_operand(self, inst->args[1]);
    bool is_swap = inst->detail.kind == IR_ATOMIC_CAS;
    if (is_swap)
        operands =
            ps_format(self->arena, "%s, %s", operands, ps_vector_operand(self, inst->args[2]));
    if (inst->memory->space == IR_SHARED) {
        ps_emit_line(self, "PS_UPDATE_BINS(%s, %s, %s, %s, %s);", ps_scalar_name(inst->type),
                     ps_atomic_function(self, inst), memory, lane_offsets(self, inst), operands);
        return;
    }
    ps_emit_line(self, "%s %s;", ps_cl_type_of(self, inst), name);
    ps_emit_line(self, "PS_ATOMIC_LANES%s(%s, %s, %s, %s, %s, %s);", is_swap ? "_2" : "",
                 ps_scalar_name(inst->type), name, ps_atomic_function(self, inst), memory,
                 lane_offsets(self, inst), operands);
}

static void emit_array(ps_emitter *self, const ir_memory *memory, const char *name) {
    long long length = ir_memory_span(memory, 0) * self->lanes;
    ps_emit_line(self, "%s %s[%lld];", ps_scalar_name(memory->type), name, length);
    ps_emit_line(self, "for (int i = 0; i < %lld; i++) %s[i] = 0;", length, name);
}

void ps_emit_access(ps_emitter *self, const ir_inst *inst) {
    const char *memory = use_memory(self, inst->memory);
    ps_access_group *group = self->wide ? self->wide[inst->id] : NULL;
    if (inst->op == IR_ARRAY)
        emit_array(self, inst->memory, memory);
    else if (group && self->lanes > 1 && inst->op == IR_LOAD)
        ps_emit_shuffled_load(self, inst, group, memory);
    else if (group && self->lanes > 1)
        ps_emit_shuffled_store(self, inst, group, memory, bypasses_cache(self, inst->memory));
    else if (group && inst->op == IR_LOAD)
        emit_wide_load(self, inst, group);
    else if (group)
        emit_wide_store(self, group);
    else if (self->lanes == 1 || (inst->op == IR_LOAD && !ps_is_vector(self, inst)))
        emit_scalar_access(self, inst, memory);
    else if (inst->op == IR_LOAD)
        emit_lanes_load(self, inst, memory);
    else if (inst->op == IR_STORE)
        emit_lanes_store(self, inst, memory);
    else
        emit_lanes_atomic(self, inst, memory);
}
