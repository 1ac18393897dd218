"""Source that was not read as it was meant: missing includes, and comments that swallow a line."""

import pickle
import warnings

import pytest

import pystream as ps

SOUND = "kernel void sound(float x<>, out float r<>) { r = x; }\n"
MISSING = '#include "config.h"\n'


def kernel(body="r = x;"):
    return f"kernel void k(float x<>, out float r<>) {{\n{body}\n}}\n"


def translate(source, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ps.CompileWarning)
        return ps.compile(source, strict=False, **options)


def only_error(module):
    assert (list(module.kernels), list(module.errors)) == (["sound"], ["k"])
    return str(module.errors["k"])


DEFAULT = "#ifndef DT\n#define DT 2\n#endif\n"
USE = kernel("r = DT * x;")
DECIDED = {
    "a default": DEFAULT + USE,
    "a default of 1": "#ifndef DT\n#define DT 1\n#endif\n" + USE,
    "by defined": "#if !defined(DT)\n#define DT 2\n#endif\n" + USE,
    "by value": "#if SIZE > 2\n#define DT 1\n#else\n#define DT 2\n#endif\n" + USE,
    "by elif": "#if 0\n#elif BIG\n#define DT 1\n#else\n#define DT 2\n#endif\n" + USE,
    "by a macro": "#define B BIG\n#if B\n#define DT 1\n#else\n#define DT 2\n#endif\n" + USE,
    "by a default": DEFAULT + "#if DT == 2\n" + kernel() + "#endif\n",
    "beside a known name": "#define A 1\n#if A && !BIG\n#define DT 1\n#endif\n" + USE,
    "through macros": DEFAULT + "#define F(a) (a * DT)\n" + kernel("r = F(x);"),
    "pasted": DEFAULT
    + "#define J(a, b) a##b\n#define V(n) J(float, n)\n"
    + kernel("V(DT) v = x; r = v.x;"),
    "a skipped redefinition": "#define DT 2\n#ifdef BIG\n#undef DT\n#define DT 3\n#endif\n" + USE,
    "a skipped flag": "#undef A\n#ifdef BIG\n#define A\n#endif\n"
    + kernel("#ifdef A\nr=1;\n#endif"),
    "an empty macro": "#ifndef TOUCH\n#define TOUCH(a)\n#endif\n" + kernel("r = x; TOUCH(r)"),
    "an empty argument": "#ifndef S\n#define S\n#endif\n#define F(a) a\n" + kernel("r = F(S) x;"),
    "a type": "#ifndef BIG\ntypedef float real;\n#endif\n" + kernel("r = (real)x;"),
    "a built-in type": "#ifndef BIG\ntypedef float half;\n#endif\n" + kernel("r = (half)x;"),
    "a member": "struct P { float a;\n#ifdef BIG\nfloat b;\n#endif\n};" + kernel("r = sizeof(P);"),
    "a constant": "#ifndef BIG\nconst float DT = 2;\n#endif\n" + USE,
    "an enumerator": "enum { A,\n#ifdef BIG\nB,\n#endif\nDT };\n" + USE,
    "a helper": "float f() {\n#ifdef BIG\nreturn 1;\n#endif\nreturn 2; }\n" + kernel("r = f();"),
    "a skipped helper": kernel("r = sqrt(x);") + "#ifdef BIG\nfloat sqrt(float x) {}\n#endif\n",
    "a skipped statement": kernel("r = x;\n#ifdef BIG\nr *= 2;\n#endif"),
    "a nested one": kernel("#ifdef BIG\n#if 1\nr *= 2;\n#endif\n#endif"),
    "a skipped specifier": "#ifdef BIG\nunsigned\n#endif\nint f() { return -1; }"
    + kernel("r=f();"),
    "a skipped attribute": "#ifdef BIG\nAttribute[GroupSize(4)]\n#endif\n" + kernel(),
    "the file's own guard": "#ifndef CONFIG_H\n#define CONFIG_H\nconst int DT = 2;\n#endif\n" + USE,
    "a flag of defaults": "#ifndef SET_UP\n#define SET_UP\n#define DT 2\n#endif\n" + USE,
    "an include in a body": kernel('r = x;\n#include "config.h"'),
}


