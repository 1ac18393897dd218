// Loads and stores, in scalar, wide and SIMD form.
#include "compiler/emit/emitter.h"

const char *ps_address_space(const ir_memory *memory) {
    static const char *const spaces[] = {[IR_FIELD] = "__global",
                                         [IR_PRIVATE] = "__private",
                                         [IR_SHARED] = "__local",
                                         [IR_TABLE] = "__constant",
                                         [IR_SCRATCH] = "__global"};
    return spaces[memory->space];
}

static const char *pointer_declaration(ps_emitter *self, const ir_memory *memory, bool is_written,
                                       const char *address) {
    const char *type = ps_format(self->arena, "%s %s%s *", ps_address_space(memory),
                                 is_written ? "" : "const ", ps_scalar_name(memory->type));
    return ps_format(self->arena, "%s%s = (%s)%s;", type, ps_memory_name(self, memory), type,
                     address);
}

static const char *declare_field(ps_emitter *self, const ir_memory *memory) {
    const ps_field *field = &self->kernel->signature.fields[memory->field];
    self->is_param_used[field->param] = true;
    self->is_param_written[field->param] |= field->is_written;
    ps_slot offset = {.kind = PS_SLOT_BYTE_OFFSET, .index = memory->field, .type = PS_I64};
    return pointer_declaration(self, memory, field->is_written,
                               ps_format(self->arena, "(%s + %s)", self->buffer_names[field->param],
                                         ps_use_slot(self, offset)));
}

static const char *declare_shared(ps_emitter *self, const ir_memory *memory) {
    if (!self->uses_shared_memory)
        ps_text_printf(&self->declarations,
                       "    __local ulong shared[%lld] __attribute__((aligned(16)));\n",
                       (long long)(self->unit->shared_bytes + 7) / 8);
    self->uses_shared_memory = true;
    return pointer_declaration(self, memory, true,
                               memory->byte_offset
                                   ? ps_format(self->arena, "((__local uchar *)shared + %lld)",
                                               (long long)memory->byte_offset)
                                   : "shared");
}

static void declare_table(ps_emitter *self, const ir_memory *table) {
    for (int i = 0; i < self->tables.count; i++)
        if (self->tables.items[i] == table)
            return;
    PS_APPEND(self->arena, self->tables, table);
}

const char *ps_use_memory(ps_emitter *self, const ir_memory *memory) {
    if (self->is_memory_declared[memory->id] || memory->space == IR_PRIVATE)
        return ps_memory_name(self, memory);
    self->is_memory_declared[memory->id] = true;
    if (memory->space == IR_TABLE) {
        declare_table(self, memory);
        return ps_memory_name(self, memory);
    }
    const char *line = memory->space == IR_FIELD ? declare_field(self, memory)
                       : memory->space == IR_SHARED
                           ? declare_shared(self, memory)
                           : pointer_declaration(self, memory, true, "scratch");
    ps_text_printf(&self->declarations, "    %s\n", line);
    return ps_memory_name(self, memory);
}

// Small scalars travel in words, which every GPU moves well.
typedef struct {
    const char *type;
    int word_count, per_word;
} packing;

static packing packing_of(const ps_emitter *self, const ps_access_group *group) {
    ps_scalar type = group->members[0]->memory->type;
    int bytes = ps_scalar_bytes(type), total = bytes * group->count;
    if (bytes >= 4)
        return (packing){ps_cl_type(self->arena, type, group->count), group->count, 1};
    if (total <= 4)
        return (packing){total < 4 ? "ushort" : "uint", 1, group->count};
    return (packing){ps_cl_type(self->arena, PS_U32, total / 4), total / 4, 4 / bytes};
}

static const char *wide_target(ps_emitter *self, const ps_access_group *group,
                               const char *qualifier) {
    const char *offset = group->base ? ps_operand(self, group->base) : "0";
    if (group->start)
        offset = ps_format(self->arena, "(%s + %lld)", offset, (long long)group->start);
    return ps_format(self->arena, "*(__global %s%s *)(%s + %s)", qualifier,
                     packing_of(self, group).type, ps_use_memory(self, group->members[0]->memory),
                     offset);
}

static bool is_uniform(const ps_line *line) {
    return !line->first->members[0]->is_varying;
}

