// Reading integer, real and character literals, and the table of binary operators.
#include "compiler/front/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_A_DIGIT = 99, HUGE_EXPONENT = 100000000 };

static int digit_value(char c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | ' ') >= 'a' && (c | ' ') <= 'f' ? (c | ' ') - 'a' + 10 : NOT_A_DIGIT;
}

static const char *skip_digits(const char *text, int base) {
    while (digit_value(*text) < base)
        text++;
    return text;
}

static _Noreturn void fail_number(ps_context *context, const ps_token *token) {
    ps_fail(context, &token->pos, "'%s' is not a valid number", token->name->text);
}

// C's rule: the first of int, uint, long and ulong that fits and that the spelling allows.
static ps_scalar integer_scalar(uint64_t value, bool is_decimal, bool is_unsigned, bool is_long) {
    if (!is_long && !is_unsigned && value <= INT32_MAX)
        return PS_I32;
    if (!is_long && (is_unsigned || !is_decimal) && value <= UINT32_MAX)
        return PS_U32;
    return !is_unsigned && value <= INT64_MAX ? PS_I64 : PS_U64;
}

static ps_number read_integer(ps_context *context, const ps_token *token, const char *at,
                              int base) {
    if (digit_value(*at) >= base)
        fail_number(context, token);
    uint64_t value = 0;
    for (; digit_value(*at) < base; at++) {
        uint64_t digit = (uint64_t)digit_value(*at);
        if (value > (UINT64_MAX - digit) / (uint64_t)base)
            ps_fail(context, &token->pos, "the integer %s does not fit in 64 bits",
                    token->name->text);
        value = value * (uint64_t)base + digit;
    }
    if (base == 8 && digit_value(*at) < 10)
        ps_fail(context, &token->pos, "'%s' is not a valid number: a leading 0 makes it octal",
                token->name->text);
    int unsigneds = 0;
    int longs = 0;
    for (; *at; at++) {
        unsigneds += (*at | ' ') == 'u';
        longs += (*at | ' ') == 'l';
        if (!strchr("uUlL", *at) || unsigneds > 1 || longs > 2)
            fail_number(context, token);
    }
    return (ps_number){.scalar = integer_scalar(value, base == 10, unsigneds, longs),
                       .integer = value};
}

static const char *read_exponent(ps_context *context, const ps_token *token, const char *at,
                                 long *exponent) {
    bool is_negative = *at == '-';
    at += is_negative || *at == '+';
    if (digit_value(*at) >= 10)
        fail_number(context, token);
    for (; digit_value(*at) < 10; at++)
        if (*exponent < HUGE_EXPONENT)
            *exponent = *exponent * 10 + digit_value(*at);
    *exponent = is_negative ? -*exponent : *exponent;
    return at;
}

// Only the decimal point depends on the locale, so strtod gets the digits without one.
static ps_number read_real(ps_context *context, const ps_token *token, const char *digits,
                           int base) {
    const char *point = skip_digits(digits, base);
    const char *fraction = point + (*point == '.');
    const char *at = skip_digits(fraction, base);
    long places = at - fraction;
    if (point == digits && !places)
        fail_number(context, token);
    char marker = base == 16 ? 'p' : 'e';
    long exponent = 0;
    if ((*at | ' ') == marker)
        at = read_exponent(context, token, at + 1, &exponent);
    else if (base == 16)
        fail_number(context, token);
    if (*at && (at[1] || !strchr("fFhHlL", *at)))
        fail_number(context, token);

    char plain[PS_MAX_NAME_LENGTH + sizeof "e-10000000000"];
    (void)snprintf(plain, sizeof plain, "%.*s%.*s%c%ld", (int)(point - token->name->text),
                   token->name->text, (int)places, fraction, marker,
                   exponent - places * (base == 16 ? 4 : 1));
    bool is_double = (*at | ' ') == 'l';
    return (ps_number){.scalar = is_double ? PS_F64 : PS_F32,
                       .is_untyped = !*at,
                       .real =
                           is_double || !*at ? strtod(plain, NULL) : (double)strtof(plain, NULL)};
}

const char *ps_read_escape(const char *at, unsigned *value) {
    static const char letters[] = "abfnrtv";
    int base = *at == 'x' ? 16 : 8;
    at += base == 16;
    if (digit_value(*at) >= base) {
        const char *letter = strchr(letters, *at);
        *value = (unsigned char)(letter ? "\a\b\f\n\r\t\v"[letter - letters] : *at);
        return at + 1;
    }
    for (*value = 0; digit_value(*at) < base && *value <= UINT8_MAX; at++)
        *value = *value * (unsigned)base + (unsigned)digit_value(*at);
    return at;
}

static ps_number read_character(ps_context *context, const ps_token *token) {
    const char *at = token->name->text + 1;
    unsigned value = (unsigned char)*at;
    at = value == '\\' ? ps_read_escape(at + 1, &value) : at + 1;
    if (*at != '\'' || value > UINT8_MAX)
        ps_fail(context, &token->pos, "a character literal holds exactly one ASCII character");
    return (ps_number){.scalar = PS_I32, .integer = ps_wrap_integer(value, PS_I8)};
}

ps_number ps_read_number(ps_context *context, const ps_token *token) {
    const char *text = token->name->text;
    if (token->kind == PS_TOKEN_CHARACTER)
        return read_character(context, token);
    if (text[0] == '0' && (text[1] | ' ') == 'x')
        return strpbrk(text, ".pP") ? read_real(context, token, text + 2, 16)
                                    : read_integer(context, token, text + 2, 16);
    if (text[0] == '0' && (text[1] | ' ') == 'b')
        return read_integer(context, token, text + 2, 2);
    if (strpbrk(text, ".eEfF"))
        return read_real(context, token, text, 10);
    return read_integer(context, token, text, text[0] == '0' ? 8 : 10);
}

ps_binary_operator ps_binary_operator_of(int token_kind) {
    static const ps_binary_operator operators[PS_TOKEN_IDENTIFIER] = {
        [PS_TOKEN_LOGICAL_OR] = {1, PS_OP_LOGICAL_OR},
        [PS_TOKEN_LOGICAL_AND] = {2, PS_OP_LOGICAL_AND},
        ['|'] = {3, PS_OP_OR},
        ['^'] = {4, PS_OP_XOR},
        ['&'] = {5, PS_OP_AND},
        [PS_TOKEN_EQUAL] = {6, PS_OP_EQUAL},
        [PS_TOKEN_NOT_EQUAL] = {6, PS_OP_NOT_EQUAL},
        ['<'] = {7, PS_OP_LESS},
        [PS_TOKEN_LESS_EQUAL] = {7, PS_OP_LESS_EQUAL},
        ['>'] = {7, PS_OP_GREATER},
        [PS_TOKEN_GREATER_EQUAL] = {7, PS_OP_GREATER_EQUAL},
        [PS_TOKEN_SHIFT_LEFT] = {8, PS_OP_SHIFT_LEFT},
        [PS_TOKEN_SHIFT_RIGHT] = {8, PS_OP_SHIFT_RIGHT},
        ['+'] = {9, PS_OP_ADD},
        ['-'] = {9, PS_OP_SUBTRACT},
        ['*'] = {10, PS_OP_MULTIPLY},
        ['/'] = {10, PS_OP_DIVIDE},
        ['%'] = {10, PS_OP_REMAINDER},
    };
    return operators[token_kind < PS_TOKEN_IDENTIFIER ? token_kind : 0];
}
