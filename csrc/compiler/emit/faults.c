// Faults. A branch at each read would keep a loop's loads from overlapping, so a read's bad index
// only goes into a variable, which the end of the instances looks at. Index 0 is never bad.
#include "compiler/emit/emitter.h"
#include "compiler/passes/loops/loops.h"

// Each takes a register, so further sites report at once.
enum { MAX_DEFERRED = 16 };

// `position` is NULL if it is unknown.
static void emit_report(ps_emitter *self, int lanes, const char *condition, int site,
                        const char *index, const char *extent, const char *position) {
    const char *launch = ps_use_param(self, PS_LAUNCH_ID);
    if (lanes)
        ps_emit_line(self, "PS_FAULT_LANES(%s & %s, %s, %d, %s, %s, %s);", ps_mask(self), condition,
                     launch, site, index, extent,
                     position ? position : ps_format(self->arena, "(int%d)(-1)", lanes));
    else
        ps_emit_line(self, "if (%s) ps_fault(faults, %s, %d, %s, %s, %s);", condition, launch, site,
                     index, extent, position ? position : "-1");
}

// NULL if it must be reported at once.
static const ps_deferred_fault *defer(ps_emitter *self, int site, const ir_inst *index,
                                      const ir_inst *position) {
    ps_deferred_fault fault = {
        .site = site, .type = index->type, .position_type = position ? position->type : PS_BOOL};
    int count = self->deferred_faults.count;
    for (int i = 0; i < count; i++) {
        const ps_deferred_fault *known = &self->deferred_faults.items[i];
        if (known->site == site && known->type == fault.type &&
            known->position_type == fault.position_type)
            return known;
    }
    if (count == MAX_DEFERRED || self->kernel->sites[site].kind != IR_SITE_READ)
        return NULL;
    fault.index = ps_new_name(self, "bad_index");
    fault.extent = ps_new_name(self, "bad_extent");
    fault.position = position ? ps_new_name(self, "bad_position") : NULL;
    PS_APPEND(self->arena, self->deferred_faults, fault);
    return &self->deferred_faults.items[count];
}

// Whether every check of this site has this position, which no loop changes. Then noting it needs
// no test, and costs a loop nothing.
static bool has_one_position(const ir_inst *fault) {
    const ir_inst *position = ps_reported(fault, 3), *instances = ir_enclosing(position);
    if (!instances || instances->op != IR_INSTANCES)
        return false;
    IR_FOR_EACH_WITHIN (other, instances)
        if (other->op == IR_FAULT && other->detail.index == fault->detail.index &&
            ir_fault_position(other) && ps_reported(other, 3) != position)
            return false;
    return true;
}

static void keep_if(ps_emitter *self, int lanes, const char *condition, const char *variable,
                    const ir_inst *value) {
    const char *text = ps_vector(self, value, lanes);
    ps_emit_line(self, "%s = %s;", variable,
                 lanes ? ps_blend(self, value->type, condition, text, variable)
                       : ps_format(self->arena, "%s ? %s : %s", condition, text, variable));
}

// Where all lanes fail together, the first stands for them.
static const char *position_in(ps_emitter *self, const ir_inst *position, int lanes) {
    if (!position)
        return NULL;
    const char *text = ps_vector(self, position, lanes);
    return position->lanes && !lanes ? ps_format(self->arena, "%s.s0", text) : text;
}

// A branch that all instances share is cheap, and leaves the registers free.
void ps_emit_fault(ps_emitter *self, const ir_inst *inst) {
    self->can_fault = true;
    int lanes = inst->lanes || ps_is_masked(inst) ? self->lanes : 0, site = inst->detail.index;
    const ir_inst *index = ps_reported(inst, 1);
    const ir_inst *position = ir_fault_position(inst) ? ps_reported(inst, 3) : NULL;
    const char *condition = ps_vector(self, inst->args[0], lanes);
    const char *extent = ps_operand(self, ps_reported(inst, 2));
    const ps_deferred_fault *deferred =
        lanes || inst->is_varying ? defer(self, site, index, position) : NULL;
    if (!deferred) {
        emit_report(self, lanes, condition, site, ps_vector(self, index, lanes), extent,
                    position_in(self, position, lanes));
        return;
    }
    if (lanes)
        condition = ps_format(self->arena, "(%s & %s)", ps_mask(self), condition);
    keep_if(self, lanes, condition, deferred->index, index);
    ps_emit_line(self, "%s = %s;", deferred->extent, extent);
    if (position && has_one_position(inst))
        ps_emit_line(self, "%s = %s;", deferred->position, ps_vector(self, position, lanes));
    else if (position)
        keep_if(self, lanes, condition, deferred->position, position);
}

static void declare(ps_emitter *self, ps_scalar type, int lanes, const char *name) {
    if (name)
        ps_emit_line(self, "%s %s = 0;", ps_cl_type(self->arena, type, lanes), name);
}

void ps_declare_deferred_faults(ps_emitter *self) {
    for (int i = 0; i < self->deferred_faults.count; i++) {
        ps_deferred_fault fault = self->deferred_faults.items[i];
        declare(self, fault.type, self->lanes, fault.index);
        declare(self, PS_I64, 0, fault.extent);
        declare(self, fault.position_type, self->lanes, fault.position);
    }
}

void ps_report_deferred_faults(ps_emitter *self) {
    for (int i = 0; i < self->deferred_faults.count; i++) {
        ps_deferred_fault fault = self->deferred_faults.items[i];
        const char *is_bad = ps_format(self->arena, "%s != 0", fault.index);
        if (self->lanes)
            is_bad = ps_format(self->arena, "PS_CONVERT(int%d, %s)", self->lanes, is_bad);
        emit_report(self, self->lanes, is_bad, fault.site, fault.index, fault.extent,
                    fault.position);
    }
}
