// The parts of variables that expressions name, and whether two of them are one.
#ifndef PS_COMPILER_FRONT_CHECK_PLACES_H
#define PS_COMPILER_FRONT_CHECK_PLACES_H

#include "compiler/front/tree.h"

// A variable, or a member or element of another place.
typedef struct ps_place {
    const struct ps_place *whole;
    const ps_variable *variable;
    const ps_expr *subscript; // NULL for a member.
    int member, depth;
} ps_place;

const ps_place *ps_whole_of(ps_arena *arena, const ps_variable *variable);
// A component counts as its whole vector. NULL if the expression is no place.
const ps_place *ps_place_of(ps_arena *arena, const ps_expr *expr);
// The part of `argument` that `part` is of its own variable.
const ps_place *ps_rebase(ps_arena *arena, const ps_place *part, const ps_place *argument);
// So long as the variables in their subscripts do not change.
bool ps_is_same_place(const ps_place *a, const ps_place *b);
bool ps_may_overlap(const ps_place *a, const ps_place *b);
// Whether a subscript reads the variable.
bool ps_is_chosen_by(const ps_place *part, const ps_variable *variable);
// Whether every subscript is a literal.
bool ps_is_fixed_place(const ps_place *part);

#endif
