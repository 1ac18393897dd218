// #if and its relatives: which branch is read, and whether that choice is in doubt.
#include <string.h>

#include "compiler/front/preprocess/preprocessor.h"

static ps_if_group *innermost(const ps_preprocessor *pp) {
    return pp->conditionals.count ? &pp->conditionals.items[pp->conditionals.count - 1] : NULL;
}

bool ps_is_skipping(const ps_preprocessor *pp) {
    return pp->conditionals.count && !innermost(pp)->is_active;
}

bool ps_is_dead(const ps_preprocessor *pp) {
    return ps_is_skipping(pp) && !ps_current_doubt(pp);
}

static const ps_doubt *either(const ps_doubt *a, const ps_doubt *b) {
    return a ? a : b;
}

const ps_doubt *ps_current_doubt(const ps_preprocessor *pp) {
    const ps_open_file *file = ps_current_file(pp);
    if (pp->conditionals.count == file->outer_conditionals)
        return file->doubt;
    const ps_if_group *group = innermost(pp);
    return either(group->outer_doubt, group->is_guard ? NULL : group->doubt);
}

void ps_doubt_conditional(ps_preprocessor *pp, const ps_doubt *doubt) {
    ps_if_group *group = innermost(pp);
    if (group && !group->is_in_skipped) {
        group->doubt = doubt;
        group->is_guard = false;
    }
}

static ps_condition_value evaluate(ps_preprocessor *pp, const ps_token *directive) {
    if (strstr(directive->name->text, "def")) {
        bool is_defined = ps_is_defined(ps_macro_name(pp, directive + 1));
        return (ps_condition_value){is_defined != (strstr(directive->name->text, "ndef") != NULL),
                                    ps_doubt_definition(pp, directive + 1)};
    }
    pp->in_condition = true;
    ps_token *tokens = ps_expand_line(pp, directive + 1);
    pp->in_condition = false;
    for (ps_token *at = tokens; !ps_ends_line(at); at++)
        if (ps_is_word(at) && !at->doubt)
            at->doubt = ps_doubt_definition(pp, at);
    ps_condition_value value = ps_evaluate_condition(pp->context, tokens);
    value.doubt = either(value.doubt, ps_take_vanished_doubt(pp));
    return value;
}

// The X of `#ifndef X`, `#if !defined X` or `#if !defined(X)`.
static const ps_name *name_required_absent(const ps_token *directive) {
    if (ps_is_spelt(directive, "ifndef"))
        return directive[1].name;
    if (directive[1].kind != '!' || directive[2].name->word != PS_WORD_DEFINED)
        return NULL;
    const ps_token *name = directive + 3 + (directive[3].kind == '(');
    if (!ps_is_word(name))
        return NULL;
    return ps_ends_line(name + 1 + (name[1].kind == ')')) ? name->name : NULL;
}

void ps_obey_if(ps_preprocessor *pp, const ps_token *directive) {
    const ps_open_file *file = ps_current_file(pp);
    ps_if_group group = {.directive = *directive,
                         .is_in_skipped = ps_is_skipping(pp),
                         .outer_doubt = ps_current_doubt(pp),
                         .directives_before = file->directive_count - 1,
                         .tokens_before = file->token_count,
                         .first_guarded = pp->guarded.count};
    if (!group.is_in_skipped) {
        ps_condition_value value = evaluate(pp, directive);
        group.is_active = value.holds;
        group.doubt = value.doubt;
        group.absent = name_required_absent(directive);
    }
    group.was_taken = group.is_active || group.is_in_skipped;
    PS_APPEND(pp->arena, pp->conditionals, group);
}

static _Noreturn void fail_unmatched(const ps_preprocessor *pp, const ps_token *directive,
                                     const char *problem) {
    if (pp->swallowed_conditional)
        ps_fail_doubt(pp->context, pp->swallowed_conditional);
    ps_fail(pp->context, &directive->pos, "#%s %s", directive->name->text, problem);
}

static ps_if_group *open_conditional(const ps_preprocessor *pp, const ps_token *directive) {
    if (pp->conditionals.count == ps_current_file(pp)->outer_conditionals)
        fail_unmatched(pp, directive, "without #if");
    return &pp->conditionals.items[pp->conditionals.count - 1];
}

