// Refuses a program that would draw the same random number twice because a generator was passed by
// value: the helper advances its own copy, and the caller then uses the original again.
//
// A generator is a struct of integers. A function draws from it if that is its only input, and it
// both changes it and gives a result. Any other by-value parameter is C's, and is left alone.
#include "compiler/front/check/checker.h"
#include "compiler/front/check/places.h"

// What a function does to part of a parameter.
typedef struct {
    const ps_place *part;
    bool draws;              // From the value that it was given.
    bool writes;             // By reference.
    const ps_expr *spent_by; // The call that leaves it spent, if it is passed by reference.
} effect;

struct ps_effects {
    PS_LIST(effect) list;
};

// What the tracked generator may hold at one point. All is zero where nothing is reached.
typedef struct {
    bool is_reached, is_as_given;
    const ps_expr *spent_by; // A call has drawn from a copy of this value.
} state;

typedef struct {
    ps_context *context;
    ps_arena *arena;
    struct ps_effects *effects;
    const ps_place *tracked; // NULL on the walk that only lists writes.
    state now, at_break, at_continue, at_return, at_switch;
    bool draws_as_given, is_inspected, is_read;
} walker;

static bool is_parameter(const ps_variable *variable) {
    return variable->role < PS_ROLE_LOCAL;
}

static effect *effect_on(walker *w, const ps_place *part) {
    ps_charge_steps(w->arena, w->effects->list.count);
    for (int i = 0; i < w->effects->list.count; i++)
        if (ps_is_same_place(w->effects->list.items[i].part, part))
            return &w->effects->list.items[i];
    PS_APPEND(w->arena, w->effects->list, (effect){.part = part});
    return &w->effects->list.items[w->effects->list.count - 1];
}

static state merge(state a, state b) {
    return (state){a.is_reached || b.is_reached, a.is_as_given || b.is_as_given,
                   a.spent_by ? a.spent_by : b.spent_by};
}

static void renew(walker *w) {
    w->now = (state){.is_reached = w->now.is_reached};
}

static void note_write(walker *w, const ps_place *target) {
    if (!w->tracked) {
        // A write to an element counts for its whole array, which may have many.
        for (const ps_place *at = target; at->whole; at = at->whole)
            target = at->subscript ? at->whole : target;
        if (is_parameter(target->variable) && !ps_is_by_value(target->variable))
            effect_on(w, target)->writes = true;
    } else if (ps_may_overlap(target, w->tracked) ||
               ps_is_chosen_by(w->tracked, target->variable)) {
        renew(w);
    }
}

// The parameter through which a call leaves the tracked generator spent.
static const ps_variable *spending_parameter(const walker *w, const ps_expr *call) {
    for (int i = 0; i < call->operand_count; i++) {
        const ps_place *argument = ps_place_of(w->arena, call->operands[i]);
        if (argument && ps_may_overlap(argument, w->tracked))
            return call->function->variables[i];
    }
    return call->function->variables[0];
}

static _Noreturn void fail_repeat(const walker *w, const ps_expr *call) {
    const ps_expr *spender = w->now.spent_by;
    const ps_variable *parameter = spending_parameter(w, spender);
    const char *helper = spender->function->name, *name = w->tracked->variable->name;
    const char *remedy =
        ps_is_by_value(parameter)
            ? ps_format(w->arena, "declare its parameter 'out %s %s'",
                        ps_type_name(w->arena, parameter->type), parameter->name)
            : "declare 'out' the parameter of each helper that it passes the generator to";
    ps_fail_with_note(w->context, call->where,
                      ps_format(w->arena,
                                "this would repeat the numbers that '%s' has drawn, since it "
                                "advances only a copy of '%s'; %s",
                                helper, name, remedy),
                      parameter->where, "it is declared here");
}

static const struct ps_effects *effects_of(const ps_expr *call) {
    return ((const ps_routine *)call->function)->effects;
}

