// Everything that comes before the generated functions: the arguments, the accumulator's type, the
// settings that the frames read, and the helpers that turned out to be needed.
#include <string.h>

#include "compiler/schedule/generator.h"

enum { POINTER_BYTES = 8 };

static void use_dial(ps_generator *self, ps_launch_param param) {
    ps_use_slot(
        self,
        (ps_slot){.kind = PS_SLOT_LAUNCH_PARAM, .index = (int)param, .type = self->index_type});
}

static void use_frame_slots(ps_generator *self, ps_text *text) {
    static const struct {
        ps_launch_param first, last;
    } params[] = {[PS_TEMPLATE_MAP_PLAIN] = {PS_LAUNCH_TASKS, PS_LAUNCH_TASKS},
                  [PS_TEMPLATE_MAP_CPU] = {PS_LAUNCH_TASKS, PS_LAUNCH_BATCH},
                  [PS_TEMPLATE_MAP_GPU] = {PS_LAUNCH_TASKS, PS_LAUNCH_PITCH},
                  [PS_TEMPLATE_FOLD_SERIAL] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_FOLD_BLOCKS] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_FOLD_NARROW] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_FOLD_TEAM] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_FOLD_COLUMNS] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_SCAN] = {PS_LAUNCH_TASKS, PS_LAUNCH_HAS_INITIAL},
                  [PS_TEMPLATE_SCAN_TILES] = {PS_LAUNCH_TASKS, PS_LAUNCH_FINISHES}};
    for (ps_launch_param param = params[self->strategy.kind].first;
         param <= params[self->strategy.kind].last; param++)
        use_dial(self, param);
    if (self->strategy.has_bins)
        use_dial(self, PS_LAUNCH_BINS);
    if (self->strategy.has_large_bins)
        use_dial(self, PS_LAUNCH_BIN_SCALE);
    if (self->strategy.kind == PS_TEMPLATE_MAP_CPU || self->strategy.is_simd)
        use_dial(self, PS_LAUNCH_BYPASSES_CACHE);
    if (self->can_fault)
        use_dial(self, PS_LAUNCH_TICKET);
    ps_text_add(text, "#define PS_COUNTS {");
    for (int axis = 0; axis < self->key->rank; axis++) {
        ps_slot count = {.kind = PS_SLOT_COUNT, .axis = axis, .type = self->index_type};
        ps_text_printf(text, "%sargs.%s", axis ? ", " : "", ps_use_slot(self, count));
    }
    ps_text_add(text, "}\n");
}

static int rounded_up(int bytes, int multiple) {
    return (bytes + multiple - 1) / multiple * multiple;
}

// The largest members come first, so no compiler has a reason to pad.
static void emit_argument_struct(ps_generator *self, ps_variant *variant, ps_text *text) {
    ps_slot *slots = PS_NEW_ARRAY(&variant->arena, ps_slot, self->slots.count);
    int offset = 0, largest = 4;
    ps_text_add(text, "typedef struct {\n");
    for (int bytes = 8; bytes; bytes /= 2)
        for (int i = 0; i < self->slots.count; i++) {
            ps_slot slot = self->slots.items[i];
            if (ps_scalar_bytes(slot.type) != bytes)
                continue;
            ps_text_printf(text, "    %s %s;\n", ps_scalar_name(slot.type), slot.name);
            slot.offset = offset;
            slot.name = NULL;
            slots[variant->slot_count++] = slot;
            offset += bytes;
            largest = bytes > largest ? bytes : largest;
        }
    ps_text_add(text, "} ps_args;\n\n");
    variant->slots = slots;
    variant->struct_bytes = rounded_up(offset, largest);
}

static void emit_accumulator_struct(ps_generator *self, ps_variant *variant, ps_text *text,
                                    int lanes) {
    const ir_kernel *kernel = self->kernel;
    int total = 0, largest = 4;
    ps_text_add(text, "typedef struct {\n");
    for (int bytes = 8; bytes; bytes /= 2)
        for (int i = 0; i < kernel->accumulator_count; i++) {
            ps_scalar type = kernel->accumulators[i].type;
            if (ps_scalar_bytes(type) != bytes)
                continue;
            ps_text_printf(text, "    %s %s;\n",
                           ps_cl_type(self->arena, lanes == 1 ? ir_stored_type(type) : type, lanes),
                           ps_cl_accumulator(self, i));
            total += bytes;
            largest = bytes > largest ? bytes : largest;
        }
    if (lanes > 1) {
        ps_text_add(text, "} ps_pack;\n\n");
        return;
    }
    // Shuffles move whole words.
    variant->accumulator_bytes = rounded_up(total, largest);
    ps_text_printf(text, "} __attribute__((aligned(%d))) ps_acc;\n\n", largest);
}

