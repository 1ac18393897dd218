// The expression of an #if, once its macros are expanded. All of it is worked out in 64 bits.
#include <string.h>

#include "compiler/front/numbers.h"
#include "compiler/front/preprocess/preprocessor.h"

typedef struct {
    ps_context *context;
    const ps_token *token;
    int nesting;
} reader;

typedef struct {
    uint64_t bits;
    bool is_unsigned;
    const ps_poison *poison;
} value;

static value read_conditional(reader *r, bool is_evaluated);

static void expect(reader *r, int kind) {
    if (r->token->kind != kind)
        ps_fail(r->context, &r->token->pos, "expected '%c' in the condition", kind);
    r->token++;
}

static void enter(reader *r) {
    if (++r->nesting > PS_MAX_EXPRESSION_NESTING)
        ps_fail(r->context, &r->token->pos,
                "the condition is nested too deeply (the limit is %d levels)",
                PS_MAX_EXPRESSION_NESTING);
}

// atom = number | character | name
// A name that is no macro counts as 0.
static value read_atom(const reader *r, const ps_token *token) {
    if (ps_is_word(token) && token[1].kind == '(')
        ps_fail(r->context, &token->pos, "'%s' is not a macro that takes arguments",
                token->name->text);
    if (ps_is_word(token))
        return (value){ps_is_spelt(token, "true"), false, token->poison};
    if (token->kind != PS_TOKEN_NUMBER && token->kind != PS_TOKEN_CHARACTER)
        ps_fail(r->context, &token->pos, "expected a value in the condition");
    ps_number number = ps_read_number(r->context, token);
    if (ps_is_float(number.scalar))
        ps_fail(r->context, &token->pos, "a preprocessor condition takes only integers");
    return (value){number.integer,
                   number.scalar == PS_U64 ||
                       (token->kind == PS_TOKEN_NUMBER && strpbrk(token->name->text, "uU")),
                   token->poison};
}

// unary = ( "+" | "-" | "~" | "!" ) unary | "(" conditional ")" | atom
static value read_unary(reader *r, bool is_evaluated) {
    const ps_token *token = r->token++;
    if (token->kind == '(') {
        value inner = read_conditional(r, is_evaluated);
        expect(r, ')');
        return inner;
    }
    if (!strchr("+-~!", token->kind))
        return read_atom(r, token);
    enter(r);
    value operand = read_unary(r, is_evaluated);
    r->nesting--;
    if (token->kind == '!')
        return (value){!operand.bits, false, operand.poison};
    if (token->kind != '+')
        operand.bits = token->kind == '-' ? 0 - operand.bits : ~operand.bits;
    return operand;
}

// One side can settle && or || whatever the other is.
static const ps_poison *poison_of(const ps_token *token, ps_operator op, value left, value right) {
    bool is_logical = op == PS_OP_LOGICAL_AND || op == PS_OP_LOGICAL_OR;
    bool settling = op == PS_OP_LOGICAL_OR;
    if (token->poison || (is_logical && ((!left.poison && (left.bits != 0) == settling) ||
                                         (!right.poison && (right.bits != 0) == settling))))
        return token->poison;
    return left.poison ? left.poison : right.poison;
}

// binary = unary { operator binary }
static value read_binary(reader *r, int lowest, bool is_evaluated) {
    value left = read_unary(r, is_evaluated);
    for (;;) {
        const ps_token *token = r->token;
        ps_binary_operator found = ps_binary_operator_of(token->kind);
        if (found.precedence < lowest)
            return left;
        r->token++;
        ps_operator op = found.op;
        bool is_skipped = op == (left.bits ? PS_OP_LOGICAL_OR : PS_OP_LOGICAL_AND);
        enter(r);
        value right = read_binary(r, found.precedence + 1, is_evaluated && !is_skipped);
        r->nesting--;
        if (is_evaluated && !right.bits && (op == PS_OP_DIVIDE || op == PS_OP_REMAINDER))
            ps_fail(r->context, &token->pos, "division by zero in the condition");
        left.poison = poison_of(token, op, left, right);
        left.is_unsigned |= right.is_unsigned && op != PS_OP_SHIFT_LEFT && op != PS_OP_SHIFT_RIGHT;
        left.bits = ps_fold_integers(op, left.is_unsigned ? PS_U64 : PS_I64, left.bits, right.bits);
        left.is_unsigned &= op < PS_OP_EQUAL;
    }
}

// conditional = binary [ "?" conditional ":" conditional ]
static value read_conditional(reader *r, bool is_evaluated) {
    enter(r);
    value result = read_binary(r, 1, is_evaluated);
    if (r->token->kind == '?') {
        r->token++;
        value yes = read_conditional(r, is_evaluated && result.bits);
        expect(r, ':');
        value no = read_conditional(r, is_evaluated && !result.bits);
        value chosen = result.bits ? yes : no;
        result = (value){chosen.bits, yes.is_unsigned || no.is_unsigned,
                         result.poison ? result.poison : chosen.poison};
    }
    r->nesting--;
    return result;
}

ps_condition_value ps_evaluate_condition(ps_context *context, const ps_token *tokens) {
    reader r = {.context = context, .token = tokens};
    value result = read_conditional(&r, true);
    if (!ps_ends_line(r.token))
        ps_fail(context, &r.token->pos, "expected an operator in the condition, but found '%s'",
                r.token->name->text);
    return (ps_condition_value){result.bits != 0, result.poison};
}
