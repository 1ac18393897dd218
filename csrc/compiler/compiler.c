#include "compiler/compiler.h"

#include <stdlib.h>

#include "compiler/ir/lower.h"

// Outside the arena and the stack, so that it is intact after a longjmp.
typedef struct {
    ps_translation translation;
    ps_context context;
} compilation;

typedef struct {
    ps_context *context;
    const ps_unit *unit;
    const ps_function *function;
    ps_options options;
    ps_translated_kernel *kernel;
} lowering_job;

static void lower_entry_point(void *argument) {
    const lowering_job *job = argument;
    job->kernel->ir = ir_lower_kernel(job->context, job->unit, job->function, job->options);
    job->kernel->signature = &job->kernel->ir->signature;
}

static void translate(compilation *self, const ps_source *source, ps_options options) {
    ps_translation *translation = &self->translation;
    const ps_unit *unit = ps_parse_unit(&self->context, source);
    ps_translated_kernel *kernels =
        PS_NEW_ARRAY(&translation->arena, ps_translated_kernel, unit->kernels.count);
    for (int i = 0; i < unit->kernels.count; i++) {
        const ps_unit_kernel *parsed = &unit->kernels.items[i];
        kernels[i] = (ps_translated_kernel){
            .name = parsed->name, .is_entry_point = parsed->is_entry_point, .error = parsed->error};
        lowering_job job = {&self->context, unit, parsed->function, options, &kernels[i]};
        if (parsed->function && parsed->is_entry_point)
            kernels[i].error = ps_try(&self->context, lower_entry_point, &job);
    }
    translation->kernels = kernels;
    translation->kernel_count = unit->kernels.count;
    translation->structs = unit->structs.items;
    translation->struct_count = unit->structs.count;
}

static bool translate_or_escape(compilation *self, const ps_source *source, ps_options options) {
    jmp_buf escape;
    self->translation.arena.escape = &escape;
    switch (setjmp(escape)) {
    case 0:
        translate(self, source, options);
        break;
    case PS_ESCAPE_ERROR:
        self->translation.error = self->context.error;
        break;
    default:
        self->translation.arena.escape = NULL;
        return false;
    }
    self->translation.arena.escape = NULL;
    return true;
}

ps_translation *ps_translate(const ps_source *source, ps_options options) {
    compilation *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->context.arena = &self->translation.arena;
    if (!translate_or_escape(self, source, options)) {
        ps_translation_free(&self->translation);
        return NULL;
    }
    self->translation.warnings = self->context.warnings.items;
    self->translation.warning_count = self->context.warnings.count;
    return &self->translation;
}

void ps_translation_free(ps_translation *translation) {
    if (!translation)
        return;
    ps_arena_release(&translation->arena);
    free(translation);
}
