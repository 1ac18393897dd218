// Puts a variant together: the prelude, the kernel's functions, then the frame that calls them.
#include <string.h>

#include "base/worker.h"
#include "compiler/schedule/generator.h"

static const char *result_of(const ps_generator *self, const char *type) {
    return self->kernel->combine ? type : NULL;
}

static void emit_single(ps_generator *self, const ir_function *element) {
    const char *head = "ps_single(PS_PARAMS, const ps_index *at)";
    ps_emit_function(self, element,
                     (ps_function_form){.head = head, .result_type = result_of(self, "ps_acc")});
}

static void emit_lanes(ps_generator *self, const ir_function *element) {
    const ps_strategy *strategy = &self->strategy;
    int axis = ps_inner_axis(self->key);
    if (strategy->is_simd) {
        bool are_lanes_folded =
            strategy->kind == PS_TEMPLATE_FOLD_SERIAL || strategy->kind == PS_TEMPLATE_FOLD_NARROW;
        if (are_lanes_folded && self->kernel->signature.form == PS_FORM_MAPPED_FOLD)
            element = ps_specialize(self, self->kernel->element, PS_RESULTS_OF_ACTIVE_LANES);
        element = ir_find_runs(self->arena, element, axis, strategy->width);
    } else {
        element = ir_tile(self->arena, element, (ir_tile_side){axis - 1, strategy->height, NULL},
                          (ir_tile_side){axis, strategy->width, NULL});
    }
    ps_emit_function(
        self, element,
        (ps_function_form){.head = "ps_lanes(PS_PARAMS, const ps_index *at, int active)",
                           .result_type = result_of(self, "ps_pack"),
                           .is_simd = strategy->is_simd,
                           .is_tile = !strategy->is_simd});
}

static void emit_as_it_is(ps_generator *self, const ir_function *function, ps_function_form form) {
    ps_emit_function(self, ps_specialize(self, function, PS_RESULTS_AS_THEY_ARE), form);
}

static bool samples(const ps_generator *self) {
    return self->kernel->compare != NULL;
}

static void emit_finish(ps_generator *self) {
    const ir_function *finish = ps_specialize(self, self->kernel->finish, PS_RESULTS_AS_THEY_ARE);
    ps_function_form form = {.head = "ps_finish(PS_PARAMS, const ps_index *at, ps_acc tuple0)"};
    if (self->kernel->finishes_by_pushing) {
        form.head = "ps_finish(PS_PARAMS, const ps_index *at, ps_acc tuple0, ps_acc tuple1)";
        form.result_type = "ps_acc";
    }
    ps_emit_function(self, finish, form);
    bool stores_lanes =
        self->strategy.kind == PS_TEMPLATE_SCAN || self->strategy.kind == PS_TEMPLATE_FOLD_BLOCKS;
    if (!self->strategy.is_simd || !stores_lanes || self->kernel->finishes_by_pushing)
        return;
    form.head = "ps_finish_lanes(PS_PARAMS, const ps_index *at, ps_pack tuple0, int active)";
    form.is_simd = true;
    ps_emit_function(
        self, ir_find_runs(self->arena, finish, ps_inner_axis(self->key), self->strategy.width),
        form);
}

static void emit_fold_functions(ps_generator *self) {
    const ir_kernel *kernel = self->kernel;
    emit_as_it_is(self, kernel->combine,
                  (ps_function_form){.head = "ps_combine(PS_PARAMS, ps_acc tuple0, ps_acc tuple1)",
                                     .result_type = "ps_acc"});
    if (self->strategy.is_simd)
        emit_as_it_is(self, kernel->combine,
                      (ps_function_form){.head = "ps_combine_packs(PS_PARAMS, ps_pack tuple0, "
                                                 "ps_pack tuple1, int active)",
                                         .result_type = "ps_pack",
                                         .is_simd = true});
    ps_emit_function(self, ps_specialize(self, kernel->seed, PS_RESULTS_IF_INITIAL),
                     (ps_function_form){.head = "ps_seed(PS_PARAMS)", .result_type = "ps_acc"});
    emit_finish(self);
    if (samples(self))
        emit_as_it_is(self, kernel->compare,
                      (ps_function_form){.head =
                                             "ps_compare(PS_PARAMS, ps_acc tuple0, ps_acc tuple1, "
                                             "ps_acc tuple2, ps_acc tuple3, ps_acc tuple4)"});
}

