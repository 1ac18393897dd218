"""The wording and the position of each error and warning. In a source, § marks the position."""

import threading
import warnings

import pytest

import pystream as ps

HEADING = """\
typedef struct { float mass; float3 position; } Body;
kernel float twice(float x) { return 2 * x; }
kernel void store(float x, out float y) { y = x; }
kernel void k(float a<>, float4 v<>, int n, Body b, float g[][], out float o<>) {
"""


def split(marked):
    before, after = marked.split("§")
    return before + after, before.count("\n") + 1, len(before.split("\n")[-1]) + 1


def error_of(source, **options):
    with pytest.raises(ps.CompileError) as caught:
        ps.compile(source, **options)
    return caught.value


def check_error(marked, message):
    source, line, column = split(marked)
    error = error_of(source)
    assert str(error).split("\n")[0] == f"<string>:{line}:{column}: error: {message}"
    assert (error.filename, error.line, error.column) == ("<string>", line, column)


def cases(table):
    """Each case is a line of source, and then an indented line with the message."""
    lines = table.replace("\n        ", " ").strip().split("\n")
    return [
        pytest.param(source.replace("¶", "\n"), message.strip(), id=source.replace("§", ""))
        for source, message in zip(lines[::2], lines[1::2], strict=True)
    ]


STATEMENTS = """
o = a§¶o = 1;
    expected ';' before 'o'
o = (a + 1§;
    expected ')' before ';'
o = a * §;
    expected an expression before ';'
o = §float;
    expected an expression, but found the type 'float'
float total = a; o = §totl;
    undeclared name 'totl'; did you mean 'total'?
{ float inner = a; } o = §inner;
    undeclared name 'inner'
o = §sqtr(a);
    unknown function 'sqtr'; did you mean 'sqrt'?
o = §mix(a, a, a);
    unknown function 'mix'; did you mean 'lerp'?
o = §maximum(a, 0);
    unknown function 'maximum'; did you mean 'max'?
o = §pi;
    undeclared name 'pi'; did you mean 'M_PI'?
§float32 x = a;
    unknown type 'float32'; did you mean 'float'?
o = a > 0 §and a < 1;
    expected ';' before 'and'; did you mean '&&'?
if (a > 0 §or n) o = 1;
    expected ')' before 'or'; did you mean '||'?
if (§not n) o = 1;
    undeclared name 'not'; did you mean '!'?
o = a; §# halve it
    expected an expression before '#'; did you mean '//'?
¶# §halve it¶
    unknown directive '#halve' (a comment starts with //)
o = a §** 2;
    there is no '**' operator; for a power, use pow
const §x = 1;
    expected a type before 'x'
§flaot x = a;
    unknown type 'flaot'; did you mean 'float'?
§whiel (a) {}
    unknown function 'whiel'; did you mean 'while'?
o = b.§mas;
    Body has no member 'mas'; did you mean 'mass'?
o = b.position.§w;
    float3 has no component 'w'
o = v.§xg;
    float4 has no member 'xg'; name up to four components from xyzw, or from rgba
v.§xx = 1;
    cannot write to '.xx', which repeats a component
float §a;
    redefinition of 'a'
{ float a = 2 * §a; }
    'a' is used in its own initialiser
o = §a(1);
    'a' is not a function
o = §twice;
    'twice' is a function; call it, or declare a variable of that name
o = §twice(a, a);
    'twice' takes 1 argument, but got 2
o = §pow(a);
    'pow' takes 2 arguments, but got 1
o = twice(§b);
    parameter 'x' of 'twice' needs float, but got Body
store(a, §a + 1);
    cannot write to this expression; it is not a variable or a part of one
o = §store(a, o);
    cannot convert void to float
v = (float4)§v.xy;
    cannot convert float2 to float4; supply the other components, as in float4(v, 0, 0)
v = §float4(v.xy, 1);
    float4 needs 4 components, but got 3
b = §Body(1);
    Body has no constructor; initialise a variable with braces
o = §b + 1;
    '+' needs a number or a vector, but got Body
if (§b) o = 1;
    a condition needs a number or a vector, but got Body
b = n §? b : a;
    the two sides of '?:' have different types, Body and float
o = a §^ 2;
    '^' needs integers, but got float; for a power, use pow
o = popcount(§a);
    'popcount' needs integers, but got float
o = cross(§v.xy, v.xy).x;
    'cross' needs vectors of three components, but got float2
n = as_int(§v);
    'as_int' needs 1 component of 32 bits, but got float4
o = §g[0];
    an array (float[]) cannot be used as a value; give it a subscript for each axis
o = g[0][0]§[0];
    float takes no subscript; the array has fewer axes than this
o = g[0§, 1];
    each axis takes its own brackets: write a[y][x]
o = a§[n];
    'a' is one element of a stream and takes no subscript; to gather, declare it as 'a[]'
§g[0][0] = a;
    cannot write to the gather 'g'; declare it 'out' to make it a scatter
store(a, §g[0][0]);
    cannot write to the gather 'g'; declare it 'out' to make it a scatter
const int size = 4; §size++;
    cannot write to 'size', which is const; copy it to a variable first
int count; atomic_add(§count, 1);
    'atomic_add' needs an element of a scatter or a shared array, which 'count' is not
float x[2], y[2]; x §= y;
    an array (float[2]) cannot be assigned whole; assign its elements
float x[§n];
    an array's length must be a constant, made of literals, enumerators and const integers
float x[§2.5];
    an array's length must be an integer, but is float
float x[§1 - 1];
    an array's length must be at least 1, but is 0
float §x[];
    array 'x' needs a length or an initialiser
float x[2] = {1, 2, §3};
    too many initialisers for float[2]
float x§<10>;
    a kernel cannot declare a stream; make 'x' a parameter
static int §calls;
    static variable 'calls' must be const: instances keep no state
unsigned §float x;
    'float' does not combine with the rest of this type
n = §sizeof(g);
    the size of float[][] depends on the argument; use extent(array, axis)
n = extent(g, §2);
    the axis must be at most 1, but is 2
n = extent(§a, 0);
    extent needs a gather, a scatter or an array, but got float
v = indexof(§g);
    indexof needs a '<>' parameter, which 'g' is not; instance() needs none
push(§o);
    push needs a vout parameter, which 'o' is not
§syncGroup();
    'syncGroup' needs groups: write Attribute[GroupSize(64, 1, 1)] before kernel 'k'
shared float §x[4];
    shared array 'x' needs groups: declare it in a kernel that has
        Attribute[GroupSize(64, 1, 1)] before it
float §*p;
    kernels have no pointers; use an array parameter such as 'float a[]', or an 'out' parameter
store(a, §&o);
    kernels have no pointers; pass the variable itself, to an 'out' parameter
o = b§->mass;
    kernels have no pointers; use '.' to reach a member
o = §"text";
    kernels have no strings
§goto end;
    kernels have no goto or labels; use break, continue or return
§break;
    'break' is not inside a loop or a switch
switch (n) { default: §continue; }
    'continue' is not inside a loop
if (a) o = 1; o = 2; §else o = 3;
    'else' has no matching 'if'
switch (§a) {}
    a switch needs an integer, but got float
switch (n) { case 2: §case 1 + 1: break; }
    this switch already has this label
switch (n) { case 1: { §case 2: break; } }
    'case' must stand directly inside the braces of a switch
return §a;
    'k' is void and cannot return a value; assign it to an 'out' parameter
o = §1.5.2;
    '1.5.2' is not a valid number
n = §089;
    '089' is not a valid number: a leading 0 makes it octal
n = §18446744073709551616;
    the integer 18446744073709551616 does not fit in 64 bits
o = a §− 1;
    unexpected character '−' (U+2212); only comments may hold text that is not ASCII
o = §$;
    unexpected character '$'
"""

