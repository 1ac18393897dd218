// The libFuzzer target: any bytes give a diagnostic, or sound IR from which OpenCL can be
// generated. So does the adjoint of each kernel.
#include "../c/variant_checks.h"
#include "compiler/ir/verify.h"

enum { KERNELS_PER_INPUT = 3 };

// The input is plain source, so that a finding reads as it is. Its hash picks the options.
static uint32_t hash_of(const uint8_t *data, size_t size) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ data[i]) * 16777619U;
    return hash ^ hash >> 16;
}

// "self.h" is the input's second half. There is no other file.
static bool read_file(void *user, const char *path, const void **bytes, size_t *size) {
    const ps_source *source = user;
    *size = source->size / 2;
    *bytes = (const char *)source->bytes + source->size - *size;
    return strcmp(path, "self.h") == 0;
}

static void check_diagnostic(const ps_diagnostic *diagnostic) {
    // A line marker may number a line 0, as those that GCC writes do.
    CHECK(diagnostic->line >= 0 && diagnostic->column >= 1 && *diagnostic->message);
    CHECK_CONTAINS(diagnostic->text, diagnostic->message);
}

static void check_schedules(const ir_kernel *kernel, uint32_t choices) {
    for (uint32_t schedule = 0; schedule < 2; schedule++)
        check_kernel(kernel, (int)((choices + 7 * schedule) % LAUNCH_CHOICES));
    check_adjoint(kernel, (int)(choices % LAUNCH_CHOICES), choices % 7 == 0);
}

static void check_translation(const ps_translation *translation, uint32_t choices) {
    if (translation->error)
        check_diagnostic(translation->error);
    for (int i = 0; i < translation->warning_count; i++)
        check_diagnostic(translation->warnings[i]);
    for (int i = 0, generated = 0; i < translation->kernel_count; i++) {
        const ps_translated_kernel *kernel = &translation->kernels[i];
        if (kernel->error)
            check_diagnostic(kernel->error);
        else if (kernel->ir && generated++ < KERNELS_PER_INPUT)
            check_schedules(kernel->ir, choices);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const ps_define defines[] = {{"N", "4"}, {"TWICE(x)", "((x) + (x))"}};
    ir_start_verifying();
    uint32_t hash = hash_of(data, size);
    ps_source source = {.filename = "fuzz.br",
                        .bytes = data,
                        .size = size,
                        .defines = defines,
                        .define_count = hash & 1 ? PS_COUNT_OF(defines) : 0,
                        .read_file = read_file,
                        .reader_state = &source};
    ps_options options = {.optimize = hash & 6, .checked = hash & 8, .fast_math = !(hash & 48)};
    ps_translation *translation = ps_translate(&source, options);
    if (CHECK(translation))
        check_translation(translation, hash >> 8);
    ps_translation_free(translation);
    if (check_status())
        abort();
    return 0;
}
