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
    if (base->kind == PS_TYPE_NUMERIC)
        ps_text_add(&text, ps_scalar_name(base->scalar));
    else
        ps_text_add(&text, base->kind == PS_TYPE_STRUCT ? base->name : "void");
    if (base->width > 1)
        ps_text_printf(&text, "%d", base->width);
    for (; type != base; type = type->element) {
        if (type->length)
            ps_text_printf(&text, "[%lld]", (long long)type->length);
        else
            ps_text_add(&text, "[]");
    }
    return ps_text_string(&text);
}
