// Expressions, from primary ones up to the comma.
#include "compiler/front/check/checker.h"

// A longer run of operators, such as a + b + c + ..., is cut up so that the tree stays shallow.
enum { LONGEST_CHAIN = 32 };

static ps_expr *parse_unary(ps_parser *p);

static ps_expr *parse_nested(ps_parser *p, ps_expr *(*parse)(ps_parser *)) {
    ps_enter_expression(p);
    ps_expr *expr = parse(p);
    p->front->expression_nesting--;
    return expr;
}

// primary = number | character | "(" expression ")" | named
static ps_expr *parse_primary(ps_parser *p) {
    const ps_token *token = p->token;
    if (token->kind == PS_TOKEN_NUMBER || token->kind == PS_TOKEN_CHARACTER)
        return ps_new_literal(p, &token->pos, ps_read_number(p->context, ps_advance(p)));
    if (token->kind == PS_TOKEN_IDENTIFIER ||
        (token->kind >= PS_TOKEN_VOID && token->kind <= PS_TOKEN_UNSIGNED))
        return ps_parse_named(p);
    if (token->kind == PS_TOKEN_STRING)
        ps_fail(p->context, &token->pos, "kernels have no strings");
    if (!ps_accept(p, '('))
        ps_fail_expected(p, "an expression");
    ps_expr *inner = parse_nested(p, ps_parse_expression);
    ps_expect_closing(p, token);
    return inner;
}

static ps_expr *step_by_one(ps_parser *p, const ps_token *token, ps_expr *target) {
    ps_expr *one = ps_new_literal(p, &token->pos, (ps_number){.scalar = PS_I32, .integer = 1});
    return ps_update(p, token, token->kind == PS_TOKEN_INCREMENT ? PS_OP_ADD : PS_OP_SUBTRACT,
                     target, one);
}

// subscript = "[" assignment "]"
static ps_expr *parse_subscript(ps_parser *p, ps_expr *base) {
    const ps_token *opening = ps_advance(p);
    p->subscript_nesting++;
    ps_expr *subscript = parse_nested(p, ps_parse_assignment);
    p->subscript_nesting--;
    if (p->token->kind == ',')
        ps_fail(p->context, &p->token->pos, "each axis takes its own brackets: write a[y][x]");
    ps_expect_closing(p, opening);
    return ps_index(p, &opening->pos, base, subscript);
}

// postfix = primary { subscript | "." name | "++" | "--" }
static ps_expr *parse_postfix(ps_parser *p, ps_expr *expr) {
    for (;;) {
        int kind = p->token->kind;
        if (kind == '[') {
            expr = parse_subscript(p, expr);
        } else if (ps_accept(p, '.')) {
            expr = ps_member_or_swizzle(
                p, expr, ps_expect(p, PS_TOKEN_IDENTIFIER, "a member or components after '.'"));
        } else if (kind == PS_TOKEN_INCREMENT || kind == PS_TOKEN_DECREMENT) {
            expr = step_by_one(p, ps_advance(p), expr);
            expr->is_postfix = true;
        } else if (kind == PS_TOKEN_ARROW) {
            ps_fail(p->context, &p->token->pos,
                    "kernels have no pointers; use '.' to reach a member");
        } else {
            return expr;
        }
    }
}

// In `(float(i) + 1)` the type starts a constructor.
static bool starts_enclosed_type(const ps_parser *p) {
    if (p->token->kind != '(' || !ps_starts_type(p, ps_peek(p, 1)))
        return false;
    const ps_token *closed =
        ps_peek(p, 2)->kind == '<' ? ps_skip_angles(ps_peek(p, 2), p->item->end) : NULL;
    int distance = closed ? (int)(closed - p->token) : 2;
    while (ps_is_word(ps_peek(p, distance)))
        distance++;
    return ps_peek(p, distance)->kind != '(';
}

// enclosed-type = "(" specifiers suffix ")"
static const ps_type *parse_enclosed_type(ps_parser *p) {
    const ps_token *opening = ps_advance(p);
    ps_enter_declaration(p->front, &opening->pos);
    const ps_type *type = ps_parse_specifiers(p, PS_SPECIFIER_NAMELESS).type;
    if (p->token->kind == '*')
        ps_fail(p->context, &p->token->pos, "kernels have no pointers");
    type = ps_parse_array_suffix(p, type, PS_LENGTHS_NEEDED);
    p->front->declaration_nesting--;
    ps_expect_closing(p, opening);
    return type;
}

