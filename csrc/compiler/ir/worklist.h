// For analyses that run until nothing changes. Revisiting only what a change can affect keeps a
// long chain of variables from costing a walk over the function for each link.
#ifndef PS_IR_WORKLIST_H
#define PS_IR_WORKLIST_H

#include "compiler/ir/ir.h"

typedef struct {
    ps_arena *arena;
    // Those that have an instruction as an operand or a link are users[starts[id]..starts[id + 1]).
    const ir_inst **users;
    int *starts;
    PS_LIST(const ir_inst *) pending;
} ir_worklist;

ir_worklist ir_new_worklist(ps_arena *arena, const ir_function *function);
void ir_revisit(ir_worklist *list, const ir_inst *inst);
void ir_revisit_users(ir_worklist *list, const ir_inst *inst);
// NULL when there is none left.
const ir_inst *ir_next_pending(ir_worklist *list);

#endif
