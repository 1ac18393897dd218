// The table of spellings, and suggestions for misspelt ones.
#include <stdlib.h>
#include <string.h>

#include "compiler/front/token.h"

enum { FIRST_CAPACITY = 1024, LONGEST_COMPARED = 40, UNLIKE = 4 };

static uint32_t hash_of(const char *text, size_t length) {
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * 16777619U;
    return hash ^ (hash >> 15);
}

static ps_name **find_slot(const ps_names *names, const char *text, size_t length, uint32_t hash) {
    for (uint32_t i = hash;; i++) {
        ps_name **slot = &names->slots[i & (uint32_t)(names->capacity - 1)];
        const ps_name *name = *slot;
        if (!name || (name->hash == hash && (size_t)name->length == length &&
                      memcmp(name->text, text, length) == 0))
            return slot;
    }
}

static void resize(ps_names *names, int capacity) {
    ps_names old = *names;
    names->slots = PS_NEW_ARRAY(names->arena, ps_name *, capacity);
    names->capacity = capacity;
    for (int i = 0; i < old.capacity; i++) {
        ps_name *name = old.slots[i];
        if (name)
            *find_slot(names, name->text, (size_t)name->length, name->hash) = name;
    }
}

ps_name *ps_intern(ps_names *names, const char *text, size_t length, int kind) {
    uint32_t hash = hash_of(text, length);
    ps_name **slot = find_slot(names, text, length, hash);
    if (*slot)
        return *slot;
    ps_name *name = PS_NEW(names->arena, ps_name);
    name->text = ps_copy_string(names->arena, text, length);
    name->length = (int)length;
    name->hash = hash;
    name->kind = kind;
    *slot = name;
    if (++names->count > names->capacity / 2)
        resize(names, 2 * names->capacity);
    return name;
}

ps_name *ps_intern_identifier(ps_names *names, const char *text) {
    return ps_intern(names, text, strlen(text), PS_TOKEN_IDENTIFIER);
}

ps_name *ps_find_name(const ps_names *names, const char *text) {
    return *find_slot(names, text, strlen(text), hash_of(text, strlen(text)));
}

void ps_names_init(ps_names *names, ps_arena *arena) {
    *names = (ps_names){.arena = arena};
    resize(names, FIRST_CAPACITY);
#define X(id, spelling) ps_intern(names, spelling, sizeof(spelling) - 1, PS_TOKEN_##id);
    PS_PUNCTUATORS(X)
    PS_KEYWORDS(X)
#undef X
#define X(id, spelling) ps_intern_identifier(names, spelling)->word = PS_WORD_##id;
    PS_WORDS(X)
#undef X
    static const char *const like_inline[] = {"__inline", "__inline__", "__forceinline"};
    for (int i = 0; i < PS_COUNT_OF(like_inline); i++)
        ps_intern(names, like_inline[i], strlen(like_inline[i]), PS_TOKEN_INLINE);
}

static int smaller(int a, int b) {
    return a < b ? a : b;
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
            row[j] = smaller(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
                             smaller(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], rows[(i + 1) % 3][j - 2] + 1);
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
