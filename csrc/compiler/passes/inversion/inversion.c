// The steps of an inversion, in order.
#include "compiler/passes/inversion/state.h"

// Whether all that it does with the target is to add floats, and it is a plain, optimised map.
static bool only_adds(const ir_scatter_launch *launch) {
    const ir_kernel *kernel = launch->kernel;
    const ps_param *target = &kernel->signature.params[launch->target];
    if (!kernel->optimize || kernel->signature.form != PS_FORM_MAP || kernel->uses_ordinal ||
        kernel->signature.group_size || kernel->race_count || target->role != PS_ROLE_SCATTER ||
        ir_contains(kernel->element, IR_PUSH))
        return false;
    bool adds = false;
    for (int i = target->first_field; i < target->first_field + target->field_count; i++) {
        const ps_field *field = &kernel->signature.fields[i];
        bool adds_floats = kernel->sole_updates[i] == IR_ATOMIC_ADD &&
                           (field->scalar == PS_F32 || field->scalar == PS_F64);
        if (!adds_floats && (field->is_read || field->is_written))
            return false;
        adds |= adds_floats;
    }
    return adds;
}

bool ir_invert(ps_context *context, const ir_scatter_launch *launch, ir_inversion *result) {
    *result = (ir_inversion){0};
    ir_inverter self = {.context = context,
                        .arena = context->arena,
                        .launch = launch,
                        .result = result,
                        .draft = ir_start_draft(context, launch->kernel)};
    if (!only_adds(launch))
        return false;
    ir_slice_updates(&self);
    ir_find_axes(&self);
    ir_write_out_windows(&self);
    ir_find_axes(&self);
    if (ir_can_repeat_slice(&self) && ir_describe_updates(&self))
        result->inverse = ir_make_inverse(&self);
    if (!result->inverse.kernel && !ir_is_uncontended(&self))
        return false;
    result->rest = ir_make_rest(&self);
    result->saved_count =
        self.draft.kernel->signature.param_count - launch->kernel->signature.param_count;
    return true;
}