// cast = enclosed-type ( unary | braces )
static ps_expr *parse_cast(ps_parser *p) {
    const ps_token *opening = p->token;
    const ps_type *type = parse_enclosed_type(p);
    if (p->token->kind == '{' && type->kind != PS_TYPE_VOID) {
        if (type->kind == PS_TYPE_ARRAY)
            ps_fail(p->context, &opening->pos, "an array needs a name; declare it as a variable");
        return parse_postfix(p, ps_parse_initializer(p, type));
    }
    if (type->width > 1 && p->token->kind == '(')
        p->components_start = ps_peek(p, 1);
    ps_expr *operand = parse_unary(p);
    if (type->kind == PS_TYPE_VOID)
        return ps_default_to_float(operand);
    // OpenCL's (float4)(a, b, c, d), which as C would silently repeat d.
    if (type->width > 1 && operand->kind == PS_EXPR_COMMA &&
        ps_token_at(operand->where)->kind == ',')
        return ps_construct(p, &opening->pos, type,
                            (ps_exprs){operand->operands, operand->operand_count, 0});
    return ps_cast(p, operand, type);
}

// sizeof = "sizeof" ( enclosed-type | unary )
static ps_expr *parse_sizeof(ps_parser *p) {
    const ps_token *keyword = ps_advance(p);
    const ps_type *type = starts_enclosed_type(p) ? parse_enclosed_type(p) : parse_unary(p)->type;
    for (const ps_type *part = type; part->kind == PS_TYPE_ARRAY; part = part->element)
        if (!part->length)
            ps_fail(p->context, &keyword->pos,
                    "the size of %s depends on the argument; use extent(array, axis)",
                    ps_type_name(p->arena, type));
    return ps_new_literal(p, &keyword->pos,
                          (ps_number){.scalar = PS_U64, .integer = (uint64_t)type->bytes});
}

// prefixed = ( "+" | "-" | "~" | "!" | "++" | "--" ) unary
static ps_expr *parse_prefixed(ps_parser *p) {
    const ps_token *token = ps_advance(p);
    ps_expr *operand = parse_nested(p, parse_unary);
    switch (token->kind) {
    case '+':
        return ps_unary(p, token, PS_OP_ADD, operand);
    case '-':
        return ps_unary(p, token, PS_OP_NEGATE, operand);
    case '~':
        return ps_unary(p, token, PS_OP_COMPLEMENT, operand);
    case '!':
        return ps_unary(p, token, PS_OP_LOGICAL_NOT, operand);
    default:
        return step_by_one(p, token, operand);
    }
}

// unary = prefixed | sizeof | cast | postfix
static ps_expr *parse_unary(ps_parser *p) {
    switch (p->token->kind) {
    case '+':
    case '-':
    case '~':
    case '!':
    case PS_TOKEN_INCREMENT:
    case PS_TOKEN_DECREMENT:
        return parse_prefixed(p);
    case '*':
    case '&':
        if (p->token->kind == '*' && p->previous->kind == '*')
            ps_fail(p->context, &p->previous->pos,
                    "there is no '**' operator; for a power, use pow");
        ps_fail(p->context, &p->token->pos,
                "kernels have no pointers; pass the variable itself, to an 'out' parameter");
    case PS_TOKEN_SIZEOF:
        return parse_nested(p, parse_sizeof);
    default:
        return starts_enclosed_type(p) ? parse_nested(p, parse_cast)
                                       : parse_postfix(p, parse_primary(p));
    }
}

// The pieces of a long chain. Each is assigned to a temporary, with which the next one starts.
typedef struct {
    ps_exprs steps;
    ps_expr *link; // The last temporary, as the leftmost operand of the last piece.
} chain;

static ps_expr *cut_chain(ps_parser *p, chain *pieces, ps_expr *piece) {
    ps_variable *temporary = ps_new_temporary(p, piece->where, piece->type);
    ps_expr *step = ps_assign(p, piece->where, ps_new_reference(p, piece->where, temporary), piece);
    PS_APPEND(p->arena, pieces->steps, step);
    pieces->link = ps_new_reference(p, piece->where, temporary);
    return pieces->link;
}

// The steps go at the bottom of the last piece, so that the operator on top stays in sight.
static ps_expr *join_chain(ps_parser *p, chain *pieces, ps_expr *last_piece) {
    ps_expr *link = pieces->link;
    ps_expr *value = ps_new_reference(p, link->where, link->variable);
    PS_APPEND(p->arena, pieces->steps, value);
    *link = *ps_new_expr(p, PS_EXPR_COMMA, link->type, link->where, pieces->steps.items,
                         pieces->steps.count);
    last_piece->depth += link->depth;
    if (last_piece->depth > PS_MAX_EXPRESSION_NESTING)
        ps_fail_expression_nesting(p, last_piece->where);
    return last_piece;
}

static ps_expr *matrix_product(ps_parser *p, const ps_token *token, ps_expr *left, ps_expr *right) {
    static const ps_builtin_form mul = {PS_BUILTIN_MUL, PS_SIG_MATRIX, 2, NULL};
    return ps_call_builtin(p, token, &mul, (ps_exprs){(ps_expr *[]){left, right}, 2, 2});
}

