// In `if (e > r) r = e`, the two e's must be one value for the update to be seen as a maximum, and
// so must the two subscripts in `s[e] = s[e] + 1`. The simplifier cannot tell that where e reads a
// local array or calls a helper with a loop, so such a repeat is evaluated once, here.
#include "compiler/lower/lower.h"

static bool changes_its_arguments(const ps_function *function) {
    for (int i = 0; i < function->parameter_count; i++)
        if (function->variables[i]->role == PS_ROLE_VOUT ||
            (function->variables[i]->is_written && ir_is_by_reference(function->variables[i])))
            return true;
    return false;
}

static bool changes_memory(ps_builtin builtin) {
    return ps_written_argument(ps_builtin_signature(builtin)) >= 0;
}

static bool has_no_effect(const ps_expr *expr) {
    if (expr->kind == PS_EXPR_ASSIGN || expr->kind == PS_EXPR_UPDATE ||
        expr->kind == PS_EXPR_PUSH || expr->kind == PS_EXPR_PRINT ||
        (expr->kind == PS_EXPR_CALL &&
         (expr->function->prints || changes_its_arguments(expr->function))) ||
        (expr->kind == PS_EXPR_BUILTIN && changes_memory(expr->builtin)))
        return false;
    for (int i = 0; i < expr->operand_count; i++)
        if (!has_no_effect(expr->operands[i]))
            return false;
    return true;
}

const ps_expr *ir_unconverted(const ps_expr *expr) {
    while (expr->kind == PS_EXPR_CONVERT)
        expr = expr->operands[0];
    return expr;
}

static bool is_part(const ps_expr *expr) {
    return expr->kind >= PS_EXPR_MEMBER && expr->kind <= PS_EXPR_INDEX;
}

// Groups are left out, since a helper of theirs may hold a barrier.
static bool is_in_scatter(const ir_lowering *self, const ps_expr *expr) {
    while (is_part(expr))
        expr = expr->operands[0];
    if (expr->kind != PS_EXPR_VARIABLE || expr->variable->role == PS_ROLE_GLOBAL ||
        self->kernel->signature.group_size)
        return false;
    int param = self->scope->places[expr->variable->index].param;
    return param >= 0 && self->draft.params[param].role == PS_ROLE_SCATTER;
}

bool ir_may_test_extremum(const ir_lowering *self, const ps_expr *expr) {
    if (expr->kind != PS_EXPR_BINARY || expr->op < PS_OP_LESS || expr->op > PS_OP_GREATER_EQUAL)
        return false;
    return self->kernel->accumulator_count ||
           is_in_scatter(self, ir_unconverted(expr->operands[0])) ||
           is_in_scatter(self, ir_unconverted(expr->operands[1]));
}

// The comparison that a condition always evaluates, and first.
static const ps_expr *leading_comparison(const ps_expr *condition) {
    condition = ir_unconverted(condition);
    if ((condition->kind == PS_EXPR_UNARY && condition->op == PS_OP_LOGICAL_NOT) ||
        (condition->kind == PS_EXPR_BINARY && condition->op == PS_OP_LOGICAL_AND))
        return leading_comparison(condition->operands[0]);
    return condition;
}

static void watch(ir_lowering *self, const ps_expr *expr) {
    ir_repeat *repeat = PS_NEW(self->arena, ir_repeat);
    *repeat = (ir_repeat){.outer = self->repeats, .expr = expr};
    self->repeats = repeat;
}

static void watch_subscripts(ir_lowering *self, const ps_expr *element) {
    for (const ps_expr *part = element; is_part(part); part = part->operands[0])
        if (part->kind == PS_EXPR_INDEX && is_in_scatter(self, element))
            watch(self, part->operands[1]);
}

static void watch_comparison(ir_lowering *self, const ps_expr *comparison) {
    for (int i = 0; i < 2; i++) {
        watch(self, ir_unconverted(comparison->operands[i]));
        watch_subscripts(self, ir_unconverted(comparison->operands[i]));
    }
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

void ir_watch_branch(ir_lowering *self, const ps_stmt *branch, const ps_expr *condition) {
    const ps_expr *comparison = leading_comparison(condition);
    if (ir_may_test_extremum(self, comparison) && has_no_effect(condition) &&
        is_empty_or_one_assignment(branch->body) && is_empty_or_one_assignment(branch->otherwise))
        watch_comparison(self, comparison);
}

void ir_watch_conditional(ir_lowering *self, const ps_expr *conditional) {
    const ps_expr *comparison = leading_comparison(conditional->operands[0]);
    if (ir_may_test_extremum(self, comparison) && has_no_effect(conditional))
        watch_comparison(self, comparison);
}

bool ir_watch_assignment(ir_lowering *self, const ps_expr *assignment) {
    const ps_expr *target = assignment->operands[0];
    if (!is_in_scatter(self, target) || !has_no_effect(target) ||
        !has_no_effect(assignment->operands[1]))
        return false;
    watch_subscripts(self, target);
    return true;
}

static bool contains(const ps_expr *whole, const ps_expr *part) {
    bool found = ps_is_same_tree(whole, part);
    for (int i = 0; !found && i < whole->operand_count; i++)
        found = contains(whole->operands[i], part);
    return found;
}

void ir_read_target_once(ir_lowering *self, const ps_expr *assignment, const ir_place *target) {
    if (!contains(assignment->operands[1], assignment->operands[0]) ||
        ir_recall(self, assignment->operands[0]))
        return;
    watch(self, assignment->operands[0]);
    self->repeats->value = ir_read(self, target);
}

const ps_expr *ir_as_compound(ir_lowering *self, const ps_expr *assignment) {
    const ps_expr *value = ir_unconverted(assignment->operands[1]);
    if (value->kind != PS_EXPR_BINARY || value->op >= PS_OP_EQUAL)
        return NULL;
    bool commutes = value->op == PS_OP_ADD || value->op == PS_OP_MULTIPLY ||
                    (value->op >= PS_OP_AND && value->op <= PS_OP_XOR);
    for (int side = 0; side <= commutes; side++) {
        if (!ps_is_same_tree(ir_unconverted(value->operands[side]), assignment->operands[0]) ||
            value->type->width != assignment->type->width)
            continue;
        ps_expr *update = PS_NEW(self->arena, ps_expr);
        *update = *assignment;
        update->kind = PS_EXPR_UPDATE;
        update->op = value->op;
        update->operands = PS_NEW_ARRAY(self->arena, ps_expr *, 2);
        update->operands[0] = assignment->operands[0];
        update->operands[1] = value->operands[1 - side];
        return update;
    }
    return NULL;
}

const ir_value *ir_recall(const ir_lowering *self, const ps_expr *expr) {
    for (const ir_repeat *repeat = self->repeats; repeat; repeat = repeat->outer)
        if (repeat->value.count && ps_is_same_tree(expr, repeat->expr))
            return &repeat->value;
    return NULL;
}

void ir_remember(ir_lowering *self, const ps_expr *expr, ir_value value) {
    for (ir_repeat *repeat = self->repeats; repeat; repeat = repeat->outer)
        if (expr == repeat->expr)
            repeat->value = value;
}
