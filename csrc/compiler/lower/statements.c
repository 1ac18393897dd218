// Statements, and the inlining of calls.
#include "compiler/lower/lower.h"

// A longer chain of else-ifs is laid out flat, so that it does not nest.
enum { MAX_NESTED_CHAIN = 8 };

static void lower_list(ir_lowering *self, const ps_stmt *first, const ps_stmt *end);

void ir_check_size(const ir_lowering *self) {
    // Counting visits as instructions also stops a flood of calls to empty helpers.
    if (self->visits + self->builder.function->id_count > IR_MAX_INSTRUCTIONS)
        ps_fail(self->context, self->entry->where,
                "with its helpers inlined, the kernel '%s' has more than %d operations; use loops "
                "in place of repeated calls, or split the kernel",
                self->entry->name, IR_MAX_INSTRUCTIONS);
}

void ir_enter(ir_lowering *self, ps_location where) {
    self->builder.where = where;
    if (++self->recursion > IR_MAX_RECURSION)
        ps_fail(self->context, where,
                "with its helpers inlined, the kernel '%s' nests more than %d levels deep here",
                self->entry->name, IR_MAX_RECURSION);
    self->visits++;
    ir_check_size(self);
}

void ir_leave(ir_lowering *self) {
    self->recursion--;
}

ir_inst *ir_open_nested(ir_lowering *self, ir_op op, ir_inst *condition) {
    if (++self->nesting > IR_MAX_NESTING)
        ps_fail(self->context, self->builder.where,
                "with its helpers inlined, the branches, loops and calls of the kernel '%s' nest "
                "more than %d levels deep here",
                self->entry->name, IR_MAX_NESTING);
    return ir_open(&self->builder, op, condition);
}

void ir_close_nested(ir_lowering *self, ir_inst *construct) {
    self->nesting--;
    ir_close(&self->builder, construct);
}

static bool has_jumped(const ir_lowering *self) {
    const ir_inst *last = self->builder.block->last;
    return last && last->op == IR_EXIT;
}

static ir_inst *lower_scalar(ir_lowering *self, const ps_expr *expr) {
    return ir_lower_value(self, expr).parts[0];
}

void ir_require_groups(const ir_lowering *self, ps_location where, const char *what) {
    if (!self->kernel->signature.group_size)
        ps_fail(self->context, where,
                "%s needs groups: put Attribute[GroupSize(64, 1, 1)] before the kernel '%s'", what,
                self->entry->name);
}

static void declare(ir_lowering *self, const ps_variable *variable) {
    if (variable->role == PS_ROLE_SHARED)
        ir_require_groups(self, variable->where, "'shared'");
    self->builder.where = variable->where;
    self->scope->places[variable->index] = variable->role == PS_ROLE_SHARED
                                               ? ir_shared_place(self, variable)
                                               : ir_declare(self, variable->type, variable->name);
}

static void lower_declaration(ir_lowering *self, const ps_variable *variable) {
    ir_place *place = &self->scope->places[variable->index];
    if (!place->type)
        declare(self, variable);
    if (variable->initializer)
        ir_write(self, place, ir_lower_initializer(self, variable->initializer));
}

static const ps_stmt *chained_if(const ps_stmt *stmt) {
    const ps_stmt *next = stmt->otherwise;
    return next && next->kind == PS_STMT_IF && !next->next ? next : NULL;
}

static void lower_long_chain(ir_lowering *self, const ps_stmt *stmt) {
    ir_inst *chain = ir_open_nested(self, IR_BLOCK, NULL);
    const ps_stmt *otherwise = NULL;
    for (; stmt; stmt = chained_if(stmt)) {
        ir_inst *branch = ir_open_nested(self, IR_IF, lower_scalar(self, stmt->expr));
        lower_list(self, stmt->body, NULL);
        if (!has_jumped(self))
            ir_exit(&self->builder, chain);
        ir_close_nested(self, branch);
        otherwise = stmt->otherwise;
    }
    lower_list(self, otherwise, NULL);
    ir_close_nested(self, chain);
}

// Where b may test for an extremum, `if (a && b)` becomes two branches, so that b leads a
// condition.
static bool splits(const ir_lowering *self, const ps_stmt *stmt, const ps_expr *condition) {
    const ps_expr *both = condition->kind == PS_EXPR_CONVERT ? condition->operands[0] : condition;
    return !stmt->otherwise && both->kind == PS_EXPR_BINARY && both->op == PS_OP_LOGICAL_AND &&
           both->type->width == 1 && ir_may_test_extremum(self, ir_unconverted(both->operands[1]));
}

static void lower_branch(ir_lowering *self, const ps_stmt *stmt, const ps_expr *condition) {
    ir_repeat *outer_repeats = self->repeats;
    ir_inst *outer = NULL;
    if (splits(self, stmt, condition)) {
        outer =
            ir_open_nested(self, IR_IF, lower_scalar(self, ir_unconverted(condition)->operands[0]));
        condition = ir_unconverted(condition)->operands[1];
    }
    ir_watch_branch(self, stmt, condition);
    ir_inst *branch = ir_open_nested(self, IR_IF, lower_scalar(self, condition));
    lower_list(self, stmt->body, NULL);
    ir_otherwise(&self->builder, branch);
    lower_list(self, stmt->otherwise, NULL);
    ir_close_nested(self, branch);
    if (outer)
        ir_close_nested(self, outer);
    self->repeats = outer_repeats;
}

