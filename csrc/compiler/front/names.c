// The table of spellings.
#include <string.h>

#include "compiler/front/token.h"

enum { FIRST_CAPACITY = 1024 };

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
    ps_intern_identifier(names, "_Complex")->word = PS_WORD_COMPLEX;
    static const char *const like_inline[] = {"__inline", "__inline__", "__forceinline"};
    for (int i = 0; i < PS_COUNT_OF(like_inline); i++)
        ps_intern(names, like_inline[i], strlen(like_inline[i]), PS_TOKEN_INLINE);
}