// binary = unary { operator binary }
static ps_expr *parse_binary(ps_parser *p, int lowest) {
    ps_expr *left = parse_unary(p);
    chain pieces = {0};
    for (int length = 0, last_precedence = 0;; length++) {
        ps_binary_operator found =
            ps_binary_operator_of(p->token->kind == '@' ? '*' : p->token->kind);
        if (found.precedence < lowest)
            return pieces.link ? join_chain(p, &pieces, left) : left;
        if (length >= LONGEST_CHAIN && found.precedence == last_precedence && p->routine &&
            left->kind == PS_EXPR_BINARY && !left->is_untyped) {
            left = cut_chain(p, &pieces, left);
            length = 0;
        }
        if (found.precedence == last_precedence && found.op >= PS_OP_LESS &&
            found.op <= PS_OP_GREATER_EQUAL)
            ps_warn(p->context, &p->token->pos,
                    "comparisons do not chain, so this one compares the 0 or 1 of the one before; "
                    "join two with &&");
        last_precedence = found.precedence;
        const ps_token *token = ps_advance(p);
        if (token->kind == '@' && p->token->kind == '=')
            ps_fail(p->context, &token->pos, "there is no '@=' operator; write A = A @ B");
        ps_enter_expression(p);
        ps_expr *right = parse_binary(p, found.precedence + 1);
        p->front->expression_nesting--;
        left = token->kind == '@' ? matrix_product(p, token, left, right)
                                  : ps_binary(p, token, found.op, left, right);
    }
}

ps_expr *ps_parse_sum(ps_parser *p) {
    return parse_binary(p, ps_binary_operator_of('+').precedence);
}

// conditional = binary [ "?" expression ":" conditional ]
ps_expr *ps_parse_conditional(ps_parser *p) {
    ps_expr *condition = parse_binary(p, 1);
    const ps_token *token = p->token;
    if (!ps_accept(p, '?'))
        return condition;
    ps_expr *yes = parse_nested(p, ps_parse_expression);
    ps_expect(p, ':', "':'");
    return ps_conditional(p, &token->pos, condition, yes, parse_nested(p, ps_parse_conditional));
}

// assignment = conditional [ ( "=" | "+=" | ... ) assignment ]
ps_expr *ps_parse_assignment(ps_parser *p) {
    // In the order of their tokens.
    static const ps_operator updates[] = {
        PS_OP_ADD, PS_OP_SUBTRACT, PS_OP_MULTIPLY, PS_OP_DIVIDE,     PS_OP_REMAINDER,
        PS_OP_AND, PS_OP_OR,       PS_OP_XOR,      PS_OP_SHIFT_LEFT, PS_OP_SHIFT_RIGHT};
    ps_expr *target = ps_parse_conditional(p);
    const ps_token *token = p->token;
    if (ps_accept(p, '='))
        return ps_assign(p, &token->pos, target, parse_nested(p, ps_parse_assignment));
    int update = token->kind - PS_TOKEN_ADD_ASSIGN;
    if (update < 0 || update >= PS_COUNT_OF(updates))
        return target;
    ps_advance(p);
    return ps_update(p, token, updates[update], target, parse_nested(p, ps_parse_assignment));
}

// expression = assignment { "," assignment }
ps_expr *ps_parse_expression(ps_parser *p) {
    bool builds_vector = p->token == p->components_start;
    ps_expr *last = ps_parse_assignment(p);
    const ps_token *comma = p->token;
    if (comma->kind != ',')
        return last;
    ps_exprs operands = {0};
    for (;;) {
        ps_require_not_array(p, last);
        if (p->token->kind == ',' && !builds_vector &&
            (last->kind == PS_EXPR_LITERAL || last->kind == PS_EXPR_VARIABLE))
            ps_warn(p->context, ps_start_of(last),
                    "the comma operator drops this value; to build a vector, write float2(x, y) "
                    "or the like");
        PS_APPEND(p->arena, operands, ps_default_to_float(last));
        if (!ps_accept(p, ','))
            return ps_new_expr(p, PS_EXPR_COMMA, last->type, &comma->pos, operands.items,
                               operands.count);
        last = ps_parse_assignment(p);
    }
}

// constant = conditional
int64_t ps_parse_integer_constant(ps_parser *p, const char *what, int64_t least, int64_t most) {
    const ps_token *start = p->token;
    const ps_expr *expr = parse_nested(p, ps_parse_conditional);
    int64_t value = (int64_t)ps_constant_bits(p, expr, what);
    if (value < 0 && !ps_is_signed(expr->type->scalar))
        value = INT64_MAX;
    if (value < least || value > most)
        ps_fail(p->context, &start->pos, "%s must be at %s %lld, but is %lld", what,
                value < least ? "least" : "most", (long long)(value < least ? least : most),
                (long long)value);
    return value;
}
