// Text that may not be what its author meant: what depends on an include that was not found, and
// what a comment has swallowed. Most of it is host code, so the preprocessor only marks it, and it
// is an error once a kernel uses it.
#include <string.h>

#include "base/text.h"
#include "compiler/front/preprocess/preprocessor.h"

enum { MAX_FILES_NAMED = 4 };

const ps_doubt *ps_new_doubt(ps_preprocessor *pp, ps_location where, const char *message) {
    ps_doubt *doubt = PS_NEW(pp->arena, ps_doubt);
    *doubt = (ps_doubt){.where = *where, .message = message};
    return doubt;
}

void ps_fail_doubt(ps_context *context, const ps_doubt *doubt) {
    ps_fail_with_note(context, &doubt->where, doubt->message, doubt->include,
                      "it is included here");
}

const ps_doubt *ps_find_doubt(const ps_token *start, const ps_token *end) {
    for (const ps_token *at = start; at < end; at++) {
        if (at->doubt && (at > start || !at->doubts_gap))
            return at->doubt;
        if (at->name->may_be_hidden)
            return at->name->left_out;
    }
    return NULL;
}

void ps_add_doubt(ps_token *token, const ps_doubt *doubt, bool is_of_gap) {
    if (doubt && (!token->doubt || (token->doubts_gap && !is_of_gap))) {
        token->doubt = doubt;
        token->doubts_gap = is_of_gap;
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
    ps_leave_out(pp, name, ps_new_doubt(pp, &name->pos, message));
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
    return name->is_constant;
}

static const ps_doubt *doubt_unknown_name(ps_preprocessor *pp, const ps_token *name) {
    ps_text files = {.arena = pp->arena};
    int count = pp->result.unread.count;
    for (int i = count > MAX_FILES_NAMED ? count - MAX_FILES_NAMED : 0; i < count; i++)
        ps_text_printf(&files, "%s%s", files.length ? "; " : "",
                       ps_describe_unread(pp->arena, pp->result.unread.items[i]));
    ps_doubt *doubt = PS_NEW(pp->arena, ps_doubt);
    *doubt = (ps_doubt){
        .where = name->pos,
        .message = ps_format(pp->arena,
                             "what a kernel uses depends on whether an include defines '%s' (%s); "
                             "name the file's folder in include_dirs, or remove the #include",
                             name->name->text, ps_text_string(&files)),
        .include = &pp->result.unread.items[count - 1]->pos};
    return doubt;
}

const ps_doubt *ps_doubt_definition(ps_preprocessor *pp, const ps_token *token) {
    const ps_name *name = token->name;
    if (name->doubt)
        return name->is_surely_defined ? NULL : name->doubt;
    if (ps_is_defined(name) || name->undefined_after == pp->includes_lost || is_of_platform(name))
        return NULL;
    return pp->result.unread.count ? doubt_unknown_name(pp, token) : pp->result.swallowed_include;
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

void ps_leave_out(ps_preprocessor *pp, const ps_token *token, const ps_doubt *doubt) {
    ps_gap *gap = &pp->gap;
    if (gap->before_last && declares_built_in(gap->before_last, gap->last, token->kind)) {
        gap->last->left_out = doubt;
        gap->last->may_be_hidden = true;
    }
    *gap = (ps_gap){.doubt = doubt, .before_last = gap->last, .last = token->name};
}

void ps_close_gap(ps_preprocessor *pp, ps_token *next) {
    if (pp->gap.doubt)
        ps_add_doubt(next, pp->gap.doubt, !may_begin_declaration(pp->gap.last));
    pp->gap = (ps_gap){0};
}

void ps_leave_out_directive(ps_preprocessor *pp, const ps_token *directive, const ps_doubt *doubt) {
    bool undefines = ps_is_spelt(directive, "undef");
    if ((undefines || ps_is_spelt(directive, "define")) && ps_is_word(directive + 1)) {
        directive[1].name->doubt = doubt;
        directive[1].name->is_surely_defined &= !undefines;
    } else if (ps_is_spelt(directive, "include") && directive[1].kind != '<') {
        ps_leave_out(pp, directive + 1, doubt);
    }
}