static void emit_bin_functions(ps_generator *self) {
    ps_emit_function(self, ps_build_bin_function(self, false),
                     (ps_function_form){.head = "ps_clear_bin(PS_PARAMS, const ps_index *at)"});
    ps_emit_function(self, ps_build_bin_function(self, true),
                     (ps_function_form){.head = "ps_flush_bin(PS_PARAMS, const ps_index *at)"});
}

// Returns the element, specialised.
static const ir_function *lay_out(ps_generator *self, bool wants_bins) {
    ps_allot_bins(self, wants_bins);
    const ir_function *element = ps_specialize(self, self->kernel->element, PS_RESULTS_AS_THEY_ARE);
    self->strategy = ps_choose_strategy(self, element);
    self->strategy.has_large_bins = wants_bins && self->key->flags & PS_KEY_LARGE_BINS;
    // Any other frame has far too many work-groups to give each its own.
    if (self->strategy.has_large_bins && self->strategy.kind != PS_TEMPLATE_MAP_CPU)
        return lay_out(self, false);
    return element;
}

static void emit_functions(ps_generator *self) {
    const ir_function *element = lay_out(self, true);
    if (!self->strategy.is_simd || samples(self))
        emit_single(self, element);
    if (self->strategy.kind == PS_TEMPLATE_MAP_GPU)
        ps_emit_map_tile(self, element);
    else if (self->strategy.width > 1)
        emit_lanes(self, element);
    if (self->strategy.kind == PS_TEMPLATE_MAP_CPU)
        ps_emit_vector_block(self, element);
    if (self->kernel->combine)
        emit_fold_functions(self);
    if (self->strategy.has_bins)
        emit_bin_functions(self);
}

enum { MAX_FRAME_ENTRIES = 3 };

typedef struct {
    const char *source, *entries[MAX_FRAME_ENTRIES];
} frame_text;

static frame_text find_frame(const ps_strategy *strategy) {
    static const frame_text frames[] = {
        [PS_TEMPLATE_MAP_PLAIN] = {ps_cl_map_plain, {"ps_map"}},
        [PS_TEMPLATE_MAP_CPU] = {ps_cl_map_cpu, {"ps_map"}},
        [PS_TEMPLATE_MAP_GPU] = {ps_cl_map_gpu, {"ps_map"}},
        [PS_TEMPLATE_FOLD_SERIAL] = {ps_cl_fold_serial, {"ps_fold_elements", "ps_fold_partials"}},
        [PS_TEMPLATE_FOLD_BLOCKS] = {ps_cl_fold_blocks, {"ps_fold_elements", "ps_fold_partials"}},
        [PS_TEMPLATE_FOLD_NARROW] = {ps_cl_fold_narrow, {"ps_fold_elements", "ps_fold_partials"}},
        [PS_TEMPLATE_FOLD_TEAM] = {ps_cl_fold_team, {"ps_fold"}},
        [PS_TEMPLATE_FOLD_COLUMNS] = {ps_cl_fold_columns, {"ps_fold"}},
        [PS_TEMPLATE_SCAN] = {ps_cl_scan,
                              {"ps_scan_totals", "ps_scan_partials", "ps_scan_elements"}},
        [PS_TEMPLATE_SCAN_TILES] = {ps_cl_scan_tiles,
                                    {"ps_scan_totals", "ps_scan_partials", "ps_scan_elements"}}};
    return strategy->is_one_pass ? (frame_text){ps_cl_scan_tiles, {"ps_scan"}}
                                 : frames[strategy->kind];
}