// The place in the caller on which a call has an effect, or NULL.
static const ps_place *affected(ps_arena *arena, const ps_expr *call, const effect *what) {
    const ps_place *argument = ps_place_of(arena, call->operands[what->part->variable->index]);
    return argument ? ps_rebase(arena, what->part, argument) : NULL;
}

static void walk_expr(walker *w, const ps_expr *expr);

static void walk_subscripts(walker *w, const ps_expr *expr) {
    for (; expr->operand_count; expr = expr->operands[0])
        if (expr->kind == PS_EXPR_INDEX)
            walk_expr(w, expr->operands[1]);
}

static void walk_call(walker *w, const ps_expr *call) {
    for (int i = 0; i < call->operand_count; i++)
        walk_expr(w, call->operands[i]);
    const struct ps_effects *effects = effects_of(call);
    const ps_expr *spent_by = NULL;
    bool draws = false;
    for (int i = 0; w->tracked && w->now.is_reached && i < effects->list.count; i++) {
        const effect *what = &effects->list.items[i];
        const ps_place *part =
            what->draws || what->spent_by ? affected(w->arena, call, what) : NULL;
        if (!part || !ps_is_same_place(part, w->tracked))
            continue;
        if (what->draws && w->now.spent_by)
            fail_repeat(w, call);
        draws |= what->draws;
        if (what->spent_by || ps_is_by_value(what->part->variable))
            spent_by = call;
    }
    w->draws_as_given |= draws && w->now.is_as_given;
    for (int i = 0; i < effects->list.count; i++) {
        const ps_place *part = affected(w->arena, call, &effects->list.items[i]);
        if (part && effects->list.items[i].writes)
            note_write(w, part);
    }
    for (int i = 0; w->tracked && !draws && i < call->operand_count; i++) {
        const ps_place *argument = ps_place_of(w->arena, call->operands[i]);
        w->is_inspected |= argument && ps_is_same_place(argument, w->tracked);
    }
    if (spent_by)
        w->now.spent_by = spent_by;
}

static void walk_read(walker *w, const ps_expr *expr, const ps_place *part) {
    walk_subscripts(w, expr);
    if (w->tracked && ps_may_overlap(part, w->tracked)) {
        w->is_read = true;
        w->is_inspected |= part->depth > w->tracked->depth;
    }
}

static void walk_choice(walker *w, const ps_expr *condition, const ps_expr *yes,
                        const ps_expr *no) {
    walk_expr(w, condition);
    state before = w->now;
    walk_expr(w, yes);
    state after = w->now;
    w->now = before;
    walk_expr(w, no);
    w->now = merge(w->now, after);
}

// The operand that an expression writes to, or NULL.
static const ps_expr *target_of(const ps_expr *expr) {
    if (expr->kind != PS_EXPR_BUILTIN)
        return expr->kind == PS_EXPR_ASSIGN || expr->kind == PS_EXPR_UPDATE ? expr->operands[0]
                                                                            : NULL;
    int index = ps_written_argument(ps_builtin_signature(expr->builtin));
    return index < 0 ? NULL : expr->operands[index];
}

static void walk_expr(walker *w, const ps_expr *expr) {
    if (!expr)
        return;
    ps_charge_steps(w->arena, 1);
    const ps_place *part = w->tracked ? ps_place_of(w->arena, expr) : NULL;
    if (part) {
        walk_read(w, expr, part);
    } else if (expr->kind == PS_EXPR_CALL) {
        walk_call(w, expr);
    } else if (expr->kind == PS_EXPR_CONDITIONAL && expr->operands[0]->type->width == 1) {
        walk_choice(w, expr->operands[0], expr->operands[1], expr->operands[2]);
    } else {
        for (int i = 0; i < expr->operand_count; i++)
            (expr->kind == PS_EXPR_ASSIGN && i == 0 ? walk_subscripts
                                                    : walk_expr)(w, expr->operands[i]);
        const ps_place *target = target_of(expr) ? ps_place_of(w->arena, target_of(expr)) : NULL;
        if (target)
            note_write(w, target);
    }
}

static void walk_list(walker *w, const ps_stmt *first);

