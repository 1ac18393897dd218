// Splits the top level into items and notes the names that each declares. Most of a real file is
// host code, so this looks only at brackets and at the tokens beside a name.
#include <string.h>

#include "compiler/front/templates/templates.h"

// The most words between a kernel's first word and its parameters, and tokens in its attribute or
// between a template's angle brackets.
enum { MAX_HEADING_WORDS = 12, MAX_ATTRIBUTE_TOKENS = 256, MAX_ANGLED_TOKENS = 256 };

typedef struct {
    ps_front *front;
    const ps_token *token, *end; // `end` is the start of the next kernel, or the END token.
    ps_routine *last_routine;
    int open_wrappers; // extern "C" { and namespace {
} indexer;

// Helpers may share a name with each other, and with one kernel. Returns false for a second kernel.
static bool add_overload(ps_arena *arena, ps_routine *last, ps_routine *routine) {
    for (;; last = last->next_overload) {
        ps_charge_steps(arena, 1);
        if (last->is_kernel && routine->is_kernel &&
            (ps_returns_void(last) || ps_returns_void(routine)))
            return false;
        if (!last->next_overload)
            break;
    }
    last->next_overload = routine;
    return true;
}

static ps_symbol *index_name(indexer *self, const ps_token *name, ps_name_space space,
                             ps_symbol_kind kind, ps_item *item, ps_routine *routine) {
    ps_arena *arena = self->front->arena;
    ps_symbol *symbol = PS_NEW(arena, ps_symbol);
    *symbol = (ps_symbol){.kind = kind, .token = name, .item = item, .routine = routine};
    if (item && !item->first_symbol)
        item->first_symbol = symbol;
    ps_symbol *first = name->name->global[space];
    bool is_definition = !ps_is_host_only(symbol);
    if (!first || ps_is_host_only(first))
        name->name->global[space] = symbol;
    else if (is_definition && !first->other &&
             !(routine && first->kind == kind && add_overload(arena, first->routine, routine)))
        first->other = symbol;
    if (is_definition && item)
        PS_APPEND(arena, self->front->definitions, symbol);
    return symbol;
}

const ps_token *ps_skip_angles(const ps_token *opening, const ps_token *end) {
    int depth = 0, parentheses = 0;
    for (const ps_token *at = opening;
         at < end && at - opening < MAX_ANGLED_TOKENS && !strchr(";{}", at->kind); at++) {
        parentheses += (at->kind == '(') - (at->kind == ')');
        if (!parentheses)
            depth += (at->kind == '<') - (at->kind == '>') - 2 * (at->kind == PS_TOKEN_SHIFT_RIGHT);
        if (depth <= 0)
            return at + 1;
    }
    return NULL;
}

// The template that the item is, if that keyword stands before its name. Else NULL.
static ps_template *find_template(indexer *self, const ps_item *item, const ps_token *name) {
    const ps_token *keyword = name;
    while (keyword > item->start && !ps_starts_template(keyword))
        keyword--;
    if (!ps_starts_template(keyword))
        return NULL;
    ps_template *template = PS_NEW(self->front->arena, ps_template);
    *template = (ps_template){.item = item, .keyword = keyword, .name = name};
    return template;
}

static int bracket_step(const ps_token *token) {
    int kind = token->kind;
    return (kind == '(' || kind == '[' || kind == '{') -
           (kind == ')' || kind == ']' || kind == '}');
}

// From a '{' to the token after its partner.
static const ps_token *skip_braces(indexer *self, const ps_token *opening) {
    int depth = 0;
    for (const ps_token *at = opening; at < self->end; at++) {
        depth += (at->kind == '{') - (at->kind == '}');
        if (!depth)
            return at + 1;
    }
    if (!self->front->unclosed_brace)
        self->front->unclosed_brace = &opening->pos;
    return self->end;
}