// The sign turns a bool's 1 into a lane's -1, and back.
static void list_members(ps_generator *self, ps_text *text) {
    ps_text_add(text, "#define PS_MEMBERS(f)");
    for (int i = 0; i < self->kernel->accumulator_count; i++) {
        ps_scalar type = self->kernel->accumulators[i].type;
        ps_text_printf(text, " \\\n    f(%s, %c, %s)",
                       ps_scalar_name(type == PS_BOOL ? PS_I32 : type), type == PS_BOOL ? '-' : '+',
                       ps_cl_accumulator(self, i));
    }
    ps_text_add(text, "\n\n");
}

static void emit_accumulators(ps_generator *self, ps_variant *variant, ps_text *text) {
    emit_accumulator_struct(self, variant, text, 1);
    if (self->strategy.is_simd) {
        emit_accumulator_struct(self, variant, text, self->strategy.width);
        list_members(self, text);
    } else {
        ps_text_add(text, "typedef struct {\n    ps_acc lane[PS_LANES];\n} ps_pack;\n\n");
    }
}

// No pointer says restrict. With it, where a branch loads from either a read-only buffer or one
// that the kernel has just written, NVIDIA's compiler reads both through a cache that misses the
// write.
static void emit_parameters(ps_generator *self, ps_variant *variant, ps_text *text) {
    const ps_kernel_signature *signature = &self->kernel->signature;
    int *used = PS_NEW_ARRAY(&variant->arena, int, signature->param_count);
    ps_text declared = {.arena = self->arena}, passed = {.arena = self->arena};
    for (int i = 0; i < signature->param_count; i++) {
        if (!self->is_param_used[i])
            continue;
        const char *name = ps_cl_name(self->arena, 'b', i, signature->params[i].name);
        ps_text_printf(&declared, " \\\n    __global %suchar *%s,",
                       self->is_param_written[i] ? "" : "const ", name);
        ps_text_printf(&passed, "%s, ", name);
        used[variant->buffer_count++] = i;
    }
    if (self->can_fault) {
        ps_text_add(&declared, " \\\n    __global ps_fault_record *faults,");
        ps_text_add(&passed, "faults, ");
    }
    if (self->kernel->combine) {
        ps_text_add(&declared, " \\\n    __global ps_acc *partials,");
        ps_text_add(&passed, "partials, ");
    }
    if (self->strategy.has_large_bins) {
        ps_text_add(&declared, " \\\n    __global uchar *large_bins,");
        ps_text_add(&passed, "large_bins, ");
    }
    variant->buffer_params = used;
    variant->can_fault = self->can_fault;
    // Two more for the fault record and the partial results.
    variant->spills = (variant->buffer_count + 2) * POINTER_BYTES + variant->struct_bytes >
                      self->key->target.argument_bytes;
    ps_text_printf(text, "#define PS_BUFFERS%s\n", ps_text_string(&declared));
    ps_text_printf(text, "#define PS_BUFFER_NAMES %s\n", ps_text_string(&passed));
}

static void emit_table(const ps_generator *self, ps_text *text, const ir_memory *table) {
    ps_text_printf(text, "__constant %s %s[] = {", ps_scalar_name(table->type),
                   ps_cl_memory(self, table));
    for (int64_t i = 0; i < ir_memory_span(table, 0); i++)
        ps_text_printf(text, "%s%s,", i % 8 ? " " : "\n    ",
                       ps_cl_literal(self->arena, table->type, table->values[i]));
    ps_text_add(text, "\n};\n\n");
}

// The element of a fold does, where a map has been merged into it.
static bool stores(const ir_function *function) {
    IR_FOR_EACH (inst, function)
        if (inst->op == IR_STORE && inst->memory->space == IR_FIELD)
            return true;
    return false;
}