void ps_require_conditionals_closed(const ps_preprocessor *pp) {
    if (pp->conditionals.count > ps_current_file(pp)->outer_conditionals)
        fail_unmatched(pp, &pp->conditionals.items[pp->conditionals.count - 1].directive,
                       "without #endif");
}

// What looked like an include guard has turned out to supply defaults.
static void doubt_guarded_macros(ps_preprocessor *pp, ps_if_group *group) {
    for (int i = group->first_guarded; i < pp->guarded.count; i++)
        pp->guarded.items[i]->doubt = group->doubt;
    pp->guarded.count = group->first_guarded;
    group->is_guard = false;
}

void ps_obey_else(ps_preprocessor *pp, const ps_token *directive) {
    ps_if_group *open = open_conditional(pp, directive);
    if (open->has_else)
        fail_unmatched(pp, directive, "after #else");
    if (open->is_guard)
        doubt_guarded_macros(pp, open);
    open->has_else = directive->kind == PS_TOKEN_ELSE;
    open->absent = NULL;
    open->is_active = !open->was_taken;
    if (open->is_active && !open->has_else) {
        ps_condition_value value = evaluate(pp, directive);
        open->is_active = value.holds;
        open->doubt = either(open->doubt, value.doubt);
    }
    open->was_taken |= open->is_active;
}

static bool ends_with(const char *text, size_t length, const char *suffix) {
    return length >= strlen(suffix) &&
           strncmp(text + length - strlen(suffix), suffix, strlen(suffix)) == 0;
}

static size_t length_less_underscores(const char *text) {
    size_t length = strlen(text);
    while (length && text[length - 1] == '_')
        length--;
    return length;
}

static bool is_named_like_guard(const ps_name *name) {
    static const char *const suffixes[] = {"_H", "_HPP", "_BR", "_BRH", "INCLUDED", "GUARD"};
    for (int i = 0; i < PS_COUNT_OF(suffixes); i++)
        if (ends_with(name->text, length_less_underscores(name->text), suffixes[i]))
            return true;
    return false;
}

void ps_obey_endif(ps_preprocessor *pp, const ps_token *directive) {
    ps_if_group *open = open_conditional(pp, directive);
    bool opens_file = !open->directives_before && !open->tokens_before;
    bool holds_code = ps_current_file(pp)->token_count > open->tokens_before;
    if (open->is_guard && !opens_file && !holds_code && !is_named_like_guard(open->absent))
        doubt_guarded_macros(pp, open);
    pp->conditionals.count--;
}

// As CONFIG_H is of "config.h". What stands under that stands in for the file.
static bool is_guard_of_unread(ps_preprocessor *pp, const ps_name *name) {
    const char *text = name->text + strspn(name->text, "_");
    text = ps_copy_string(pp->arena, text, length_less_underscores(text));
    for (int i = 0; i < pp->result.unread.count; i++) {
        const char *path = pp->result.unread.items[i]->name->text;
        const char *file = (strrchr(path, '/') ? strrchr(path, '/') : path) + 1;
        char *guard = ps_copy_string(pp->arena, file, strlen(file) - 1);
        if (strchr(guard, '.'))
            *strchr(guard, '.') = '_';
        if (ps_spelling_distance(text, guard) == 0)
            return true;
    }
    return false;
}

static bool begins_guard(ps_preprocessor *pp, const ps_if_group *group, const ps_token *name) {
    const ps_open_file *file = ps_current_file(pp);
    bool is_first = file->directive_count == group->directives_before + 2 &&
                    file->token_count == group->tokens_before;
    bool is_flag =
        ps_ends_line(name + 1) ||
        (ps_is_spelt(name + 1, "1") && ps_ends_line(name + 2) && is_named_like_guard(name->name));
    return is_first && is_flag && !is_guard_of_unread(pp, name->name);
}

void ps_note_definition(ps_preprocessor *pp, const ps_token *token) {
    ps_name *name = token->name;
    ps_if_group *group = innermost(pp);
    bool is_default = group && group->absent == name;
    name->doubt = ps_current_doubt(pp);
    name->is_surely_defined |= !name->doubt || (is_default && !group->outer_doubt);
    if (group && group->is_guard)
        PS_APPEND(pp->arena, pp->guarded, name);
    else if (is_default && group->doubt)
        group->is_guard = begins_guard(pp, group, token);
}
