// Four times the source costs about four times the work, as the translator's budget counts it.
#include "compiler/ir/verify.h"
#include "front_harness.h"
#include "variant_checks.h"

#define KERNEL "kernel void k(int a<>, float x<>, float g[], out int o<>) {"

// The even parts stand once, and the odd ones are repeated.
typedef struct {
    const char *parts[7];
} pattern;

static size_t cost_of(const pattern *source, int count) {
    ps_text text = {.arena = &arena};
    for (int i = 0; i < PS_COUNT_OF(source->parts) && source->parts[i]; i++)
        ps_text_add(&text, repeat(source->parts[i], i % 2 ? count : 1));
    ps_translation *translation = ps_translate(
        &(ps_source){.bytes = text.data, .size = text.length}, (ps_options){.optimize = true});
    if (!CHECK(translation && !translation->error && !translation->kernels[0].error))
        abort();
    check_kernel(translation->kernels[0].ir, 1);
    size_t cost = translation->arena.spent;
    ps_translation_free(translation);
    return cost;
}

static void test_growth(void) {
    static const pattern patterns[] = {
        {{KERNEL, "if (a == @) return; o += @;", "}"}},
        {{"int f(int n) { int m = n * n; return m; }" KERNEL, "if (f(o++) == a) discard;", "}"}},
        {{KERNEL "switch (a) {", "case @: o = a * @; break;", "}}"}},
        {{KERNEL, "if (a == @) o = a * @; else ", "o = 1;}"}},
        {{KERNEL "o = a", " || g[@] > 0", ";}"}},
        {{KERNEL "int v0;", "int v@;", "while (o++ < 9) {", "v$ = v@ + a;", "} o = v0;}"}},
        {{KERNEL "float v0;", "float v@ = a;", "", "v$ = v@;", "o = v0;}"}},
        {{KERNEL, "for (int i = 0; i < a; i++) for (int j = 0; j < i; j++) o += j;", "}"}},
        {{KERNEL "char t[] = {", "a + @, ", "}; o = t[a];}"}},
        {{"struct S {", "float m@;", "}; kernel void k(S s<>, S c, out S o<>) {", "o.m@ = s.m@;",
          "}"}},
        {{"", "const int c@ = @;", "", "kernel void k@(out int o<>) { o = c@; }"}},
        {{"reduce void k(int a<>, reduce int r<>) {", "if (a > @) r += a;", "}"}},
        {{"kernel void k(int a<>, vout[] int v<>) {", "v = a; if (a > @) push(v);", "}"}},
    };
    for (int i = 0; i < PS_COUNT_OF(patterns); i++) {
        size_t small = cost_of(&patterns[i], 250), large = cost_of(&patterns[i], 1000);
        if (!CHECK(large < 5 * small))
            (void)fprintf(stderr, "  %zu, then %zu, for '%s'\n", small, large,
                          patterns[i].parts[1]);
    }
}

int main(void) {
    ir_start_verifying();
    static void (*const tests[])(void) = {test_growth};
    return run_tests(tests, PS_COUNT_OF(tests));
}
