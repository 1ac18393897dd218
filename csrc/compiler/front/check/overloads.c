// Choosing among the functions of one name. As in C++, the winner takes no argument worse than a
// rival does, and on a tie a plain function beats a template, and a narrow template a wide one.
#include <limits.h>

#include "base/text.h"
#include "compiler/front/check/checker.h"

enum { MAX_REASONS = 8 };

typedef struct {
    ps_parser *parser;
    const ps_token *name;
    ps_template_arguments named;
    ps_exprs arguments;
    PS_LIST(ps_routine *) fitting;
    PS_LIST(const ps_routine *) refused;
    PS_LIST(const char *) reasons;
} choice;

static ps_routine *refuse(choice *self, const ps_routine *routine, const char *reason) {
    if (self->refused.count < MAX_REASONS) {
        PS_APPEND(self->parser->arena, self->refused, routine);
        PS_APPEND(self->parser->arena, self->reasons, reason);
    }
    return NULL;
}

static ps_routine *refuse_count(choice *self, const ps_routine *routine, int count) {
    return refuse(
        self, routine,
        ps_format(self->parser->arena, "it takes %d argument%s", count, count == 1 ? "" : "s"));
}

// A heading that is no good with these arguments only rules its template out.
static ps_routine *instance_for(choice *self, ps_routine *routine) {
    ps_parser *p = self->parser;
    ps_template *template = routine->template;
    if (routine->item.error)
        ps_rethrow(p->context, routine->item.error);
    ps_read_slots(p->front, template);
    if (template->slots.count != self->arguments.count)
        return refuse_count(self, routine, template->slots.count);
    ps_template_argument *found =
        PS_NEW_ARRAY(p->arena, ps_template_argument, template->parameters.count);
    const char *reason =
        ps_deduce(p, template, self->named, self->arguments.items, self->arguments.count, found);
    if (reason)
        return refuse(self, routine, reason);
    ps_routine *instance = ps_function_instance(p, self->name, routine, found);
    ps_parse_heading(p->front, instance);
    if (instance->body_start)
        return instance;
    return refuse(
        self, routine,
        ps_format(p->arena, "in %s, %s", instance->instance->name, instance->item.error->message));
}

// The routine or its instance, if that can take the arguments.
static ps_routine *try_candidate(choice *self, ps_routine *routine) {
    ps_parser *p = self->parser;
    if (routine->template)
        routine = instance_for(self, routine);
    else if (self->named.count)
        return refuse(self, routine, "it is not a template");
    if (!routine)
        return NULL;
    ps_parse_heading(p->front, routine);
    if (!routine->body_start)
        ps_rethrow(p->context, routine->item.error);
    if (routine->function.parameter_count != self->arguments.count)
        return refuse_count(self, routine, routine->function.parameter_count);
    for (int i = 0; i < self->arguments.count; i++) {
        const ps_variable *parameter = routine->variables.items[i];
        if (!ps_fits(parameter, self->arguments.items[i]->type))
            return refuse(self, routine,
                          ps_format(p->arena, "parameter '%s' needs %s", parameter->name,
                                    ps_type_name(p->arena, parameter->type)));
    }
    return routine;
}

// What loses nothing comes first, and an integer would rather be a float than a double.
static int scalar_cost(ps_scalar from, ps_scalar to) {
    if (from == to)
        return 0;
    if (ps_is_float(from))
        return to == PS_F64 ? 1 : ps_is_float(to) ? 5 : 6;
    if (ps_is_float(to))
        return to == PS_F32 ? 3 : 4;
    return to == ps_promote(from) ? 1 : ps_scalar_bytes(to) >= ps_scalar_bytes(from) ? 2 : 5;
}

static int cost_of(const ps_type *from, const ps_type *to) {
    enum { FILLS = 8, DROPS = 16 };
    if (!ps_has_components(from))
        return 0;
    int form = ps_is_same_form(from, to) ? 0 : ps_is_scalar(from) ? FILLS : DROPS;
    return form + scalar_cost(ps_arithmetic_scalar(from->scalar), ps_arithmetic_scalar(to->scalar));
}

static int specificity(const ps_routine *routine) {
    return routine->instance ? ps_specificity(routine->instance->template) : INT_MAX;
}

static bool beats(const choice *self, const ps_routine *a, const ps_routine *b) {
    bool is_better = false;
    for (int i = 0; i < self->arguments.count; i++) {
        const ps_type *given = self->arguments.items[i]->type;
        int excess = cost_of(given, a->variables.items[i]->type) -
                     cost_of(given, b->variables.items[i]->type);
        if (excess > 0)
            return false;
        is_better |= excess < 0;
    }
    return is_better || specificity(a) > specificity(b);
}

static const char *call_text(const choice *self) {
    ps_text text = {.arena = self->parser->arena};
    ps_text_printf(&text, "%s(", self->name->name->text);
    for (int i = 0; i < self->arguments.count; i++)
        ps_text_printf(&text, "%s%s", i ? ", " : "",
                       ps_type_of(self->parser, self->arguments.items[i]));
    ps_text_add(&text, ")");
    return ps_text_string(&text);
}

static _Noreturn void fail_without_match(const choice *self) {
    ps_arena *arena = self->parser->arena;
    bool is_alone = self->refused.count == 1;
    const char *message = ps_format(arena, "cannot call %s: %s", call_text(self),
                                    is_alone ? self->reasons.items[0]
                                             : "no function of that name takes these arguments");
    const ps_diagnostic *error = ps_diagnose(arena, &self->name->pos, "error", message);
    for (int i = 0; i < self->refused.count; i++)
        error = ps_with_note(arena, error, self->refused.items[i]->function.where,
                             is_alone ? "it is defined here" : self->reasons.items[i]);
    ps_rethrow(self->parser->context, error);
}

