// The trees that the front end builds, held against the contract in tree.h.
#include "front_harness.h"

static const char *const operators[] = {"+", "-",  "*",  "/",  "%",  "&",   "|",
                                        "^", "<<", ">>", "==", "!=", "<",   "<=",
                                        ">", ">=", "&&", "||", "!",  "neg", "~"};

static void show_literal(ps_text *text, const ps_expr *expr) {
    char digits[40];
    if (ps_is_float(expr->type->scalar))
        (void)snprintf(digits, sizeof digits, "%.17g", expr->real);
    else
        (void)snprintf(digits, sizeof digits, "%lld", (long long)expr->integer);
    ps_text_printf(text, "%s:%s", digits, ps_type_name(&arena, expr->type));
}

static const char *label_of(const ps_expr *expr) {
    static const char *const plain[] = {
        [PS_EXPR_INDEX] = "at",       [PS_EXPR_CONVERT] = "to", [PS_EXPR_CONSTRUCT] = "make",
        [PS_EXPR_LIST] = "list",      [PS_EXPR_COMMA] = ",",    [PS_EXPR_CONDITIONAL] = "?",
        [PS_EXPR_ASSIGN] = "=",       [PS_EXPR_PUSH] = "push",  [PS_EXPR_INDEXOF] = "indexof",
        [PS_EXPR_SYNC_GROUP] = "sync"};
    char letters[PS_MAX_WIDTH + 1] = {0};
    switch (expr->kind) {
    case PS_EXPR_UNARY:
    case PS_EXPR_BINARY:
        return operators[expr->op];
    case PS_EXPR_UPDATE:
        return ps_format(&arena, "%s=%s", operators[expr->op], expr->is_postfix ? "post" : "");
    case PS_EXPR_BUILTIN:
        return ps_builtin_name(expr->builtin);
    case PS_EXPR_CALL:
        return ps_format(&arena, "call-%s", expr->function->name);
    case PS_EXPR_MEMBER:
    case PS_EXPR_EXTENT:
    case PS_EXPR_POSITION:
        return ps_format(&arena, "#%d", expr->number);
    case PS_EXPR_SWIZZLE:
        for (int i = 0; i < expr->type->width; i++)
            letters[i] = "xyzw"[expr->components[i]];
        return ps_format(&arena, ".%s", letters);
    default:
        return plain[expr->kind] ? plain[expr->kind] : "other";
    }
}

// As in "(+:int i 1:int)".
static void show(ps_text *text, const ps_expr *expr) {
    CHECK(!expr->is_untyped);
    if (expr->kind == PS_EXPR_LITERAL) {
        show_literal(text, expr);
    } else if (expr->kind == PS_EXPR_VARIABLE) {
        ps_text_add(text, expr->variable->name);
    } else {
        ps_text_printf(text, "(%s:%s", label_of(expr), ps_type_name(&arena, expr->type));
        for (int i = 0; i < expr->operand_count; i++) {
            ps_text_add(text, " ");
            show(text, expr->operands[i]);
        }
        ps_text_add(text, ")");
    }
}

// The last statement's expression, or initialiser.
static const char *tree_of(const char *code) {
    parsed result = parse(ps_format(
        &arena,
        "typedef struct { int n; float2 p[2]; } S; enum { A, B = 5, C }; const int N = C * 2;\n"
        "float twice(float x) { return 2 * x; }\n"
        "kernel void k(int i, uint u, long l, uchar c, uchar3 c3, float f, float2 f2, float4 f4,\n"
        "  double d, half h, bool b, S s, float g[][], float a<>, out int t[]) { %s; }",
        code));
    if (result.error)
        return result.error->text;
    const ps_stmt *last = result.unit->kernels.items[0].function->body;
    while (last->next)
        last = last->next;
    ps_text text = {.arena = &arena};
    show(&text, last->kind == PS_STMT_DECLARE ? last->variable->initializer : last->expr);
    return ps_text_string(&text);
}

#define TREE(code, expected) CHECK_STRING(tree_of(code), expected)

