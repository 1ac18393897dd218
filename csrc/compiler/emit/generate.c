// Puts a variant together: helpers, the struct of arguments, and the entry points.
#include "compiler/emit/generate.h"

#include <string.h>

#include "base/threads/worker.h"
#include "compiler/emit/emitter.h"
#include "compiler/ir/rewrite.h"

enum { MAX_ENTRIES = 4 };

// Not -cl-fast-relaxed-math: it lets the driver assume that no float is NaN, and so drop the very
// tests that keep a subscript in range.
static const char *build_options(const ps_emitter *self, ps_arena *arena) {
    const char *floats =
        self->target.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "";
    if (self->kernel->fast_math)
        floats = " -cl-mad-enable -cl-no-signed-zeros -cl-denorms-are-zero";
    bool has_barriers = self->kernel->signature.group_size > 1 || self->kernel->shared_bytes;
    bool is_at_risk = self->target.quirks & PS_QUIRK_BARRIERS && has_barriers;
    // Left to itself, the assembler saves registers for work-items that such a launch lacks.
    bool has_room = self->target.has_ptx && self->unit->key->sizes.has_few_instances;
    return ps_format(arena, "-cl-std=CL1.2%s%s%s", floats, is_at_risk ? " -cl-opt-disable" : "",
                     has_room ? " " PS_ALL_REGISTERS_OPTION : "");
}

static const char *description(const ir_kernel *kernel, const ps_key *key) {
    if (key->job == PS_JOB_SCAN)
        return "a scan";
    if (!kernel->combine)
        return "a map";
    return kernel->signature.form == PS_FORM_ORDERED_FOLD ? "an ordered fold" : "a fold";
}

// The arguments are known only once every function has been printed.
static const char *emit_code(ps_emitter *self, ps_variant *variant) {
    const ps_scheduled *unit = self->unit;
    const char **names = PS_NEW_ARRAY(&variant->arena, const char *, MAX_ENTRIES);
    const char **bodies = PS_NEW_ARRAY(self->arena, const char *, unit->routines.count);
    for (int i = 0; i < unit->routines.count; i++)
        bodies[i] = ps_emit_function(self, unit->routines.items[i].function);
    const char *scan = unit->strategy.kind == PS_TEMPLATE_SCAN_TILES
                           ? ps_scan_template(self, names, &variant->entry_count)
                           : "";
    ps_text text = {.arena = self->arena};
    ps_emit_tables(self, &text);
    ps_emit_argument_struct(self, variant, &text);
    ps_list_buffers(self, variant);
    if (*scan)
        ps_emit_scan_settings(self, variant, &text);
    for (int i = 0; i < unit->routines.count; i++) {
        const ps_routine *routine = &unit->routines.items[i];
        if (routine->is_called) {
            ps_emit_scan_function(self, routine, bodies[i], &text);
            continue;
        }
        names[variant->entry_count++] = routine->name;
        ps_emit_entry_head(self, variant, routine->name, &text);
        ps_text_printf(&text, "%s}\n", bodies[i]);
    }
    ps_text_add(&text, scan);
    variant->entry_names = names;
    return ps_text_string(&text);
}

static const ir_function *copy_into(ps_arena *arena, const ir_function *function) {
    return function ? ir_rewrite(&(ir_rewriter){0}, arena, function, false, ir_copy) : NULL;
}

static void generate(ps_arena *arena, const ir_kernel *kernel, const ps_key *key,
                     ps_variant *variant) {
    ps_emitter *self = PS_NEW(arena, ps_emitter);
    self->arena = arena;
    self->unit = ps_schedule_kernel(arena, kernel, key);
    self->kernel = kernel;
    self->target = key->target;
    ps_name_arguments(self);
    const char *code = emit_code(self, variant);
    ps_text text = {.arena = arena};
    ps_text_printf(&text, "// The kernel %s, as translated by pystream: %s.\n",
                   kernel->signature.name, description(kernel, key));
    // The translator has already fused the multiplications and additions that should be.
    ps_text_add(&text, "#pragma OPENCL FP_CONTRACT OFF\n");
    if (strstr(code, "double"))
        ps_text_add(&text,
                    "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n");
    ps_emit_library(self, code, &text);
    ps_text_add(&text, code);
    variant->source = ps_copy_string(&variant->arena, text.data, text.length);
    variant->options = build_options(self, &variant->arena);
    variant->strategy = self->unit->strategy;
    variant->offer = self->unit->offer;
    variant->offer.rounds = copy_into(&variant->arena, variant->offer.rounds);
    variant->offer.idle_clamps = copy_into(&variant->arena, variant->offer.idle_clamps);
    variant->accumulator_bytes = self->unit->accumulator_bytes;
    variant->bin_bytes = self->unit->bin_bytes;
}

typedef struct {
    const ir_kernel *kernel;
    const ps_key *key;
    ps_variant *variant;
    ps_arena scratch;
} generation;

static void generate_in_arena(void *argument) {
    generation *job = argument;
    job->variant->arena.escape = job->scratch.escape;
    generate(&job->scratch, job->kernel, job->key, job->variant);
}

bool ps_generate(const ir_kernel *kernel, const ps_key *key, ps_variant *variant) {
    generation job = {.kernel = kernel, .key = key, .variant = variant};
    *variant = (ps_variant){0};
    bool has_succeeded = ps_run_in_arena(&job.scratch, generate_in_arena, &job);
    ps_arena_release(&job.scratch);
    variant->arena.escape = NULL;
    if (!has_succeeded)
        ps_arena_release(&variant->arena);
    return has_succeeded;
}