FILES = """
kernel void k(out float o<>) { if (o) { o = 1; }§
    expected '}'
kernel void k(out float o<>) { if (o) o = 1; } o = 2; §}
    this '}' closes nothing
kernel void k(out float o<>) { o = 1;¶int main() §{ return 0; }
    a function cannot be defined inside another; is a '}' missing above?
§filters/blur.br
    expected Brook source; to compile a file, pass its path to load()
§kernal void k(out float o<>) { o = 1; }
    unknown specifier 'kernal'; did you mean 'kernel'?
void §k(float a<>, out float o<>) { o = a; }
    'k' has an output stream but is not marked 'kernel'
kernel §k(out float o<>) {}
    expected a return type, such as void, before 'k'
kernel void §(out float o<>) {}
    expected a kernel's name and then its parameters in parentheses
kernel void k(float a<> §out float o<>) {}
    expected ',' or ')' before 'out'
kernel void k(float a§<, out float o<>) {}
    this '<' is never closed; expected '>'
kernel void k(§a<>) {}
    expected a type before 'a'
kernel void k(§otu float o<>) {}
    unknown type 'otu'; did you mean 'out'?
kernel void k(float a[4]§<>) {}
    in a stream of arrays '<>' comes first, as in 'a<>[4]'
kernel void k(float a<>, out float §a<>) {}
    redefinition of 'a'
kernel void k(int n) {}¶kernel void §k(int n) {}
    redefinition of 'k'
kernel void k(out reduce float §r<>) {}
    'r' can be only one of out, vout, reduce and iter or const
kernel void k(vout[§0] float v<>) {}
    a vout's bound must be at least 1, but is 0
reduce void §sum(float a<>, out float r<>) {}
    reduction 'sum' has no accumulator; give it a parameter such as 'reduce float r<>'
reduce void sum(float a<>, reduce float r<>, out float §o<>) { r += a; }
    output 'o' cannot stand beside the accumulator 'r'; use two kernels
reduce void sum(float a<>, reduce float §r[4]) {}
    the accumulator 'r' cannot be an array; put the array in a struct
Attribute[GroupSize(4)] kernel void k(int n) { shared int §x; }
    only an array can be shared; write 'x[1]'
kernel float f(float x) { x++; §}
    'f' must return float, but has no return statement
int f(int n) { return g(n); }¶int g(int n) { return §f(n); }¶kernel void k(int n) { f(n); }
    recursive call of 'f': kernels cannot recurse; use a loop
float f(float);¶kernel void k(out float o<>) { o = §f(1); }
    function 'f' is declared but never defined
void clear(float x[]) { x[0] = 0; }¶kernel void k(float g[]) { clear(§g); }
    cannot write to the gather 'g'; declare it 'out' to make it a scatter
void f(float x[]) {}¶kernel void k(int g[]) { f(§g); }
    parameter 'x' of 'f' needs float[], but got int[]
float scale = 2;¶kernel void k(out float o<>) { o = §scale; }
    'scale' is a variable of the host; declare it const, or pass it as a parameter
const int a = b;¶const int b = §a;¶kernel void k(out int o<>) { o = a; }
    'a' is used before its definition is complete
struct S { struct §S next; };¶kernel void k(S s) {}
    'S' is used before its definition is complete
struct S { int flag §: 1; };¶kernel void k(S s) {}
    bit-fields are not supported; use shifts and masks
§union U { int i; float f; };¶kernel void k(U u) {}
    unions are not supported; as_int and its like reinterpret a value's bits
kernel void k(int n) {} §/* open
    this comment is never closed; expected '*/'
#§ifdef A¶
    #ifdef without #endif
#§endif
    #endif without #if
#if 0¶#else¶#§elif 1¶#endif
    #elif after #else
#§defin A
    unknown directive '#defin'; did you mean 'define'?
#§error set "SIZE" first
    #error set "SIZE" first
#if 1 §/ 0¶#endif
    division by zero in the condition
#if §1.5¶#endif
    a preprocessor condition takes only integers
#define F(x, §x) x
    duplicate macro parameter 'x'
#define F(x) §#y
    '#' must be followed by a macro parameter
#define F(x, y) x¶§F(1)
    macro 'F' takes 2 arguments, but got 1
#define F(x) x¶§F(1
    the arguments of macro 'F' are never closed; expected ')'
#define F(x, y) x ## y¶F(§+, /)
    pasting '+' and '/' does not make one token
"""