static ps_routine *add_routine(indexer *self, const ps_token *name, const ps_token *end,
                               bool is_kernel) {
    ps_routine *routine = PS_NEW(self->front->arena, ps_routine);
    routine->item = (ps_item){.start = self->token, .end = end};
    routine->context = self->front->context;
    routine->name = name;
    routine->function.name = name->name->text;
    routine->function.where = &name->pos;
    routine->is_kernel = is_kernel;
    routine->template = find_template(self, &routine->item, name);
    if (ps_names_operator(name, end))
        PS_APPEND(self->front->arena, self->front->operators, routine);
    else
        index_name(self, name, PS_SPACE_ORDINARY, PS_SYMBOL_FUNCTION, NULL, routine);
    PS_APPEND(self->front->arena, self->front->routines, routine);
    self->last_routine = routine;
    self->token = end;
    return routine;
}

// Only a word in front of a whole type counts: `Kernel f()` returns a Kernel.
static const ps_token *find_misspelt_marker(const ps_token *start, const ps_token *name) {
    for (const ps_token *at = start; at < name; at++) {
        const char *text = at->name->text + strspn(at->name->text, "_");
        if (at->kind == PS_TOKEN_IDENTIFIER && at + 1 < name && at[1].kind == PS_TOKEN_VOID &&
            (ps_spelling_distance(text, "kernel") <= 2 ||
             ps_spelling_distance(text, "reduce") <= 2))
            return at;
    }
    return NULL;
}

static void index_function(indexer *self, const ps_token *name, const ps_token *brace) {
    const ps_token *misspelt = find_misspelt_marker(self->token, name);
    ps_routine *routine = add_routine(self, name, skip_braces(self, brace), misspelt != NULL);
    routine->misspelt_marker = misspelt;
    if (misspelt) // Its error need not wait for an instance.
        routine->template = NULL;
}

static void index_enumerators(indexer *self, const ps_token *brace, ps_item *item) {
    int depth = 1;
    for (const ps_token *at = brace + 1; at < item->end && depth; at++) {
        if (depth == 1 && at->kind == PS_TOKEN_IDENTIFIER &&
            (at == brace + 1 || at[-1].kind == ','))
            index_name(self, at, PS_SPACE_ORDINARY, PS_SYMBOL_LITERAL, item, NULL);
        if (at->kind == '{')
            return;
        depth += bracket_step(at);
    }
}

static bool takes_tag(const ps_token *token) {
    return token->kind >= PS_TOKEN_STRUCT && token->kind <= PS_TOKEN_ENUM;
}

static void index_tag(indexer *self, const ps_token *keyword, ps_item *item) {
    const ps_token *brace = keyword + 1 + (keyword[1].kind == PS_TOKEN_IDENTIFIER);
    if (brace >= item->end || brace->kind != '{')
        return;
    if (brace > keyword + 1)
        index_name(self, keyword + 1, PS_SPACE_TAG, PS_SYMBOL_TYPE, item, NULL);
    if (keyword->kind == PS_TOKEN_ENUM)
        index_enumerators(self, brace, item);
}

static void index_declared_name(indexer *self, const ps_token *name, ps_symbol_kind kind,
                                ps_item *item) {
    if (name[1].kind == '(' && kind != PS_SYMBOL_TYPE)
        kind = PS_SYMBOL_PROTOTYPE;
    else if (!strchr(",;=[<", name[1].kind) && name + 1 < item->end)
        return;
    index_name(self, name, PS_SPACE_ORDINARY, kind, item, NULL);
}

// Returns whether the item is `template <...> struct Name {`.
static bool index_struct_template(indexer *self, const ps_item *item) {
    const ps_token *keyword =
        ps_starts_template(item->start) ? ps_skip_angles(item->start + 1, item->end) : NULL;
    if (!keyword || item->end - keyword < 3 || keyword->kind != PS_TOKEN_STRUCT ||
        keyword[1].kind != PS_TOKEN_IDENTIFIER || keyword[2].kind != '{')
        return false;
    index_name(self, keyword + 1, PS_SPACE_TAG, PS_SYMBOL_TYPE_TEMPLATE, NULL, NULL)->template =
        find_template(self, item, keyword + 1);
    return true;
}