static void test_literals(void) {
    TREE("2147483647", "2147483647:int");
    TREE("2147483648", "2147483648:long");
    TREE("0x80000000", "2147483648:uint");
    TREE("017 + 0b11", "18:int");
    TREE("1ul", "1:ulong");
    TREE("'\\n' + 'A' + '\\xff'", "74:int");
    TREE("0.1", "0.10000000149011612:float");
    TREE("0.1L", "0.10000000000000001:double");
    TREE("12.5e-1f", "1.25:float");
    TREE("0x1.8p1", "3:float");
    TREE("1e99999999999", "inf:float");
}

static void test_integer_constants(void) {
    TREE("N", "12:int");
    TREE("1 / 2", "0:int");
    TREE("-7 % 3", "-1:int");
    TREE("7 / 0", "0:int");
    TREE("INT_MIN / -1", "-2147483648:int");
    TREE("(-9223372036854775807 - 1) / -1", "-9223372036854775808:long");
    TREE("INT_MAX + 1", "-2147483648:int");
    TREE("1 << 33", "2:int");
    TREE("-8 >> 1", "-4:int");
    TREE("-1 < 1u", "0:int");
    TREE("-1L < 1u", "1:int");
    TREE("(uchar)300", "44:uchar");
    TREE("(uchar)300.0", "255:uchar");
    TREE("(long)-1e30", "-9223372036854775808:long");
    TREE("(int)NAN", "0:int");
    TREE("N > 3 && !A ? B : C", "5:int");
    TREE("sizeof(S) + sizeof c3", "23:ulong");
}

static void test_untyped_literals(void) {
    TREE("d * 0.1", "(*:double d 0.10000000000000001:double)");
    TREE("d * 0.1f", "(*:double d 0.10000000149011612:double)");
    TREE("i * 0.5", "(*:float (to:float i) 0.5:float)");
    TREE("double x = -(1.0 / 3)", "-0.33333333333333331:double");
    TREE("float x = 16777217.0 - 16777216", "1:float");
    TREE("double x = 2 * sqrt(2.0)", "(*:double 2:double (sqrt:double 2:double))");
    TREE("double x = b ? 0.1 : 1", "(?:double b 0.10000000000000001:double 1:double)");
    TREE("double x = sqrt(f)", "(to:double (sqrt:float f))");
    TREE("d += 0.1", "(+=:double d 0.10000000000000001:double)");
    TREE("sin(0.5) < 0.5", "(<:int (sin:float 0.5:float) 0.5:float)");
    TREE("as_long(0.5)", "(as_type:long 0.5:double)");
    TREE("(float)16777217", "(to:float 16777217:int)");
}

static void test_conversions(void) {
    TREE("c3 + c3", "(+:int3 (to:int3 c3) (to:int3 c3))");
    TREE("i + u", "(+:uint (to:uint i) u)");
    TREE("u + l", "(+:long (to:long u) l)");
    TREE("c << l", "(<<:int (to:int c) (to:int l))");
    TREE("h * f", "(*:float h f)");
    TREE("f2 + f4", "(+:float2 f2 (to:float2 f4))");
    TREE("f * f + f2", "(+:float2 (to:float2 (*:float f f)) f2)");
    TREE("f2 && i", "(&&:int2 (to:bool2 f2) (to:bool2 i))");
    TREE("f2 ? i : f", "(?:float2 (to:bool2 f2) (to:float2 i) (to:float2 f))");
    TREE("c3 *= f", "(*=:uchar3 c3 (to:float3 f))");
    TREE("c++", "(+=post:uchar c 1:int)");
    TREE("float4(f2, i, 1)", "(make:float4 f2 (to:float i) 1:float)");
    TREE("(float2)(f, 1)", "(make:float2 f 1:float)");
    TREE("(unsigned int2)f4", "(to:uint2 f4)");
    TREE("(unsigned char(f) + 1)", "(+:int (to:int (to:uchar f)) 1:int)");
}

static void test_access(void) {
    TREE("g[indexof a]", "(at:float g (to:float2 (indexof:float4)))");
    TREE("indexof a.yx", "(.yx:float2 (indexof:float4))");
    TREE("g[c][f]", "(at:float (at:float[] g (to:int c)) f)");
    TREE("s.p[1].g", "(.y:float (at:float2 (#1:float2[2] s) 1:int))");
    TREE("f.xxx[i]", "(at:float (.xxx:float3 f) i)");
    TREE("extent(g, -1) + position(-2)", "(+:long (#1:long g) (#-2:long))");
}

