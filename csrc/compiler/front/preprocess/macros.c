// Defining and expanding macros.
#include <string.h>

#include "base/text.h"
#include "compiler/front/preprocess/preprocessor.h"

// What an expansion costs beyond its tokens, so that empty ones are bounded too.
enum { EXPANSION_OVERHEAD = 4 };

typedef struct {
    ps_token token;
    int parameter; // From 1, or 0 for any other token.
} body_token;

typedef struct ps_macro {
    ps_excerpt definition; // From its name to the end of the line.
    body_token *body;
    int length, parameter_count;
    bool takes_arguments, is_variadic, is_expanding;
} ps_macro;

typedef struct {
    ps_tokens written, expanded;
    bool is_expanded;
} argument;

typedef PS_LIST(ps_name *) name_list;

static void charge(ps_preprocessor *pp, int64_t work, ps_location where) {
    pp->macro_work += work;
    if (pp->macro_work > PS_MAX_MACRO_WORK)
        ps_fail(pp->context, where, "macro expansion is too large (the limit is %d tokens)",
                PS_MAX_MACRO_WORK);
}

// parameters = "(" [ name { "," name } [ "," "..." | "..." ] | "..." ] ")"
static const ps_token *read_parameters(ps_preprocessor *pp, ps_macro *macro, const ps_token *at,
                                       name_list *parameters) {
    if (at[1].kind == ')')
        return at + 2;
    do {
        at++;
        ps_name *name = at->name;
        if (at->kind == PS_TOKEN_ELLIPSIS)
            name = ps_intern_identifier(pp->names, "__VA_ARGS__");
        else if (!ps_is_word(at))
            ps_fail(pp->context, &at->pos, "expected the name of a macro parameter");
        else if (at[1].kind == PS_TOKEN_ELLIPSIS)
            at++;
        if (name->macro_parameter)
            ps_fail(pp->context, &at->pos, "duplicate macro parameter '%s'", name->text);
        macro->is_variadic = at->kind == PS_TOKEN_ELLIPSIS;
        name->macro_parameter = ++macro->parameter_count;
        PS_APPEND(pp->arena, *parameters, name);
        at++;
    } while (at->kind == ',' && !macro->is_variadic);
    if (at->kind != ')')
        ps_fail(pp->context, &at->pos, "expected ')' after the macro's parameters");
    return at + 1;
}

// definition = name [ parameters ] { token }
void ps_define_macro(ps_preprocessor *pp, const ps_token *tokens) {
    if (!ps_is_word(tokens) || tokens->name->word == PS_WORD_DEFINED)
        ps_fail(pp->context, &tokens->pos, "expected the name of a macro");
    ps_macro *macro = PS_NEW(pp->arena, ps_macro);
    name_list parameters = {0};
    const ps_token *at = tokens + 1;
    macro->takes_arguments = at->kind == '(' && !at->follows_space;
    if (macro->takes_arguments)
        at = read_parameters(pp, macro, at, &parameters);
    int length = 0;
    while (!ps_ends_line(at + length))
        length++;
    charge(pp, length + 1, &tokens->pos);
    macro->body = PS_NEW_ARRAY(pp->arena, body_token, length);
    for (; !ps_ends_line(at); at++) {
        if (at->kind == PS_TOKEN_PASTE && (!macro->length || ps_ends_line(at + 1)))
            ps_fail(pp->context, &at->pos, "'##' needs a token on each side");
        if (at->kind == '#' && macro->takes_arguments && !at[1].name->macro_parameter)
            ps_fail(pp->context, &at->pos, "'#' must be followed by a macro parameter");
        macro->body[macro->length++] = (body_token){*at, at->name->macro_parameter};
    }
    for (int i = 0; i < parameters.count; i++)
        parameters.items[i]->macro_parameter = 0;
    macro->definition = (ps_excerpt){tokens->pos.file->name, tokens->pos.line,
                                     tokens->pos.file->text + tokens->pos.offset,
                                     at->pos.offset - tokens->pos.offset};
    tokens->name->macro = macro;
}

ps_excerpt ps_macro_excerpt(const ps_macro *macro) {
    return macro->definition;
}

bool ps_macro_has_body(const ps_macro *macro) {
    return macro->length > 0;
}

static void add_token(ps_preprocessor *pp, ps_tokens *list, const ps_token *token) {
    charge(pp, 1, &token->pos);
    PS_APPEND(pp->arena, *list, *token);
}

static void push_expansion(ps_preprocessor *pp, ps_tokens tokens, ps_macro *macro,
                           ps_location where) {
    if (pp->expansions.count >= PS_MAX_MACRO_NESTING)
        ps_fail(pp->context, where, "macros are nested too deeply (the limit is %d levels)",
                PS_MAX_MACRO_NESTING);
    charge(pp, EXPANSION_OVERHEAD, where);
    PS_APPEND(pp->arena, pp->expansions, (ps_expansion){.tokens = tokens, .macro = macro});
    if (macro)
        macro->is_expanding = true;
}

