// Tables of other languages' spellings, and the edit distance between names.
#include "compiler/front/suggestions.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "compiler/types/scalar.h"

enum { LONGEST_COMPARED = 40, UNLIKE = 4 };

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
    {"det", "determinant"},
    {"inv", "inverse"},
    {"matmul", "mul"},
    {"real", "creal"},
    {"imag", "cimag"},
    {"svd", "#include \"linalg.br\""},
    {"polar", "#include \"linalg.br\""},
    {"eigh", "#include \"linalg.br\""},
    {"solve", "#include \"linalg.br\""},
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
    {"complex64", "float complex"},
    {"complex128", "double complex"},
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

static bool same_letter(char a, char b) {
    return a == b || ((a ^ b) == ' ' && (a | ' ') >= 'a' && (a | ' ') <= 'z');
}

// Swapping two neighbours is one edit, and a change of case is none.
int ps_spelling_distance(const char *a, const char *b) {
    int a_length = (int)strlen(a);
    int b_length = (int)strlen(b);
    if (a_length > LONGEST_COMPARED || b_length > LONGEST_COMPARED ||
        abs(a_length - b_length) >= UNLIKE)
        return UNLIKE;
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (int i = 1; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            row[j] = (int)ps_least(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
                                   ps_least(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = (int)ps_least(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void ps_consider_spelling(ps_suggestion *suggestion, const char *candidate) {
    int distance = ps_spelling_distance(suggestion->wanted, candidate);
    if (distance >= UNLIKE || 3 * (size_t)distance > strlen(suggestion->wanted) ||
        strcmp(candidate, suggestion->wanted) == 0)
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *ps_suggestion_text(ps_arena *arena, const ps_suggestion *suggestion) {
    return suggestion->best ? ps_format(arena, "; did you mean '%s'?", suggestion->best) : "";
}
