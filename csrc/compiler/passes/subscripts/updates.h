// Spelt-out updates: a load, arithmetic and a store to one element of memory that instances share.
#ifndef PS_COMPILER_PASSES_SUBSCRIPTS_UPDATES_H
#define PS_COMPILER_PASSES_SUBSCRIPTS_UPDATES_H

#include "compiler/ir/accesses.h"
#include "compiler/ir/draft.h"

typedef struct {
    const ir_inst *store; // A SCATTER.
    const ir_inst *test;  // Unless NULL, the store happens only where this comparison is `passes`.
    bool passes;
    bool is_idempotent; // Making it twice is as making it once, so a stale old value does no harm.
    ir_atomic kind;     // IR_ATOMIC_COUNT if no single atomic does it.
    const unsigned char *roles; // By id: how each value stands to the element's old one.
    int first_id;               // Of that table, which ends at the store.
} ir_update;

enum {
    IR_OLD = 1,       // A GATHER of the element.
    IR_FROM_OLD,      // Pure arithmetic on one, which can be done again.
    IR_DEPENDS_ON_OLD // Through a variable or a load.
};

static inline int ir_role_in(const ir_update *update, const ir_inst *value) {
    bool is_listed = value->id >= update->first_id && value->id < update->store->id;
    return is_listed ? update->roles[value->id - update->first_id] : 0;
}

// update_forms.c. Whether it is a compound assignment, a minimum or a maximum, written in full.
// Fills in what form it has.
bool ir_match_update(ir_update *update);
// Whether it stores that load plus other terms, however many loops and variables add them up.
bool ir_is_accumulation(const ir_update *update, const ir_inst *load);
// Emits it as an atomic, in place of its store.
void ir_emit_update(ir_rewriter *rewriter, const ir_update *update);

// updates.c. Makes those of a simplified function atomic, and notes the others in kernel->races.
// Returns `function` itself if there is none.
const ir_function *ir_make_updates_atomic(ir_draft *draft, const ir_function *function);

#endif