static void begin_line(ps_emitter *self, ps_line *line) {
    const char *start = wide_target(self, line->first, "const ");
    line->name = ps_new_name(self, "line");
    if (!is_uniform(line)) {
        ps_emit_line(self, "uint4 %s[PS_LINE_PARTS];", line->name);
        ps_emit_line(self, "ps_load_line(&%s, %s);", start, line->name);
    } else if (self->is_tile) {
        ps_emit_line(self, "ps_read_lines_ahead(&%s);", start);
    }
}

static void emit_wide_fetch(ps_emitter *self, ps_access_group *group) {
    const char *type = packing_of(self, group).type, *value = wide_target(self, group, "const ");
    ps_line *line = group->line;
    if (line && !line->name)
        begin_line(self, line);
    if (line && !is_uniform(line))
        value = ps_format(self->arena, "as_%s(%s[%d])", type, line->name,
                          (int)(group->start - line->first->start) / group->count);
    group->name = ps_new_name(self, ps_memory_name(self, group->members[0]->memory));
    ps_emit_line(self, "const %s %s = %s;", type, group->name, value);
}

// Each scalar gets a variable at once, since NVIDIA's compiler delays a load until it is taken
// apart.
static void emit_wide_load(ps_emitter *self, const ir_inst *inst, ps_access_group *group) {
    packing form = packing_of(self, group);
    int index = ps_place_in_group(group, inst);
    if (!group->emitted++)
        emit_wide_fetch(self, group);
    const char *word = form.word_count == 1
                           ? group->name
                           : ps_format(self->arena, "%s.s%d", group->name, index / form.per_word);
    if (form.per_word > 1)
        word = ps_format(self->arena, "(%s)(%s >> %d)", ps_scalar_name(inst->type), word,
                         index % form.per_word * 8 * ps_scalar_bytes(inst->type));
    ps_emit_definition(self, inst, word);
}

static void emit_wide_store(ps_emitter *self, ps_access_group *group) {
    if (++group->emitted < group->count)
        return;
    packing form = packing_of(self, group);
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
    ps_emit_line(self, "%s = (%s)(%s);", wide_target(self, group, ""), form.type,
                 ps_text_string(&words));
}

// Spelt as a sum that cannot wrap, a constant becomes part of the instruction.
static const char *offset_text(ps_emitter *self, const ir_inst *offset, bool stands_alone) {
    if (ps_without_constant(offset) == offset)
        return (stands_alone ? ps_value : ps_operand)(self, offset);
    return ps_format(self->arena, stands_alone ? "%s%s + %s" : "(%s%s + %s)",
                     offset->type == PS_I64 ? "" : "(long)", ps_operand(self, offset->args[0]),
                     ps_operand(self, offset->args[1]));
}

static const char *element_at(ps_emitter *self, const ir_inst *access) {
    return ps_format(self->arena, "%s[%s]", ps_use_memory(self, access->memory),
                     offset_text(self, ps_offset_of(access), true));
}

static const char *load_vector(ps_emitter *self, const ir_inst *load, const char *address) {
    return ps_format(self->arena, "PS_LOAD(%s, %s, %d, %s)", ps_address_space(load->memory),
                     ps_scalar_name(load->memory->type), load->lanes, address);
}

// A private array keeps each element's lanes together.
static const char *private_vector(ps_emitter *self, const ir_inst *access) {
    return ps_format(self->arena, "%s + %s * %d", ps_use_memory(self, access->memory),
                     offset_text(self, ps_offset_of(access), false), access->lanes);
}

static const char *lane_offsets(ps_emitter *self, const ir_inst *access, const ir_inst *offsets) {
    const char *text = ps_vector(self, offsets, access->lanes);
    return access->memory->space == IR_PRIVATE
               ? ps_format(self->arena, "PS_PRIVATE_OFFSETS(%s)", text)
               : text;
}

// Whether the lanes are a whole vector of positions, shifted and scaled.
static bool is_linear(const ir_inst *value, int depth) {
    if (!value->lanes || value->op == IR_LANE_NUMBERS)
        return true;
    if (value->op == IR_CONVERT)
        return value->args[0]->op == IR_LANE_NUMBERS;
    bool is_scaled = value->op == IR_MUL && !(value->args[0]->lanes && value->args[1]->lanes);
    bool is =
        depth && (is_scaled || value->op == IR_ADD || value->op == IR_SUB || value->op == IR_BIND);
    for (int i = 0; is && i < value->arg_count; i++)
        is = is_linear(value->args[i], depth - 1);
    return is;
}