@pytest.mark.parametrize(("statement", "message"), cases(STATEMENTS))
def test_error_in_a_statement(statement, message):
    check_error(f"{HEADING}  {statement}\n}}\n", message)


@pytest.mark.parametrize(("source", "message"), cases(FILES))
def test_error_in_a_file(source, message):
    check_error(source, message)


def test_caret_keeps_tabs_and_counts_characters():
    error = error_of("kernel void k(out float o<>) {\n\t/* é 日本 */\to = x;\n}")
    assert (error.line, error.column) == (2, 17)
    assert str(error).split("\n")[1:] == ["\t/* é 日本 */\to = x;", "\t" + " " * 12 + "\t    ^"]


def test_a_long_line_is_shown_around_the_caret():
    padding = "o = 1; " * 1000
    _, line, caret = str(
        error_of(f"kernel void k(out int o<>) {{ {padding} x; {padding} }}")
    ).split("\n")
    assert line.startswith("...") and line.endswith("...") and len(line) < 300
    assert line[caret.index("^")] == "x"


def test_notes_lead_through_macros():
    source = (
        "#define INNER(x) (x * gain)\n"
        "#define OUTER(x) INNER(x)\n"
        "kernel void k(out float o<>) { o = OUTER(2); }"
    )
    assert str(error_of(source)).split("\n") == [
        "<string>:3:36: error: undeclared name 'gain'",
        "kernel void k(out float o<>) { o = OUTER(2); }",
        "                                   ^",
        "<string>:2:18: note: expanded from macro 'OUTER'",
        "#define OUTER(x) INNER(x)",
        "                 ^",
        "<string>:1:23: note: expanded from macro 'INNER'",
        "#define INNER(x) (x * gain)",
        "                      ^",
    ]


