// Statements.
#include <limits.h>
#include <stdlib.h>

#include "compiler/front/check/checker.h"

static void parse_statement(ps_parser *p, ps_stmt_list *list);

ps_stmt *ps_add_statement(ps_parser *p, ps_stmt_list *list, ps_stmt_kind kind, ps_location where) {
    ps_stmt *statement = PS_NEW(p->arena, ps_stmt);
    statement->kind = kind;
    statement->where = where;
    *(list->last ? &list->last->next : &list->first) = statement;
    list->last = statement;
    return statement;
}

static void enter_statement(ps_parser *p) {
    if (++p->statement_nesting > PS_MAX_STATEMENT_NESTING)
        ps_fail(p->context, &p->token->pos,
                "statements are nested too deeply (the limit is %d levels)",
                PS_MAX_STATEMENT_NESTING);
    ps_open_scope(p);
}

static void leave_statement(ps_parser *p) {
    ps_close_scope(p);
    p->statement_nesting--;
}

static bool ends_block(const ps_parser *p) {
    return p->token->kind == '}' || p->token->kind == PS_TOKEN_END;
}

// block = "{" { statement } "}"
ps_stmt *ps_parse_block(ps_parser *p) {
    const ps_token *opening = ps_advance(p);
    ps_stmt_list list = {0};
    while (!ends_block(p))
        parse_statement(p, &list);
    ps_expect_closing(p, opening);
    return list.first;
}

// A statement in a scope of its own.
static ps_stmt *parse_substatement(ps_parser *p) {
    ps_stmt_list list = {0};
    enter_statement(p);
    if (p->token->kind == '{')
        list.first = ps_parse_block(p);
    else
        parse_statement(p, &list);
    leave_statement(p);
    return list.first;
}

// enclosed = "(" expression ")"
static ps_expr *parse_enclosed(ps_parser *p) {
    const ps_token *opening = ps_expect(p, '(', "'('");
    ps_expr *expr = ps_parse_expression(p);
    ps_expect_closing(p, opening);
    return expr;
}

// An expression whose value is not used.
static ps_expr *parse_discarded(ps_parser *p) {
    p->statement_start = p->token;
    ps_expr *expr = ps_default_to_float(ps_parse_expression(p));
    ps_require_not_array(p, expr);
    if (expr->kind == PS_EXPR_BINARY && expr->op == PS_OP_EQUAL)
        ps_warn(p->context, expr->where, "this comparison has no effect; to assign, use '='");
    return expr;
}

// if = "if" enclosed statement [ "else" statement ]
// A chain of `else if` is read in a loop, so it may be of any length.
static void parse_if(ps_parser *p, ps_stmt_list *list) {
    ps_stmt *branch = ps_add_statement(p, list, PS_STMT_IF, &ps_advance(p)->pos);
    for (;;) {
        branch->expr = ps_condition(p, parse_enclosed(p));
        branch->body = parse_substatement(p);
        if (!ps_accept(p, PS_TOKEN_ELSE))
            return;
        if (p->token->kind != PS_TOKEN_IF) {
            branch->otherwise = parse_substatement(p);
            return;
        }
        ps_stmt_list rest = {0};
        branch->otherwise = ps_add_statement(p, &rest, PS_STMT_IF, &ps_advance(p)->pos);
        branch = branch->otherwise;
    }
}

static ps_stmt *parse_loop_body(ps_parser *p) {
    p->loop_nesting++;
    ps_stmt *body = parse_substatement(p);
    p->loop_nesting--;
    return body;
}

// while = "while" enclosed statement
static void parse_while(ps_parser *p, ps_stmt_list *list) {
    ps_stmt *loop = ps_add_statement(p, list, PS_STMT_LOOP, &ps_advance(p)->pos);
    loop->expr = ps_condition(p, parse_enclosed(p));
    loop->body = parse_loop_body(p);
}

// do = "do" statement "while" enclosed ";"
static void parse_do(ps_parser *p, ps_stmt_list *list) {
    ps_stmt *loop = ps_add_statement(p, list, PS_STMT_LOOP, &ps_advance(p)->pos);
    loop->tests_last = true;
    loop->body = parse_loop_body(p);
    ps_expect(p, PS_TOKEN_WHILE, "'while'");
    loop->expr = ps_condition(p, parse_enclosed(p));
    ps_expect(p, ';', "';'");
}