// The address of the first lane and the spacing, if that is even but only the launch knows it.
static const char *stride_of(ps_emitter *self, const ir_inst *access, const char *memory) {
    enum { DEPTH = 8 };
    const ir_inst *offsets = access->args[0];
    if (access->memory->space != IR_FIELD || !offsets->lanes || !is_linear(offsets, DEPTH))
        return NULL;
    const char *each = ps_operand(self, offsets);
    return ps_format(self->arena, "%s + (%s).s0, (long)((%s).s1 - (%s).s0)", memory, each, each,
                     each);
}

const char *ps_load_expression(ps_emitter *self, const ir_inst *load) {
    if (!load->lanes)
        return element_at(self, load);
    if (!load->args[0]->lanes)
        return load_vector(self, load, private_vector(self, load));
    const char *stride = stride_of(self, load, ps_use_memory(self, load->memory));
    if (stride)
        return ps_format(self->arena, "PS_LOAD_SPACED(%s, %s)", ps_scalar_name(load->type), stride);
    return ps_format(self->arena, "PS_GATHER(%s, %s, %s)", ps_scalar_name(load->type),
                     ps_use_memory(self, load->memory), lane_offsets(self, load, load->args[0]));
}

// Then its run breaks about once in a launch, and what builds soonest is best.
static bool ends_only_row(const ps_emitter *self, const ir_inst *access) {
    return self->unit->key->rank == 1 && !ps_is_masked(access) && !ps_is_in_kernel_loop(access);
}

static const char *mask_type_of(const ir_inst *access) {
    static const char *const masks[] = {[1] = "char", [2] = "short", [4] = "int", [8] = "long"};
    return masks[ps_scalar_bytes(access->memory->type)];
}

// The function that makes an access whose run is broken.
static const char *broken_run_function(ps_emitter *self, const ir_inst *access,
                                       const ir_inst *offsets) {
    bool loads = access->op == IR_LOAD;
    const char *space = ps_address_space(access->memory), *index = ps_scalar_name(offsets->type);
    const char *type = ps_scalar_name(access->memory->type);
    ps_instantiate(self, "PS_DEFINE_BROKEN_%s(%s, %s, %s, %s)", loads ? "LOAD" : "STORE", space + 2,
                   type, mask_type_of(access), index);
    return ps_format(self->arena, "ps_%s_%s_%s_%s", loads ? "load" : "store", space + 2, type,
                     index);
}

const char *ps_load_by_lane(ps_emitter *self, const ir_inst *load, const char *memory,
                            const ir_inst *offsets) {
    if (ends_only_row(self, load))
        return ps_format(self->arena, "PS_LOAD_BY_LANE(%s, %s, %s, %s, %s)",
                         ps_scalar_name(load->type), ps_name_of(self, load), memory,
                         ps_scalar_name(offsets->type), lane_offsets(self, load, offsets));
    return ps_format(self->arena, "%s = %s(%s, %s, %s)", ps_name_of(self, load),
                     broken_run_function(self, load, offsets), memory,
                     lane_offsets(self, load, offsets),
                     ps_run_spacing(load) == 1 ? "true" : "false");
}

const char *ps_scatter(ps_emitter *self, const ir_inst *store, const char *memory,
                       const ir_inst *offsets) {
    const char *values = ps_vector(self, store->args[1], store->lanes);
    const char *at = lane_offsets(self, store, offsets);
    if (ps_run_spacing(store) == 1 && !ends_only_row(self, store))
        return ps_format(self->arena, "%s(%s, %s, %s, %s)",
                         broken_run_function(self, store, offsets), memory, at, values,
                         ps_mask(self));
    return ps_format(self->arena, "PS_SCATTER(%s, %s, %s, %s, %s, %s)",
                     ps_scalar_name(store->memory->type), values, ps_mask(self), memory,
                     ps_scalar_name(offsets->type), at);
}

const char *ps_store_vector(ps_emitter *self, const ir_inst *store, const char *value,
                            const char *address) {
    const char *type = ps_scalar_name(store->memory->type);
    if (store->detail.kind == IR_MAY_BYPASS)
        return ps_format(self->arena, "PS_STREAM(%s, %s, %s, %s)", type, value, address,
                         ps_use_param(self, PS_LAUNCH_BYPASSES_CACHE));
    return ps_format(self->arena, "PS_STORE(%s, %s, %s, %s)", ps_address_space(store->memory), type,
                     value, address);
}