// A chain of `else if` may be of any length, so it is not followed by recursion.
static void walk_if(walker *w, const ps_stmt *branch) {
    state after = {0};
    do {
        walk_expr(w, branch->expr);
        state before = w->now;
        walk_list(w, branch->body);
        after = merge(after, w->now);
        w->now = before;
        branch = branch->otherwise;
    } while (branch && branch->kind == PS_STMT_IF && !branch->next);
    walk_list(w, branch);
    w->now = merge(after, w->now);
}

static void jump(walker *w, state *target) {
    *target = merge(*target, w->now);
    w->now = (state){0};
}

static void walk_test(walker *w, const ps_expr *test) {
    walk_expr(w, test);
    if (test)
        w->at_break = merge(w->at_break, w->now);
    if (test && test->kind == PS_EXPR_LITERAL && !test->integer)
        w->now = (state){0};
}

// A second round matters only if the first has spent the generator.
static void walk_loop(walker *w, const ps_stmt *loop) {
    state outer_break = w->at_break, outer_continue = w->at_continue;
    bool was_spent = w->now.spent_by != NULL;
    w->at_break = (state){0};
    for (int round = 0; round == 0 || (round == 1 && !was_spent && w->now.spent_by); round++) {
        w->at_continue = (state){0};
        if (!loop->tests_last)
            walk_test(w, loop->expr);
        walk_list(w, loop->body);
        w->now = merge(w->now, w->at_continue);
        walk_expr(w, loop->step);
        if (loop->tests_last)
            walk_test(w, loop->expr);
    }
    w->now = w->at_break;
    w->at_break = outer_break;
    w->at_continue = outer_continue;
}

static void walk_switch(walker *w, const ps_stmt *choice) {
    state outer_break = w->at_break, outer_switch = w->at_switch;
    walk_expr(w, choice->expr);
    w->at_break = w->at_switch = w->now;
    w->now = (state){0};
    walk_list(w, choice->body);
    w->now = merge(w->now, w->at_break);
    w->at_break = outer_break;
    w->at_switch = outer_switch;
}

static void walk_declaration(walker *w, const ps_variable *variable) {
    walk_expr(w, variable->initializer);
    if (!w->tracked)
        return;
    note_write(w, ps_whole_of(w->arena, variable));
    w->now.is_as_given |= variable == w->tracked->variable && w->now.is_reached;
}

static void walk_list(walker *w, const ps_stmt *first) {
    for (const ps_stmt *at = first; at; at = at->next) {
        ps_charge_steps(w->arena, 1);
        switch (at->kind) {
        case PS_STMT_BLOCK:
            walk_list(w, at->body);
            break;
        case PS_STMT_DECLARE:
            walk_declaration(w, at->variable);
            break;
        case PS_STMT_EXPR:
            walk_expr(w, at->expr);
            break;
        case PS_STMT_IF:
            walk_if(w, at);
            break;
        case PS_STMT_LOOP:
            walk_loop(w, at);
            break;
        case PS_STMT_SWITCH:
            walk_switch(w, at);
            break;
        case PS_STMT_CASE:
            w->now = merge(w->now, w->at_switch);
            break;
        case PS_STMT_BREAK:
            jump(w, &w->at_break);
            break;
        case PS_STMT_CONTINUE:
            jump(w, &w->at_continue);
            break;
        case PS_STMT_RETURN:
            walk_expr(w, at->expr);
            jump(w, &w->at_return);
            break;
        case PS_STMT_DISCARD:
            w->now = (state){0};
            break;
        }
    }
}

static walker walk(ps_routine *routine, const ps_place *tracked) {
    walker w = {.context = routine->context,
                .arena = routine->context->arena,
                .effects = routine->effects,
                .tracked = tracked,
                .now = {true, tracked && is_parameter(tracked->variable), NULL}};
    walk_list(&w, routine->function.body);
    jump(&w, &w.at_return);
    return w;
}

