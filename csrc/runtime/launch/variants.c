// Each kernel's variants: finding, generating and building them.
#include <stdlib.h>
#include <string.h>

#include "compiler/emit/generate.h"
#include "runtime/launch/state.h"

static void free_variant(ps_built_variant *built) {
    if (built->program)
        ps_program_release(built->program);
    ps_arena_release(&built->variant.arena);
    free(built);
}

void ps_free_variants(ps_kernel *kernel) {
    while (kernel->variants) {
        ps_built_variant *built = kernel->variants;
        kernel->variants = built->next;
        free_variant(built);
    }
}

static ps_status find_for_key(ps_kernel *kernel, const ps_device *device, const ps_nest *nest,
                              ps_built_variant **found, ps_error *err) {
    ps_built_variant **link = &kernel->variants;
    while (*link && ((*link)->ir != nest->kernel || (*link)->device != device ||
                     memcmp((*link)->key, nest->key, nest->key_bytes) != 0))
        link = &(*link)->next;
    ps_built_variant *built = *link;
    if (built) {
        *link = built->next;
    } else {
        built = calloc(1, sizeof *built + nest->key_bytes);
        if (!built || !ps_generate(nest->kernel, nest->key, &built->variant)) {
            free(built);
            ps_error_set(err, PS_MEMORY_ERROR,
                         "%s: the host ran out of memory while translating it",
                         nest->kernel->signature.name);
            return PS_MEMORY_ERROR;
        }
        built->ir = nest->kernel;
        built->device = device;
        memcpy(built->key, nest->key, nest->key_bytes);
    }
    built->next = kernel->variants;
    *found = kernel->variants = built;
    return PS_OK;
}

ps_status ps_find_variant(ps_kernel *kernel, const ps_device *device, ps_nest *nest,
                          ps_built_variant **found, ps_error *err) {
    do {
        PS_TRY(find_for_key(kernel, device, nest, found, err));
    } while (ps_take_offer(nest, &(*found)->variant.offer));
    return PS_OK;
}

ps_status ps_build_variant(ps_built_variant *built, ps_device *device, ps_program **program,
                           ps_error *err) {
    const ps_variant *variant = &built->variant;
    if (built->program && ps_program_is_live(built->program)) {
        *program = ps_program_retain(built->program);
        return PS_OK;
    }
    PS_TRY(ps_check_buffer_count(built, err));
    PS_TRY(ps_program_build(device, variant->source, variant->options, variant->entry_names,
                            variant->entry_count, program, err));
    // Another thread may have built it too.
    if (built->program)
        ps_program_release(built->program);
    built->program = ps_program_retain(*program);
    return PS_OK;
}