static _Noreturn void fail_ambiguous(const choice *self, const ps_routine *a, const ps_routine *b) {
    ps_arena *arena = self->parser->arena;
    const ps_diagnostic *error = ps_diagnose(
        arena, &self->name->pos, "error",
        ps_format(arena, "the call %s is ambiguous; cast its arguments", call_text(self)));
    error = ps_with_note(arena, error, a->function.where, "it could mean this function");
    ps_rethrow(self->parser->context, ps_with_note(arena, error, b->function.where, "or this one"));
}

static ps_routine *best_of(const choice *self) {
    ps_routine *best = self->fitting.items[0];
    for (int i = 1; i < self->fitting.count; i++)
        if (beats(self, self->fitting.items[i], best))
            best = self->fitting.items[i];
    for (int i = 0; i < self->fitting.count; i++)
        if (self->fitting.items[i] != best && !beats(self, best, self->fitting.items[i]))
            fail_ambiguous(self, best, self->fitting.items[i]);
    return best;
}

// A function hides the built-in of its name. But a ray tracer's `trace` leaves a matrix its own.
static bool may_mean_builtin(const choice *self, const ps_routine *first) {
    const ps_symbol *symbol = self->name->name->predeclared;
    if (!symbol || symbol->kind != PS_SYMBOL_BUILTIN || self->named.count ||
        symbol->builtin->arity != self->arguments.count)
        return false;
    return first->template || first->next_overload || first->is_kernel ||
           ps_find_algebraic(self->arguments.items, self->arguments.count);
}

ps_routine *ps_choose_overload(ps_parser *p, const ps_token *name, ps_routine *first,
                               ps_template_arguments named, ps_exprs arguments) {
    choice self = {.parser = p, .name = name, .named = named, .arguments = arguments};
    bool has_builtin = may_mean_builtin(&self, first),
         is_plain = !first->template && !first->next_overload;
    if (is_plain && !has_builtin)
        return first;
    for (ps_routine *each = first; each; each = each->next_overload) {
        ps_charge_steps(p->arena, arguments.count + 1);
        // A kernel may share its name with the helper that it calls.
        bool is_caller = each->is_kernel && each->name == p->routine->name && first->next_overload;
        ps_routine *fitting = is_caller ? NULL : try_candidate(&self, each);
        if (fitting)
            PS_APPEND(p->arena, self.fitting, fitting);
    }
    if (!self.fitting.count && !has_builtin)
        fail_without_match(&self);
    ps_routine *best = self.fitting.count ? best_of(&self) : NULL;
    return has_builtin && best == p->routine ? NULL : best;
}

static bool has_same_parameters(const ps_routine *a, const ps_routine *b) {
    bool is_same = a->function.parameter_count == b->function.parameter_count;
    for (int i = 0; is_same && i < a->function.parameter_count; i++) {
        const ps_type *ours = a->variables.items[i]->type, *theirs = b->variables.items[i]->type;
        is_same = ps_type_rank(ours) == ps_type_rank(theirs) &&
                  ps_innermost_element(ours) == ps_innermost_element(theirs);
    }
    return is_same;
}

void ps_check_overload(ps_parser *p, ps_routine *routine) {
    const ps_symbol *first = routine->name->name->global[PS_SPACE_ORDINARY];
    for (ps_routine *other = first->routine; !routine->instance && other != routine;
         other = other->next_overload) {
        ps_charge_steps(p->arena, routine->function.parameter_count + 1);
        if (other->template)
            continue;
        ps_parse_heading(p->front, other);
        if (other->body_start && has_same_parameters(routine, other))
            ps_fail_redefinition(p->context, routine->name, other->name);
    }
}

static bool mentions_type(const ps_routine *routine, const char *name) {
    for (const ps_token *at = routine->name; at < routine->item.end && at->kind != '{'; at++)
        if (ps_is_spelt(at, name))
            return true;
    return false;
}

// Headers for the host often spell out what vectors do anyway, so there only structs count.
static bool would_apply(ps_parser *p, const ps_routine *routine, ps_expr *const *operands,
                        int count) {
    const ps_name *main_name = ps_find_name(&p->front->names, "main");
    bool is_for_host = ps_outermost(routine->function.where)->file->included_from ||
                       (main_name && main_name->global[PS_SPACE_ORDINARY]);
    bool has_vector = false, takes_all = true;
    for (int i = 0; i < count; i++) {
        const ps_type *type = operands[i]->type;
        if (ps_is_scalar(type))
            continue;
        bool is_mentioned = mentions_type(routine, ps_type_name(p->arena, type));
        if (type->kind == PS_TYPE_STRUCT && is_mentioned)
            return true;
        has_vector = true;
        takes_all &= is_mentioned;
    }
    return has_vector && takes_all && !is_for_host;
}

// `a *= b` would be meant to follow `a * b`.
static bool is_use_of(const ps_name *defined, const ps_name *used) {
    return defined->kind == used->kind ||
           (used->kind >= PS_TOKEN_ADD_ASSIGN && used->kind <= PS_TOKEN_SHIFT_RIGHT_ASSIGN &&
            defined->length + 1 == used->length && defined->text[0] == used->text[0]);
}

void ps_refuse_overloaded_operator(ps_parser *p, const ps_token *token, ps_expr *const *operands,
                                   int count) {
    for (int i = 0; i < p->front->operators.count; i++) {
        const ps_routine *routine = p->front->operators.items[i];
        ps_charge_steps(p->arena, 1);
        if (is_use_of(routine->name[1].name, token->name) &&
            would_apply(p, routine, operands, count))
            ps_fail_with_note(p->context, routine->function.where, PS_NO_OPERATORS, &token->pos,
                              "it would be used here");
    }
}
