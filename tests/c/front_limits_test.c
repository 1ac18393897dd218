// Each limit of the front end, from both sides.
#include "compiler/front/limits.h"
#include "front_harness.h"

// The source is `before`, n of `opening`, `middle` (where '@' is n), n of `closing`, and `after`.
typedef struct {
    const char *before, *opening, *middle, *closing, *after;
    int most;
    const char *error;
} limit;

static const char *message_at(const limit *l, int n) {
    ps_arena_release(&arena);
    const char *mark = strchr(l->middle, '@');
    const char *middle =
        mark ? ps_format(&arena, "%.*s%d%s", (int)(mark - l->middle), l->middle, n, mark + 1)
             : l->middle;
    return message_of(parse(ps_format(&arena, "%s%s%s%s%s", l->before, repeat(l->opening, n),
                                      middle, repeat(l->closing, n), l->after)));
}

#define KERNEL "kernel void k(int a<>, int g[], out int o<>) {"

static void test_limits(void) {
    enum { DEPTH = PS_MAX_EXPRESSION_NESTING };
    static const char deep[] = "nested too deeply";
    static const limit limits[] = {
        {KERNEL, "(", "a", ")", ";}", DEPTH, deep},
        {KERNEL, "~", "a", "", ";}", DEPTH, deep},
        {KERNEL, "(int)", "a", "", ";}", DEPTH, deep},
        {KERNEL, "abs(", "a", ")", ";}", DEPTH, deep},
        {KERNEL, "g[", "a", "]", ";}", DEPTH, deep},
        {KERNEL, "o = ", "a", "", ";}", DEPTH, deep},
        {KERNEL "a", ".x", "", "", ";}", DEPTH, deep},
        {KERNEL, "a ? 1 : ", "a", "", ";}", DEPTH - 1, deep},
        {"#if ", "(", "1", ")", "\n#endif", DEPTH - 1, deep},
        {KERNEL, "{", "", "}", "}", PS_MAX_STATEMENT_NESTING, deep},
        {KERNEL, "for (;;)", ";", "", "}", PS_MAX_STATEMENT_NESTING, deep},
        {KERNEL, "switch (a) {", "", "}", "}", PS_MAX_STATEMENT_NESTING, deep},
        {KERNEL, "struct {", "int n;", "} s;", "}", PS_MAX_TYPE_NESTING, deep},
        {"typedef int T0;", "typedef struct { T$ m; } T@;", KERNEL "T@ t;}", "", "",
         PS_MAX_TYPE_NESTING, deep},
        {"", "const int c$[] = {c@[0]};", "const int c@[] = {1};", "", KERNEL "o = c0[0];}",
         PS_MAX_TYPE_NESTING - 1, deep},
        {"void f0() {}", "void f@() { f$(); }", KERNEL "f@();}", "", "", PS_MAX_CALL_DEPTH - 2,
         deep},
        {"", "#define M@ M$\n", "M@", "", ";", PS_MAX_MACRO_NESTING, deep},
        {"#define F(x) x\n", "F(", "1", ")", ";", PS_MAX_MACRO_NESTING, deep},
        {"kernel void k(", "int p@, ", "out int o<>) {}", "", "", PS_MAX_PARAMETERS - 1,
         "too many parameters"},
        {"struct S {", "int m@;", "};" KERNEL "S s;}", "", "", PS_MAX_FIELDS, "too many fields"},
        {"kernel void k(int g", "[]", ") {}", "", "", PS_MAX_RANK, "has 9 axes"},
        {KERNEL "int2 x", "[1]", ";}", "", "", PS_MAX_ELEMENT_RANK - 1,
         "too many array and vector"},
        {KERNEL "char x", "[1024]", ";}", "", "", 4, "too large"},
        {"", "", "Attribute[GroupSize(@, 2)]" KERNEL "}", "", "", PS_MAX_GROUP_SIZE / 2,
         "too large"},
        {"", "x", "", "", ";", PS_MAX_NAME_LENGTH, "name is too long"},
        {KERNEL "0.", "1", ";}", "", "", PS_MAX_NAME_LENGTH - 2, "number is too long"},
        {"#include \"", "x", "\"", "", "", PS_MAX_NAME_LENGTH, "file name is too long"},
        {"", "#include \"x\"\n", "", "", "", PS_MAX_INCLUDES, "too many includes"},
        {"", "kernel void k@() {}", "", "", "", PS_MAX_KERNELS, "too many kernels"},
        {"", "(", "", "", "", PS_MAX_TOKENS, "source is too long"},
        {"", "                ", "", "", "", PS_MAX_SOURCE_BYTES / 16, "source is too large"},
    };
    for (int i = 0; i < PS_COUNT_OF(limits); i++)
        if (!CHECK_STRING(message_at(&limits[i], limits[i].most), "no error") ||
            !CHECK_CONTAINS(message_at(&limits[i], limits[i].most + 1), limits[i].error))
            (void)fprintf(stderr, "  for '%s'\n", limits[i].opening);
}

static void test_macro_work(void) {
    const limit doubling = {"#define M0\n", "#define M@ M$ M$\n", "M@", "", "", 0, NULL};
    CHECK_STRING(message_at(&doubling, 15), "no error");
    CHECK_CONTAINS(message_at(&doubling, 60), "macro expansion is too large");
    const limit pasting = {"#define P(x) x##x\n#define Q(x) P(x)\n", "Q(", "x", ")", ";", 0, NULL};
    CHECK_STRING(message_at(&pasting, 9), "no error");
    CHECK_CONTAINS(message_at(&pasting, 60), "name is too long");
}

// A file includes itself until the count runs out.
static bool read_nested_file(void *user, const char *path, const void **bytes, size_t *size) {
    int *remaining = user;
    *bytes = --*remaining > 0 ? ps_format(&arena, "#include \"%s\"", path) : "";
    *size = strlen(*bytes);
    return true;
}

static const char *message_of_includes(int depth) {
    const char *text = "#include \"next.h\"";
    return message_of(parse_source((ps_source){.filename = "test.br",
                                               .bytes = text,
                                               .size = strlen(text),
                                               .read_file = read_nested_file,
                                               .reader_state = &depth}));
}

static void test_include_depth(void) {
    CHECK_STRING(message_of_includes(PS_MAX_INCLUDE_DEPTH), "no error");
    CHECK_CONTAINS(message_of_includes(PS_MAX_INCLUDE_DEPTH + 1), "nested too deeply");
}

static void test_warnings_are_capped(void) {
    const char *body = repeat("o = a.xx;", PS_MAX_WARNINGS + 1);
    CHECK_INT(parse(ps_format(&arena, KERNEL "%s}", body)).context.warnings.count, PS_MAX_WARNINGS);
}

static void test_long_chains_do_not_nest(void) {
    static const limit chains[] = {
        {KERNEL "o = a", " + a * @", "", "", ";}", 5000, NULL},
        {KERNEL "o = a", " || a == @", "", "", ";}", 5000, NULL},
        {KERNEL, "if (a == @) o = $; else ", "o = 0;", "", "}", 5000, NULL},
        {"const int c0 = 0;", "const int c@ = c$ + 1;", KERNEL "int x[c@];}", "", "", 5000, NULL},
    };
    for (int i = 0; i < PS_COUNT_OF(chains); i++)
        CHECK_STRING(message_at(&chains[i], chains[i].most), "no error");
}

int main(void) {
    static void (*const tests[])(void) = {test_limits, test_macro_work, test_include_depth,
                                          test_warnings_are_capped, test_long_chains_do_not_nest};
    return run_tests(tests, PS_COUNT_OF(tests));
}
