"""Macros, conditions and includes."""

import pytest

import pystream as ps


def kernel(name):
    return f"kernel void {name}(out int o<>) {{ o = 1; }}\n"


def error_of(source, **options):
    with pytest.raises(ps.CompileError) as caught:
        ps.compile(source, **options)
    return caught.value


def expand(definitions, text, **options):
    """What `text` expands to. It is made into a file's name, which an error then shows."""
    quote = "#define QUOTE(...) #__VA_ARGS__\n#define EXPANDED(...) QUOTE(__VA_ARGS__)"
    return error_of(f"{definitions}\n{quote}\n#line 1 EXPANDED({text})\n#error", **options).filename


@pytest.mark.parametrize(
    ("definitions", "text", "expected"),
    [
        ("#define A B + 1\n#define B 2", "A", "2 + 1"),
        ("#define A (x) x", "A", "(x) x"),
        ("#define A A + B\n#define B A", "A", "A + A"),
        ("#define F(x) [x]", "F(F(1)) F F () F((a, b))", "[[1]] F [] [(a, b)]"),
        ("#define F(x) x + F(x)", "F(F(1))", "1 + F(1) + F(1 + F(1))"),
        ("#define F(x) <x>\n#define G F", "G(1)", "<1>"),
        ("#define F() G\n#define G() F", "F()()()", "G"),
        ("#define ID(x) x\n#define A ID(A) 1", "ID(A)", "A 1"),
        ("#define CALL(f, x) f(x)\n#define NEG(x) -x", "CALL(NEG, 2)", "-2"),
        ("#define J(a, b) a ## b\n#define N 4\n#define xN y", "J(x, N) J(N, 2)", "y N2"),
        ("#define J(a, b, c) [a ## b ## c]", "J(1,,3) J(,,3) J(,,) J(<,<,=)", "[13] [3] [] [<<=]"),
        ("#define J(a, b) a ## b", "J(p q, r s)", "p qr s"),
        ("#define V(a, ...) a: __VA_ARGS__", "V(1, 2, 3)", "1: 2, 3"),
        ("#define V(a, rest...) f(a, ## rest)", "V(1) V(1,2)", "f(1) f(1, 2)"),
        ("#define S(x) #x", "S(  a  +/**/b )", r"\"a + b\""),
        ("#define A 1\n#undef A\n#define B 1\n#define B 2", "A B", "A 2"),
        ("#define LO\\\nNG 1 \\  \n + 2 // and \\\n + 3", "LONG", "1 + 2"),
        ("#define A 1 /* two\nlines */ + 2", "A", "1 + 2"),
        ("  #  define HERE __LINE__\n#", "HERE", "5"),
        ("#define float double", "float", "double"),
    ],
)
def test_expansion(definitions, text, expected):
    assert expand(definitions, text) == expected


def test_defines_option():
    defines = {"N": 3, "FLAG": None, "SQUARE(x)": "x *\n x"}
    assert expand("", "SQUARE(N) FLAG", defines=defines) == "3 * 3 1"


@pytest.mark.parametrize("name", ["", "2N", "A B", "A=1"])
def test_a_define_needs_a_valid_name(name):
    assert f"'{name}' is not a valid name for a macro" in str(error_of("", defines={name: 1}))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("THREE * 2 + 1 == 7", True),
        ("defined THREE && !defined(FOUR)", True),
        ("HAS_THREE", True),
        ("FOUR", False),
        ("MAX(THREE, 5) != 5", False),
        ("-1 < 0", True),
        ("-1 < 0u", False),
        ("0xFFFFFFFF > -1", True),
        ("1 << 40 > 1 << 39", True),
        ("-7 / 2 == -3 && -7 % 2 == -1 && ~0 == -1", True),
        ("(6 & 3 | 8 ^ 1) == 11", True),
        ("0 && 1 / 0", False),
        ("1 ? 2 : 1 / 0", True),
        ("'b' - 'a' == 1", True),
    ],
)
def test_condition(condition, holds):
    source = (
        "#define THREE 3\n#define HAS_THREE defined(THREE)\n#define MAX(a, b) (a > b ? a : b)\n"
        f"#if {condition}\n{kernel('yes')}#else\n{kernel('no')}#endif"
    )
    assert list(ps.compile(source).kernels) == ["yes" if holds else "no"]