// The last token of a type such as `vec<float, 3>`, which a name follows. Else the token itself.
static const ps_token *end_of_instance(const ps_token *token, const ps_token *end) {
    const ps_token *next = token->kind == PS_TOKEN_IDENTIFIER && token[1].kind == '<'
                               ? ps_skip_angles(token + 1, end)
                               : NULL;
    return next && ps_is_word(next) ? next - 1 : token;
}

static void index_declaration(indexer *self, const ps_token *end) {
    ps_item *item = PS_NEW(self->front->arena, ps_item);
    *item = (ps_item){.start = self->token, .end = end};
    self->token = end;
    if (index_struct_template(self, item))
        return;
    PS_APPEND(self->front->arena, self->front->declarations, item);
    ps_symbol_kind kind = PS_SYMBOL_HOST_VARIABLE;
    bool in_initializer = false;
    bool is_extern = item->start->kind == PS_TOKEN_EXTERN;
    int depth = 0;
    for (const ps_token *at = item->start; at < end; at++) {
        depth += bracket_step(at);
        if (takes_tag(at))
            index_tag(self, at, item);
        if (depth)
            continue;
        at = in_initializer ? at : end_of_instance(at, end);
        if (at->kind == '=' || at->kind == ',')
            in_initializer = at->kind == '=';
        else if (at->kind == PS_TOKEN_TYPEDEF)
            kind = PS_SYMBOL_TYPE;
        else if (at->kind == PS_TOKEN_CONST && kind != PS_SYMBOL_TYPE && !is_extern)
            kind = PS_SYMBOL_VARIABLE;
        else if (at->kind == PS_TOKEN_IDENTIFIER && !in_initializer && at > item->start &&
                 !takes_tag(at - 1))
            index_declared_name(self, at, kind, item);
    }
}

// Passes over a template's specialisation, which is an error if that template is used. `at` is
// just after `template <...>`. Returns whether it is one.
static bool index_specialization(indexer *self, const ps_token *at) {
    const ps_token *name = NULL;
    for (; at < self->end && !strchr("(;{}", at->kind); at++) {
        const ps_token *next = at[1].kind == '<' ? ps_skip_angles(at + 1, self->end) : NULL;
        name = next ? at : NULL;
        at = next ? next - 1 : at;
    }
    while (name && at < self->end && !strchr(";{}", at->kind))
        at++;
    if (!name || at == self->end || at->kind != '{')
        return false;
    name->name->specialization = name;
    self->token = skip_braces(self, at);
    return true;
}

// A function is a name, parentheses and a brace, with no '=' before them.
static void index_item(indexer *self) {
    const ps_token *name = NULL;
    bool has_initializer = false;
    int depth = 0;
    const ps_token *at =
        ps_starts_template(self->token) ? ps_skip_angles(self->token + 1, self->end) : NULL;
    if (at && index_specialization(self, at))
        return;
    at = at ? at : self->token;
    while (at < self->end && at->kind != ';' && at->kind != '}') {
        if (at->kind == '{' && name && at[-1].kind == ')' && !has_initializer) {
            index_function(self, name, at);
            return;
        }
        if (at->kind == '{') {
            at = skip_braces(self, at);
            continue;
        }
        if (!depth && at->kind == PS_TOKEN_IDENTIFIER &&
            (at[1].kind == '(' || ps_names_operator(at, self->end)))
            name = at;
        has_initializer |= !depth && at->kind == '=';
        depth += bracket_step(at++);
    }
    index_declaration(self, at + (at < self->end && at->kind == ';'));
}

static bool skip_wrapper(indexer *self) {
    const ps_token *at = self->token;
    if (at->kind == PS_TOKEN_EXTERN && at[1].kind == PS_TOKEN_STRING)
        at += 2;
    else if (ps_is_spelt(at, "namespace"))
        at += 1 + (at[1].kind == PS_TOKEN_IDENTIFIER);
    if (at == self->token || at > self->end)
        return false;
    bool opens = at < self->end && at->kind == '{';
    self->open_wrappers += opens;
    self->token = at + opens;
    return true;
}

