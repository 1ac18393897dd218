#include "compiler/front/places.h"

#include "compiler/front/checker.h"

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

static bool is_same_subscript(const ps_expr *a, const ps_expr *b) {
    if (a->kind != b->kind || a->type != b->type || a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!is_same_subscript(a->operands[i], b->operands[i]))
            return false;
    switch (a->kind) {
    case PS_EXPR_LITERAL:
        return a->integer == b->integer;
    case PS_EXPR_VARIABLE:
    case PS_EXPR_INDEXOF:
        return a->variable == b->variable;
    case PS_EXPR_MEMBER:
    case PS_EXPR_POSITION:
        return a->number == b->number;
    case PS_EXPR_SWIZZLE:
        return memcmp(a->components, b->components, (size_t)a->type->width) == 0;
    case PS_EXPR_UNARY:
    case PS_EXPR_BINARY:
        return a->op == b->op;
    default:
        return a->kind == PS_EXPR_CONVERT || a->kind == PS_EXPR_INDEX ||
               a->kind == PS_EXPR_INSTANCE || a->kind == PS_EXPR_FLAT_POSITION;
    }
}

bool ps_is_same_place(const ps_place *a, const ps_place *b) {
    if (a->variable != b->variable || a->depth != b->depth)
        return false;
    for (; a->whole; a = a->whole, b = b->whole)
        if (a->member != b->member || !a->subscript != !b->subscript ||
            (a->subscript && !is_same_subscript(a->subscript, b->subscript)))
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
