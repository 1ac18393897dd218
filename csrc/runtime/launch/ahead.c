// Each build has a thread of its own already, so starting them early is all that it takes.
#include "runtime/launch/ahead.h"

#include "base/system/machine.h"
#include "runtime/launch/state.h"

static ps_status start_build(const ps_launch *launch, ps_program **program, ps_error *err) {
    const ir_kernel *kernel = launch->kernel->ir;
    ps_nest nest;
    PS_TRY(ps_nest_create(&nest, launch, kernel, kernel->combine ? PS_JOB_FOLD_ALONG : PS_JOB_MAP,
                          err));
    ps_built_variant *built = NULL;
    ps_status status = ps_find_variant(launch->kernel, launch->device, &nest, &built, err);
    ps_nest_release(&nest);
    if (status != PS_OK || (built->program && ps_program_is_live(built->program)))
        return status;
    PS_TRY(ps_check_buffer_count(built, err));
    const ps_variant *variant = &built->variant;
    return ps_program_start(launch->device, variant->source, variant->options, variant->entry_names,
                            variant->entry_count, program, err);
}

static bool has_room(const ps_builds *builds) {
    static int processors;
    if (!processors)
        processors = ps_usable_processors();
    return builds->count < ps_least(processors, PS_MAX_BUILDS_AHEAD);
}

ps_status ps_build_ahead(ps_builds *builds, const ps_launch *launch, ps_error *err) {
    if (launch->device->info->builds_alone || !has_room(builds) ||
        ps_domain_is_empty(&launch->domain))
        return PS_OK;
    ps_program *program = NULL;
    if (start_build(launch, &program, err) == PS_INTERRUPTED)
        return PS_INTERRUPTED;
    for (int i = 0; program && i < builds->count; i++)
        if (builds->programs[i] == program) {
            ps_program_release(program);
            return PS_OK;
        }
    if (program)
        builds->programs[builds->count++] = program;
    return PS_OK;
}

void ps_builds_release(ps_builds *builds) {
    while (builds->count)
        ps_program_release(builds->programs[--builds->count]);
}
