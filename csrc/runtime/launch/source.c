// Generated code for people to read, and builds that only check it.
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/generate.h"
#include "runtime/launch/fit.h"
#include "runtime/launch/state.h"

// The least that OpenCL promises.
static const ps_target any_device = {.max_group_size = 1, .argument_bytes = 1024};

static bool generate_for_sizes(ps_nest *nest, ps_variant *variant) {
    while (ps_generate(nest->kernel, nest->key, variant)) {
        if (!ps_take_offer(nest, &variant->offer))
            return true;
        ps_arena_release(&variant->arena);
    }
    return false;
}

// Releases the nest.
static ps_status copy_source(ps_nest *nest, char **source, ps_error *err) {
    ps_variant variant;
    *source = NULL;
    if (generate_for_sizes(nest, &variant)) {
        size_t size = strlen(variant.source) + 1;
        *source = malloc(size);
        if (*source)
            memcpy(*source, variant.source, size);
        ps_arena_release(&variant.arena);
    }
    ps_nest_release(nest);
    return *source ? PS_OK
                   : ps_error_set(err, PS_MEMORY_ERROR,
                                  "%s: the host ran out of memory while translating it",
                                  nest->kernel->signature.name);
}

static ps_status describe(const ps_launch *launch, const ir_kernel *kernel, void *source,
                          ps_error *err) {
    ps_job job = kernel->combine ? PS_JOB_FOLD_ALONG : PS_JOB_MAP;
    ps_nest nest;
    PS_TRY(ps_nest_create(&nest, launch, kernel, kernel->finishes_by_pushing ? PS_JOB_SCAN : job,
                          err));
    return copy_source(&nest, source, err);
}

ps_status ps_launch_source(const ps_launch *launch, char **source, ps_error *err) {
    PS_TRY(ps_check_launch(launch, launch->kernel->ir, err));
    const ir_kernel *kernel = launch->kernel->ir;
    return ps_main_part(kernel) != kernel
               ? ps_with_push_arguments(launch, describe, (void *)source, err)
               : describe(launch, kernel, (void *)source, err);
}

ps_status ps_kernel_general_source(const ps_kernel *kernel, char **source, ps_error *err) {
    ps_nest nest;
    PS_TRY(ps_nest_create_general(&nest, ps_main_part(kernel->ir), any_device, err));
    return copy_source(&nest, source, err);
}

ps_status ps_kernel_build_general(ps_kernel *kernel, ps_device *device, ps_error *err) {
    PS_TRY(ps_check_device(kernel->ir, device, err));
    ps_launch any = {.kernel = kernel, .device = device};
    PS_TRY(ps_launch_fit(&any, err));
    kernel = any.kernel;
    ps_nest nest;
    PS_TRY(ps_nest_create_general(&nest, ps_main_part(kernel->ir), device->target, err));
    ps_built_variant *built = NULL;
    ps_status status = ps_find_variant(kernel, device, &nest, &built, err);
    ps_nest_release(&nest);
    PS_TRY(status);
    ps_program *program = NULL;
    PS_TRY(ps_build_variant(built, device, &program, err));
    ps_program_release(program);
    return PS_OK;
}