static void test_calls(void) {
    TREE("twice(i)", "(call-twice:float (to:float i))");
    TREE("max(c, c3)", "(max:uchar3 (to:uchar3 c) c3)");
    TREE("max(c, 1)", "(max:int (to:int c) 1:int)");
    TREE("fabs(i)", "(abs:float (to:float i))");
    TREE("powf(f, d)", "(pow:double (to:double f) d)");
    TREE("rotate(c, l)", "(rotate:uchar c (to:uchar l))");
    TREE("dot(c3, c3)", "(dot:int (to:int3 c3) (to:int3 c3))");
    TREE("any(f2)", "(any:int (to:bool2 f2))");
    TREE("ldexp(f2, l)", "(ldexp:float2 f2 (to:int2 l))");
    TREE("frexp(f, &i)", "(frexp:float f i)");
    TREE("atomic_add(&t[0], f)", "(atomic_add:int (at:int t 0:int) (to:int f))");
    TREE("float length = len(f2) + length(f)", "(+:float (length:float f2) (length:float f))");
    TREE("int half = 1, iter = 2, out = 3; out = half * iter", "(=:int out (*:int half iter))");
}

static void test_initializers(void) {
    TREE("int x[] = {1, 2,}", "(list:int[2] 1:int 2:int)");
    TREE("int x[][2] = {1, 2, 3}",
         "(list:int[2][2] (list:int[2] 1:int 2:int) (list:int[2] 3:int))");
    TREE("int x[4] = {[2] = 7, 8}", "(list:int[4] 0:int 0:int 7:int 8:int)");
    TREE("float3 x = {1, f}", "(make:float3 1:float f 0:float)");
    TREE("S x[] = {s, 1, f2}", "(list:S[2] s (list:S 1:int (list:float2[2] f2)))");
    TREE("S x = {.p = {f2}}", "(list:S 0:int (list:float2[2] f2))");
    TREE("s = (S){i}", "(=:S s (list:S i))");
}

static void test_parameters(void) {
    parsed result =
        parse("void clear(float a[]) { a[0] = 0; }\n"
              "kernel void set(out float x, out float unused) { x = 1; }\n"
              "void kernel k(float c, iter float2 i<w, h>, out float o<>, out float p<>,"
              "  float g[W][4], out float s[], float row<>[3], vout[N] int v<>) {\n"
              "  set(o, p); clear(s); push(v); }\n"
              "enum { N = 3 };");
    if (!CHECK_STRING(message_of(result), "no error"))
        return;
    static const struct {
        const char *type;
        ps_role role;
        bool is_written;
    } expected[] = {{"float", PS_ROLE_CONSTANT, false},   {"float2", PS_ROLE_INPUT, false},
                    {"float", PS_ROLE_OUTPUT, true},      {"float", PS_ROLE_OUTPUT, false},
                    {"float[][]", PS_ROLE_GATHER, false}, {"float[]", PS_ROLE_SCATTER, true},
                    {"float[3]", PS_ROLE_INPUT, false},   {"int", PS_ROLE_VOUT, true}};
    const ps_function *k = result.unit->kernels.items[1].function;
    CHECK_INT(k->parameter_count, PS_COUNT_OF(expected));
    for (int i = 0; i < k->parameter_count; i++) {
        CHECK_STRING(ps_type_name(&arena, k->variables[i]->type), expected[i].type);
        CHECK_INT(k->variables[i]->role, expected[i].role);
        CHECK_INT(k->variables[i]->is_written, expected[i].is_written);
    }
    CHECK_INT(k->variables[7]->push_bound, 3);
}

