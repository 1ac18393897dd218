// Parts of values (members, components and elements), and which of them may be written.
#include <string.h>

#include "compiler/front/check/checker.h"

int ps_find_member(const ps_parser *p, const ps_type *type, const ps_token *name) {
    for (int i = 0; i < type->member_count; i++)
        if (strcmp(type->members[i].name, name->name->text) == 0)
            return i;
    ps_suggestion suggestion = {.wanted = name->name->text};
    for (int i = 0; i < type->member_count; i++)
        ps_consider_spelling(&suggestion, type->members[i].name);
    ps_fail(p->context, &name->pos, "%s has no member '%s'%s", type->name, name->name->text,
            ps_suggestion_text(p->arena, &suggestion));
}

static ps_expr *swizzle(ps_parser *p, ps_expr *base, const ps_token *name) {
    const char *text = name->name->text;
    const char *letters = strchr("rgba", text[0]) ? "rgba" : "xyzw";
    int width = name->name->length;
    if (width > PS_MAX_WIDTH || text[strspn(text, letters)])
        ps_fail(p->context, &name->pos,
                "%s has no member '%s'; name up to four components from xyzw, or from rgba",
                ps_type_of(p, base), text);
    ps_default_to_float(base);
    ps_expr *expr = ps_new_expr(p, PS_EXPR_SWIZZLE, ps_numeric_type(base->type->scalar, width),
                                &name->pos, &base, 1);
    for (int i = 0; i < width; i++) {
        expr->components[i] = (unsigned char)(strchr(letters, text[i]) - letters);
        if (expr->components[i] >= base->type->width)
            ps_fail(p->context, &name->pos, "%s has no component '%c'", ps_type_of(p, base),
                    text[i]);
    }
    return expr;
}

ps_expr *ps_member_or_swizzle(ps_parser *p, ps_expr *base, const ps_token *name) {
    if (base->type->kind != PS_TYPE_STRUCT) {
        ps_require_numeric(p, base, "'.'");
        return swizzle(p, base, name);
    }
    int index = ps_find_member(p, base->type, name);
    ps_expr *expr =
        ps_new_expr(p, PS_EXPR_MEMBER, base->type->members[index].type, &name->pos, &base, 1);
    expr->number = index;
    return expr;
}

static _Noreturn void fail_not_indexable(const ps_parser *p, ps_location where,
                                         const ps_expr *base) {
    const ps_variable *variable = base->kind == PS_EXPR_VARIABLE ? base->variable : NULL;
    if (variable && (variable->role == PS_ROLE_INPUT || variable->role == PS_ROLE_OUTPUT))
        ps_fail(p->context, where,
                "'%s' is one element of a stream and takes no subscript; to %s, declare it as "
                "'%s[]'",
                variable->name, variable->role == PS_ROLE_INPUT ? "gather" : "scatter",
                variable->name);
    ps_fail(p->context, where, "%s takes no subscript%s", ps_type_of(p, base),
            base->kind == PS_EXPR_INDEX ? "; the array has fewer axes than this" : "");
}

ps_expr *ps_index(ps_parser *p, ps_location where, ps_expr *base, ps_expr *subscript) {
    const ps_type *type = ps_default_to_float(base)->type;
    if (type->kind == PS_TYPE_COMPLEX || (type->kind != PS_TYPE_ARRAY && type->width < 2))
        fail_not_indexable(p, where, base);
    ps_require_numeric(p, subscript, "a subscript");
    int axes = 0;
    for (; axes < subscript->type->width && type->kind == PS_TYPE_ARRAY; axes++)
        type = type->element;
    if (!axes) {
        if (type->rows && subscript->type->width > 1)
            ps_fail(p->context, where, "a matrix takes scalar subscripts: write A[row][column]");
        type = ps_numeric_type(type->scalar, type->rows ? type->width : 1);
        axes = 1;
    }
    subscript = ps_widen_for_integer(p, subscript);
    subscript = ps_cast(p, subscript, ps_numeric_type(ps_promote(subscript->type->scalar), axes));
    return ps_new_expr(p, PS_EXPR_INDEX, type, where, (ps_expr *[]){base, subscript}, 2);
}

static bool repeats_component(const ps_expr *swizzle) {
    unsigned seen = 0;
    for (int i = 0; i < swizzle->type->width; i++) {
        if (seen & 1U << swizzle->components[i])
            return true;
        seen |= 1U << swizzle->components[i];
    }
    return false;
}

static _Noreturn void fail_const(ps_context *context, ps_location name) {
    ps_fail(context, name, "cannot write to '%s', which is const; copy it to a variable first",
            ps_token_at(name)->name->text);
}

ps_variable *ps_writable_variable(ps_context *context, const ps_routine *writer,
                                  const ps_expr *target) {
    const ps_expr *root = target;
    while (root->kind == PS_EXPR_MEMBER || root->kind == PS_EXPR_SWIZZLE ||
           root->kind == PS_EXPR_INDEX) {
        if (root->kind == PS_EXPR_SWIZZLE && repeats_component(root))
            ps_fail(context, root->where, "cannot write to '.%s', which repeats a component",
                    ps_token_at(root->where)->name->text);
        root = root->operands[0];
    }
    if (root->kind == PS_EXPR_LITERAL && ps_token_at(root->where)->kind == PS_TOKEN_IDENTIFIER)
        fail_const(context, root->where);
    if (root->kind != PS_EXPR_VARIABLE)
        ps_fail(context, ps_start_of(target),
                "cannot write to this expression; it is not a variable or a part of one");
    ps_variable *variable = root->variable;
    if (variable->is_const || variable->role == PS_ROLE_GLOBAL)
        fail_const(context, root->where);
    if (variable->role == PS_ROLE_GATHER && writer->is_kernel)
        ps_fail(context, root->where,
                "cannot write to the gather '%s'; declare it 'out' to make it a scatter",
                variable->name);
    return variable;
}

ps_variable *ps_note_write(ps_parser *p, const ps_expr *target) {
    ps_variable *variable = ps_writable_variable(p->context, p->routine, target);
    variable->is_written = true;
    return variable;
}