static ps_token next_written_token(ps_preprocessor *pp) {
    if (pp->has_lookahead) {
        pp->has_lookahead = false;
        return pp->lookahead;
    }
    for (; pp->expansions.count; pp->expansions.count--) {
        ps_expansion *top = &pp->expansions.items[pp->expansions.count - 1];
        if (top->next < top->tokens.count) {
            ps_token token = top->tokens.items[top->next++];
            token.is_unexpandable |= token.name->macro && token.name->macro->is_expanding;
            return token;
        }
        if (!top->macro)
            return pp->end;
        top->macro->is_expanding = false;
    }
    return ps_next_file_token(pp);
}

static void consume(ps_preprocessor *pp, const ps_token *token) {
    if (token->poison)
        pp->pending_poison = token->poison;
}

const ps_poison *ps_take_pending_poison(ps_preprocessor *pp) {
    const ps_poison *poison = pp->pending_poison;
    pp->pending_poison = NULL;
    return poison;
}

static bool accept_parenthesis(ps_preprocessor *pp) {
    pp->lookahead = next_written_token(pp);
    pp->has_lookahead = pp->lookahead.kind != '(';
    return !pp->has_lookahead;
}

ps_tokens ps_expand_tokens(ps_preprocessor *pp, ps_tokens tokens, ps_location where) {
    ps_tokens expanded = {0};
    push_expansion(pp, tokens, NULL, where);
    ps_token token;
    while ((token = ps_next_expanded_token(pp)).kind != PS_TOKEN_END)
        add_token(pp, &expanded, &token);
    consume(pp, &token);
    pp->expansions.count--;
    return expanded;
}

// arguments = "(" { token } { "," { token } } ")", with parentheses in pairs
static argument *read_arguments(ps_preprocessor *pp, const ps_macro *macro, const ps_token *use) {
    int wanted = macro->parameter_count;
    charge(pp, wanted, &use->pos);
    argument *arguments = PS_NEW_ARRAY(pp->arena, argument, wanted + 1);
    int given = 1;
    for (int depth = 0;;) {
        ps_token token = next_written_token(pp);
        if (token.kind == PS_TOKEN_END)
            ps_fail(pp->context, &use->pos,
                    "the arguments of macro '%s' are never closed; expected ')'", use->name->text);
        depth += (token.kind == '(') - (token.kind == ')');
        if (depth < 0 || token.kind == ',')
            consume(pp, &token);
        if (depth < 0)
            break;
        if (token.kind == ',' && !depth && !(macro->is_variadic && given == wanted))
            given++;
        else
            add_token(pp, &arguments[given <= wanted ? given - 1 : wanted].written, &token);
    }
    if (given == 1 && !wanted && !arguments[0].written.count)
        given = 0;
    if (given > wanted || given < wanted - macro->is_variadic)
        ps_fail(pp->context, &use->pos, "macro '%s' takes %d argument%s, but got %d",
                use->name->text, wanted, wanted == 1 ? "" : "s", given);
    return arguments;
}

// Gives a token a spelling that is not in the source. Returns false if that is not one token.
static bool respell(ps_preprocessor *pp, ps_token *token, const char *spelling) {
    size_t length = strlen(spelling);
    charge(pp, (int64_t)length, &token->pos);
    token->name = ps_scan_spelling(pp->names, spelling);
    token->kind = (unsigned char)token->name->kind;
    token->is_unexpandable = false;
    ps_check_length(pp->context, token);
    return (size_t)token->name->length == length;
}

static void add_escaped(ps_text *text, const char *string) {
    for (; *string; string++) {
        if (*string == '"' || *string == '\\')
            ps_text_add(text, "\\");
        ps_text_add_bytes(text, string, 1);
    }
}

static void stringify(ps_preprocessor *pp, ps_token *token, ps_tokens tokens) {
    ps_text text = {.arena = pp->arena};
    ps_text_add(&text, "\"");
    for (int i = 0; i < tokens.count; i++) {
        charge(pp, tokens.items[i].name->length, &token->pos);
        ps_text_add(&text, i && tokens.items[i].follows_space ? " " : "");
        add_escaped(&text, tokens.items[i].name->text);
    }
    ps_text_add(&text, "\"");
    respell(pp, token, text.data);
}

static void paste(ps_preprocessor *pp, ps_token *left, const ps_token *right) {
    const char *first = left->name->text;
    ps_add_poison(left, right->poison, false);
    if (!respell(pp, left, ps_format(pp->arena, "%s%s", first, right->name->text)))
        ps_fail(pp->context, &left->pos, "pasting '%s' and '%s' does not make one token", first,
                right->name->text);
}

// The state of one use of a macro while its body is copied.
typedef struct {
    const ps_macro *macro;
    const ps_token *use;
    argument *arguments;
    ps_tokens result;
    int operand_start; // Where in the result the left operand of a ## would start.
    bool operand_follows_space;
} substitution;