@pytest.mark.parametrize("case", DECIDED)
def test_a_missing_include_that_may_decide_what_a_kernel_uses(case):
    message = only_error(translate(MISSING + DECIDED[case] + SOUND))
    assert '"config.h" was not found' in message


UNDECIDED = {
    "no condition": "#define DT 2\n" + USE,
    "an unused default": "#ifndef N\n#define N 1\n#endif\n#define DT 2\n" + USE,
    "a known name": "#define DT 2\n" + DEFAULT + USE,
    "an undefined name": "#undef DT\n" + DEFAULT + USE,
    "defined afresh": DEFAULT + "#undef DT\n#define DT 2\n" + USE,
    "only that it is defined": DEFAULT + kernel("#ifdef DT\nr = 2 * x;\n#endif"),
    "a settled condition": kernel("#if 0 && A\nr = 1;\n#elif defined(B) || 1\nr = 2 * x;\n#endif"),
    "a dead branch": kernel("r = 2 * x;\n#if 0\n#ifdef BIG\nr = 1;\n#endif\n#endif"),
    "a platform": kernel("r = 2 * x;\n#if defined(_WIN32) || __cplusplus\nr = 1;\n#endif"),
    "a predefined constant": "#ifndef M_PI\n#define M_PI 3\n#endif\n" + kernel("r=x*(M_PI>0)*2;"),
    "a guard": "#ifndef ONCE\n#define ONCE\n#define DT 2\n" + USE + "#endif\n",
    "a guard of 1": "#if !defined(K_H_)\n#define K_H_ 1\n#define DT 2\n#endif\n" + USE,
    "host code": "#ifdef BIG\nint f() { return sqrt(2); }\n#endif\n"
    + kernel("r = sqrt(4) * x;")
    + "int main() {\n#ifndef BIG\nrun();\n#endif\n}\n",
    "a skipped kernel": "#ifdef BIG\n" + SOUND + "#endif\n" + kernel("r = 2 * x;"),
}


@pytest.mark.parametrize("case", UNDECIDED)
def test_any_other_missing_include_is_a_warning(case):
    with pytest.warns(ps.CompileWarning, match="the included file was not found"):
        assert ps.compile(MISSING + UNDECIDED[case]).k([3]) == 6


def test_conditions_before_the_include_and_defines_are_known():
    assert translate(DEFAULT + MISSING + USE).k([3]) == 6
    assert translate(MISSING + DEFAULT + USE, defines={"DT": 5}).k([3]) == 15


def test_missing_includes_across_files(tmp_path):
    (tmp_path / "guarded.h").write_text("#ifndef G\n#define G\n#define DT 2\n#endif\n")
    (tmp_path / "plain.h").write_text("#define DT 2\n")
    (tmp_path / "outer.h").write_text(MISSING)
    twice = '#include "guarded.h"\n' * 2
    assert translate(MISSING + twice + USE, include_dirs=tmp_path).k([3]) == 6
    chosen = '#include "outer.h"\n#ifndef BIG\n#include "plain.h"\n#endif\n'
    assert "'BIG'" in only_error(translate(chosen + USE + SOUND, include_dirs=tmp_path))


def test_a_header_of_the_users_in_angle_brackets(tmp_path):
    source = "#include <config.h>\n" + DEFAULT + USE + SOUND
    assert ps.compile(source).k([3]) == 6
    (tmp_path / "config.h").write_text("#define DT 5\n")
    assert "written in quotes" in only_error(translate(source, include_dirs=tmp_path))


def test_a_pickle_keeps_the_error_with_its_kernel():
    module = pickle.loads(pickle.dumps(translate(MISSING + DEFAULT + USE + SOUND)))
    assert module.sound([3]) == 3
    with pytest.raises(ps.CompileError, match="'DT'"):
        module.k([3])


