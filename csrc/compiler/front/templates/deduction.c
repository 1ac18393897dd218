// Finding a template's arguments from those of a call. Literals follow the other arguments, so
// `scale(v, 2)` means what it says, and decide only where nothing else does.
#include "compiler/front/check/checker.h"

typedef enum { UNKNOWN, BY_LITERAL, BY_VALUE, BY_MEMORY, BY_NAME } evidence;

typedef struct {
    ps_arena *arena;
    const ps_template *template;
    ps_template_argument *found;
    evidence strengths[PS_MAX_TEMPLATE_PARAMETERS];
    const ps_token *sources[PS_MAX_TEMPLATE_PARAMETERS];
    const ps_token *source; // The function's parameter that is being matched.
    evidence strength;
    const char *conflict;
} deduction;

// Whether a literal's type gives way to the other without losing a fraction.
static bool follows(const ps_type *literal, const ps_type *other) {
    return ps_has_components(other) &&
           (!ps_is_float(literal->scalar) || ps_is_float(other->scalar)) &&
           (ps_is_scalar(literal) || ps_is_same_form(literal, other));
}

// Returns false if the two disagree.
static bool reconcile(deduction *self, int number, ps_template_argument given) {
    ps_template_argument known = self->found[number];
    evidence strength = self->strengths[number];
    bool replaces = self->strength > strength, agrees = strength == UNKNOWN;
    if (!agrees && known.type && given.type) {
        bool gives_way = strength == BY_LITERAL && follows(known.type, given.type);
        agrees = gives_way || ps_value_type(known.type) == ps_value_type(given.type) ||
                 (self->strength == BY_LITERAL && follows(given.type, known.type));
        replaces |= gives_way;
    } else if (!agrees) {
        agrees = !known.type && !given.type && known.value == given.value;
    }
    if (agrees && replaces) {
        self->found[number] = given;
        self->strengths[number] = self->strength;
        self->sources[number] = self->source;
    }
    return agrees;
}

static void match_type(deduction *self, const ps_pattern *pattern, const ps_type *type);

static void match(deduction *self, const ps_pattern *pattern, ps_template_argument given) {
    int number = pattern->number;
    if (pattern->kind != PS_PATTERN_PARAMETER && given.type)
        match_type(self, pattern, given.type);
    if (pattern->kind != PS_PATTERN_PARAMETER || self->conflict ||
        self->strengths[number] == BY_NAME || reconcile(self, number, given))
        return;
    self->conflict = ps_format(self->arena, "'%s' makes %s %s, but '%s' makes it %s",
                               self->sources[number]->name->text,
                               self->template->parameters.items[number].name->name->text,
                               ps_argument_text(self->arena, self->found[number]),
                               self->source->name->text, ps_argument_text(self->arena, given));
}

static void match_part(deduction *self, const ps_pattern *pattern, int part, const ps_type *type,
                       int64_t value) {
    match(self, pattern->parts.items[part], (ps_template_argument){type, value});
}

static void match_struct(deduction *self, const ps_pattern *pattern, const ps_type *type) {
    ps_charge_steps(self->arena, pattern->template->instances.count);
    for (int i = 0; i < pattern->template->instances.count; i++) {
        const ps_instance *instance = pattern->template->instances.items[i];
        for (int part = 0; instance->type == type && part < pattern->parts.count; part++)
            match(self, pattern->parts.items[part], instance->arguments[part]);
    }
}

// A type of another form shows nothing, and is left to be converted or refused.
static void match_type(deduction *self, const ps_pattern *pattern, const ps_type *type) {
    bool is_vector = type->kind == PS_TYPE_NUMERIC && type->width > 1;
    if (pattern->kind == PS_PATTERN_STRUCT) {
        match_struct(self, pattern, type);
    } else if (pattern->kind == PS_PATTERN_ARRAY && type->kind == PS_TYPE_ARRAY) {
        match_part(self, pattern, 0, type->element, 0);
        if (type->length)
            match_part(self, pattern, 1, NULL, type->length);
    } else if ((pattern->kind == PS_PATTERN_COMPLEX && type->kind == PS_TYPE_COMPLEX) ||
               (pattern->kind == PS_PATTERN_VECTOR && is_vector) ||
               (pattern->kind == PS_PATTERN_MATRIX && type->rows)) {
        match_part(self, pattern, 0, ps_numeric_type(type->scalar, 1), 0);
        if (type->rows)
            match_part(self, pattern, 1, NULL, type->rows);
        if (type->kind != PS_TYPE_COMPLEX)
            match_part(self, pattern, pattern->parts.count - 1, NULL, type->width);
    }
}

// A suffix, as in 2u or 0.5f, gives a literal a type of its own.
static evidence strength_of(const ps_expr *argument) {
    if (argument->is_untyped ||
        (argument->kind == PS_EXPR_LITERAL && argument->type->scalar == PS_I32))
        return BY_LITERAL;
    return argument->type->kind == PS_TYPE_ARRAY ? BY_MEMORY : BY_VALUE;
}

// An integer literal may follow the other arguments only into a type that holds it.
static const char *misfit_of_literal(const deduction *self, int slot, const ps_expr *argument) {
    const ps_pattern *pattern = self->template->slots.items[slot].pattern;
    if (pattern->kind == PS_PATTERN_VECTOR)
        pattern = pattern->parts.items[0];
    if (pattern->kind != PS_PATTERN_PARAMETER || self->strengths[pattern->number] == BY_NAME ||
        argument->kind != PS_EXPR_LITERAL || argument->type->scalar != PS_I32)
        return NULL;
    const ps_type *type = self->found[pattern->number].type;
    if (!type || !ps_has_components(type) || ps_is_float(type->scalar))
        return NULL;
    int64_t value = (int64_t)argument->integer;
    bool fits = type->scalar == PS_BOOL
                    ? value == 0 || value == 1
                    : ps_wrap_integer(argument->integer, type->scalar) == argument->integer;
    if (fits && (value >= 0 || ps_is_signed(type->scalar)))
        return NULL;
    return ps_format(self->arena, "'%s' makes %s %s, which cannot hold %lld",
                     self->sources[pattern->number]->name->text,
                     self->template->parameters.items[pattern->number].name->name->text,
                     ps_type_name(self->arena, type), (long long)value);
}

const char *ps_deduce(ps_parser *p, ps_template *template, ps_template_arguments named,
                      ps_expr *const *arguments, int count, ps_template_argument *found) {
    deduction self = {.arena = p->arena, .template = template, .found = found};
    self.conflict = ps_misfit_of(p->arena, template, named);
    for (int i = 0; !self.conflict && i < named.count; i++) {
        found[i] = named.items[i];
        self.strengths[i] = BY_NAME;
    }
    for (int i = 0; !self.conflict && i < count; i++) {
        self.source = template->slots.items[i].name;
        self.strength = strength_of(arguments[i]);
        match(&self, template->slots.items[i].pattern,
              (ps_template_argument){.type = ps_value_type(arguments[i]->type)});
    }
    for (int i = 0; !self.conflict && i < count; i++)
        self.conflict = misfit_of_literal(&self, i, arguments[i]);
    for (int i = 0; !self.conflict && i < template->parameters.count; i++)
        if (self.strengths[i] == UNKNOWN)
            return ps_format(p->arena, "nothing decides %s; name it, as in %s<...>(...)",
                             template->parameters.items[i].name->name->text,
                             template->name->name->text);
    return self.conflict
               ? self.conflict
               : ps_misfit_of(p->arena, template,
                              (ps_template_arguments){found, template->parameters.count, 0});
}
