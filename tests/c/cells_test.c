// What the front end does for notebooks and for help: joining cells, and quoting the source.
#include "front_harness.h"

// It borrows from the cell that borrows from it, and both spell out one struct.
static const char *const OTHER = "#pragma pystream cell\n#pragma pystream from \"test.br\" bottom\n"
                                 "struct Pair { int a[2]; float b; }; enum { TWO = 2 };\n"
                                 "float middle(Pair p) { return bottom(p.b); }\n";

static const char *const CELL =
    "#pragma pystream cell\n#pragma pystream from \"other\" middle TWO Pair\n"
    "#define GLUE(a, b) a ## b \\\n  /* more */\n#define END }\n"
    "struct Pair { int a[2]; float b; };\n"
    "float bottom(float x) { for (;;) switch ((int)x) { default: return x; case 1: break; } }\n"
    "enum { N }; // Not this.\n// First.\n  /* Second. */\n"
    "kernel void GLUE(t, op)(Pair p<>, out float y<>) { y = middle(p) * TWO; END";

static bool read_cell(void *user, const char *path, const void **bytes, size_t *size) {
    *bytes = user;
    *size = strlen(user);
    return strcmp(path, "other") == 0;
}

static parsed parse_cells(const char *cell, const char *other) {
    return parse_source((ps_source){.filename = "test.br",
                                    .bytes = cell,
                                    .size = strlen(cell),
                                    .read_file = read_cell,
                                    .reader_state = (void *)other});
}

static const char *text_of(ps_excerpt excerpt) {
    return ps_copy_string(&arena, excerpt.text, (size_t)excerpt.length);
}

static void test_cells_join(void) {
    parsed result = parse_cells(CELL, OTHER);
    CHECK_STRING(message_of(result), "no error");
    if (result.error)
        return;
    CHECK(result.unit->kernels.count == 1 && !result.context.warnings.count);
    CHECK_STRING(text_of(result.unit->kernels.items[0].comment), "// First.\n  /* Second. */");
    CHECK_STRING(text_of(result.unit->kernels.items[0].text), strstr(CELL, "kernel void"));
    const char *lost = "#pragma pystream cell\n#pragma pystream from \"lost\" x\nconst int y = x;";
    CHECK_STRING(message_of(parse_cells(lost, OTHER)), "there is no cell 'lost'");
}

static void check_excerpt(ps_excerpt excerpt) {
    CHECK(excerpt.length >= 0 && strlen(text_of(excerpt)) == (size_t)excerpt.length);
}

static void check_result(parsed result) {
    CHECK(!result.error || strchr(result.error->text, '^'));
    for (int i = 0; result.unit && i < result.unit->exports.count; i++)
        check_excerpt(result.unit->exports.items[i].where);
    for (int i = 0; result.unit && i < result.unit->kernels.count; i++) {
        check_excerpt(result.unit->kernels.items[i].comment);
        check_excerpt(result.unit->kernels.items[i].text);
    }
}

static void test_every_cut_of_either_cell(void) {
    for (int is_other = 0; is_other < 2; is_other++) {
        const char *text = is_other ? OTHER : CELL;
        for (size_t size = 0; size < strlen(text); size++) {
            const char *cut = ps_copy_string(&arena, text, size);
            const char *damaged[] = {cut, ps_format(&arena, "%s%s", cut, text + size + 1)};
            for (int i = 0; i < 2; i++)
                check_result(is_other ? parse_cells(CELL, damaged[i])
                                      : parse_cells(damaged[i], OTHER));
            ps_arena_release(&arena);
        }
    }
}

int main(void) {
    static void (*const tests[])(void) = {test_cells_join, test_every_cut_of_either_cell};
    return run_tests(tests, PS_COUNT_OF(tests));
}