static void add_piece(ps_preprocessor *pp, substitution *s, ps_tokens piece, bool is_pasted,
                      bool follows_space) {
    int first = 0;
    if (!is_pasted) {
        s->operand_start = s->result.count;
        s->operand_follows_space = follows_space;
    } else if (piece.count && s->result.count > s->operand_start) {
        paste(pp, &s->result.items[s->result.count - 1], &piece.items[first++]);
    }
    charge(pp, !piece.count, &s->use->pos);
    for (int i = first; i < piece.count; i++) {
        add_token(pp, &s->result, &piece.items[i]);
        if (i == 0)
            s->result.items[s->result.count - 1].follows_space = s->operand_follows_space;
    }
}

static void add_argument(ps_preprocessor *pp, substitution *s, int index, bool is_pasted) {
    const body_token *at = &s->macro->body[index];
    argument *given = &s->arguments[at->parameter - 1];
    bool is_operand =
        is_pasted || (index + 1 < s->macro->length && at[1].token.kind == PS_TOKEN_PASTE);
    if (!is_operand && !given->is_expanded) {
        given->expanded = ps_expand_tokens(pp, given->written, &s->use->pos);
        given->is_expanded = true;
    }
    // In `, ## __VA_ARGS__` nothing is pasted: the comma goes if there are no arguments.
    if (is_pasted && s->macro->is_variadic && at->parameter == s->macro->parameter_count &&
        at[-2].token.kind == ',') {
        s->result.count -= !given->written.count;
        is_pasted = false;
    }
    add_piece(pp, s, is_operand ? given->written : given->expanded, is_pasted,
              at->token.follows_space);
}

static ps_tokens substitute(ps_preprocessor *pp, const ps_macro *macro, const ps_token *use) {
    substitution s = {.macro = macro, .use = use};
    ps_macro_use *origin = PS_NEW(pp->arena, ps_macro_use);
    *origin = (ps_macro_use){use->name->text, &use->pos};
    if (macro->takes_arguments)
        s.arguments = read_arguments(pp, macro, use);
    for (int i = 0; i < macro->length; i++) {
        const body_token *at = &macro->body[i];
        bool is_pasted = i > 0 && at[-1].token.kind == PS_TOKEN_PASTE;
        if (at->parameter && s.arguments) {
            add_argument(pp, &s, i, is_pasted);
        } else if (at->token.kind != PS_TOKEN_PASTE) {
            ps_token token = at->token;
            token.pos.expanded_from = origin;
            if (token.kind == '#' && s.arguments)
                stringify(pp, &token, s.arguments[macro->body[++i].parameter - 1].written);
            add_piece(pp, &s, (ps_tokens){&token, 1, 1}, is_pasted, token.follows_space);
        }
    }
    if (s.result.count)
        s.result.items[0].follows_space = use->follows_space;
    return s.result;
}

// defined = "defined" ( name | "(" name ")" )
static bool read_defined(ps_preprocessor *pp, ps_token *token) {
    bool is_enclosed = accept_parenthesis(pp);
    ps_token name = next_written_token(pp);
    if (!ps_is_word(&name) || (is_enclosed && next_written_token(pp).kind != ')'))
        ps_fail(pp->context, &token->pos, "expected the name of a macro, as in defined(NAME)");
    ps_add_poison(token, ps_poison_of_definition(pp, &name), false);
    return ps_is_defined(name.name);
}

static void expand_special_name(ps_preprocessor *pp, ps_token *token) {
    ps_word word = token->name->word;
    if (word == PS_WORD_DEFINED && pp->in_condition)
        respell(pp, token, read_defined(pp, token) ? "1" : "0");
    if (word != PS_WORD_LINE && word != PS_WORD_FILE)
        return;
    ps_location use = ps_outermost(&token->pos);
    ps_text text = {.arena = pp->arena};
    if (word == PS_WORD_LINE) {
        ps_text_printf(&text, "%d", use->line);
    } else {
        ps_text_add(&text, "\"");
        add_escaped(&text, use->file->name);
        ps_text_add(&text, "\"");
    }
    respell(pp, token, text.data);
}

static void expand(ps_preprocessor *pp, ps_macro *macro, ps_token *use) {
    const ps_poison *outer = ps_take_pending_poison(pp);
    ps_tokens tokens = substitute(pp, macro, use);
    ps_add_poison(use, pp->pending_poison, false);
    pp->pending_poison = outer;
    for (int i = 0; i < tokens.count && use->poison && !use->poison_is_of_gap; i++)
        ps_add_poison(&tokens.items[i], use->poison, false);
    push_expansion(pp, tokens, macro, &use->pos);
}

// A macro that expands to nothing leaves its poison on the next token.
ps_token ps_next_expanded_token(ps_preprocessor *pp) {
    for (ps_token *use = NULL;;) {
        ps_token token = next_written_token(pp);
        ps_add_poison(&token, token.name->poison, false);
        if (use)
            ps_add_poison(&token, use->poison, use->poison_is_of_gap);
        ps_macro *macro = token.name->macro;
        if (!macro && token.name->word)
            expand_special_name(pp, &token);
        if (!macro || token.is_unexpandable || (macro->takes_arguments && !accept_parenthesis(pp)))
            return token;
        use = PS_NEW(pp->arena, ps_token);
        *use = token;
        expand(pp, macro, use);
    }
}