static void lower_if(ir_lowering *self, const ps_stmt *stmt) {
    int length = 0;
    for (const ps_stmt *link = stmt; link && length <= MAX_NESTED_CHAIN; link = chained_if(link))
        length++;
    if (length > MAX_NESTED_CHAIN)
        lower_long_chain(self, stmt);
    else
        lower_branch(self, stmt, stmt->expr);
}

static void leave_unless(ir_lowering *self, const ps_expr *condition, ir_inst *block) {
    if (condition)
        ir_exit_if(&self->builder, ir_unary(&self->builder, IR_NOT, lower_scalar(self, condition)),
                   block);
}

// An array element is written in place, so its old value is gone.
static void refuse_late_discard(ir_lowering *self, ps_location discard) {
    if (discard && self->has_written_output_array)
        ps_fail(self->context, discard,
                "discard cannot undo a write to an output array; decide before the first write, or "
                "use return");
}

static void lower_loop(ir_lowering *self, const ps_stmt *stmt) {
    ir_scope *scope = self->scope;
    ir_inst *outer_break = scope->break_block, *outer_continue = scope->continue_block;
    ir_inst *whole = ir_open_nested(self, IR_BLOCK, NULL);
    ir_inst *loop = ir_open_nested(self, IR_LOOP, NULL);
    self->loop_depth++;
    int earlier_sites = self->kernel->site_count;
    if (!stmt->tests_last)
        leave_unless(self, stmt->expr, whole);
    ir_inst *round = ir_open_nested(self, IR_BLOCK, NULL);
    scope->break_block = whole;
    scope->continue_block = round;
    lower_list(self, stmt->body, NULL);
    scope->break_block = outer_break;
    scope->continue_block = outer_continue;
    ir_close_nested(self, round);
    if (stmt->step)
        ir_lower_value(self, stmt->step);
    if (stmt->tests_last)
        leave_unless(self, stmt->expr, whole);
    if (self->kernel->site_count > earlier_sites)
        ir_exit_if(&self->builder, ir_emit(&self->builder, (ir_inst){.op = IR_IS_LOST}), whole);
    refuse_late_discard(self, self->discard_in_loop);
    if (--self->loop_depth == 0)
        self->discard_in_loop = NULL;
    ir_close_nested(self, loop);
    ir_close_nested(self, whole);
}

// The number of the label where a switch starts; the count of labels if it is skipped.
static ir_inst *find_entry(ir_lowering *self, const ps_stmt *stmt) {
    ir_builder *builder = &self->builder;
    ir_inst *value = lower_scalar(self, stmt->expr);
    int number = 0;
    for (const ps_stmt *label = stmt->body; label && (label->kind != PS_STMT_CASE || label->expr);
         label = label->next)
        number += label->kind == PS_STMT_CASE;
    ir_inst *entry = ir_integer(builder, PS_I32, number);
    number = 0;
    for (const ps_stmt *label = stmt->body; label; label = label->next) {
        if (label->kind == PS_STMT_CASE && label->expr) {
            ir_inst *matches =
                ir_with_integer(builder, IR_EQ, value, (int64_t)label->expr->integer);
            entry = ir_select(builder, matches, ir_integer(builder, PS_I32, number), entry);
        }
        number += label->kind == PS_STMT_CASE;
    }
    return entry;
}

static void lower_switch(ir_lowering *self, const ps_stmt *stmt) {
    ir_inst *entry = find_entry(self, stmt), *outer_break = self->scope->break_block;
    ir_inst *whole = self->scope->break_block = ir_open_nested(self, IR_BLOCK, NULL);
    // A variable declared under one label is in scope under the later ones.
    for (const ps_stmt *each = stmt->body; each; each = each->next)
        if (each->kind == PS_STMT_DECLARE)
            declare(self, each->variable);
    int number = 0;
    for (const ps_stmt *label = stmt->body; label; label = label->next) {
        if (label->kind != PS_STMT_CASE)
            continue;
        const ps_stmt *end = label->next;
        while (end && end->kind != PS_STMT_CASE)
            end = end->next;
        ir_inst *section =
            ir_open_nested(self, IR_IF, ir_with_integer(&self->builder, IR_LE, entry, number++));
        lower_list(self, label->next, end);
        ir_close_nested(self, section);
    }
    self->scope->break_block = outer_break;
    ir_close_nested(self, whole);
}

static void lower_return(ir_lowering *self, const ps_stmt *stmt) {
    if (stmt->expr)
        ir_write(self, &self->scope->result, ir_lower_value(self, stmt->expr));
    ir_exit(&self->builder, self->scope->return_block);
}