static void test_constant_tables_leave_their_function(void) {
    parsed result = parse("kernel void k(int i, out int o<>) {\n"
                          "  const int plain[] = {1, 2}, varying[] = {1, i}; o = plain[i]; }");
    if (!CHECK_STRING(message_of(result), "no error"))
        return;
    const ps_function *k = result.unit->kernels.items[0].function;
    CHECK_INT(k->variable_count, 3);
    CHECK_STRING(k->body->variable->name, "varying");
    CHECK_INT(k->body->variable->index, 2);
    CHECK_INT(k->body->next->expr->operands[1]->operands[0]->variable->role, PS_ROLE_GLOBAL);
}

static void test_unit(void) {
    parsed result = parse("struct Host { char *name; }; typedef struct Tag { int n; } Name;\n"
                          "typedef struct Same { Name inner; } Same;\n"
                          "kernel float helper(float x) { return x; }\n"
                          "kernel void wait(int n) { syncGroup(); }\n"
                          "Attribute[GroupSize(8, 2)] kernel void group(int n) { wait(n); }");
    if (!CHECK_STRING(message_of(result), "no error") || !CHECK_INT(result.unit->structs.count, 3))
        return;
    CHECK_STRING(result.unit->structs.items[0].name, "Tag");
    CHECK_STRING(result.unit->structs.items[1].name, "Name");
    CHECK_STRING(result.unit->structs.items[2].name, "Same");
    const ps_unit_kernel *kernels = result.unit->kernels.items;
    CHECK(!kernels[0].is_entry_point && !kernels[1].is_entry_point && kernels[2].is_entry_point);
    const int *size = kernels[2].function->group_size;
    CHECK(size[0] == 8 && size[1] == 2 && size[2] == 1);
}

// Under the sanitizers, this finds any path that reads past the end of the tokens.
static void test_every_cut_gives_a_result_or_a_placed_error(void) {
    const char *text =
        "#define F(x, ...) x ## 1 + #x __VA_ARGS__\n#if defined(F) && 'a' > (1 ? 2 : 3)\n"
        "extern \"C\" { typedef struct T { int a[2]; } T; enum E { A = 1, B }; }\n#endif\n"
        "const T t[] = {{{1}}, [1] = {.a = {2}}}; /* \xc3\xa9 */ float f(float x);\n"
        "Attribute[GroupSize(4, 1, 1)] kernel void k(float a<n>, vout[2] int v<>, float g[][]) {\n"
        "  shared int s[4]; for (int i = 0; i < 2; i++) switch (i) { case A: push(v); }\n"
        "  do v = (int)g[indexof a.xy] ? t[0].a[1] : sizeof(T); while (0); }";
    CHECK_STRING(message_of(parse(text)), "no error");
    for (size_t size = 0; size < strlen(text); size++) {
        const char *cut = ps_copy_string(&arena, text, size);
        const char *holed = ps_format(&arena, "%s%s", cut, text + size + 1);
        const ps_diagnostic *errors[] = {parse(cut).error, parse(holed).error};
        for (int i = 0; i < 2; i++)
            CHECK(!errors[i] || (errors[i]->line >= 1 && strchr(errors[i]->text, '^')));
        ps_arena_release(&arena);
    }
}

// The host decodes files, but the compiler may not rely on that.
static void test_any_bytes_are_safe(void) {
    static const char *const tails[] = {"", "\x80", "\xbf\xbf\xbf\xbf\xbf", "\r", "; }"};
    for (int byte = 0x7F; byte <= 0xFF; byte++) {
        for (int i = 0; i < PS_COUNT_OF(tails); i++) {
            const char *odd = ps_format(&arena, "%c%s", byte, tails[i]);
            CHECK(!parse(ps_format(&arena, "kernel void k() {} // %s", odd)).error);
            CHECK(parse(ps_format(&arena, "/*%s*/ kernel void k() { %s", odd, odd)).error);
            ps_arena_release(&arena);
        }
    }
}

int main(void) {
    static void (*const tests[])(void) = {test_literals,
                                          test_integer_constants,
                                          test_untyped_literals,
                                          test_conversions,
                                          test_access,
                                          test_calls,
                                          test_initializers,
                                          test_parameters,
                                          test_constant_tables_leave_their_function,
                                          test_unit,
                                          test_every_cut_gives_a_result_or_a_placed_error,
                                          test_any_bytes_are_safe};
    return run_tests(tests, PS_COUNT_OF(tests));
}
