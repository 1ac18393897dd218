// A // comment that ends in a backslash takes in the next line too, as in C. That is seldom meant:
// the backslash ends a path, or is the second byte of a character in Shift-JIS, GBK or Big5.
#include <string.h>

#include "compiler/front/preprocess/preprocessor.h"

static const ps_poison *poison_of_comment(ps_preprocessor *pp, ps_location backslash) {
    bool follows_ascii = (unsigned char)backslash->file->text[backslash->offset - 1] < 0x80;
    return ps_new_poison(
        pp, backslash,
        ps_format(pp->arena,
                  "this comment ends in a backslash, so it swallows the code on the next line; %s",
                  follows_ascii ? "remove the backslash, or use /* */"
                                : "remove the backslash, or if it is half of a character in "
                                  "Shift-JIS, GBK or Big5, save the file as UTF-8"));
}

static void leave_out_code(ps_preprocessor *pp, const ps_token *tokens, const ps_poison *poison) {
    bool has_marker = false, has_void = false;
    for (const ps_token *at = tokens; !ps_ends_line(at); at++) {
        ps_leave_out(pp, at, poison);
        at->name->left_out = poison;
        if (has_marker && has_void && at->kind == PS_TOKEN_IDENTIFIER && at[1].kind == '(')
            PS_APPEND(pp->arena, pp->result.commented_kernels, at->name);
        has_marker = ps_is_word(at) && (has_marker || ps_is_kernel_marker(at));
        has_void = ps_is_word(at) && (has_void || at->kind == PS_TOKEN_VOID);
    }
}

static void leave_out_directive(ps_preprocessor *pp, const ps_token *directive,
                                const ps_poison *poison) {
    const char *name = directive->name->text;
    if (strncmp(name, "if", 2) == 0 || ps_is_spelt(directive, "endif"))
        pp->commented_conditional = poison;
    if (strncmp(name, "el", 2) == 0)
        ps_poison_conditional(pp, poison);
    if (ps_is_dead(pp))
        return;
    ps_leave_out_directive(pp, directive, poison);
    if (ps_is_spelt(directive, "include") && directive[1].kind == PS_TOKEN_STRING) {
        pp->result.commented_include = poison;
        pp->includes_lost++;
    }
}

// After `#define N 4 // C:\`, a declaration at the margin was not meant as part of N.
static bool continues_macro(const ps_token *directive, const ps_spliced_line *line) {
    const ps_token *first = line->tokens;
    bool is_declaration = ps_is_word(first) && ps_is_word(first + 1) && !first->follows_space;
    return !is_declaration || line->backslash.line > directive->pos.line;
}

static void extend_directive(ps_preprocessor *pp, const ps_token *directive,
                             const ps_spliced_line *line, const ps_poison *poison) {
    bool is_condition = ps_is_spelt(directive, "if") || ps_is_spelt(directive, "elif");
    if (is_condition && !ps_is_word(line->tokens))
        ps_poison_conditional(pp, poison);
    if (ps_is_spelt(directive, "define") && !ps_is_dead(pp) && continues_macro(directive, line))
        ps_leave_out_directive(pp, directive, poison);
}

// No code has three plain names in a row.
static bool is_prose(const ps_token *tokens) {
    int run = 0, longest = 0;
    for (const ps_token *at = tokens; !ps_ends_line(at); at++) {
        if (strchr(";{}#", at->kind))
            return false;
        run = at->kind == PS_TOKEN_IDENTIFIER && !at->name->word && !at->name->macro ? run + 1 : 0;
        longest = run > longest ? run : longest;
    }
    return longest >= 3;
}

void ps_poison_spliced_lines(ps_preprocessor *pp, ps_spliced_lines lines,
                             const ps_token *directive) {
    for (int i = 0; i < lines.count; i++) {
        const ps_spliced_line *line = &lines.items[i];
        if (is_prose(line->tokens))
            continue;
        const ps_poison *poison = poison_of_comment(pp, &line->backslash);
        if (line->tokens->kind == '#') {
            leave_out_directive(pp, line->tokens + 1, poison);
            continue;
        }
        if (directive)
            extend_directive(pp, directive, line, poison);
        if (!ps_is_dead(pp))
            leave_out_code(pp, line->tokens, poison);
    }
}