PATH = "// see C:\\data\\\n"
SWALLOWED = {
    "a statement": kernel(f"r = 2 * x; {PATH}r += 1;"),
    "after blanks": kernel("r = 2 * x; // C:\\ \t\nr += 1;"),
    "after another comment": kernel(f"{PATH}{PATH}r += 1;"),
    "behind a block comment": kernel(f"{PATH}/* add */ r += 1;"),
    "in a helper": f"float f(float x) {{ {PATH}x++;\nreturn x; }}" + kernel("r = f(x);"),
    "a member": f"struct P {{ float a; {PATH}float b;\n}};" + kernel("r = sizeof(P);"),
    "a constant": f"{PATH}const float DT = 2;\n" + USE,
    "a helper that hides a built-in": f"{PATH}float exp(float x) {{}}\n" + kernel("r = exp(x);"),
    "a kernel": PATH + kernel().replace("\n", " ") + "\n",
    "an attribute": f"{PATH}Attribute[GroupSize(4)]\n" + kernel(),
    "a definition": f"{PATH}#define DT 5\n" + DEFAULT + USE,
    "a definition after another": f"#define A 1 {PATH}#define DT 5\n" + USE,
    "an #undef": f"#define DT 5\n{PATH}#undef DT\n" + DEFAULT + USE,
    "an include": f'{PATH}#include "config.h"\n' + DEFAULT + USE,
    "an include of helpers": f'{PATH}#include "random.br"\n' + kernel("r = random_to_float(1);"),
    "an #else": kernel(f"#if 0\nr = 1; {PATH}#else\nr = 2;\n#endif"),
    "after a condition": kernel(f"#if 1 {PATH}r = 1;\n#endif"),
    "part of a condition": f"#if 1 {PATH}&& 0\n#define DT 5\n#endif\n" + USE,
    "part of a macro": f"#define F r = x; {PATH}    r += 1;\n" + kernel("F"),
    "part of a long macro": f"#define F \\\nr = x; {PATH}float y = r++;\n" + kernel("F"),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("case", SWALLOWED)
def test_a_comment_that_swallows_code(case, line_end):
    message = only_error(translate((SWALLOWED[case] + SOUND).replace("\n", line_end)))
    assert "this comment ends in a backslash" in message


@pytest.mark.parametrize(("encoding", "word"), [("sjis", "表"), ("gbk", "乗"), ("big5", "功")])
def test_a_character_whose_last_byte_is_a_backslash(tmp_path, encoding, word):
    source = kernel(f"r = 2 * x; // {word}\nr += 1;") + SOUND
    (tmp_path / "k.br").write_bytes(source.encode(encoding))
    module = ps.load(tmp_path / "k.br", strict=False)
    assert "save the file as UTF-8" in only_error(module)
    assert module.errors["k"].line == 2
    assert ps.compile(source).k([3]) == 7


@pytest.mark.parametrize("source", [f"{PATH}#if 1\n#endif", f"#if 1\n{PATH}#endif\n"])
def test_a_comment_that_unbalances_conditions(source):
    with pytest.raises(ps.CompileError, match="this comment ends in a backslash"):
        ps.compile(source)


@pytest.mark.parametrize(
    "source",
    [
        kernel(f"r = 2 * x; {PATH} \t"),
        kernel(f"r = 2 * x; {PATH}  // more\n{PATH}/* and more */"),
        kernel("/* C:\\\n*/ r = 2 * x; /\\\n/ r = 1;"),
        kernel(f"r = 2 * x;\n#if 0\n{PATH}r = 1;\n#endif"),
        f"{PATH}some prose\n" + kernel(f"{PATH}and some more (of it).\nr = 2 * x;"),
        "// #define OLD(x) \\\n  { float r = x; \\\n }\n" + kernel("r = 2 * x;"),
        f"int main() {{ {PATH}run(x, r);\n}}\n" + kernel("r = 2 * x;"),
        f"#define DT 2 {PATH}int host_count;\n#define UNUSED {PATH} + 1\n" + USE,
        kernel("r = 2 * x;") + "// the end \\",
    ],
)
def test_a_comment_that_swallows_nothing_of_a_kernels(source):
    assert ps.compile(source).k([3]) == 6