static void index_up_to(indexer *self, const ps_token *end) {
    self->end = end;
    while (self->token < end) {
        const ps_token *at = self->token;
        if (ps_is_kernel_marker(at) && at[1].kind == PS_TOKEN_VOID)
            ps_fail(self->front->context, &at[2].pos,
                    "expected a kernel's name and then its parameters in parentheses");
        if (at->kind == '}') {
            if (self->open_wrappers)
                self->open_wrappers--;
            else if (self->last_routine && !self->last_routine->stray_brace)
                self->last_routine->stray_brace = at;
            self->token++;
        } else if (!skip_wrapper(self)) {
            index_item(self);
        }
    }
}

// The name in a kernel's heading, if this token is its marker: more words follow, and then '('.
static const ps_token *kernel_name_after(const ps_token *marker) {
    if (!ps_is_kernel_marker(marker))
        return NULL;
    const ps_token *at = marker + 1;
    while ((ps_is_word(at) || (at->kind == '*' && at > marker + 1)) &&
           at - marker < MAX_HEADING_WORDS)
        at++;
    return at->kind == '(' && at - 1 > marker && at[-1].kind == PS_TOKEN_IDENTIFIER ? at - 1 : NULL;
}

// Takes in the attributes and the `template <...>` that stand just before `start`.
static const ps_token *preamble_start(const ps_token *start, const ps_token *floor) {
    for (const ps_token *at = start;
         at > floor && strchr("]>", start[-1].kind) && start - at < MAX_ATTRIBUTE_TOKENS;) {
        at--;
        if (start[-1].kind == ']' ? at->name->word == PS_WORD_ATTRIBUTE : ps_starts_template(at))
            start = at;
        if (at->kind == ';' || at->kind == '}')
            break;
    }
    return start;
}

// Takes in the specifiers and a return type that stand before the marker, and their preamble.
static const ps_token *kernel_start(const ps_token *marker, const ps_token *name,
                                    const ps_token *floor) {
    const ps_token *start = marker;
    bool needs_type = marker + 1 == name;
    while (start > floor && (start[-1].kind >= PS_TOKEN_VOID ||
                             (needs_type && start[-1].kind == PS_TOKEN_IDENTIFIER))) {
        start--;
        needs_type &= start->kind > PS_TOKEN_ENUM;
    }
    return preamble_start(start, floor);
}

typedef struct {
    const ps_token *start, *name;
} heading;

// Kernels are found at any depth, so that no mistake in one place hides those that follow it.
static heading find_kernel(const ps_token *from) {
    const ps_token *at = from;
    for (; at->kind != PS_TOKEN_END; at++) {
        const ps_token *name = kernel_name_after(at);
        if (name)
            return (heading){kernel_start(at, name, from), name};
    }
    return (heading){at, NULL};
}

static void index_kernel(indexer *self, const ps_token *name) {
    const ps_token *at = name;
    while (at < self->end && at->kind != '{' &&
           !(at->kind == ';' && at[-1].kind == ')' && at[1].kind != '{'))
        at++;
    if (at < self->end && at->kind == ';') {
        index_name(self, name, PS_SPACE_ORDINARY, PS_SYMBOL_PROTOTYPE, NULL, NULL);
        self->token = at + 1;
    } else {
        add_routine(self, name, at < self->end ? skip_braces(self, at) : at, true);
    }
}

void ps_index_top_level(ps_front *front, ps_tokens tokens) {
    indexer self = {.front = front, .token = tokens.items};
    heading next = find_kernel(self.token);
    for (;;) {
        index_up_to(&self, next.start);
        const ps_token *name = next.name;
        if (!name)
            return;
        next = find_kernel(name + 1);
        self.end = next.start;
        index_kernel(&self, name);
    }
}
