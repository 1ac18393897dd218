// Specifiers and array suffixes.
#include <string.h>

#include "compiler/front/templates/templates.h"

// C's type keywords, which combine in any order.
typedef struct {
    const ps_token *base; // void, char, int, float or double
    const ps_token *sign; // signed or unsigned
    int shorts, longs;
} type_words;

static bool has_words(const type_words *words) {
    return words->base || words->sign || words->shorts || words->longs;
}

static const ps_symbol *find_type(const ps_parser *p, const ps_token *token) {
    const ps_symbol *symbol =
        token->kind == PS_TOKEN_IDENTIFIER ? ps_find(p, token->name, PS_SPACE_ORDINARY) : NULL;
    return symbol && symbol->kind == PS_SYMBOL_TYPE ? symbol : NULL;
}

// As in `complex float`.
static bool is_complex_prefix(const ps_parser *p, const ps_token *token) {
    return token->name->word == PS_WORD_COMPLEX && token + 1 < p->item->end &&
           (token[1].kind == PS_TOKEN_FLOAT || token[1].kind == PS_TOKEN_DOUBLE);
}

// `float complex;` declares "complex".
bool ps_is_complex_suffix(const ps_parser *p, bool is_nameless) {
    return p->token->name->word == PS_WORD_COMPLEX && (is_nameless || ps_is_word(ps_peek(p, 1)));
}

bool ps_starts_type(const ps_parser *p, const ps_token *token) {
    return token->kind >= PS_TOKEN_VOID || find_type(p, token) || ps_find_type_template(p, token) ||
           is_complex_prefix(p, token);
}

// Brook's specifiers are plain names unless a word follows: `float out<>` declares "out".
unsigned ps_specifier_flag(const ps_parser *p, bool has_type) {
    static const unsigned of_word[] = {
        [PS_WORD_KERNEL] = PS_SPECIFIER_KERNEL, [PS_WORD_REDUCE] = PS_SPECIFIER_REDUCE,
        [PS_WORD_OUT] = PS_SPECIFIER_OUT,       [PS_WORD_VOUT] = PS_SPECIFIER_VOUT,
        [PS_WORD_ITER] = PS_SPECIFIER_ITER,     [PS_WORD_SHARED] = PS_SPECIFIER_SHARED};
    switch (p->token->kind) {
    case PS_TOKEN_CONST:
        return PS_SPECIFIER_CONST;
    case PS_TOKEN_STATIC:
        return PS_SPECIFIER_STATIC;
    case PS_TOKEN_TYPEDEF:
        return PS_SPECIFIER_TYPEDEF;
    default:
        break;
    }
    ps_word word = p->token->name->word;
    const ps_token *next = ps_peek(p, 1);
    bool has_bound = word == PS_WORD_VOUT && next->kind == '[' && !has_type;
    return word <= PS_WORD_SHARED && (ps_is_word(next) || has_bound) ? of_word[word] : 0;
}

// bound = [ "[" [ constant ] "]" ]
static int64_t parse_push_bound(ps_parser *p) {
    const ps_token *opening = p->token;
    int64_t bound = 0;
    if (ps_accept(p, '[')) {
        if (p->token->kind != ']')
            bound = ps_parse_integer_constant(p, "a vout's bound", 1, INT32_MAX);
        ps_expect_closing(p, opening);
    }
    return bound;
}

static _Noreturn void fail_combination(const ps_parser *p, const ps_token *token) {
    ps_fail(p->context, &token->pos, "'%s' does not combine with the rest of this type",
            token->name->text);
}

static void add_word(ps_parser *p, type_words *words) {
    const ps_token *token = ps_advance(p);
    bool is_sign = token->kind == PS_TOKEN_SIGNED || token->kind == PS_TOKEN_UNSIGNED;
    const ps_token **slot = is_sign ? &words->sign : &words->base;
    if (token->kind == PS_TOKEN_SHORT)
        words->shorts++;
    else if (token->kind == PS_TOKEN_LONG)
        words->longs++;
    else if (*slot)
        fail_combination(p, token);
    else
        *slot = token;
    int base = words->base ? words->base->kind : PS_TOKEN_INT;
    bool size_fits = base == PS_TOKEN_INT
                         ? 2 * words->shorts + words->longs <= 2
                         : !words->shorts && words->longs <= (base == PS_TOKEN_DOUBLE);
    if (!size_fits || (words->sign && base != PS_TOKEN_INT && base != PS_TOKEN_CHAR))
        fail_combination(p, token);
}