const char *ps_test_of_run(ps_emitter *self, const ir_inst *access) {
    const char *holds = ps_operand(self, access->args[access->arg_count - 1]);
    if (access->op == IR_STORE && ps_is_masked(access))
        holds = ps_format(self->arena, "%s && ps_all(%s)", holds, ps_mask(self));
    return ps_format(self->arena, "if (__builtin_expect(%s, 1))", holds);
}

// Outside a loop, the next steps will read on from a run. Once serves for its neighbours too.
// Vectors of bytes go through memory too slowly to need it.
static bool should_read_ahead(const ps_emitter *self, const ir_inst *load) {
    enum { NEARBY = 200 };
    if (load->memory->space != IR_FIELD || ps_run_spacing(load) != 1 ||
        ps_is_in_kernel_loop(load) || ps_scalar_bytes(load->type) == 1)
        return false;
    const ir_inst *earlier = self->unit->strategy.pairs_vectors ? NULL : load->previous;
    for (int i = 0; earlier && i < NEARBY; i++, earlier = earlier->previous)
        if (earlier->op == IR_LOAD && earlier->memory == load->memory && ps_run_spacing(earlier) &&
            ps_without_constant(earlier->args[1]) == ps_without_constant(load->args[1]))
            return false;
    return true;
}

static const char *load_run(ps_emitter *self, const ir_inst *load, const char *memory,
                            const char *first) {
    const char *type = ps_scalar_name(load->type);
    if (ps_run_spacing(load) == IR_HALF_SPACING)
        return ps_format(self->arena, "PS_LOAD_HALVED(%s, %s, %s, %s)",
                         ps_address_space(load->memory), type, memory, first);
    const char *address = ps_format(self->arena, "%s + %s", memory, first);
    return ps_run_spacing(load) == 1 ? load_vector(self, load, address)
                                     : ps_format(self->arena, "PS_LOAD_SPACED(%s, %s, %d)", type,
                                                 address, ps_run_spacing(load));
}

static void emit_run_load(ps_emitter *self, const ir_inst *load, const char *memory) {
    if (ps_is_never_run(load)) {
        ps_emit_line(self, "%s %s;", ps_cl_type_of(self, load), ps_name_of(self, load));
        ps_emit_line(self, "%s;", ps_load_by_lane(self, load, memory, load->args[0]));
        return;
    }
    const char *first = offset_text(self, load->args[1], false);
    const char *value = load_run(self, load, memory, first);
    if (should_read_ahead(self, load))
        ps_emit_line(self, "PS_READ_AHEAD(%s, %s);", memory, first);
    if (ps_is_certain_run(load)) {
        ps_emit_definition(self, load, value);
        return;
    }
    ps_emit_line(self, "%s %s;", ps_cl_type_of(self, load), ps_name_of(self, load));
    ps_emit_line(self, "%s %s = %s;", ps_test_of_run(self, load), ps_name_of(self, load), value);
    ps_emit_line(self, "else %s;", ps_load_by_lane(self, load, memory, load->args[0]));
}

static void emit_run_store(ps_emitter *self, const ir_inst *store, const char *memory) {
    const char *value = ps_vector(self, store->args[1], store->lanes);
    const char *address =
        ps_format(self->arena, "%s + %s", memory, offset_text(self, store->args[2], false));
    const char *whole =
        ps_run_spacing(store) == 1
            ? ps_store_vector(self, store, value, address)
            : ps_format(self->arena, "PS_STORE_SPACED(%s, %s, %s, %d)",
                        ps_scalar_name(store->memory->type), value, address, ps_run_spacing(store));
    if (ps_is_certain_run(store)) {
        ps_emit_line(self, "%s;", whole);
        return;
    }
    ps_emit_line(self, "%s %s;", ps_test_of_run(self, store), whole);
    const char *masked =
        ps_run_spacing(store) == 1 && ps_is_masked(store)
            ? ps_format(self->arena, "PS_STORE_MASKED(%s, %s, %s, %s, %s, %s) ",
                        ps_scalar_name(store->memory->type), mask_type_of(store), value,
                        ps_mask(self), address, ps_operand(self, store->args[store->arg_count - 1]))
            : "";
    ps_emit_line(self, "else %s%s;", masked, ps_scatter(self, store, memory, store->args[0]));
}

