// Finds the launches that need their kernel lowered again.
#include "runtime/launch/fit.h"

#include <stdlib.h>

#include "runtime/launch/derived.h"
#include "runtime/shape/domain.h"

static bool reads_empty_array(const ps_launch *launch, int index) {
    const ps_param *param = &launch->kernel->signature->params[index];
    const ps_plane *planes = launch->arguments ? launch->arguments[index].planes : NULL;
    for (int i = 0; planes && param->array_rank && i < param->field_count; i++) {
        const ps_field *field = &launch->kernel->signature->fields[param->first_field + i];
        for (int axis = 0; field->is_read && axis < param->array_rank; axis++)
            if (!planes[i].shape[planes[i].rank - field->rank + axis])
                return true;
    }
    return false;
}

static uint8_t flags_of(const ps_launch *launch, int index) {
    const ps_param *param = &launch->kernel->signature->params[index];
    bool is_uncontended = param->has_spelt_updates && launch->arguments &&
                          !ps_domain_spreads_beyond(&launch->domain, param->own_axes);
    return (reads_empty_array(launch, index) ? IR_FIT_EMPTY : 0) |
           (is_uncontended ? IR_FIT_UNCONTENDED : 0);
}

ps_status ps_launch_fit(ps_launch *launch, ps_error *err) {
    int count = launch->kernel->signature->param_count;
    bool lacks_double = launch->kernel->ir->widens_to_double && !launch->device->supports_double;
    bool is_usual = !lacks_double;
    for (int index = 0; is_usual && index < count; index++)
        is_usual = !flags_of(launch, index);
    if (is_usual)
        return PS_OK;
    uint8_t *flags = malloc((size_t)count + 1);
    if (!flags)
        return ps_error_no_host_memory(err);
    for (int index = 0; index < count; index++)
        flags[index] = flags_of(launch, index);
    ps_status status =
        ps_kernel_fitted(launch->kernel, (ir_fit){lacks_double, flags}, &launch->kernel, err);
    free(flags);
    return status;
}
