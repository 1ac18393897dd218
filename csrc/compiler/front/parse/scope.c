// Declaring names, finding them, and saying why one is unknown.
#include "compiler/front/parse/parser.h"

// Bounds the search for suggestions, however many errors a source has.
enum { MAX_SPELLINGS_COMPARED = 2000000 };

void ps_open_scope(ps_parser *p) {
    p->scope_depth++;
}

void ps_close_scope(ps_parser *p) {
    for (; p->bindings.count; p->bindings.count--) {
        ps_binding last = p->bindings.items[p->bindings.count - 1];
        ps_symbol *symbol = last.name->local[last.space];
        if (symbol->depth < p->scope_depth)
            break;
        last.name->local[last.space] = symbol->other;
    }
    p->scope_depth--;
}

void ps_fail_redefinition(ps_context *context, const ps_token *again, const ps_token *first) {
    ps_fail_with_note(context, &again->pos,
                      ps_format(context->arena, "redefinition of '%s'", again->name->text),
                      &first->pos, "the first definition is here");
}

// Another parser's locals belong to a function that is waiting for this declaration.
static ps_symbol *find_local(const ps_parser *p, const ps_name *name, ps_name_space space) {
    ps_symbol *symbol = name->local[space];
    return symbol && symbol->parser == p ? symbol : NULL;
}

// The indexer has made the symbol, unless this is a third definition or an odd declaration.
static ps_symbol *declare_global(ps_parser *p, const ps_token *name, ps_name_space space,
                                 ps_symbol_kind kind) {
    for (ps_symbol *symbol = name->name->global[space]; symbol; symbol = symbol->other)
        if (symbol->token == name && symbol->kind == kind)
            return symbol;
    return PS_NEW(p->arena, ps_symbol);
}

static bool is_result(const ps_symbol *symbol) {
    ps_role role = symbol->kind == PS_SYMBOL_VARIABLE ? symbol->variable->role : PS_ROLE_LOCAL;
    return role == PS_ROLE_OUTPUT || role == PS_ROLE_SCATTER || role == PS_ROLE_ACCUMULATOR ||
           role == PS_ROLE_VOUT;
}

ps_symbol *ps_declare(ps_parser *p, const ps_token *name, ps_name_space space,
                      ps_symbol_kind kind) {
    if (!p->scope_depth) {
        ps_symbol *global = declare_global(p, name, space, kind);
        global->is_resolved = true;
        return global;
    }
    const ps_symbol *earlier = find_local(p, name->name, space);
    if (earlier && earlier->depth == p->scope_depth)
        ps_fail_redefinition(p->context, name, earlier->token);
    if (earlier && kind == PS_SYMBOL_VARIABLE && is_result(earlier))
        ps_warn(p->context, &name->pos,
                "this local hides the output '%s'; to assign to that, leave out the type",
                name->name->text);
    ps_symbol *symbol = PS_NEW(p->arena, ps_symbol);
    *symbol = (ps_symbol){.kind = kind,
                          .is_resolved = true,
                          .token = name,
                          .other = name->name->local[space],
                          .parser = p,
                          .depth = p->scope_depth};
    name->name->local[space] = symbol;
    PS_APPEND(p->arena, p->bindings, (ps_binding){name->name, space});
    return symbol;
}

ps_symbol *ps_find(const ps_parser *p, const ps_name *name, ps_name_space space) {
    ps_symbol *local = find_local(p, name, space);
    ps_symbol *global = name->global[space];
    if (local || space == PS_SPACE_TAG)
        return local ? local : global;
    if (global && !ps_is_host_only(global))
        return global;
    if (name->predeclared && name->predeclared->kind < PS_SYMBOL_FUNCTION && !name->yields)
        return name->predeclared;
    ps_symbol *tag = ps_find(p, name, PS_SPACE_TAG);
    if (tag || global)
        return tag ? tag : global;
    return name->predeclared;
}

ps_symbol *ps_find_callable(const ps_name *name) {
    ps_symbol *global = name->global[PS_SPACE_ORDINARY];
    if (global && global->kind == PS_SYMBOL_FUNCTION)
        return global;
    if (name->predeclared && name->predeclared->kind >= PS_SYMBOL_FUNCTION)
        return name->predeclared;
    return global && global->kind == PS_SYMBOL_PROTOTYPE ? global : NULL;
}

static void parse_item(void *parser) {
    ps_parser *p = parser;
    ps_enter_declaration(p->front, &p->token->pos);
    ps_parse_declaration(p, NULL);
}

const ps_diagnostic *ps_try_declaration(ps_front *front, ps_item *item) {
    if (!item->was_tried) {
        item->was_tried = true;
        item->is_poisoned = ps_find_poison(item->start, item->end) != NULL;
        item->error = ps_try_parsing(ps_new_parser(front, item, item->start), parse_item);
    }
    return item->error;
}

const ps_diagnostic *ps_try_to_resolve(ps_front *front, ps_symbol *symbol, const ps_token *use) {
    ps_item *item = symbol->item;
    if (!symbol->is_resolved)
        ps_try_declaration(front, item);
    // What follows it in its declaration may be host code, as in `struct S {...} stream<10>;`.
    if (symbol->is_resolved)
        return NULL;
    if (item->error)
        return item->error;
    return ps_diagnose(
        front->arena, &use->pos, "error",
        ps_format(front->arena, "'%s' is used before its definition is complete", use->name->text));
}

