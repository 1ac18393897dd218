// Poison is a deferred error, on text that may not be what its author meant: what depends on an
// include that was not found, and what a spliced comment has taken in. Most such text is host code,
// so the preprocessor only marks it. The error is raised once a kernel uses it.
#include <string.h>

#include "base/text.h"
#include "compiler/front/preprocess/preprocessor.h"

enum { MAX_FILES_NAMED = 4 };

ps_poison *ps_new_poison(ps_preprocessor *pp, ps_location where, const char *message) {
    ps_poison *poison = PS_NEW(pp->arena, ps_poison);
    *poison = (ps_poison){.where = *where, .message = message};
    return poison;
}

void ps_fail_poisoned(ps_context *context, const ps_poison *poison) {
    ps_fail_with_note(context, &poison->where, poison->message, poison->include,
                      "it is included here");
}

const ps_poison *ps_find_poison(const ps_token *start, const ps_token *end) {
    for (const ps_token *at = start; at < end; at++) {
        if (at->poison && (at > start || !at->poison_is_of_gap))
            return at->poison;
        if (at->name->may_be_hidden)
            return at->name->left_out;
    }
    return NULL;
}

void ps_add_poison(ps_token *token, const ps_poison *poison, bool is_of_gap) {
    if (poison && (!token->poison || (token->poison_is_of_gap && !is_of_gap))) {
        token->poison = poison;
        token->poison_is_of_gap = is_of_gap;
    }
}

const char *ps_describe_unread(ps_arena *arena, const ps_token *name) {
    if (name->name->text[0] == '<')
        return ps_format(arena, "the included file %s is ignored unless it is written in quotes",
                         name->name->text);
    return ps_format(arena, "the included file %s was not found", name->name->text);
}

void ps_note_unread(ps_preprocessor *pp, const ps_token *name) {
    PS_APPEND(pp->arena, pp->result.unread, name);
    pp->includes_lost++;
    const char *message = ps_format(pp->arena, "%s, and may hold part of this definition",
                                    ps_describe_unread(pp->arena, name));
    ps_leave_out(pp, name, ps_new_poison(pp, &name->pos, message));
}

// A compiler or a system's header defines these, so a program's own would not.
static bool is_of_platform(const ps_name *name) {
    static const char *const known[] = {"_WIN32",
                                        "_WIN64",
                                        "WIN32",
                                        "_MSC_VER",
                                        "__CYGWIN__",
                                        "__MINGW32__",
                                        "__APPLE__",
                                        "__linux__",
                                        "__unix__",
                                        "__GNUC__",
                                        "__clang__",
                                        "__CUDACC__",
                                        "__STDC__",
                                        "__CUDA_ARCH__",
                                        "__STDC_VERSION__",
                                        "__cplusplus",
                                        "__OPENCL_VERSION__"};
    for (int i = 0; i < PS_COUNT_OF(known); i++)
        if (strcmp(name->text, known[i]) == 0)
            return true;
    return name->is_constant && !name->yields;
}

static const ps_poison *poison_of_unknown_name(ps_preprocessor *pp, const ps_token *name) {
    ps_text files = {.arena = pp->arena};
    int count = pp->result.unread.count;
    for (int i = count > MAX_FILES_NAMED ? count - MAX_FILES_NAMED : 0; i < count; i++)
        ps_text_printf(&files, "%s%s", files.length ? "; " : "",
                       ps_describe_unread(pp->arena, pp->result.unread.items[i]));
    ps_poison *poison = ps_new_poison(
        pp, &name->pos,
        ps_format(pp->arena,
                  "what a kernel uses depends on whether an include defines '%s' (%s); "
                  "name the file's folder in include_dirs, or remove the #include",
                  name->name->text, ps_text_string(&files)));
    poison->include = &pp->result.unread.items[count - 1]->pos;
    return poison;
}

const ps_poison *ps_poison_of_definition(ps_preprocessor *pp, const ps_token *token) {
    const ps_name *name = token->name;
    if (name->poison)
        return name->is_surely_defined ? NULL : name->poison;
    if (ps_is_defined(name) || name->undefined_after == pp->includes_lost || is_of_platform(name))
        return NULL;
    return pp->result.unread.count ? poison_of_unknown_name(pp, token)
                                   : pp->result.commented_include;
}

// As in `float sqrt(`, `typedef double half;` and `const float M_PI =`.
static bool declares_built_in(const ps_name *before, const ps_name *name, int next) {
    bool follows_type =
        before->kind >= PS_TOKEN_VOID || before->kind == PS_TOKEN_IDENTIFIER || before->kind == '}';
    if (!name->predeclared || !follows_type)
        return false;
    return name->is_constant ? next == '=' : strchr(name->is_type ? ";{" : "(", next) != NULL;
}

// As in `unsigned`, `kernel` and `Attribute[...]`.
static bool may_begin_declaration(const ps_name *last) {
    return last->kind >= PS_TOKEN_VOID || last->kind == ']' || last->word || last->macro;
}

void ps_leave_out(ps_preprocessor *pp, const ps_token *token, const ps_poison *poison) {
    ps_gap *gap = &pp->gap;
    if (gap->before_last && declares_built_in(gap->before_last, gap->last, token->kind)) {
        gap->last->left_out = poison;
        gap->last->may_be_hidden = true;
    }
    *gap = (ps_gap){.poison = poison, .before_last = gap->last, .last = token->name};
}

void ps_close_gap(ps_preprocessor *pp, ps_token *next) {
    if (pp->gap.poison)
        ps_add_poison(next, pp->gap.poison, !may_begin_declaration(pp->gap.last));
    pp->gap = (ps_gap){0};
}

void ps_leave_out_directive(ps_preprocessor *pp, const ps_token *directive,
                            const ps_poison *poison) {
    bool undefines = ps_is_spelt(directive, "undef");
    if ((undefines || ps_is_spelt(directive, "define")) && ps_is_word(directive + 1)) {
        directive[1].name->poison = poison;
        directive[1].name->is_surely_defined &= !undefines;
    } else if (ps_is_spelt(directive, "include") && directive[1].kind != '<') {
        ps_leave_out(pp, directive + 1, poison);
    }
}