static void lower_discard(ir_lowering *self, const ps_stmt *stmt) {
    refuse_late_discard(self, stmt->where);
    if (self->loop_depth)
        self->discard_in_loop = stmt->where;
    for (int i = 0; i < self->outputs.count; i++) {
        const ir_output *output = &self->outputs.items[i];
        ir_set(&self->builder, output->leaf->registers[output->component], output->old_value);
    }
    ir_exit(&self->builder, self->instance_block);
}

static void lower_statement(ir_lowering *self, const ps_stmt *stmt) {
    switch (stmt->kind) {
    case PS_STMT_BLOCK:
        lower_list(self, stmt->body, NULL);
        break;
    case PS_STMT_DECLARE:
        lower_declaration(self, stmt->variable);
        break;
    case PS_STMT_EXPR:
        if (stmt->expr->type->kind == PS_TYPE_ARRAY)
            ir_lower_place(self, stmt->expr);
        else
            ir_lower_value(self, stmt->expr);
        break;
    case PS_STMT_IF:
        lower_if(self, stmt);
        break;
    case PS_STMT_LOOP:
        lower_loop(self, stmt);
        break;
    case PS_STMT_SWITCH:
        lower_switch(self, stmt);
        break;
    case PS_STMT_CASE:
        break;
    case PS_STMT_BREAK:
        ir_exit(&self->builder, self->scope->break_block);
        break;
    case PS_STMT_CONTINUE:
        ir_exit(&self->builder, self->scope->continue_block);
        break;
    case PS_STMT_RETURN:
        lower_return(self, stmt);
        break;
    case PS_STMT_DISCARD:
        lower_discard(self, stmt);
        break;
    }
}

static void lower_list(ir_lowering *self, const ps_stmt *first, const ps_stmt *end) {
    for (const ps_stmt *stmt = first; stmt != end && !has_jumped(self); stmt = stmt->next) {
        ir_enter(self, stmt->where);
        lower_statement(self, stmt);
        ir_leave(self);
    }
}

void ir_lower_body(ir_lowering *self, const ps_function *function, ir_scope *scope) {
    ir_scope *caller = self->scope;
    scope->result = ir_declare(self, function->result, function->name);
    scope->return_block = ir_open_nested(self, IR_BLOCK, NULL);
    if (!caller)
        self->instance_block = scope->return_block;
    self->scope = scope;
    lower_list(self, function->body, NULL);
    self->scope = caller;
    ir_close_nested(self, scope->return_block);
}

bool ir_is_by_reference(const ps_variable *parameter) {
    return parameter->type->kind == PS_TYPE_ARRAY || parameter->role == PS_ROLE_OUTPUT ||
           parameter->role == PS_ROLE_ACCUMULATOR || parameter->role == PS_ROLE_VOUT;
}

// The kernel's parameter that an argument names, for indexof in the helper.
static int origin_of(const ir_lowering *self, const ps_expr *argument) {
    while (argument->kind == PS_EXPR_CONVERT || argument->kind == PS_EXPR_SWIZZLE ||
           argument->kind == PS_EXPR_MEMBER)
        argument = argument->operands[0];
    bool is_own = argument->kind == PS_EXPR_VARIABLE && argument->variable->role != PS_ROLE_GLOBAL;
    return is_own ? self->scope->places[argument->variable->index].param : -1;
}

// Sets *original if the argument has another type, and must be converted back afterwards.
static ir_place bind_argument(ir_lowering *self, const ps_variable *parameter,
                              const ps_expr *argument, ir_place *original) {
    ir_value value;
    if (ir_is_by_reference(parameter)) {
        ir_place place = ir_lower_place(self, argument);
        if (!ps_has_components(place.type) || place.type == parameter->type)
            return place;
        *original = place;
        value = ir_convert_value(self, parameter->type, ir_read(self, &place));
    } else {
        value = ir_lower_value(self, argument);
    }
    ir_place copy = ir_declare_with(self, parameter->type, parameter->name, value);
    int origin = origin_of(self, argument);
    copy.param = origin >= 0 && self->draft.params[origin].role == PS_ROLE_INPUT ? origin : -1;
    return copy;
}

ir_value ir_lower_call(ir_lowering *self, const ps_expr *call) {
    const ps_function *callee = call->function;
    ir_scope *scope = PS_NEW(self->arena, ir_scope);
    scope->places = PS_NEW_ARRAY(self->arena, ir_place, callee->variable_count);
    ir_place *originals = PS_NEW_ARRAY(self->arena, ir_place, callee->parameter_count);
    self->visits += callee->variable_count;
    for (int i = 0; i < callee->parameter_count; i++)
        scope->places[i] =
            bind_argument(self, callee->variables[i], call->operands[i], &originals[i]);
    ir_call *link = PS_NEW(self->arena, ir_call);
    *link = (ir_call){self->call, callee->name, call->where};
    self->call = link;
    ir_lower_body(self, callee, scope);
    self->call = link->outer;
    self->builder.where = call->where;
    for (int i = 0; i < callee->parameter_count; i++)
        if (originals[i].type)
            ir_write(self, &originals[i],
                     ir_convert_value(self, originals[i].type, ir_read(self, &scope->places[i])));
    return ir_read(self, &scope->result);
}