def test_only_the_first_true_branch_is_read():
    source = f"""
        #if 0
        don't "read this
        #unknown
        #if 1 / 0
        #else
        #error nested
        #endif
        #elif 1
        {kernel("taken")}
        #elif 1 / 0
        #else
        #error last
        #endif
        #ifndef ABSENT
        #pragma anything at all
        _Pragma("unroll") {kernel("also")}
        #endif
    """
    assert list(ps.compile(source).kernels) == ["taken", "also"]


def test_a_macro_can_write_kernels():
    source = """
        #define COPY(type) kernel void copy_##type(type a<>, out type o<>) { o = a; }
        COPY(int) COPY(
        #ifdef WIDE
            double
        #else
            float2
        #endif
        )
    """
    assert list(ps.compile(source).kernels) == ["copy_int", "copy_float2"]


@pytest.mark.parametrize("directive", ['#line 40 "made.br"', '# 40 "made.br" 2'])
def test_line_directive(directive):
    error = error_of(f"{directive}\n\nkernel void k(int n) {{ x; }}")
    assert (error.filename, error.line) == ("made.br", 41)
    assert "kernel void k(int n) { x; }" in str(error)


def test_continued_lines_keep_their_numbers():
    error = error_of("kernel vo\\\nid k(int n) { \\\n\\\n  x; }")
    assert (error.line, error.column) == (4, 3)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_includes_are_sought_beside_their_includer_first(tmp_path):
    write(
        tmp_path,
        {
            "main.br": '#include <no/such.h>\n#include "sub\\a.h"\n#define C "c.h"\n#include C',
            "sub/a.h": '#include "b.h"',
            "sub/b.h": kernel("beside"),
            "b.h": kernel("above"),
            "first/b.h": kernel("searched"),
            "first/c.h": kernel("first"),
            "second/c.h": kernel("second"),
        },
    )
    module = ps.load(tmp_path / "main.br", include_dirs=[tmp_path / "first", tmp_path / "second"])
    assert list(module.kernels) == ["beside", "first"]


@pytest.mark.parametrize("guard", ["#pragma once\n{}", "#ifndef A_H\n#define A_H\n{}#endif"])
def test_a_guarded_file_is_read_once(tmp_path, guard):
    header = guard.format('#include "a.h"\n' + kernel("once"))
    write(tmp_path, {"main.br": '#include "a.h"\n#include "./a.h"', "a.h": header})
    assert list(ps.load(tmp_path / "main.br").kernels) == ["once"]


def test_an_error_in_an_include_names_both_files(tmp_path):
    write(tmp_path, {"main.br": '\n#include "a.h"', "a.h": "kernel void k(int n) { x; }"})
    with pytest.raises(ps.CompileError) as caught:
        ps.load(tmp_path / "main.br")
    assert (caught.value.filename, caught.value.line) == (str(tmp_path / "a.h"), 1)
    assert f"{tmp_path / 'main.br'}:2:10: note: in the file included from here" in str(caught.value)


def test_a_condition_cannot_span_files(tmp_path):
    write(tmp_path, {"a.h": "#endif"})
    assert "#endif without #if" in str(error_of('#if 1\n#include "a.h"', include_dirs=[tmp_path]))


def test_a_missing_include_matters_only_for_a_missing_name():
    source = f'#include "absent.h"\n{kernel("sound")}kernel void k(out int o<>) {{ o = SIZE; }}'
    with pytest.warns(ps.CompileWarning, match="the included file was not found"):
        module = ps.compile(source, strict=False)
    assert list(module.kernels) == ["sound"]
    expected = """undeclared name 'SIZE' (the included file "absent.h" was not found)"""
    assert expected in str(module.errors["k"])