// Two names in a row can only be a declaration, even if the first is no known type.
static bool starts_declaration(const ps_parser *p) {
    const ps_token *next = ps_peek(p, 1);
    if (p->token->name->word == PS_WORD_TEMPLATE && next->kind == '<' &&
        !ps_find(p, p->token->name, PS_SPACE_ORDINARY))
        ps_fail(p->context, &p->token->pos, "a template cannot be defined inside a function");
    if (ps_starts_type(p, p->token))
        return next->kind != '(';
    return p->token->kind == PS_TOKEN_IDENTIFIER && ps_is_word(next) &&
           (next->kind == PS_TOKEN_IDENTIFIER || next->kind >= PS_TOKEN_VOID) &&
           (p->token->name->word == PS_WORD_SHARED ||
            !ps_find(p, p->token->name, PS_SPACE_ORDINARY));
}

// simple = declaration | [ expression ] ";"
static void parse_simple(ps_parser *p, ps_stmt_list *list) {
    const ps_token *start = p->token;
    if (ps_accept(p, ';'))
        return;
    if (starts_declaration(p)) {
        ps_parse_declaration(p, list);
        return;
    }
    ps_expr *expr = parse_discarded(p);
    ps_add_statement(p, list, PS_STMT_EXPR, &start->pos)->expr = expr;
    ps_expect(p, ';', "';'");
}

// for = "for" "(" simple [ expression ] ";" [ expression ] ")" statement
static void parse_for(ps_parser *p, ps_stmt_list *list) {
    const ps_token *keyword = ps_advance(p);
    const ps_token *opening = ps_expect(p, '(', "'('");
    ps_stmt_list inner = {0};
    ps_open_scope(p);
    parse_simple(p, &inner);
    ps_stmt *loop = ps_add_statement(p, &inner, PS_STMT_LOOP, &keyword->pos);
    if (p->token->kind != ';')
        loop->expr = ps_condition(p, ps_parse_expression(p));
    ps_expect(p, ';', "';'");
    if (p->token->kind != ')')
        loop->step = parse_discarded(p);
    ps_expect_closing(p, opening);
    loop->body = parse_loop_body(p);
    ps_close_scope(p);
    ps_add_statement(p, list, PS_STMT_BLOCK, &keyword->pos)->body = inner.first;
}

typedef struct {
    const ps_stmt *statement;
    int order;
} case_label;

typedef PS_LIST(case_label) case_labels;

// The default sorts first.
static int compare_values(const case_label *a, const case_label *b) {
    const ps_expr *left = a->statement->expr;
    const ps_expr *right = b->statement->expr;
    if (!left || !right)
        return (left != NULL) - (right != NULL);
    return (left->integer > right->integer) - (left->integer < right->integer);
}

static int compare_labels(const void *a, const void *b) {
    int order = compare_values(a, b);
    return order ? order : ((const case_label *)a)->order - ((const case_label *)b)->order;
}

static void check_labels_differ(const ps_parser *p, case_labels labels) {
    if (labels.count > 1)
        qsort(labels.items, (size_t)labels.count, sizeof *labels.items, compare_labels);
    for (int i = 1; i < labels.count; i++)
        if (compare_values(&labels.items[i - 1], &labels.items[i]) == 0)
            ps_fail_with_note(p->context, labels.items[i].statement->where,
                              "this switch already has this label",
                              labels.items[i - 1].statement->where, "the first is here");
}

// label = ( "case" constant | "default" ) ":"
static const ps_stmt *parse_label(ps_parser *p, ps_stmt_list *list, const ps_type *type) {
    ps_stmt *label = ps_add_statement(p, list, PS_STMT_CASE, &ps_advance(p)->pos);
    if (p->previous->kind == PS_TOKEN_CASE) {
        ps_expr *value = ps_parse_conditional(p);
        ps_constant_bits(p, value, "a case label");
        label->expr = ps_convert(p, value, type);
    }
    ps_expect(p, ':', "':'");
    return label;
}

// switch = "switch" enclosed "{" { label | statement } "}"
static void parse_switch(ps_parser *p, ps_stmt_list *list) {
    ps_stmt *statement = ps_add_statement(p, list, PS_STMT_SWITCH, &ps_advance(p)->pos);
    ps_expr *value = parse_enclosed(p);
    if (!ps_is_numeric(value) || value->type->width > 1 || ps_is_float(value->type->scalar))
        ps_fail(p->context, ps_start_of(value), "a switch needs an integer, but got %s",
                ps_type_of(p, value));
    const ps_type *type = ps_numeric_type(ps_promote(value->type->scalar), 1);
    statement->expr = ps_convert(p, value, type);
    enter_statement(p);
    const ps_token *opening = ps_expect(p, '{', "'{'");
    ps_stmt_list body = {0};
    case_labels labels = {0};
    p->switch_nesting++;
    while (!ends_block(p)) {
        if (p->token->kind == PS_TOKEN_CASE || p->token->kind == PS_TOKEN_DEFAULT) {
            case_label label = {parse_label(p, &body, type), labels.count};
            PS_APPEND(p->arena, labels, label);
        } else {
            parse_statement(p, &body);
        }
    }
    p->switch_nesting--;
    ps_expect_closing(p, opening);
    leave_statement(p);
    check_labels_differ(p, labels);
    statement->body = body.first;
}