// A local that starts as a copy of a by-value parameter stands for it.
static const ps_place *origin_of(ps_arena *arena, const ps_place *part) {
    const ps_variable *variable = part->variable;
    if (is_parameter(variable))
        return part;
    const ps_place *source =
        variable->initializer ? ps_place_of(arena, variable->initializer) : NULL;
    if (!source || !ps_is_by_value(source->variable) || source->variable->is_written)
        return NULL;
    return ps_rebase(arena, part, source);
}

// A function that looks inside the struct, as one that empties a stack does, is taken to work on a
// copy on purpose. Returns whether the function draws from a parameter.
static bool track(ps_routine *routine, const ps_place *generator) {
    walker w = walk(routine, generator);
    const ps_place *origin = origin_of(w.arena, generator);
    if (!origin || !ps_is_fixed_place(origin) || w.is_inspected)
        return false;
    effect *what = effect_on(&w, origin);
    what->draws |= w.draws_as_given;
    what->spent_by = ps_is_by_value(origin->variable) ? NULL : w.at_return.spent_by;
    return true;
}

static bool track_generators(ps_routine *routine) {
    ps_arena *arena = routine->context->arena;
    PS_LIST(const ps_place *) seen = {0};
    bool draws = false;
    for (int i = 0; i < routine->calls.count; i++) {
        const ps_call *call = &routine->calls.items[i];
        ps_charge_steps(arena, call->callee->effects->list.count);
        for (int j = 0; j < call->callee->effects->list.count; j++) {
            const effect *what = &call->callee->effects->list.items[j];
            const ps_place *part =
                what->draws || what->spent_by ? affected(arena, call->expr, what) : NULL;
            ps_charge_steps(arena, part ? seen.count : 0);
            for (int k = 0; part && k < seen.count; k++)
                part = ps_is_same_place(part, seen.items[k]) ? NULL : part;
            if (!part)
                continue;
            PS_APPEND(arena, seen, part);
            draws |= track(routine, part);
        }
    }
    return draws;
}

static bool holds_only_integers(const ps_type *type) {
    type = ps_innermost_element(type);
    for (int i = 0; i < type->member_count; i++)
        if (!holds_only_integers(type->members[i].type))
            return false;
    return type->kind == PS_TYPE_STRUCT || !ps_is_float(ps_promote(type->scalar));
}

// The `g` of a heading like `float next(out G g)` or `void next(out G g, out int v)`.
static const ps_variable *sole_input(const ps_function *function) {
    const ps_variable *generator = NULL;
    for (int i = 0; i < function->parameter_count; i++) {
        const ps_variable *parameter = function->variables[i];
        if (parameter->role != PS_ROLE_OUTPUT || !parameter->is_written ||
            (generator && parameter->type->kind == PS_TYPE_STRUCT))
            return NULL;
        if (parameter->type->kind == PS_TYPE_STRUCT)
            generator = parameter;
    }
    bool gives_result = function->parameter_count > 1 || function->result->kind != PS_TYPE_VOID;
    return generator && gives_result && holds_only_integers(generator->type) ? generator : NULL;
}

// Only a struct's writes need to be told apart, and most functions are given none.
static void list_writes(ps_routine *routine) {
    ps_arena *arena = routine->context->arena;
    bool has_struct = false;
    for (int i = 0; i < routine->function.parameter_count; i++) {
        const ps_variable *parameter = routine->function.variables[i];
        if (!parameter->is_written || ps_is_by_value(parameter))
            continue;
        if (ps_innermost_element(parameter->type)->kind == PS_TYPE_STRUCT)
            has_struct = true;
        else
            PS_APPEND(arena, routine->effects->list,
                      (effect){.part = ps_whole_of(arena, parameter), .writes = true});
    }
    if (has_struct)
        walk(routine, NULL);
}

void ps_check_generators(void *argument) {
    ps_routine *routine = argument;
    ps_arena *arena = routine->context->arena;
    routine->effects = PS_NEW(arena, struct ps_effects);
    list_writes(routine);
    const ps_variable *generator = sole_input(&routine->function);
    if (track_generators(routine) || !generator)
        return;
    walker w = walk(routine, ps_whole_of(arena, generator));
    effect_on(&w, w.tracked)->draws = w.is_read;
}
