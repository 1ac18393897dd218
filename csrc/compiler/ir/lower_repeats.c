// In `if (e > r) r = e`, the two e's must be one value for a reduction to be seen as a maximum. The
// simplifier cannot tell that where e reads a local array or calls a helper with a loop, so such a
// repeat is evaluated once, here.
#include <string.h>

#include "compiler/ir/lower.h"

static bool changes_its_arguments(const ps_function *function) {
    for (int i = 0; i < function->parameter_count; i++)
        if (function->variables[i]->is_written && ir_is_by_reference(function->variables[i]))
            return true;
    return false;
}

// A reduction has no scatters, so a helper can change nothing else.
static bool has_no_effect(const ps_expr *expr) {
    if (expr->kind == PS_EXPR_ASSIGN || expr->kind == PS_EXPR_UPDATE ||
        (expr->kind == PS_EXPR_CALL && changes_its_arguments(expr->function)) ||
        (expr->kind == PS_EXPR_BUILTIN &&
         (expr->builtin == PS_BUILTIN_FREXP || expr->builtin == PS_BUILTIN_MODF)))
        return false;
    for (int i = 0; i < expr->operand_count; i++)
        if (!has_no_effect(expr->operands[i]))
            return false;
    return true;
}

static bool has_same_detail(const ps_expr *a, const ps_expr *b) {
    switch (a->kind) {
    case PS_EXPR_LITERAL:
        return a->integer == b->integer;
    case PS_EXPR_VARIABLE:
    case PS_EXPR_INDEXOF:
        return a->variable == b->variable;
    case PS_EXPR_MEMBER:
    case PS_EXPR_POSITION:
    case PS_EXPR_EXTENT:
        return a->number == b->number;
    case PS_EXPR_SWIZZLE:
        return memcmp(a->components, b->components, (size_t)a->type->width) == 0;
    case PS_EXPR_UNARY:
    case PS_EXPR_BINARY:
        return a->op == b->op;
    case PS_EXPR_CALL:
        return a->function == b->function;
    case PS_EXPR_BUILTIN:
        return a->builtin == b->builtin;
    default:
        return true;
    }
}

static bool is_same_tree(const ps_expr *a, const ps_expr *b) {
    if (a->kind != b->kind || a->type != b->type || a->operand_count != b->operand_count ||
        !has_same_detail(a, b))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!is_same_tree(a->operands[i], b->operands[i]))
            return false;
    return true;
}

const ps_expr *ir_unconverted(const ps_expr *expr) {
    while (expr->kind == PS_EXPR_CONVERT)
        expr = expr->operands[0];
    return expr;
}

bool ir_is_ordering(const ps_expr *expr) {
    return expr->kind == PS_EXPR_BINARY && expr->op >= PS_OP_LESS &&
           expr->op <= PS_OP_GREATER_EQUAL;
}

// The comparison that a condition always evaluates, and first.
static const ps_expr *leading_comparison(const ps_expr *condition) {
    condition = ir_unconverted(condition);
    if ((condition->kind == PS_EXPR_UNARY && condition->op == PS_OP_LOGICAL_NOT) ||
        (condition->kind == PS_EXPR_BINARY && condition->op == PS_OP_LOGICAL_AND))
        return leading_comparison(condition->operands[0]);
    return ir_is_ordering(condition) ? condition : NULL;
}

static void watch(ir_lowering *self, const ps_expr *condition, ir_repeats *repeats) {
    const ps_expr *comparison = leading_comparison(condition);
    if (!comparison || !has_no_effect(condition))
        return;
    for (int i = 0; i < 2; i++)
        repeats->compared[i] = ir_unconverted(comparison->operands[i]);
    self->repeats = repeats;
}

static bool is_empty_or_one_assignment(const ps_stmt *arm) {
    while (arm && !arm->next && arm->kind == PS_STMT_BLOCK)
        arm = arm->body;
    if (!arm || arm->next || arm->kind != PS_STMT_EXPR)
        return !arm;
    const ps_expr *expr = arm->expr;
    return expr->kind == PS_EXPR_ASSIGN && has_no_effect(expr->operands[0]) &&
           has_no_effect(expr->operands[1]);
}

void ir_watch_branch(ir_lowering *self, const ps_stmt *branch, const ps_expr *condition,
                     ir_repeats *repeats) {
    if (self->kernel->accumulator_count && is_empty_or_one_assignment(branch->body) &&
        is_empty_or_one_assignment(branch->otherwise))
        watch(self, condition, repeats);
}

void ir_watch_conditional(ir_lowering *self, const ps_expr *conditional, ir_repeats *repeats) {
    if (self->kernel->accumulator_count && has_no_effect(conditional))
        watch(self, conditional->operands[0], repeats);
}

const ir_value *ir_recall(const ir_lowering *self, const ps_expr *expr) {
    for (int i = 0; self->repeats && i < 2; i++)
        if (self->repeats->values[i].count && is_same_tree(expr, self->repeats->compared[i]))
            return &self->repeats->values[i];
    return NULL;
}

void ir_remember(ir_lowering *self, const ps_expr *expr, ir_value value) {
    for (int i = 0; self->repeats && i < 2; i++)
        if (expr == self->repeats->compared[i])
            self->repeats->values[i] = value;
}
