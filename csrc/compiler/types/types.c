// The numeric types, and the shapes and names of any type.
#include "compiler/types/types.h"

#include "base/text.h"

const ps_type *ps_numeric_type(ps_scalar scalar, int width) {
#define VECTOR(id, size, count)                                                                    \
    {                                                                                              \
        .kind = PS_TYPE_NUMERIC, .scalar = (id), .width = (count),                                 \
        .bytes = (int64_t)(size) * (count), .field_count = 1, .axis_count = (count) > 1            \
    }
#define X(id, name, dtype, size)                                                                   \
    {VECTOR(id, size, 1), VECTOR(id, size, 2), VECTOR(id, size, 3), VECTOR(id, size, 4)},
    static const ps_type types[PS_SCALAR_COUNT][PS_MAX_WIDTH] = {PS_SCALARS(X)};
#undef X
#undef VECTOR
    return &types[scalar][width - 1];
}

const ps_type *ps_matrix_type(ps_scalar scalar, int rows, int columns) {
#define MATRIX(id, size, r, c)                                                                     \
    {                                                                                              \
        .kind = PS_TYPE_MATRIX, .scalar = (id), .width = (c), .rows = (r),                         \
        .bytes = (int64_t)(size) * (r) * (c), .field_count = 1, .axis_count = 2                    \
    }
#define WITH_ROWS(id, size, r)                                                                     \
    { MATRIX(id, size, r, 2), MATRIX(id, size, r, 3), MATRIX(id, size, r, 4) }
    static const ps_type types[2][3][3] = {
        {WITH_ROWS(PS_F32, 4, 2), WITH_ROWS(PS_F32, 4, 3), WITH_ROWS(PS_F32, 4, 4)},
        {WITH_ROWS(PS_F64, 8, 2), WITH_ROWS(PS_F64, 8, 3), WITH_ROWS(PS_F64, 8, 4)}};
#undef WITH_ROWS
#undef MATRIX
    return &types[scalar == PS_F64][rows - 2][columns - 2];
}

const ps_type *ps_complex_type(ps_scalar scalar) {
#define COMPLEX(id, size)                                                                          \
    {                                                                                              \
        .kind = PS_TYPE_COMPLEX, .scalar = (id), .width = 2, .bytes = (size), .field_count = 1,    \
        .axis_count = 1                                                                            \
    }
    static const ps_type types[] = {COMPLEX(PS_F32, 8), COMPLEX(PS_F64, 16)};
#undef COMPLEX
    return &types[scalar == PS_F64];
}

const ps_type *ps_with_scalar(const ps_type *type, ps_scalar scalar) {
    if (type->kind == PS_TYPE_MATRIX)
        return ps_matrix_type(scalar, type->rows, type->width);
    return type->kind == PS_TYPE_COMPLEX ? ps_complex_type(scalar)
                                         : ps_numeric_type(scalar, type->width);
}

const ps_type *ps_void_type(void) {
    static const ps_type type = {.kind = PS_TYPE_VOID};
    return &type;
}

int ps_type_rank(const ps_type *type) {
    int rank = 0;
    for (; type->kind == PS_TYPE_ARRAY; type = type->element)
        rank++;
    return rank;
}

const ps_type *ps_innermost_element(const ps_type *type) {
    while (type->kind == PS_TYPE_ARRAY)
        type = type->element;
    return type;
}

const char *ps_type_name(ps_arena *arena, const ps_type *type) {
    const ps_type *base = ps_innermost_element(type);
    ps_text text = {.arena = arena};
    if (ps_has_components(base))
        ps_text_add(&text, ps_scalar_name(base->scalar));
    else
        ps_text_add(&text, base->kind == PS_TYPE_STRUCT ? base->name : "void");
    if (base->kind == PS_TYPE_MATRIX)
        ps_text_printf(&text, "%dx%d", base->rows, base->width);
    else if (base->kind == PS_TYPE_COMPLEX)
        ps_text_add(&text, " complex");
    else if (base->width > 1)
        ps_text_printf(&text, "%d", base->width);
    for (; type != base; type = type->element) {
        if (type->length)
            ps_text_printf(&text, "[%lld]", (long long)type->length);
        else
            ps_text_add(&text, "[]");
    }
    return ps_text_string(&text);
}
