// Joins a scan's template, which is text, to the functions that it calls. Their arguments end in an
// underscore, as no generated name does.
#include "compiler/emit/emitter.h"

// The .cl files, embedded at build time.
extern const char ps_cl_scan_common[], ps_cl_scan_lanes[], ps_cl_scan[], ps_cl_scan_tree[],
    ps_cl_scan_tiles[];

static bool has_tiles(const ps_emitter *self) {
    return self->unit->strategy.kind == PS_TEMPLATE_SCAN_TILES;
}

static const char *use_count(ps_emitter *self, int axis) {
    return ps_use_slot(
        self, (ps_slot){.kind = PS_SLOT_COUNT, .axis = axis, .type = self->unit->index_type});
}

const char *ps_scan_template(ps_emitter *self, const char **entry_names, int *entry_count) {
    static const char *const passes[] = {"ps_scan_totals", "ps_scan_partials", "ps_scan_elements"};
    const ps_strategy *strategy = &self->unit->strategy;
    *entry_count = strategy->is_one_pass ? 1 : PS_COUNT_OF(passes);
    for (int i = 0; i < *entry_count; i++)
        entry_names[i] = strategy->is_one_pass ? "ps_scan" : passes[i];
    const char *text = ps_format(
        self->arena, "\n%s\n%s%s\n%s", ps_cl_scan_common, strategy->is_simd ? ps_cl_scan_lanes : "",
        has_tiles(self) ? ps_cl_scan_tree : "", has_tiles(self) ? ps_cl_scan_tiles : ps_cl_scan);
    for (ps_launch_param param = 0; param < PS_LAUNCH_PARAM_COUNT; param++)
        if (ps_mentions(text, ps_format(self->arena, "args.%s", ps_param_name(param))))
            ps_use_param(self, param);
    for (int axis = 0; axis < self->unit->key->rank; axis++)
        use_count(self, axis);
    return text;
}

static void emit_numbers(const ps_emitter *self, const ps_variant *variant, ps_text *text) {
    const ps_strategy *strategy = &self->unit->strategy;
    const ps_key *key = self->unit->key;
    bool tiles = has_tiles(self);
    const struct {
        const char *name;
        int value;
        bool applies;
    } settings[] = {{"RANK", key->rank, true},
                    {"KEPT_RANK", key->kept_rank, true},
                    {"INNER_AXIS", ps_inner_axis(key), true},
                    {"ACROSS", ps_goes_across(key), true},
                    {"PUSHES", self->kernel->finishes_by_pushing, true},
                    {"SPILLS", variant->spills, true},
                    {"RADIX", tiles ? strategy->radix : PS_SCAN_RADIX, true},
                    {"LANES", strategy->width, !tiles},
                    {"BLOCK", strategy->block, strategy->block > 0},
                    {"ONE_PASS", strategy->is_one_pass, tiles},
                    {"SHORT_BODY", strategy->has_short_body, tiles},
                    {"LOADS", strategy->loads, tiles},
                    {"CHUNK", strategy->chunk, tiles},
                    {"GROUP_SIZE", strategy->group_size, tiles},
                    {"WARP", PS_WARP, tiles}};
    for (int i = 0; i < PS_COUNT_OF(settings); i++)
        if (settings[i].applies)
            ps_text_printf(text, "#define PS_%s %d\n", settings[i].name, settings[i].value);
}

// The order is that of ps_scheduled's offsets.
static void emit_members(const ps_emitter *self, int lanes, ps_text *text) {
    ps_text_add(text, "\ntypedef struct {\n");
    for (int bytes = 8; bytes; bytes /= 2)
        for (int i = 0; i < self->kernel->accumulator_count; i++) {
            ps_scalar type = self->kernel->accumulators[i].type;
            if (ps_scalar_bytes(type) == bytes)
                ps_text_printf(text, "    %s r%d;\n",
                               ps_cl_type(self->arena, lanes ? type : ir_stored_type(type), lanes),
                               i);
        }
}

// The sign turns a bool's 1 into a lane's -1, and back.
static void emit_pack(const ps_emitter *self, ps_text *text) {
    emit_members(self, self->unit->strategy.width, text);
    ps_text_add(text, "} ps_pack;\n\n#define PS_MEMBERS(f)");
    for (int i = 0; i < self->kernel->accumulator_count; i++) {
        ps_scalar type = self->kernel->accumulators[i].type;
        ps_text_printf(text, " \\\n    f(%s, %c, r%d)",
                       ps_scalar_name(type == PS_BOOL ? PS_I32 : type), type == PS_BOOL ? '-' : '+',
                       i);
    }
    ps_text_add(text, "\n");
}

void ps_emit_scan_settings(ps_emitter *self, const ps_variant *variant, ps_text *text) {
    ps_text_printf(text, "\ntypedef %s ps_index;\n\n", ps_scalar_name(self->unit->index_type));
    emit_numbers(self, variant, text);
    if (self->unit->strategy.radix == PS_WARP)
        ps_text_add(text, "#define PS_SHUFFLE_DOWN ps_shuffle_down\n");
    ps_text_add(text, "#define PS_COUNTS {");
    for (int axis = 0; axis < self->unit->key->rank; axis++)
        ps_text_printf(text, "%s%s", axis ? ", " : "", use_count(self, axis));
    ps_text_printf(text, "}\n#define PS_BUFFERS %s\n", ps_buffer_list(self, true, " "));
    ps_text_printf(text,
                   "#define PS_PARAMS PS_BUFFERS const ps_args args\n#define PS_PASS %sargs\n",
                   ps_buffer_list(self, false, " "));
    emit_members(self, 0, text);
    // The tree moves whole words.
    ps_text_add(text, "} __attribute__((aligned(4))) ps_acc;\n");
    if (self->unit->strategy.is_simd)
        emit_pack(self, text);
}

void ps_emit_scan_function(const ps_emitter *self, const ps_routine *routine, const char *body,
                           ps_text *text) {
    const char *type = routine->is_simd ? "ps_pack" : "ps_acc";
    bool finishes = routine->kind == PS_ROUTINE_FINISH;
    bool has_result = !finishes || self->kernel->finishes_by_pushing;
    int operands = routine->kind == PS_ROUTINE_COMBINE ? 2 : finishes ? 1 + has_result : 0;
    ps_text_printf(text, "\nPS_INLINE %s %s(PS_PARAMS", has_result ? type : "void", routine->name);
    if (finishes || routine->kind == PS_ROUTINE_ELEMENT)
        ps_text_add(text, ", const ps_index *at_");
    for (int i = 0; i < operands; i++)
        ps_text_printf(text, ", %s tuple%d_", type, i);
    ps_text_add(text, routine->is_simd ? ", int active_) {\n" : ") {\n");
    if (has_result)
        ps_text_printf(text, "    %s result_;\n%s    return result_;\n}\n", type, body);
    else
        ps_text_printf(text, "%s}\n", body);
}