def test_an_error_in_a_macro_argument_points_at_the_argument():
    check_error(
        "#define F(x) x\nkernel void k(out int o<>) { o = F(1 +\n §y); }", "undeclared name 'y'"
    )


def test_a_note_shows_the_open_bracket():
    text = str(error_of("kernel void k(out int o<>) {\n  o = (1 + 2;\n}"))
    assert text.endswith("<string>:2:7: note: to match this '('\n  o = (1 + 2;\n      ^")


def test_a_fault_stays_with_the_kernels_that_use_it():
    module = ps.compile(
        """
        float broken(float x) { return y; }
        kernel void first(out float o<>) { o = broken(1); }
        kernel void unclosed(out float o<>) { if (o) { o = 1; }
        kernel void sound(out float o<>) { o = 1; }
        kernel void second(out float o<>) { o = broken(2); }
        """,
        strict=False,
    )
    assert list(module.kernels) == ["sound"]
    lines = {name: error.line for name, error in module.errors.items()}
    assert lines == {"first": 2, "unclosed": 4, "second": 2}


def warnings_of(source):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ps.compile(source)
    assert all(warning.category is ps.CompileWarning for warning in caught)
    return [str(warning.message).split("\n")[0] for warning in caught]


WARNINGS = """
o = §v;
    float4 is narrowed to its first component; write .x if that is meant
v = §v.xyz;
    float3 is padded with zeros to make a float4; write float4(v, 0) if that is meant
v.xy = v.xy + §v;
    float4 is narrowed to its first 2 components; write .xy if that is meant
o = (n < 1) < 2 && n < 1 == n < 2 && 0 < a §<= 1;
    comparisons do not chain, so this one compares the 0 or 1 of the one before; join two with &&
o §== 1;
    this comparison has no effect; to assign, use '='
} kernel void forgetful(float x<>, float §y<>) { y = x;
    'y' is an input, so what is written to it is lost; declare it 'out'
if (§v > 0) o = 1;
    this condition is a vector (int4), and only its .x is tested; use any() or all()
¶#define BOTH(x) x; x¶BOTH(o = twice(§v));
    float4 is narrowed to its first component; write .x if that is meant
¶#§warning slow path¶
    #warning slow path
"""


@pytest.mark.parametrize(("statement", "message"), cases(WARNINGS))
def test_warning(statement, message):
    source, line, column = split(f"{HEADING}{statement} }}")
    found = [each for each in warnings_of(source) if "'o' is never assigned" not in each]
    assert found == [f"<string>:{line}:{column}: warning: {message}"]


@pytest.mark.parametrize(
    ("body", "falls_off"),
    [
        ("if (i) return 1;", True),
        ("if (i) return 1; else if (i < 0) return 2;", True),
        ("if (i) return 1; else { if (i < 0) return 2; else return 3; i++; }", False),
        ("if (i) return 1; else discard;", False),
        ("if (1) return 1;", False),
        ("while (i) return 1;", True),
        ("while (true) if (i++) return 1;", False),
        ("for (;;) { if (i) break; return 1; }", True),
        ("for (;;) switch (i) { case 0: break; default: return 1; }", False),
        ("do return 1; while (i);", False),
        ("do { if (i) continue; return 1; } while (0);", True),
        ("switch (i) { case 0: return 1; }", True),
        ("switch (i) { case 0: i++; default: return 1; }", False),
        ("switch (i) { default: return 1; case 0: i++; }", True),
    ],
)
def test_falling_off_the_end_of_a_helper(body, falls_off):
    source = (
        f"__inline int f(int i) {{ {body} \n}} kernel void k(int i<>, out int o<>) {{ o = f(i); }}"
    )
    message = "<string>:2:1: warning: 'f' can reach its end with no return, and then gives 0"
    assert warnings_of(source) == [message] * falls_off


def test_positions_subscripts_and_casts_narrow_silently():
    body = "float2 p = indexof(a) + 1; n = instance(); o = g[v + p] + (float)v;"
    assert warnings_of(f"{HEADING}{body} }}") == []


@pytest.mark.parametrize("opening", ["(", "abs(", "-", "a ? a : ", "{", "if (a) ", "struct {"])
def test_deep_nesting_is_refused_on_a_small_stack(opening):
    errors = []
    source = HEADING + "if (a) {" * 90 + (opening + " ") * 100_000
    previous = threading.stack_size(512 * 1024)
    try:
        thread = threading.Thread(target=lambda: errors.append(error_of(source)))
        thread.start()
    finally:
        threading.stack_size(previous)
    thread.join()
    assert "nested too deeply" in str(errors[0])
