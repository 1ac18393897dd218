// Lowering, the passes and code generation, with no device: the IR's invariants hold after each
// pass, and every kind of key gives the layout that it should.
#include <stdlib.h>

#include "compiler/ir/verify.h"
#include "variant_checks.h"

static const char maps[] =
    "struct Body { float3 at; uchar tags[3]; half mass; };\n"
    "const float weights[3] = {0.25, 0.5, 0.25};\n"
    "const float tilt = sin(0.5);\n"
    "float pick(float a, float b) { if (a > b) return a; return b * tilt; }\n"
    "kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }\n"
    "kernel void bytes(uchar a<>, uchar b<>, out uchar r<>) { r = a + b; }\n"
    "kernel void stencil(float g[][], out float o<>) {\n"
    "    for (int i = 0; i < 3; i++) o += weights[i] * g[indexof(o).xy + float2(i - 1, 0)];\n"
    "}\n"
    "kernel void wander(int n<>, double d<>, out long o<>, out fixed2 f<>) {\n"
    "    int seen[4];\n"
    "    while (n > 1) {\n"
    "        switch (n & 3) { case 0: n /= 4; break; case 1: continue; default: n--; }\n"
    "        if (++seen[n % 5] > 9) discard;\n"
    "        if (pick(n, d) < 2 && seen[d]) return;\n"
    "    }\n"
    "    o = position() + seen[1]; f[n] = cos(d);\n"
    "}\n"
    "kernel void move(Body b<>, Body c, out Body o<>, out Body s[], out int h[]) {\n"
    "    b.tags[1] = c.tags[instance().x]; o = b; s[b.at.x].mass *= 2; h[b.tags[0]] += 1;\n"
    "}\n"
    "kernel void split(float x<>, vout[] float2 v<>) { while (x-- > 0) { v = x; push(v); } }\n"
    "kernel void once(int n<>, out int seen[], vout[1] int v<>) {\n"
    "    v = n; if (!atomic_exchange(seen[n], 1)) push(v);\n"
    "}\n"
    "kernel void wait(out int flag[]) { while (!flag[0]) {} flag[1] = 1; }\n"
    "Attribute[GroupSize(8, 1, 1)] kernel void turn(float a<>, out float o<>) {\n"
    "    shared float t[8]; t[instanceInGroup().x] = a; syncGroup(); o = t[0];\n"
    "}\n";

static const char folds[] = "reduce void total(float x<>, reduce float s<>) { s += x; }\n"
                            "reduce void both(short x<>, reduce short top<>, reduce bool any<>) {\n"
                            "    if (x > 0 && x > top) top = x; any = any || x < 0;\n"
                            "}\n"
                            "reduce void chain(float2 f<>, reduce float2 g<>) { g = float2(g.x * "
                            "f.x, g.y * f.x + f.y); }\n";

static ps_translation *translate(const char *text, ps_options options) {
    ps_source source = {.filename = "test.br", .bytes = text, .size = strlen(text)};
    ps_translation *translation = ps_translate(&source, options);
    if (!translation || translation->error)
        abort();
    for (int i = 0; i < translation->kernel_count; i++)
        if (translation->kernels[i].error) {
            (void)fprintf(stderr, "%s\n", translation->kernels[i].error->text);
            abort();
        }
    return translation;
}

static void test_every_variant(const char *text, ps_options options) {
    ps_translation *translation = translate(text, options);
    for (int i = 0; i < translation->kernel_count; i++)
        for (int choice = 0; choice < LAUNCH_CHOICES; choice++)
            check_kernel(translation->kernels[i].ir, choice);
    ps_translation_free(translation);
}

static void test_adjoints(ps_options options) {
    static const char text[] =
        "kernel void swing(float x<>, half g[][], int n, out float o<>[], out float s[]) {\n"
        "    float a[4], v = 0;\n"
        "    while (n-- && g[n][1] > 0) { v -= sin(x); x += v; a[n & 3] *= v; if (x > 9) return; "
        "}\n"
        "    for (int j = 1; j < extent(o, 0); j++) o[j] = o[j - 1] * a[j % 4];\n"
        "    s[n] = x;\n"
        "}\n"
        "Attribute[GroupSize(8, 1, 1)] kernel void mix(float a<>, int n, out float o<>) {\n"
        "    shared float t[8]; int i = instanceInGroup().x;\n"
        "    for (int j = 0; j < n; j++) { t[i] = a; syncGroup(); a *= t[7 - i]; syncGroup(); }\n"
        "    o = a;\n"
        "}\n";
    ps_translation *translation = translate(text, options);
    for (int i = 0; i < translation->kernel_count; i++)
        for (int choice = 0; choice < 8; choice++)
            CHECK(check_adjoint(translation->kernels[i].ir, choice, choice == 3));
    ps_translation_free(translation);
}