static void emit_private_store(ps_emitter *self, const ir_inst *store) {
    const char *address = private_vector(self, store);
    const char *value = ps_vector(self, store->args[1], store->lanes);
    if (ps_is_masked(store))
        value = ps_blend(self, store->memory->type, ps_mask(self), value,
                         load_vector(self, store, address));
    ps_emit_line(self, "%s;", ps_store_vector(self, store, value, address));
}

static void emit_scattered_store(ps_emitter *self, const ir_inst *store, const char *memory) {
    const char *stride = ps_is_masked(store) ? NULL : stride_of(self, store, memory);
    if (stride)
        ps_emit_line(self, "PS_STORE_SPACED(%s, %s, %s);", ps_scalar_name(store->memory->type),
                     ps_vector(self, store->args[1], store->lanes), stride);
    else
        ps_emit_line(self, "%s;", ps_scatter(self, store, memory, store->args[0]));
}

static void emit_store(ps_emitter *self, const ir_inst *store, const char *memory) {
    if (!store->lanes)
        ps_emit_line(self, "%s = %s;", element_at(self, store), ps_value(self, store->args[1]));
    else if (ps_run_spacing(store) && !ps_is_never_run(store))
        emit_run_store(self, store, memory);
    else if (store->memory->space == IR_PRIVATE && !store->args[0]->lanes)
        emit_private_store(self, store);
    else
        emit_scattered_store(self, store, memory);
}

static long long array_length(const ir_memory *array, int lanes) {
    return ir_memory_span(array, 0) * (lanes ? lanes : 1);
}

static const char *array_declaration(ps_emitter *self, const ir_memory *array, int lanes) {
    return ps_format(self->arena, "%s %s[%lld]%s;", ps_scalar_name(array->type),
                     ps_memory_name(self, array), array_length(array, lanes),
                     lanes ? " __attribute__((aligned(64)))" : "");
}

// All copies of a body use one declaration of its array. PoCL would give each its own memory, even
// in scopes of their own, and its threads' stacks have room for only a few.
static void emit_array(ps_emitter *self, const ir_inst *inst) {
    const ir_memory *array = inst->memory;
    const ps_strategy *strategy = &self->unit->strategy;
    if (inst->detail.kind == IR_NOT_ZEROED) {
        ps_emit_line(self, "%s", array_declaration(self, array, inst->lanes));
        return;
    }
    if (!self->is_memory_declared[array->id])
        ps_text_printf(&self->declarations, "    %s\n",
                       array_declaration(self, array, strategy->is_simd ? strategy->width : 0));
    self->is_memory_declared[array->id] = true;
    if (inst->detail.kind != IR_WRITTEN_FIRST)
        ps_emit_line(self, "for (int i_ = 0; i_ < %lld; i_++) %s[i_] = 0;",
                     array_length(array, inst->lanes), ps_memory_name(self, array));
}

static void emit_place(ps_emitter *self, const ir_inst *place) {
    const char *address =
        ps_format(self->arena, "(scratch + %s)", ps_operand(self, place->args[0]));
    self->is_memory_declared[place->memory->id] = true;
    ps_emit_line(self, "%s", pointer_declaration(self, place->memory, true, address));
}

void ps_emit_access(ps_emitter *self, const ir_inst *inst) {
    ps_access_group *group = ps_note_of(self, inst)->group;
    bool loads = inst->op == IR_LOAD;
    if (inst->op == IR_PLACE)
        emit_place(self, inst);
    else if (inst->op == IR_ARRAY)
        emit_array(self, inst);
    else if (group && inst->lanes)
        (loads ? ps_emit_shuffled_load : ps_emit_shuffled_store)(self, inst, group);
    else if (group && loads)
        emit_wide_load(self, inst, group);
    else if (group)
        emit_wide_store(self, group);
    else if (!loads)
        emit_store(self, inst, ps_use_memory(self, inst->memory));
    else if (ps_run_spacing(inst))
        emit_run_load(self, inst, ps_use_memory(self, inst->memory));
    else
        ps_emit_definition(self, inst, ps_load_expression(self, inst));
}
