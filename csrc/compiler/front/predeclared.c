// The names that every source starts with. A declaration of the user's hides any of them.
#include <float.h>
#include <math.h>

#include "compiler/front/symbols.h"

typedef struct {
    const char *name;
    ps_builtin_form form;
    bool takes_f;
} builtin_row;

// In the order of ps_builtin, and then the other names that some of them have.
// clang-format off
static const builtin_row builtins[] = {
#define X(id, name, arity, signature, takes_f)                                                     \
    {name, {PS_BUILTIN_##id, PS_SIG_##signature, arity, NULL}, takes_f},
    PS_BUILTINS(X)
#undef X
    {"fabs", {PS_BUILTIN_ABS, PS_SIG_FLOATS, 1, NULL}, true},
    {"fmin", {PS_BUILTIN_MIN, PS_SIG_FLOATS, 2, NULL}, true},
    {"fmax", {PS_BUILTIN_MAX, PS_SIG_FLOATS, 2, NULL}, true},
    {"frc", {PS_BUILTIN_FRAC, PS_SIG_FLOATS, 1, NULL}, false},
    {"CMPLXF", {PS_BUILTIN_CMPLX, PS_SIG_COMPLEX, 2, NULL}, false},
    {"len", {PS_BUILTIN_LENGTH, PS_SIG_FLOAT_FOLD, 1, NULL}, false}};
// clang-format on

const char *ps_builtin_name(ps_builtin builtin) {
    return builtins[builtin].name;
}

ps_signature ps_builtin_signature(ps_builtin builtin) {
    return builtins[builtin].form.signature;
}

static ps_name *predeclare_name(ps_names *names, const char *prefix, const char *name,
                                const char *suffix, ps_symbol_kind kind) {
    char spelling[32];
    size_t length = 0;
    const char *parts[] = {prefix, name, suffix};
    for (int i = 0; i < PS_COUNT_OF(parts); i++)
        for (const char *at = parts[i]; *at; at++)
            spelling[length++] = *at;
    ps_name *entry = ps_intern(names, spelling, length, PS_TOKEN_IDENTIFIER);
    entry->predeclared = PS_NEW(names->arena, ps_symbol);
    *entry->predeclared = (ps_symbol){.kind = kind, .is_resolved = true};
    entry->is_type = kind == PS_SYMBOL_TYPE || kind == PS_SYMBOL_TYPE_TEMPLATE;
    entry->is_constant = kind == PS_SYMBOL_LITERAL || kind == PS_SYMBOL_IMAGINARY_UNIT;
    return entry;
}

static ps_symbol *predeclare(ps_names *names, const char *prefix, const char *name,
                             const char *suffix, ps_symbol_kind kind) {
    return predeclare_name(names, prefix, name, suffix, kind)->predeclared;
}

static ps_symbol *predeclare_yielding(ps_names *names, const char *name, const char *suffix,
                                      ps_symbol_kind kind) {
    ps_name *entry = predeclare_name(names, "", name, suffix, kind);
    entry->yields = true;
    return entry->predeclared;
}

static void predeclare_vectors(ps_names *names, ps_scalar scalar) {
    static const char *const suffixes[PS_MAX_WIDTH] = {"", "2", "3", "4"};
    const char *name = ps_scalar_name(scalar);
    for (int i = 0; i < PS_MAX_WIDTH; i++) {
        const ps_type *type = ps_numeric_type(scalar, i + 1);
        predeclare(names, "", name, suffixes[i], PS_SYMBOL_TYPE)->type = type;
        if (scalar == PS_BOOL || scalar != ps_arithmetic_scalar(scalar))
            continue;
        ps_builtin_form *form = PS_NEW(names->arena, ps_builtin_form);
        *form = builtins[PS_BUILTIN_BIT_CAST].form;
        form->result = type;
        predeclare(names, "as_", name, suffixes[i], PS_SYMBOL_BUILTIN)->builtin = form;
    }
}

static void predeclare_types(ps_names *names) {
    for (int scalar = 0; scalar < PS_SCALAR_COUNT; scalar++) {
        predeclare_vectors(names, (ps_scalar)scalar);
        if (ps_is_integer((ps_scalar)scalar))
            predeclare(names, "", ps_scalar_dtype_name((ps_scalar)scalar), "_t", PS_SYMBOL_TYPE)
                ->type = ps_numeric_type((ps_scalar)scalar, 1);
    }
    predeclare(names, "", "size_t", "", PS_SYMBOL_TYPE)->type = ps_numeric_type(PS_U64, 1);
}

static void predeclare_matrices(ps_names *names, ps_scalar scalar) {
    for (int rows = 2; rows <= PS_MAX_WIDTH; rows++)
        for (int columns = 2; columns <= PS_MAX_WIDTH; columns++) {
            const char shape[] = {(char)('0' + rows), 'x', (char)('0' + columns), 0};
            predeclare_yielding(names, ps_scalar_name(scalar), shape, PS_SYMBOL_TYPE)->type =
                ps_matrix_type(scalar, rows, columns);
        }
}

static void predeclare_algebra(ps_names *names) {
    predeclare_matrices(names, PS_F32);
    predeclare_matrices(names, PS_F64);
    predeclare_yielding(names, "vec", "", PS_SYMBOL_TYPE_TEMPLATE);
    predeclare_yielding(names, "mat", "", PS_SYMBOL_TYPE_TEMPLATE);
    predeclare_yielding(names, "I", "", PS_SYMBOL_IMAGINARY_UNIT);
    predeclare(names, "", "_Complex_I", "", PS_SYMBOL_IMAGINARY_UNIT);
}

static void predeclare_builtins(ps_names *names) {
    for (const builtin_row *row = builtins; row < builtins + PS_COUNT_OF(builtins); row++) {
        if (row->form.id != PS_BUILTIN_BIT_CAST)
            predeclare(names, "", row->name, "", PS_SYMBOL_BUILTIN)->builtin = &row->form;
        if (row->takes_f)
            predeclare(names, "", row->name, "f", PS_SYMBOL_BUILTIN)->builtin = &row->form;
    }
}

static void predeclare_intrinsics(ps_names *names) {
    static const char *const spellings[] = {[PS_INTRINSIC_INDEXOF] = "indexof",
                                            [PS_INTRINSIC_INSTANCE] = "instance",
                                            [PS_INTRINSIC_INSTANCE_IN_GROUP] = "instanceInGroup",
                                            [PS_INTRINSIC_POSITION] = "position",
                                            [PS_INTRINSIC_EXTENT] = "extent",
                                            [PS_INTRINSIC_PUSH] = "push",
                                            [PS_INTRINSIC_PRINTF] = "printf",
                                            [PS_INTRINSIC_ASSERT] = "assert",
                                            [PS_INTRINSIC_SYNC_GROUP] = "syncGroup"};
    for (int i = 0; i < PS_COUNT_OF(spellings); i++)
        predeclare(names, "", spellings[i], "", PS_SYMBOL_INTRINSIC)->intrinsic = (ps_intrinsic)i;
}

// What a source would get from the <...> headers that are skipped.
static void predeclare_constants(ps_names *names) {
    static const struct {
        const char *name;
        double value;
        ps_scalar scalar;
        bool is_untyped;
    } constants[] = {{"true", 1, PS_BOOL, false},
                     {"false", 0, PS_BOOL, false},
                     {"INT_MIN", INT32_MIN, PS_I32, false},
                     {"INT_MAX", INT32_MAX, PS_I32, false},
                     {"UINT_MAX", UINT32_MAX, PS_U32, false},
                     {"FLT_MIN", FLT_MIN, PS_F32, false},
                     {"FLT_MAX", FLT_MAX, PS_F32, false},
                     {"FLT_EPSILON", FLT_EPSILON, PS_F32, false},
                     {"DBL_MIN", DBL_MIN, PS_F64, false},
                     {"DBL_MAX", DBL_MAX, PS_F64, false},
                     {"DBL_EPSILON", DBL_EPSILON, PS_F64, false},
                     {"INFINITY", INFINITY, PS_F32, false},
                     {"NAN", NAN, PS_F32, false},
                     {"M_PI", 3.141592653589793, PS_F32, true},
                     {"M_E", 2.718281828459045, PS_F32, true}};
    for (int i = 0; i < PS_COUNT_OF(constants); i++) {
        ps_expr *literal = PS_NEW(names->arena, ps_expr);
        literal->type = ps_numeric_type(constants[i].scalar, 1);
        literal->is_untyped = constants[i].is_untyped;
        if (ps_is_float(constants[i].scalar))
            literal->real = constants[i].value;
        else
            literal->integer = (uint64_t)(int64_t)constants[i].value;
        predeclare(names, "", constants[i].name, "", PS_SYMBOL_LITERAL)->literal = literal;
    }
}

void ps_predeclare(ps_names *names) {
    predeclare_types(names);
    predeclare_algebra(names);
    predeclare_builtins(names);
    predeclare_intrinsics(names);
    predeclare_constants(names);
}

static const char *category_of(const ps_name *name) {
    if (name->predeclared && name->predeclared->kind == PS_SYMBOL_TYPE_TEMPLATE)
        return NULL; // Only a '<' after it makes it a type.
    if (name->is_type || (name->kind >= PS_TOKEN_VOID && name->kind <= PS_TOKEN_UNSIGNED))
        return "type";
    if (name->predeclared)
        return name->is_constant ? "constant" : "function";
    return name->kind > PS_TOKEN_IDENTIFIER ? "keyword" : NULL;
}

ps_vocabulary ps_list_vocabulary(ps_arena *arena) {
    ps_names names;
    ps_names_init(&names, arena);
    ps_predeclare(&names);
    ps_vocabulary terms = {0};
    for (int slot = 0; slot < names.capacity; slot++) {
        const ps_name *name = names.slots[slot];
        if (name && category_of(name))
            PS_APPEND(arena, terms, (ps_term){name->text, category_of(name)});
    }
    return terms;
}
