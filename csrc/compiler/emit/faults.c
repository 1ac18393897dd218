// Faults. A branch at each read would keep a loop's loads from overlapping, so a read's bad index
// only goes into a variable, which the end of the function looks at. Index 0 is never bad.
#include "compiler/emit/emitter.h"

// Each takes a register, so further sites report at once.
enum { MAX_DEFERRED = 16 };

static void emit_report(ps_emitter *self, bool is_vector, const char *condition, int site,
                        const char *index, const char *extent) {
    if (is_vector)
        ps_emit_line(self, "PS_FAULT_LANES(%s, %d, %s, %s);", condition, site, index, extent);
    else
        ps_emit_line(self, "if (%s) ps_fault(faults, args.ticket, %d, %s, %s);", condition, site,
                     index, extent);
}

// Returns the number of its variables, or -1.
static int defer(ps_emitter *self, ps_deferred_fault wanted) {
    int count = self->deferred_faults.count;
    for (int i = 0; i < count; i++)
        if (self->deferred_faults.items[i].site == wanted.site &&
            self->deferred_faults.items[i].type == wanted.type)
            return i;
    if (count == MAX_DEFERRED || self->generator->kernel->sites[wanted.site].kind != IR_SITE_READ)
        return -1;
    PS_APPEND(self->arena, self->deferred_faults, wanted);
    ps_text_printf(&self->declarations, "    %s bad_index%d = 0;\n    long bad_extent%d = 0;\n",
                   ps_cl_type(self->arena, wanted.type, self->lanes), count, count);
    return count;
}

// A branch that all instances share is cheap, and leaves the registers free.
void ps_emit_fault(ps_emitter *self, const ir_inst *inst) {
    self->generator->can_fault = true;
    bool is_vector = self->lanes > 1 && (ps_is_vector(self, inst) || self->masked_depth);
    const char *(*operand)(ps_emitter *, const ir_inst *) =
        is_vector ? ps_vector_operand : ps_operand;
    const ir_inst *index = inst->args[1];
    const char *condition = operand(self, inst->args[0]), *extent = ps_operand(self, inst->args[2]);
    bool is_widened = index->op == IR_CONVERT && index->args[0]->type == PS_I32;
    const ir_inst *kept = is_widened ? index->args[0] : index;
    int site = inst->detail.index;
    bool varies = is_vector || self->divergence.is_varying[inst->id];
    int number = varies ? defer(self, (ps_deferred_fault){site, kept->type}) : -1;
    if (number < 0) {
        emit_report(self, is_vector, condition, site, operand(self, index), extent);
        return;
    }
    const char *name = ps_format(self->arena, "bad_index%d", number);
    if (is_vector)
        ps_emit_line(self, "%s = %s;", name,
                     ps_blend(self, kept->type, ps_format(self->arena, "(mask & %s)", condition),
                              operand(self, kept), name));
    else
        ps_emit_line(self, "%s = %s ? %s : %s;", name, condition, operand(self, kept), name);
    ps_emit_line(self, "bad_extent%d = %s;", number, extent);
}

void ps_emit_deferred_faults(ps_emitter *self) {
    self->indent++;
    for (int i = 0; i < self->deferred_faults.count; i++) {
        const char *index = ps_format(self->arena, "bad_index%d", i);
        const char *is_bad = ps_format(
            self->arena, self->lanes > 1 ? "PS_CONVERT(ps_mask, %s != 0)" : "%s != 0", index);
        emit_report(self, self->lanes > 1, is_bad, self->deferred_faults.items[i].site, index,
                    ps_format(self->arena, "bad_extent%d", i));
    }
    self->indent--;
}