static void emit_settings(const ps_generator *self, ps_text *text) {
    const ps_strategy *strategy = &self->strategy;
    const ir_kernel *kernel = self->kernel;
    bool folds = kernel->combine != NULL, is_team = strategy->kind == PS_TEMPLATE_FOLD_TEAM;
    bool scans = self->key->job == PS_JOB_SCAN,
         has_tiles = strategy->kind == PS_TEMPLATE_SCAN_TILES;
    const struct {
        const char *name;
        int64_t value;
        bool applies;
    } settings[] = {
        {"RANK", self->key->rank, true},
        {"LANE_AXIS", ps_inner_axis(self->key), true},
        {"LANES", strategy->width, true},
        {"ROWS", strategy->height, true},
        {"SIMD", strategy->is_simd, true},
        {"PITCHED", strategy->is_pitched, strategy->kind == PS_TEMPLATE_MAP_GPU},
        {"SHORT_BODY", strategy->has_short_body, true},
        {"SHARED_WORDS", (kernel->shared_bytes + self->bin_bytes + 7) / 8, true},
        {"BINS", strategy->has_bins, !folds},
        {"LARGE_BINS", strategy->has_large_bins, strategy->has_bins || kernel->shared_bytes},
        {"GROUPS", kernel->signature.group_size > 0, strategy->kind == PS_TEMPLATE_MAP_PLAIN},
        {"SCANS", scans, folds},
        {"KEPT_RANK", self->key->kept_rank, folds},
        {"RUN", PS_SERIAL_RUN, strategy->kind == PS_TEMPLATE_FOLD_SERIAL},
        {"DEPTH", PS_SERIAL_DEPTH, strategy->kind == PS_TEMPLATE_FOLD_SERIAL},
        {"RADIX", has_tiles ? strategy->radix : PS_SCAN_RADIX, scans},
        {"ACROSS", ps_goes_across(self->key), folds},
        {"PUSHES", kernel->finishes_by_pushing, scans},
        {"BLOCK", strategy->block, strategy->block > 0},
        {"MOST_RESULTS", PS_ROOMY_AXIS - 1, strategy->kind == PS_TEMPLATE_FOLD_NARROW},
        {"MAY_REPEAT", !stores(kernel->element), strategy->kind == PS_TEMPLATE_FOLD_BLOCKS},
        {"ONE_PASS", strategy->is_one_pass, has_tiles},
        {"LOADS", strategy->loads, strategy->loads > 0},
        {"CHUNK", strategy->chunk, has_tiles},
        {"KEEPS_ORDER", kernel->signature.form == PS_FORM_ORDERED_FOLD, folds && !scans},
        {"GROUP_SIZE", strategy->group_size, is_team || strategy->loads},
        {"WARP", PS_WARP, is_team || has_tiles},
        {"PARTIAL_LANES", PS_PARTIAL_LANES, is_team},
        {"PTX", self->key->target.has_ptx && (is_team || has_tiles), folds}};
    for (int i = 0; i < PS_COUNT_OF(settings); i++)
        if (settings[i].applies)
            ps_text_printf(text, "#define PS_%s %lld\n", settings[i].name,
                           (long long)settings[i].value);
    ps_text_printf(text, "#define PS_INDEX %s\n", ps_scalar_name(self->index_type));
}

static void emit_library(const ps_generator *self, ps_text *text) {
    const struct {
        const char *source;
        bool is_needed;
    } files[] = {{ps_cl_common, true},
                 {ps_cl_lanes, self->strategy.is_simd},
                 {ps_cl_lanes_exponential, self->uses_exponential},
                 {ps_cl_lanes_trigonometry, self->uses_trigonometry},
                 {ps_cl_half, self->uses_half},
                 {ps_cl_faults, self->can_fault},
                 {ps_cl_atomics, self->uses_atomics}};
    for (int i = 0; i < PS_COUNT_OF(files); i++)
        if (files[i].is_needed) {
            ps_text_add(text, files[i].source);
            ps_text_add(text, "\n");
        }
    for (int i = 0; i < self->helpers.count; i++)
        ps_text_printf(text, "%s\n%s", self->helpers.items[i],
                       i == self->helpers.count - 1 ? "\n" : "");
    for (int i = 0; i < self->tables.count; i++)
        emit_table(self, text, self->tables.items[i]);
}

void ps_emit_prelude(ps_generator *self, ps_variant *variant, ps_text *text) {
    ps_text types = {.arena = self->arena};
    emit_settings(self, text);
    use_frame_slots(self, text);
    emit_argument_struct(self, variant, &types);
    if (self->kernel->combine)
        emit_accumulators(self, variant, &types);
    emit_parameters(self, variant, text);
    ps_text_printf(text, "#define PS_SPILLS %d\n\n", variant->spills);
    emit_library(self, text);
    ps_text_add(text, ps_text_string(&types));
}