static const ir_kernel *find(const ps_translation *translation, const char *name) {
    for (int i = 0; i < translation->kernel_count; i++)
        if (strcmp(translation->kernels[i].name, name) == 0)
            return translation->kernels[i].ir;
    abort();
}

static ps_strategy strategy_of(const ir_kernel *kernel, launch_kind kind) {
    ps_variant variant = generate(kernel, kind);
    ps_arena_release(&variant.arena);
    return variant.strategy;
}

static void test_map_strategies(void) {
    ps_translation *all = translate(maps, (ps_options){.optimize = true});
    launch_kind gpu = {PS_SCHEDULE_GPU, PS_JOB_MAP, 1, true, false},
                cpu = {PS_SCHEDULE_CPU, PS_JOB_MAP, 1, true, false};
    CHECK_INT(strategy_of(find(all, "saxpy"), gpu).width, 4);
    CHECK_INT(strategy_of(find(all, "bytes"), gpu).width, 16);
    CHECK_INT(strategy_of(find(all, "wander"), gpu).width, 1);
    CHECK(strategy_of(find(all, "wander"), cpu).is_simd);
    CHECK(strategy_of(find(all, "move"), cpu).has_bins);
    CHECK_INT(strategy_of(find(all, "turn"), gpu).kind, PS_TEMPLATE_MAP_PLAIN);
    CHECK_INT(strategy_of(find(all, "turn"), cpu).width, 8);
    gpu.rank = 2;
    CHECK_INT(strategy_of(find(all, "stencil"), gpu).height, 4);
    gpu.is_dense = false;
    CHECK(strategy_of(find(all, "saxpy"), gpu).is_pitched);
    CHECK(!find(all, "split")->stages_pushes);
    CHECK(find(all, "once")->stages_pushes);
    // An output that every path assigns is not loaded; one that some path leaves is.
    CHECK(!find(all, "saxpy")->signature.fields[3].is_read);
    CHECK(find(all, "wander")->signature.fields[2].is_read);
    ps_translation_free(all);
}

static void test_fold_forms(void) {
    ps_translation *all = translate(folds, (ps_options){.optimize = true});
    const ir_kernel *both = find(all, "both"), *chain = find(all, "chain");
    CHECK_INT(both->signature.form, PS_FORM_MAPPED_FOLD);
    CHECK_INT(both->accumulators[0].op, IR_MAX);
    CHECK_INT(both->accumulators[0].identity.integer, -32768);
    CHECK_INT(both->accumulators[1].op, IR_OR);
    CHECK_INT(chain->signature.form, PS_FORM_ORDERED_FOLD);
    CHECK_INT(
        strategy_of(chain, (launch_kind){PS_SCHEDULE_GPU, PS_JOB_FOLD_ALONG, 1, true, false}).kind,
        PS_TEMPLATE_FOLD_TEAM);
    CHECK(strategy_of(chain, (launch_kind){PS_SCHEDULE_CPU, PS_JOB_FOLD_ALONG, 1, true, false})
              .is_simd);
    CHECK(
        strategy_of(chain, (launch_kind){PS_SCHEDULE_GPU, PS_JOB_SCAN, 1, true, true}).is_one_pass);
    CHECK(!strategy_of(chain, (launch_kind){PS_SCHEDULE_GPU, PS_JOB_SCAN, 1, true, false})
               .is_one_pass);
    CHECK(strategy_of(chain, (launch_kind){PS_SCHEDULE_CPU, PS_JOB_FOLD_ACROSS, 2, true, false})
              .is_simd);
    ps_translation_free(all);
}

int main(void) {
    ir_start_verifying();
    for (int choice = 0; choice < 4; choice++) {
        ps_options options = {
            .optimize = choice & 1, .checked = choice & 2, .fast_math = choice == 3};
        test_every_variant(maps, options);
        test_every_variant(folds, options);
    }
    test_adjoints((ps_options){.optimize = true});
    test_map_strategies();
    test_fold_forms();
    return check_status();
}
