// printf. A kernel only logs its values, and the host formats them.
#include "compiler/emit/emitter.h"

void ps_emit_print(ps_emitter *self, const ir_inst *inst) {
    self->prints = true;
    const char *entry = ps_new_name(self, "entry");
    ps_emit_line(self, "__global long *%s = ps_log_entry(ps_log, %d, %d);", entry,
                 inst->detail.index, inst->arg_count);
    for (int i = 0; i < inst->arg_count; i++)
        ps_emit_line(self, "if (%s) %s[%d] = %s;", entry, entry, i, ps_value(self, inst->args[i]));
}
