// The ways into the translator. Each runs on a deep stack, and catches the arena's longjmps.
#include "compiler/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads/worker.h"
#include "compiler/front/limits.h"
#include "compiler/lower/kernel.h"

// Outside the arena and the stack, so that it is intact after a longjmp.
typedef struct {
    ps_translation translation;
    ps_context context;
    const ps_source *source;
    ps_options options;
    ps_worker *worker;
    const ps_function *lowered; // The last kernel on which lowering began.
    bool has_result;
} compilation;

typedef struct {
    const ps_source *source;
    const char *path;
    const void *bytes;
    size_t size;
    bool is_found;
} file_request;

static void serve_request(void *argument) {
    file_request *request = argument;
    request->is_found = request->source->read_file(request->source->reader_state, request->path,
                                                   &request->bytes, &request->size);
}

static bool read_on_caller(void *user, const char *path, const void **bytes, size_t *size) {
    const compilation *self = user;
    file_request request = {.source = self->source, .path = path};
    ps_run_on_caller(self->worker, serve_request, &request);
    *bytes = request.bytes;
    *size = request.size;
    return request.is_found;
}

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

static void translate(compilation *self) {
    ps_translation *translation = &self->translation;
    ps_source source = *self->source;
    source.read_file = source.read_file ? read_on_caller : NULL;
    source.reader_state = self;
    const ps_unit *unit = ps_parse_unit(&self->context, &source);
    ps_translated_kernel *kernels =
        PS_NEW_ARRAY(&translation->arena, ps_translated_kernel, unit->kernels.count);
    for (int i = 0; i < unit->kernels.count; i++) {
        const ps_unit_kernel *parsed = &unit->kernels.items[i];
        kernels[i] = (ps_translated_kernel){.name = parsed->name,
                                            .is_entry_point = parsed->is_entry_point,
                                            .error = parsed->error,
                                            .outline = parsed->outline,
                                            .comment = parsed->comment,
                                            .text = parsed->text};
        if (!parsed->function || !parsed->is_entry_point)
            continue;
        self->lowered = parsed->function;
        lowering_job job = {&self->context, unit, parsed->function, self->options, &kernels[i]};
        kernels[i].error = ps_try(&self->context, lower_entry_point, &job);
    }
    translation->kernels = kernels;
    translation->kernel_count = unit->kernels.count;
    translation->structs = unit->structs.items;
    translation->struct_count = unit->structs.count;
    translation->exports = unit->exports.items;
    translation->export_count = unit->exports.count;
}

static const ps_diagnostic *describe_excess(compilation *self) {
    ps_arena *arena = &self->translation.arena;
    arena->budget = 0;
    const char *message =
        ps_format(arena,
                  "the source is too large to translate (the limit is %d MiB of working memory); "
                  "spread its kernels over several sources, or make them smaller",
                  PS_MAX_TRANSLATION_BYTES >> 20);
    if (self->lowered)
        return ps_diagnose(arena, self->lowered->where, "error", message);
    return ps_diagnose_file(arena, self->source->filename, message);
}

static void translate_or_escape(ps_worker *worker, void *argument) {
    compilation *self = argument;
    jmp_buf escape;
    self->worker = worker;
    self->translation.arena.escape = &escape;
    self->translation.arena.budget = PS_MAX_TRANSLATION_BYTES;
    switch (setjmp(escape)) {
    case 0:
        translate(self);
        break;
    case PS_ESCAPE_ERROR:
        self->translation.error = self->context.error;
        break;
    case PS_ESCAPE_OVER_BUDGET:
        self->translation.error = describe_excess(self);
        break;
    default:
        return;
    }
    self->translation.arena.escape = NULL;
    self->has_result = true;
}

ps_translation *ps_translate(const ps_source *source, ps_options options) {
    compilation *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->context.arena = &self->translation.arena;
    self->source = source;
    self->options = options;
    if (!ps_run_worker(translate_or_escape, self) || !self->has_result) {
        ps_translation_free(&self->translation);
        return NULL;
    }
    self->translation.warnings = self->context.warnings.items;
    self->translation.warning_count = self->context.warnings.count;
    return &self->translation;
}

typedef struct {
    ps_translation translation;
    ps_translated_kernel result;
    ps_kernel_maker *make;
    const void *recipe;
} making_job;

static void make_kernel(void *argument) {
    making_job *job = argument;
    ps_context context = {.arena = &job->translation.arena};
    const ir_kernel *kernel = job->make(&context, job->recipe);
    const ps_excerpt none = {.filename = "", .text = ""};
    job->result = (ps_translated_kernel){.name = kernel->signature.name,
                                         .is_entry_point = true,
                                         .signature = &kernel->signature,
                                         .ir = kernel,
                                         .comment = none,
                                         .text = none};
    job->translation.kernels = &job->result;
    job->translation.kernel_count = 1;
}

ps_translation *ps_make_kernel(ps_kernel_maker *make, const void *recipe) {
    making_job *job = malloc(sizeof *job);
    if (!job)
        return NULL;
    *job = (making_job){.make = make, .recipe = recipe};
    if (ps_run_in_arena(&job->translation.arena, make_kernel, job))
        return &job->translation;
    ps_translation_free(&job->translation);
    return NULL;
}

void ps_translation_free(ps_translation *translation) {
    if (!translation)
        return;
    ps_arena_release(&translation->arena);
    free(translation);
}

typedef struct {
    ps_arena arena;
    const ir_kernel *kernel;
    const char *pass;
    char *text;
} print_job;

static void print_ir(void *argument) {
    print_job *job = argument;
    ir_dump dump = {job->pass, {.arena = &job->arena}};
    ir_dump_kernel(&(ps_context){.arena = &job->arena}, job->kernel, &dump);
    const char *text = ps_text_string(&dump.text);
    job->text = malloc(dump.text.length + 1);
    if (job->text)
        memcpy(job->text, text, dump.text.length + 1);
}

char *ps_print_ir(const ir_kernel *kernel, const char *pass) {
    print_job job = {.kernel = kernel, .pass = pass};
    ps_run_in_arena(&job.arena, print_ir, &job);
    ps_arena_release(&job.arena);
    return job.text;
}