static void add_frame(const ps_generator *self, ps_variant *variant, ps_text *text) {
    frame_text frame = find_frame(&self->strategy);
    const char **names = PS_NEW_ARRAY(&variant->arena, const char *, MAX_FRAME_ENTRIES + 1);
    for (int i = 0; i < MAX_FRAME_ENTRIES && frame.entries[i]; i++)
        names[variant->entry_count++] = frame.entries[i];
    if (self->kernel->combine)
        ps_text_printf(text, "%s\n", ps_cl_fold_common);
    if (self->kernel->combine && self->strategy.is_simd)
        ps_text_printf(text, "%s\n", ps_cl_fold_lanes);
    if (self->strategy.kind == PS_TEMPLATE_SCAN_TILES)
        ps_text_printf(text, "%s\n", ps_cl_scan_tree);
    ps_text_add(text, frame.source);
    if (self->key->job != PS_JOB_SCAN && frame.entries[PS_ENTRY_PARTIALS])
        ps_text_printf(text, "\n%s", ps_cl_fold_partials);
    if (samples(self)) {
        ps_text_printf(text, "\n%s", ps_cl_fold_sample);
        names[variant->entry_count++] = "ps_sample";
    }
    variant->entry_names = names;
}

// Not -cl-fast-relaxed-math: it lets the driver assume that no float is NaN, and so drop the very
// tests that keep a subscript in range.
static const char *build_options(const ps_generator *self, ps_arena *arena) {
    ps_target target = self->key->target;
    const char *floats = target.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "";
    if (self->kernel->fast_math)
        floats = " -cl-mad-enable -cl-no-signed-zeros -cl-denorms-are-zero";
    bool has_barriers = self->kernel->signature.group_size > 1 || self->kernel->shared_bytes;
    bool is_at_risk = target.quirks & PS_QUIRK_BARRIERS && has_barriers;
    return ps_format(arena, "-cl-std=CL1.2%s%s", floats, is_at_risk ? " -cl-opt-disable" : "");
}

static void generate(ps_arena *arena, const ir_kernel *kernel, const ps_key *key,
                     ps_variant *variant) {
    int param_count = kernel->signature.param_count;
    ps_generator self = {.arena = arena,
                         .kernel = kernel,
                         .key = key,
                         .index_type = key->is_wide ? PS_I64 : PS_I32,
                         .functions = {.arena = arena},
                         .is_param_used = PS_NEW_ARRAY(arena, bool, param_count),
                         .is_param_written = PS_NEW_ARRAY(arena, bool, param_count)};
    emit_functions(&self);
    ps_text text = {.arena = arena};
    ps_text_printf(&text, "// The kernel %s, as translated by pystream.\n\n",
                   kernel->signature.name);
    ps_emit_prelude(&self, variant, &text);
    ps_text_add(&text, ps_text_string(&self.functions));
    add_frame(&self, variant, &text);
    variant->source = ps_copy_string(&variant->arena, text.data, text.length);
    variant->options = build_options(&self, &variant->arena);
    variant->strategy = self.strategy;
    variant->bin_bytes = self.bin_bytes;
}

typedef struct {
    const ir_kernel *kernel;
    const ps_key *key;
    ps_variant *variant;
    ps_arena scratch;
    bool has_succeeded;
} generation;

static void generate_or_escape(ps_worker *worker, void *argument) {
    (void)worker;
    generation *job = argument;
    jmp_buf escape;
    job->scratch.escape = job->variant->arena.escape = &escape;
    if (setjmp(escape) == 0) {
        generate(&job->scratch, job->kernel, job->key, job->variant);
        job->has_succeeded = true;
    }
    job->scratch.escape = job->variant->arena.escape = NULL;
    ps_arena_release(&job->scratch);
}

bool ps_generate(const ir_kernel *kernel, const ps_key *key, ps_variant *variant) {
    generation job = {.kernel = kernel, .key = key, .variant = variant};
    *variant = (ps_variant){0};
    if (ps_run_worker(generate_or_escape, &job) && job.has_succeeded)
        return true;
    ps_arena_release(&variant->arena);
    return false;
}