static bool repeats_typedef(ps_front *front, const ps_symbol *first, const ps_token *use) {
    ps_symbol *second = first->other;
    return first->kind == PS_SYMBOL_TYPE && second->kind == PS_SYMBOL_TYPE &&
           !ps_try_to_resolve(front, second, use) && second->type == first->type;
}

const ps_symbol *ps_resolve(ps_parser *p, ps_symbol *symbol, const ps_token *use) {
    if (!symbol->item)
        return symbol;
    const ps_diagnostic *error = ps_try_to_resolve(p->front, symbol, use);
    const ps_symbol *built_in = use->name->predeclared;
    // A host header may spell a built-in type in C++.
    if (error && symbol->kind == PS_SYMBOL_TYPE && built_in && built_in->kind == PS_SYMBOL_TYPE &&
        !symbol->item->is_poisoned)
        return built_in;
    if (error)
        ps_rethrow(p->context, error);
    if (symbol->other && !repeats_typedef(p->front, symbol, use))
        ps_fail_redefinition(p->context, symbol->other->token, symbol->token);
    return symbol;
}

static bool could_be_meant(const ps_parser *p, const ps_name *name, ps_wanted wanted) {
    bool could_be_keyword = wanted == PS_WANTED_TYPE || p->statement_start == p->token;
    if (name->kind != PS_TOKEN_IDENTIFIER)
        return name->kind > PS_TOKEN_IDENTIFIER && could_be_keyword;
    if (name->macro || name->imported_from)
        return true;
    const ps_symbol *symbol = ps_find(p, name, PS_SPACE_ORDINARY);
    bool is_type = symbol && symbol->kind == PS_SYMBOL_TYPE;
    if (wanted == PS_WANTED_TYPE)
        return is_type || (name->word && name->word <= PS_WORD_SHARED);
    // A call is seldom a cast: `rint(x)` is no misspelling of `uint(x)`.
    if (wanted == PS_WANTED_FUNCTION)
        return (is_type && name->text[0] == p->token->name->text[0]) || ps_find_callable(name);
    return symbol && symbol->kind <= PS_SYMBOL_LITERAL;
}

// On a tie a local wins.
static const char *suggest_name(ps_parser *p, const ps_name *misspelt, ps_wanted wanted) {
    ps_suggestion suggestion = {.wanted = misspelt->text};
    const ps_names *names = &p->front->names;
    suggestion.best = ps_native_name(misspelt->text, wanted == PS_WANTED_FUNCTION);
    if (suggestion.best || p->front->spellings_compared > MAX_SPELLINGS_COMPARED)
        return ps_suggestion_text(p->arena, &suggestion);
    p->front->spellings_compared += names->count;
    for (int i = p->bindings.count - 1; i >= 0; i--)
        if (could_be_meant(p, p->bindings.items[i].name, wanted))
            ps_consider_spelling(&suggestion, p->bindings.items[i].name->text);
    for (int i = 0; i < names->capacity; i++)
        if (names->slots[i] && could_be_meant(p, names->slots[i], wanted))
            ps_consider_spelling(&suggestion, names->slots[i]->text);
    return ps_suggestion_text(p->arena, &suggestion);
}

void ps_fail_undeclared(ps_parser *p, const ps_token *name, ps_wanted wanted) {
    static const char *const nouns[] = {"undeclared name", "unknown type", "unknown function"};
    if (name->name->left_out)
        ps_fail_poisoned(p->context, name->name->left_out);
    const char *message = ps_format(p->arena, "%s '%s'%s", nouns[wanted], name->name->text,
                                    suggest_name(p, name->name, wanted));
    const ps_token *include = p->front->unread_include;
    const ps_poison *commented = p->front->commented_include;
    if (commented)
        ps_fail_with_note(p->context, &name->pos, message, &commented->where, commented->message);
    if (include)
        ps_fail_with_note(
            p->context, &name->pos,
            ps_format(p->arena, "%s (%s)", message, ps_describe_unread(p->arena, include)),
            &include->pos, "put the file beside this one, or name its folder in include_dirs");
    ps_fail_with_note(p->context, &name->pos, message, p->front->unclosed_brace,
                      "this '{' is never closed, which may hide later declarations");
}

ps_variable *ps_new_variable(ps_parser *p, const ps_token *name, const ps_type *type,
                             ps_role role) {
    ps_variable *variable = PS_NEW(p->arena, ps_variable);
    *variable =
        (ps_variable){.name = name->name->text, .type = type, .role = role, .where = &name->pos};
    if (role == PS_ROLE_GLOBAL) {
        variable->index = p->front->unit->global_count++;
    } else {
        variable->index = p->routine->variables.count;
        PS_APPEND(p->arena, p->routine->variables, variable);
    }
    return variable;
}

ps_variable *ps_new_temporary(ps_parser *p, ps_location where, const ps_type *type) {
    ps_variable *variable = ps_new_variable(p, ps_token_at(where), type, PS_ROLE_LOCAL);
    variable->name = "partial";
    ps_add_statement(p, &p->temporaries, PS_STMT_DECLARE, where)->variable = variable;
    return variable;
}
