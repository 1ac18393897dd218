// Joins the template of a scan by tiles, which is text, to the functions that it calls. Their
// arguments end in an underscore, as no generated name does.
#include "compiler/emit/emitter.h"

// The .cl files, embedded at build time.
extern const char ps_cl_scan_common[], ps_cl_scan_tree[], ps_cl_scan_tiles[];

static const char *use_count(ps_emitter *self, int axis) {
    return ps_use_slot(
        self, (ps_slot){.kind = PS_SLOT_COUNT, .axis = axis, .type = self->unit->index_type});
}

const char *ps_scan_template(ps_emitter *self, const char **entry_names, int *entry_count) {
    static const char *const passes[] = {"ps_scan_totals", "ps_scan_partials", "ps_scan_elements"};
    bool is_one_pass = self->unit->strategy.is_one_pass;
    *entry_count = is_one_pass ? 1 : PS_COUNT_OF(passes);
    for (int i = 0; i < *entry_count; i++)
        entry_names[i] = is_one_pass ? "ps_scan" : passes[i];
    const char *text = ps_format(self->arena, "\n%s\n%s\n%s", ps_cl_scan_common, ps_cl_scan_tree,
                                 ps_cl_scan_tiles);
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
    const struct {
        const char *name;
        int value;
    } settings[] = {{"RANK", key->rank},
                    {"KEPT_RANK", key->kept_rank},
                    {"INNER_AXIS", ps_inner_axis(key)},
                    {"ACROSS", ps_goes_across(key)},
                    {"PUSHES", self->kernel->finishes_by_pushing},
                    {"SPILLS", variant->spills},
                    {"RADIX", strategy->radix},
                    {"ONE_PASS", strategy->is_one_pass},
                    {"SHORT_BODY", strategy->has_short_body},
                    {"LOADS", strategy->loads},
                    {"CHUNK", strategy->chunk},
                    {"GROUP_SIZE", strategy->group_size},
                    {"WARP", PS_WARP}};
    for (int i = 0; i < PS_COUNT_OF(settings); i++)
        ps_text_printf(text, "#define PS_%s %d\n", settings[i].name, settings[i].value);
    if (strategy->radix == PS_WARP)
        ps_text_add(text, "#define PS_SHUFFLE_DOWN ps_shuffle_down\n");
}

// The order is that of ps_scheduled's offsets, and the tree moves whole words.
static void emit_accumulator_struct(const ps_emitter *self, ps_text *text) {
    ps_text_add(text, "\ntypedef struct {\n");
    for (int bytes = 8; bytes; bytes /= 2)
        for (int i = 0; i < self->kernel->accumulator_count; i++) {
            ps_scalar type = ir_stored_type(self->kernel->accumulators[i].type);
            if (ps_scalar_bytes(type) == bytes)
                ps_text_printf(text, "    %s r%d;\n", ps_scalar_name(type), i);
        }
    ps_text_add(text, "} __attribute__((aligned(4))) ps_acc;\n");
}

void ps_emit_scan_settings(ps_emitter *self, const ps_variant *variant, ps_text *text) {
    ps_text_printf(text, "\ntypedef %s ps_index;\n\n", ps_scalar_name(self->unit->index_type));
    emit_numbers(self, variant, text);
    ps_text_add(text, "#define PS_COUNTS {");
    for (int axis = 0; axis < self->unit->key->rank; axis++)
        ps_text_printf(text, "%s%s", axis ? ", " : "", use_count(self, axis));
    ps_text_printf(text, "}\n#define PS_BUFFERS %s\n", ps_buffer_list(self, true, " "));
    ps_text_add(text, "#define PS_PARAMS PS_BUFFERS const ps_args args\n");
    ps_text_printf(text, "#define PS_PASS %sargs\n", ps_buffer_list(self, false, " "));
    emit_accumulator_struct(self, text);
}

void ps_emit_scan_function(const ps_emitter *self, const ps_routine *routine, const char *body,
                           ps_text *text) {
    bool finishes = routine->body == PS_BODY_FINISH;
    bool has_result = !finishes || self->kernel->finishes_by_pushing;
    int operands = routine->body == PS_BODY_COMBINE ? 2 : finishes ? 1 + has_result : 0;
    ps_text_printf(text, "\nPS_INLINE %s %s(PS_PARAMS", has_result ? "ps_acc" : "void",
                   routine->name);
    if (finishes || routine->body == PS_BODY_ELEMENT)
        ps_text_add(text, ", const ps_index *at_");
    for (int i = 0; i < operands; i++)
        ps_text_printf(text, ", ps_acc tuple%d_", i);
    ps_text_printf(
        text, has_result ? ") {\n    ps_acc result_;\n%s    return result_;\n}\n" : ") {\n%s}\n",
        body);
}