static const ps_type *type_of_words(const type_words *words) {
    switch (words->base ? words->base->kind : PS_TOKEN_INT) {
    case PS_TOKEN_VOID:
        return ps_void_type();
    case PS_TOKEN_CHAR:
        return ps_numeric_type(PS_I8, 1);
    case PS_TOKEN_FLOAT:
        return ps_numeric_type(PS_F32, 1);
    case PS_TOKEN_DOUBLE:
        return ps_numeric_type(PS_F64, 1);
    default:
        return ps_numeric_type(words->longs ? PS_I64 : words->shorts ? PS_I16 : PS_I32, 1);
    }
}

// As in `unsigned int4`.
static bool is_signed_vector(const ps_token *token) {
    const ps_symbol *symbol = token->name->predeclared;
    return symbol && symbol->kind == PS_SYMBOL_TYPE && ps_is_signed(symbol->type->scalar) &&
           symbol->type->width > 1;
}

// type-keyword = "void" | "char" | "short" | "int" | "long" | "float" | "double"
//              | "signed" | "unsigned" | struct | enum
static void parse_type_keyword(ps_parser *p, ps_specifiers *specifiers, type_words *words) {
    const ps_token *token = p->token;
    if (token->kind == PS_TOKEN_UNION)
        ps_fail(p->context, &token->pos,
                "unions are not supported; as_int and its like reinterpret a value's bits");
    if (specifiers->type || (token->kind >= PS_TOKEN_STRUCT && has_words(words)))
        fail_combination(p, token);
    if (token->kind == PS_TOKEN_STRUCT) {
        ps_parse_struct(p, specifiers);
    } else if (token->kind == PS_TOKEN_ENUM) {
        ps_parse_enum(p);
        specifiers->type = ps_numeric_type(PS_I32, 1);
    } else {
        add_word(p, words);
    }
}

// type-name = name [ template-arguments ]
static const ps_type *parse_type_name(ps_parser *p) {
    const ps_token *name = p->token;
    if (name->kind != PS_TOKEN_IDENTIFIER)
        ps_fail_expected(p, "a type");
    const ps_symbol *template = ps_find_type_template(p, name);
    if (template)
        return ps_parse_type_instance(p, template);
    ps_symbol *symbol = ps_find(p, name->name, PS_SPACE_ORDINARY);
    if (symbol && symbol->kind == PS_SYMBOL_TYPE_TEMPLATE)
        ps_fail(p->context, &name->pos, "the template '%s' needs its arguments, as in %s<float%s>",
                name->name->text, name->name->text, symbol->template ? "" : ", ...");
    if (!symbol || symbol->kind != PS_SYMBOL_TYPE) {
        if (strchr("<[,)=;", ps_peek(p, 1)->kind))
            ps_fail_expected(p, "a type");
        ps_fail_undeclared(p, name, PS_WANTED_TYPE);
    }
    return ps_resolve(p, symbol, ps_advance(p))->type;
}

static const ps_type *complex_type(const ps_parser *p, const ps_token *word, const ps_type *type) {
    if (!ps_is_scalar(type) || (type->scalar != PS_F32 && type->scalar != PS_F64))
        ps_fail(p->context, &word->pos, "the parts of a complex number are float or double, not %s",
                ps_type_name(p->arena, type));
    return ps_complex_type(type->scalar);
}

