// The life of a module.
#include "runtime/launch/module.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/launch/state.h"
#include "runtime/launch/stencils.h"

ps_status ps_module_create(ps_translation *translation, ps_module **out, ps_error *err) {
    ps_module *module =
        calloc(1, sizeof *module + (size_t)translation->kernel_count * sizeof(ps_kernel));
    *out = module;
    if (!module) {
        ps_translation_free(translation);
        return ps_error_no_host_memory(err);
    }
    static uint64_t latest_serial;
    module->references = 1;
    module->serial = ++latest_serial;
    module->translation = translation;
    for (int i = 0; i < translation->kernel_count; i++)
        module->kernels[i] = (ps_kernel){.module = module,
                                         .signature = translation->kernels[i].signature,
                                         .ir = translation->kernels[i].ir};
    return PS_OK;
}

ps_module *ps_module_retain(ps_module *module) {
    module->references++;
    return module;
}

void ps_module_release(ps_module *module) {
    if (!module || --module->references)
        return;
    for (int i = 0; i < module->translation->kernel_count; i++)
        for (ps_kernel *kernel = &module->kernels[i]; kernel; kernel = kernel->next_derived) {
            ps_free_variants(kernel);
            ps_free_stencils(kernel);
        }
    ps_translation_free(module->translation);
    for (int i = 0; i < module->part_count; i++) {
        module->parts[i]->merged_references--;
        ps_module_release(module->parts[i]);
    }
    free((void *)module->parts);
    free(module);
}

bool ps_module_retain_parts(ps_module *module, ps_module *const *parts, int count) {
    module->parts = (ps_module **)calloc((size_t)count, sizeof(ps_module *));
    for (int i = 0; module->parts && i < count; i++) {
        module->parts[module->part_count++] = ps_module_retain(parts[i]);
        parts[i]->merged_references++;
    }
    return module->parts != NULL;
}

bool ps_module_is_obsolete(const ps_module *module) {
    for (int i = 0; i < module->part_count; i++)
        if (module->parts[i]->references == module->parts[i]->merged_references)
            return true;
    return false;
}

ps_status ps_builtin_kernel(ps_module **module, const char *text, ps_kernel **kernel,
                            ps_error *err) {
    if (!*module) {
        ps_source source = {.filename = "<pystream>", .bytes = text, .size = strlen(text)};
        ps_translation *translation = ps_translate(&source, (ps_options){.optimize = true});
        if (!translation)
            return ps_error_no_host_memory(err);
        PS_TRY(ps_module_create(translation, module, err));
    }
    *kernel = (*module)->kernels;
    return PS_OK;
}
