// Building places from expressions, and comparing them.
#include "compiler/front/check/places.h"

#include "compiler/front/check/checker.h"

static const ps_place *extend(ps_arena *arena, const ps_place *whole, const ps_expr *subscript,
                              int member) {
    ps_place *part = PS_NEW(arena, ps_place);
    *part = (ps_place){whole, whole->variable, subscript, member, whole->depth + 1};
    return part;
}

const ps_place *ps_whole_of(ps_arena *arena, const ps_variable *variable) {
    ps_place *whole = PS_NEW(arena, ps_place);
    whole->variable = variable;
    return whole;
}

const ps_place *ps_place_of(ps_arena *arena, const ps_expr *expr) {
    if (expr->kind == PS_EXPR_VARIABLE)
        return ps_whole_of(arena, expr->variable);
    if (expr->kind != PS_EXPR_MEMBER && expr->kind != PS_EXPR_INDEX &&
        expr->kind != PS_EXPR_SWIZZLE)
        return NULL;
    const ps_place *whole = ps_place_of(arena, expr->operands[0]);
    if (!whole || ps_is_numeric(expr->operands[0]))
        return whole;
    return expr->kind == PS_EXPR_MEMBER ? extend(arena, whole, NULL, expr->number)
                                        : extend(arena, whole, expr->operands[1], 0);
}

const ps_place *ps_rebase(ps_arena *arena, const ps_place *part, const ps_place *argument) {
    if (!part->whole)
        return argument;
    return extend(arena, ps_rebase(arena, part->whole, argument), part->subscript, part->member);
}

static bool is_repeatable(const ps_expr *subscript) {
    bool repeats = subscript->kind != PS_EXPR_ASSIGN && subscript->kind != PS_EXPR_UPDATE &&
                   subscript->kind != PS_EXPR_CALL && subscript->kind != PS_EXPR_BUILTIN;
    for (int i = 0; repeats && i < subscript->operand_count; i++)
        repeats = is_repeatable(subscript->operands[i]);
    return repeats;
}

bool ps_is_same_place(const ps_place *a, const ps_place *b) {
    if (a->variable != b->variable || a->depth != b->depth)
        return false;
    for (; a->whole; a = a->whole, b = b->whole)
        if (a->member != b->member || !a->subscript != !b->subscript ||
            (a->subscript &&
             !(ps_is_same_tree(a->subscript, b->subscript) && is_repeatable(a->subscript))))
            return false;
    return true;
}

bool ps_may_overlap(const ps_place *a, const ps_place *b) {
    if (a->variable != b->variable)
        return false;
    while (a->depth > b->depth)
        a = a->whole;
    while (b->depth > a->depth)
        b = b->whole;
    for (; a->whole; a = a->whole, b = b->whole)
        if (a->member != b->member)
            return false;
    return true;
}

static bool mentions(const ps_expr *expr, const ps_variable *variable) {
    for (int i = 0; i < expr->operand_count; i++)
        if (mentions(expr->operands[i], variable))
            return true;
    return expr->kind == PS_EXPR_VARIABLE && expr->variable == variable;
}

bool ps_is_chosen_by(const ps_place *part, const ps_variable *variable) {
    for (; part; part = part->whole)
        if (part->subscript && mentions(part->subscript, variable))
            return true;
    return false;
}

bool ps_is_fixed_place(const ps_place *part) {
    for (; part; part = part->whole)
        if (part->subscript && part->subscript->kind != PS_EXPR_LITERAL)
            return false;
    return true;
}
