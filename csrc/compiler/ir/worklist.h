// For analyses that run until nothing changes. Revisiting only what a change can affect keeps a
// long chain of variables from costing a walk over the function for each link.
#ifndef PS_COMPILER_IR_WORKLIST_H
#define PS_COMPILER_IR_WORKLIST_H

#include "compiler/ir/ir.h"

typedef struct {
    ps_arena *arena;
    const ir_function *function;
    // Those that have an instruction as an operand or a link are users[starts[id]..starts[id + 1]).
    // Many analyses find nothing to pass on, so these are made when they are first needed.
    const ir_inst **users;
    int *starts;
    PS_LIST(const ir_inst *) pending;
} ir_worklist;

ir_worklist ir_new_worklist(ps_arena *arena, const ir_function *function);
void ir_revisit(ir_worklist *list, const ir_inst *inst);
void ir_revisit_users(ir_worklist *list, const ir_inst *inst);
// NULL when there is none left.
const ir_inst *ir_next_pending(ir_worklist *list);

// Marks are bits that pass from values to those that are computed from them. A rule gives an
// instruction's marks from those so far, which are by id. A SET's go to its variable.
typedef unsigned ir_mark_rule(const void *state, const unsigned *marks, const ir_inst *inst);
const unsigned *ir_spread_marks(ps_arena *arena, const ir_function *function, ir_mark_rule *rule,
                                const void *state);
// All the marks of what a value is made of: its operands, a SELECT's two choices, a GET's variable.
unsigned ir_source_marks(const unsigned *marks, const ir_inst *inst);

#endif
