// Describes a kernel template to Python, which finds its arguments in a call's dtypes and shapes.
#include "base/text.h"
#include "compiler/front/templates/templates.h"

// What the parameters of a struct template stand for, in the terms of the template around it.
typedef struct binding {
    const ps_pattern *use;
    const struct binding *outer;
} binding;

typedef struct {
    ps_front *front;
    ps_template_outline *outline;
} outliner;

static int find_clues(outliner *self, const ps_pattern *pattern, const binding *bound,
                      ps_clue clue);

static void find_in_members(outliner *self, const ps_pattern *use, const binding *bound,
                            ps_clue clue) {
    ps_read_slots(self->front, use->template);
    ps_enter_declaration(self->front, &use->template->name->pos);
    const char *path = clue.path;
    for (int i = 0; i < use->template->slots.count; i++) {
        const ps_slot *member = &use->template->slots.items[i];
        clue.path = ps_format(self->front->arena, "%s%s%s", path, *path ? "." : "",
                              member->name->name->text);
        find_clues(self, member->pattern, &(binding){use, bound}, clue);
    }
    self->front->declaration_nesting--;
}

// `clue` says where the pattern's value is seen. Returns how many axes an array has for that type.
static int find_clues(outliner *self, const ps_pattern *pattern, const binding *bound,
                      ps_clue clue) {
    ps_charge_steps(self->front->arena, 1);
    for (; pattern->kind == PS_PATTERN_PARAMETER && bound; bound = bound->outer)
        pattern = bound->use->parts.items[pattern->number];
    if (pattern->kind == PS_PATTERN_PARAMETER) {
        clue.parameter = pattern->number;
        if (!clue.axis == !self->outline->parameters[clue.parameter].integer)
            PS_APPEND(self->front->arena, self->outline->clues, clue);
        return 0;
    }
    if (pattern->kind == PS_PATTERN_OTHER || clue.axis)
        return pattern->number;
    if (pattern->kind == PS_PATTERN_STRUCT) {
        find_in_members(self, pattern, bound, clue);
        return 0;
    }
    clue.is_complex |= pattern->kind == PS_PATTERN_COMPLEX;
    ps_enter_declaration(self->front, &self->outline->parameters->name->pos);
    int axes = find_clues(self, pattern->parts.items[0], bound, clue);
    self->front->declaration_nesting--;
    for (int part = pattern->parts.count - 1; part > 0; part--) {
        clue.axis = -++axes;
        find_clues(self, pattern->parts.items[part], bound, clue);
    }
    return axes;
}

static const char *text_of(ps_arena *arena, const ps_slot *slot) {
    ps_text text = {.arena = arena};
    for (const ps_token *at = slot->start; at < slot->end; at++)
        ps_text_printf(&text, "%s%s", at > slot->start && at->follows_space ? " " : "",
                       at->name->text);
    return ps_text_string(&text);
}

const ps_template_outline *ps_outline_of(ps_front *front, ps_template *template) {
    ps_read_slots(front, template);
    ps_template_outline *outline = PS_NEW(front->arena, ps_template_outline);
    outline->parameters = template->parameters.items;
    outline->parameter_count = template->parameters.count;
    outliner self = {front, outline};
    for (int i = 0; i < template->slots.count; i++) {
        const ps_slot *slot = &template->slots.items[i];
        ps_outlined_param param = {slot->name->name->text, text_of(front->arena, slot), slot->role};
        PS_APPEND(front->arena, outline->params, param);
        find_clues(&self, slot->pattern, NULL, (ps_clue){.argument = i, .path = ""});
    }
    return outline;
}
