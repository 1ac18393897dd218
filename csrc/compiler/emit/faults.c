// Faults. A branch at each read would keep a loop's loads from overlapping, so a read's bad index
// only goes into a variable, which the end of the instances looks at. Index 0 is never bad.
#include "compiler/emit/emitter.h"

// Each takes a register, so further sites report at once.
enum { MAX_DEFERRED = 16 };

static void emit_report(ps_emitter *self, bool is_vector, const char *condition, int site,
                        const char *index, const char *extent, const char *position) {
    const char *launch = ps_use_param(self, PS_LAUNCH_ID);
    if (is_vector)
        ps_emit_line(self, "PS_FAULT_LANES(%s & %s, %s, %d, %s, %s, %s);", ps_mask(self), condition,
                     launch, site, index, extent, position ? position : "-1");
    else
        ps_emit_line(self, "if (%s) ps_fault(faults, %s, %d, %s, %s, %s);", condition, launch, site,
                     index, extent, position ? position : "-1");
}

// NULL if it must be reported at once.
static const ps_deferred_fault *defer(ps_emitter *self, int site, ps_scalar type) {
    int count = self->deferred_faults.count;
    for (int i = 0; i < count; i++)
        if (self->deferred_faults.items[i].site == site &&
            self->deferred_faults.items[i].type == type)
            return &self->deferred_faults.items[i];
    if (count == MAX_DEFERRED || self->kernel->sites[site].kind != IR_SITE_READ)
        return NULL;
    ps_deferred_fault fault = {site, type, ps_new_name(self, "bad_index"),
                               ps_new_name(self, "bad_extent")};
    PS_APPEND(self->arena, self->deferred_faults, fault);
    return &self->deferred_faults.items[count];
}

// A branch that all instances share is cheap, and leaves the registers free.
void ps_emit_fault(ps_emitter *self, const ir_inst *inst) {
    self->can_fault = true;
    int lanes = inst->lanes || ps_is_masked(inst) ? self->lanes : 0, site = inst->detail.index;
    const ir_inst *kept = ps_faulting_index(inst), *position = ir_fault_position(inst);
    const char *condition = ps_vector(self, inst->args[0], lanes);
    const char *index = ps_vector(self, kept, lanes), *extent = ps_operand(self, inst->args[2]);
    const ps_deferred_fault *deferred =
        !position && (lanes || inst->is_varying) ? defer(self, site, kept->type) : NULL;
    if (!deferred) {
        emit_report(self, lanes, condition, site, index, extent,
                    position ? ps_vector(self, position, lanes) : NULL);
        return;
    }
    if (lanes)
        condition = ps_format(self->arena, "(%s & %s)", ps_mask(self), condition);
    ps_emit_line(self, "%s = %s;", deferred->index,
                 lanes ? ps_blend(self, kept->type, condition, index, deferred->index)
                       : ps_format(self->arena, "%s ? %s : %s", condition, index, deferred->index));
    ps_emit_line(self, "%s = %s;", deferred->extent, extent);
}

void ps_declare_deferred_faults(ps_emitter *self) {
    for (int i = 0; i < self->deferred_faults.count; i++) {
        ps_deferred_fault fault = self->deferred_faults.items[i];
        ps_emit_line(self, "%s %s = 0;", ps_cl_type(self->arena, fault.type, self->lanes),
                     fault.index);
        ps_emit_line(self, "long %s = 0;", fault.extent);
    }
}

void ps_report_deferred_faults(ps_emitter *self) {
    for (int i = 0; i < self->deferred_faults.count; i++) {
        ps_deferred_fault fault = self->deferred_faults.items[i];
        const char *is_bad = ps_format(self->arena, "%s != 0", fault.index);
        if (self->lanes)
            is_bad = ps_format(self->arena, "PS_CONVERT(int%d, %s)", self->lanes, is_bad);
        emit_report(self, self->lanes, is_bad, fault.site, fault.index, fault.extent, NULL);
    }
}