// specifiers = { qualifier | "vout" bound | "complex" | type-keyword | type-name }
ps_specifiers ps_parse_specifiers(ps_parser *p, unsigned allowed) {
    ps_specifiers specifiers = {0};
    type_words words = {0};
    const ps_token *complex_word = NULL;
    for (;;) {
        const ps_token *token = p->token;
        bool has_type = specifiers.type || has_words(&words);
        unsigned flag = ps_specifier_flag(p, has_type);
        if (flag & ~(allowed | PS_SPECIFIER_CONST))
            ps_fail(p->context, &token->pos, "'%s' is not allowed here", token->name->text);
        if (flag || token->kind > PS_TOKEN_ENUM) {
            specifiers.flags |= flag;
            ps_advance(p);
            if (flag == PS_SPECIFIER_VOUT)
                specifiers.push_bound = parse_push_bound(p);
        } else if (token->kind >= PS_TOKEN_VOID) {
            parse_type_keyword(p, &specifiers, &words);
        } else if (!complex_word &&
                   (has_type ? ps_is_complex_suffix(p, allowed & PS_SPECIFIER_NAMELESS)
                             : is_complex_prefix(p, token))) {
            complex_word = ps_advance(p);
        } else if (!has_type) {
            specifiers.type = parse_type_name(p);
        } else if (words.sign && !words.base && !specifiers.type && is_signed_vector(token)) {
            specifiers.type = ps_advance(p)->name->predeclared->type;
        } else {
            break;
        }
    }
    const ps_type *type = specifiers.type ? specifiers.type : type_of_words(&words);
    // Each unsigned scalar follows its signed one.
    if (words.sign && words.sign->kind == PS_TOKEN_UNSIGNED)
        type = ps_numeric_type((ps_scalar)(type->scalar + 1), type->width);
    specifiers.type = complex_word ? complex_type(p, complex_word, type) : type;
    return specifiers;
}

const ps_token *ps_parse_declared_name(ps_parser *p) {
    if (ps_names_operator(p->token, p->item->end))
        ps_fail(p->context, &p->token->pos, PS_NO_OPERATORS);
    if (p->token->kind == '*' || p->token->kind == '&')
        ps_fail(p->context, &p->token->pos,
                "kernels have no %s; use an array parameter such as 'float a[]', or an 'out' "
                "parameter",
                p->token->kind == '*' ? "pointers" : "references");
    return ps_expect(p, PS_TOKEN_IDENTIFIER, "a name");
}

const ps_type *ps_array_type(ps_parser *p, ps_location where, const ps_type *element,
                             int64_t length) {
    if (element->kind == PS_TYPE_VOID)
        ps_fail(p->context, where, "an array's elements cannot be void");
    if (element->axis_count >= PS_MAX_ELEMENT_RANK)
        ps_fail(p->context, where, "too many array and vector axes (the limit is %d)",
                PS_MAX_ELEMENT_RANK);
    if (length > PS_MAX_TYPE_BYTES / element->bytes)
        ps_fail(p->context, where, "the array is too large (the limit is 2^40 bytes)");
    ps_type *type = PS_NEW(p->arena, ps_type);
    *type = (ps_type){.kind = PS_TYPE_ARRAY,
                      .element = element,
                      .length = length,
                      .bytes = element->bytes * (length ? length : 1),
                      .field_count = element->field_count,
                      .axis_count = element->axis_count + 1,
                      .struct_depth = element->struct_depth};
    return type;
}

// suffix = { "[" [ constant ] "]" }
const ps_type *ps_parse_array_suffix(ps_parser *p, const ps_type *element, ps_length_rule rule) {
    const ps_token *first = p->token;
    PS_LIST(int64_t) lengths = {0};
    while (p->token->kind == '[') {
        const ps_token *opening = ps_advance(p);
        bool is_optional =
            rule == PS_LENGTHS_OPTIONAL || (rule == PS_FIRST_LENGTH_OPTIONAL && !lengths.count);
        int64_t length = 0;
        if (p->token->kind != ']')
            length = ps_parse_integer_constant(p, "an array's length", 1, PS_MAX_TYPE_BYTES);
        else if (!is_optional)
            ps_fail_expected(p, "an array's length");
        ps_expect_closing(p, opening);
        PS_APPEND(p->arena, lengths, length);
    }
    while (lengths.count)
        element = ps_array_type(p, &first->pos, element, lengths.items[--lengths.count]);
    return element;
}
