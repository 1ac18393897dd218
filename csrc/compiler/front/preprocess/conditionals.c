// #if and its relatives: which branch is read, and whether that choice is poisoned.
#include <string.h>

#include "compiler/front/preprocess/preprocessor.h"

static ps_if_group *innermost(const ps_preprocessor *pp) {
    return pp->conditionals.count ? &pp->conditionals.items[pp->conditionals.count - 1] : NULL;
}

bool ps_is_skipping(const ps_preprocessor *pp) {
    return pp->conditionals.count && !innermost(pp)->is_active;
}

bool ps_is_dead(const ps_preprocessor *pp) {
    return ps_is_skipping(pp) && !ps_current_poison(pp);
}

static const ps_poison *either(const ps_poison *a, const ps_poison *b) {
    return a ? a : b;
}

const ps_poison *ps_current_poison(const ps_preprocessor *pp) {
    const ps_open_file *file = ps_current_file(pp);
    if (pp->conditionals.count == file->outer_conditionals)
        return file->poison;
    const ps_if_group *group = innermost(pp);
    return either(group->outer_poison, group->is_guard ? NULL : group->poison);
}

void ps_poison_conditional(ps_preprocessor *pp, const ps_poison *poison) {
    ps_if_group *group = innermost(pp);
    if (group && !group->is_in_skipped) {
        group->poison = poison;
        group->is_guard = false;
    }
}

static ps_condition_value evaluate(ps_preprocessor *pp, const ps_token *directive) {
    if (strstr(directive->name->text, "def")) {
        bool is_defined = ps_is_defined(ps_macro_name(pp, directive + 1));
        return (ps_condition_value){is_defined != (strstr(directive->name->text, "ndef") != NULL),
                                    ps_poison_of_definition(pp, directive + 1)};
    }
    pp->in_condition = true;
    ps_token *tokens = ps_expand_line(pp, directive + 1);
    pp->in_condition = false;
    for (ps_token *at = tokens; !ps_ends_line(at); at++)
        if (ps_is_word(at) && !at->poison)
            at->poison = ps_poison_of_definition(pp, at);
    ps_condition_value value = ps_evaluate_condition(pp->context, tokens);
    value.poison = either(value.poison, ps_take_pending_poison(pp));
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

void ps_handle_if(ps_preprocessor *pp, const ps_token *directive) {
    const ps_open_file *file = ps_current_file(pp);
    ps_if_group group = {.directive = *directive,
                         .is_in_skipped = ps_is_skipping(pp),
                         .outer_poison = ps_current_poison(pp),
                         .directives_before = file->directive_count - 1,
                         .tokens_before = file->token_count,
                         .first_guarded = pp->guarded.count};
    if (!group.is_in_skipped) {
        ps_condition_value value = evaluate(pp, directive);
        group.is_active = value.holds;
        group.poison = value.poison;
        group.absent = name_required_absent(directive);
    }
    group.was_taken = group.is_active || group.is_in_skipped;
    PS_APPEND(pp->arena, pp->conditionals, group);
}

static _Noreturn void fail_unmatched(const ps_preprocessor *pp, const ps_token *directive,
                                     const char *problem) {
    if (pp->commented_conditional)
        ps_fail_poisoned(pp->context, pp->commented_conditional);
    ps_fail(pp->context, &directive->pos, "#%s %s", directive->name->text, problem);
}

static ps_if_group *open_conditional(const ps_preprocessor *pp, const ps_token *directive) {
    if (pp->conditionals.count == ps_current_file(pp)->outer_conditionals)
        fail_unmatched(pp, directive, "without #if");
    return innermost(pp);
}

void ps_require_conditionals_closed(const ps_preprocessor *pp) {
    if (pp->conditionals.count > ps_current_file(pp)->outer_conditionals)
        fail_unmatched(pp, &innermost(pp)->directive, "without #endif");
}

// What looked like an include guard has turned out to supply defaults.
static void poison_guarded_macros(ps_preprocessor *pp, ps_if_group *group) {
    for (int i = group->first_guarded; i < pp->guarded.count; i++)
        pp->guarded.items[i]->poison = group->poison;
    pp->guarded.count = group->first_guarded;
    group->is_guard = false;
}

void ps_handle_else(ps_preprocessor *pp, const ps_token *directive) {
    ps_if_group *open = open_conditional(pp, directive);
    if (open->has_else)
        fail_unmatched(pp, directive, "after #else");
    if (open->is_guard)
        poison_guarded_macros(pp, open);
    open->has_else = directive->kind == PS_TOKEN_ELSE;
    open->absent = NULL;
    open->is_active = !open->was_taken;
    if (open->is_active && !open->has_else) {
        ps_condition_value value = evaluate(pp, directive);
        open->is_active = value.holds;
        open->poison = either(open->poison, value.poison);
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

void ps_handle_endif(ps_preprocessor *pp, const ps_token *directive) {
    ps_if_group *open = open_conditional(pp, directive);
    bool opens_file = !open->directives_before && !open->tokens_before;
    bool holds_code = ps_current_file(pp)->token_count > open->tokens_before;
    if (open->is_guard && !opens_file && !holds_code && !is_named_like_guard(open->absent))
        poison_guarded_macros(pp, open);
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
    name->poison = ps_current_poison(pp);
    name->is_surely_defined |= !name->poison || (is_default && !group->outer_poison);
    if (group && group->is_guard)
        PS_APPEND(pp->arena, pp->guarded, name);
    else if (is_default && group->poison)
        group->is_guard = begins_guard(pp, group, token);
}
