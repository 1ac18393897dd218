#include "compiler/front/foreign.h"

#include <string.h>

#include "compiler/types/scalar.h"

typedef struct {
    const char *foreign, *native;
} spelling;

// These are likely names for a variable too, so they count only where they are called.
static const spelling functions[] = {
    {"mix", "lerp"},
    {"fract", "frac"},
    {"mad", "fma"},
    {"mod", "fmod"},
    {"inversesqrt", "rsqrt"},
    {"barrier", "syncGroup"},
    {"get_global_id", "position"},
    {"get_local_id", "instanceInGroup"},
    {"absolute", "abs"},
    {"clip", "clamp"},
    {"maximum", "max"},
    {"minimum", "min"},
    {"norm", "length"},
    {"power", "pow"},
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {0},
};

static const spelling names[] = {
    {"True", "true"},
    {"False", "false"},
    {"pi", "M_PI"},
    {"inf", "INFINITY"},
    {"nan", "NAN"},
    {"not", "!"},
    {"elif", "else if"},
    {"complex64", "float2"},
    {"complex128", "double2"},
    {0},
};

static const spelling operators[] = {{"and", "&&"}, {"or", "||"}, {"#", "//"}, {0}};

static const char *look_up(const spelling *table, const char *word) {
    while (table->foreign && strcmp(table->foreign, word) != 0)
        table++;
    return table->native;
}

const char *ps_native_name(const char *word, bool is_called) {
    for (ps_scalar scalar = PS_I8; scalar <= PS_F16; scalar++)
        if (strcmp(word, ps_scalar_dtype_name(scalar)) == 0)
            return ps_scalar_name(scalar);
    const char *function = is_called ? look_up(functions, word) : NULL;
    return function ? function : look_up(names, word);
}

const char *ps_native_operator(const char *word) {
    return look_up(operators, word);
}