// return = "return" [ expression ] ";"
static void parse_return(ps_parser *p, ps_stmt_list *list) {
    const ps_token *keyword = ps_advance(p);
    const ps_function *function = &p->routine->function;
    ps_expr *value = p->token->kind == ';' ? NULL : ps_parse_expression(p);
    if (function->result->kind != PS_TYPE_VOID) {
        if (!value)
            ps_fail(p->context, &keyword->pos, "'%s' must return %s", function->name,
                    ps_type_name(p->arena, function->result));
        value = ps_convert(p, value, function->result);
        p->routine->returns_value = true;
    } else if (value) {
        if (value->type->kind != PS_TYPE_VOID)
            ps_fail(p->context, ps_start_of(value),
                    "'%s' is void and cannot return a value; assign it to an 'out' parameter",
                    function->name);
        ps_add_statement(p, list, PS_STMT_EXPR, &keyword->pos)->expr = value;
        value = NULL;
    }
    ps_add_statement(p, list, PS_STMT_RETURN, &keyword->pos)->expr = value;
    ps_expect(p, ';', "';'");
}

// jump = ( "break" | "continue" | "discard" ) ";"
static void parse_jump(ps_parser *p, ps_stmt_list *list) {
    int word = p->token->kind;
    if (word == PS_TOKEN_BREAK && !p->loop_nesting && !p->switch_nesting)
        ps_fail(p->context, &p->token->pos, "'break' is not inside a loop or a switch");
    if (word == PS_TOKEN_CONTINUE && !p->loop_nesting)
        ps_fail(p->context, &p->token->pos, "'continue' is not inside a loop");
    ps_stmt_kind kind = word == PS_TOKEN_BREAK      ? PS_STMT_BREAK
                        : word == PS_TOKEN_CONTINUE ? PS_STMT_CONTINUE
                                                    : PS_STMT_DISCARD;
    ps_add_statement(p, list, kind, &ps_advance(p)->pos);
    ps_expect(p, ';', "';'");
}

static void parse_inner_block(ps_parser *p, ps_stmt_list *list) {
    ps_stmt *block = ps_add_statement(p, list, PS_STMT_BLOCK, &p->token->pos);
    block->body = parse_substatement(p);
}

static void reject_misplaced(const ps_parser *p) {
    const ps_token *token = p->token;
    if (token->kind == PS_TOKEN_GOTO ||
        (token->kind == PS_TOKEN_IDENTIFIER && ps_peek(p, 1)->kind == ':'))
        ps_fail(p->context, &token->pos,
                "kernels have no goto or labels; use break, continue or return");
    if (token->kind == PS_TOKEN_CASE || token->kind == PS_TOKEN_DEFAULT)
        ps_fail(p->context, &token->pos, "'%s' must stand directly inside the braces of a switch",
                token->name->text);
    if (token->kind == PS_TOKEN_ELSE)
        ps_fail(p->context, &token->pos, "'else' has no matching 'if'");
}

// statement = block | if | while | do | for | switch | return | jump | simple
static void parse_statement(ps_parser *p, ps_stmt_list *list) {
    static void (*const by_first_token[UCHAR_MAX + 1])(ps_parser *, ps_stmt_list *) = {
        ['{'] = parse_inner_block,        [PS_TOKEN_IF] = parse_if,
        [PS_TOKEN_WHILE] = parse_while,   [PS_TOKEN_DO] = parse_do,
        [PS_TOKEN_FOR] = parse_for,       [PS_TOKEN_SWITCH] = parse_switch,
        [PS_TOKEN_RETURN] = parse_return, [PS_TOKEN_BREAK] = parse_jump,
        [PS_TOKEN_CONTINUE] = parse_jump};
    reject_misplaced(p);
    if (by_first_token[p->token->kind])
        by_first_token[p->token->kind](p, list);
    else if (p->token->name->word == PS_WORD_DISCARD && ps_peek(p, 1)->kind == ';')
        parse_jump(p, list);
    else
        parse_simple(p, list);
}
