"""printf, against Python's own formatting."""

import re

import numpy as np
import pytest

import pystream as ps

X = np.arange(37, dtype="float32")
SOURCE = r"""
    float said(float x) { printf("%ld: %g\n", position(), x); return x; }

    kernel void twice(float x<>, out float r<>) { r = 2 * x; }
    kernel void show(float x<>) { said(x); }
    kernel void echo(float x<>, out float r<>) { r = said(x); }
    reduce void total(float x<>, reduce float s<>) { s += said(x); }
    kernel void large(float x<>, vout[1] float v<>) { v = said(x); if (x > 9) push(v); }
    Attribute[GroupSize(8, 1, 1)]
    kernel void grouped(float x<>, out float r<>) { syncGroup(); r = said(x); }
    kernel void count(int n<>) { for (int i = 0; i < n; i++) printf("%d ", i); }
"""


def lines(values):
    return "".join(f"{i}: {value:g}\n" for i, value in enumerate(values))


@pytest.mark.parametrize("name", ["show", "echo", "total", "large", "grouped"])
def test_each_instance_prints_once(compile_kernels, capsys, name):
    x = X[:32] if name == "grouped" else X
    getattr(compile_kernels(SOURCE), name)(x)
    assert capsys.readouterr().out == lines(x)


def test_an_instance_prints_in_order(capsys):
    ps.compile(SOURCE).count([3, 0, 2])
    assert capsys.readouterr().out == "0 1 2 0 1 "


def test_fusion_neither_drops_nor_repeats_a_call(capsys):
    m = ps.compile(SOURCE)

    @ps.fuse
    def program(x):
        m.echo(m.twice(x))
        return m.twice(m.echo(x))

    for _ in range(2):
        np.testing.assert_array_equal(program(ps.stream(X)).numpy(), 2 * X)
        assert capsys.readouterr().out == lines(2 * X) + lines(X)


def test_formats(capsys):
    source = r"""
        kernel void k(float x<>, long n<>, double d<>, half h<>) {
            printf("%5.2f|%-9.1e|%.17g|%g|%d|%ld|%+04d|" "%x|%hhu|%#o|%c|%4s|100%%\t\n",
                   x, x, d, h, n, n, 7, -1, 257, 8, 'a', "5%");
            printf("%g %d %.1f %g\n", float3(x, 2, 3), int2(4, 5), float2x2(1, 2, 3, 4), x - 2 * I);
        }
    """
    ps.compile(source).k(1.5, -(2**40), 0.1, 0.25)
    assert capsys.readouterr().out.splitlines() == [
        f" 1.50|1.5e+00  |{0.1:.17g}|0.25|{-(2**40)}|{-(2**40)}|+007|ffffffff|1|010|a|  5%|100%\t",
        "[1.5, 2, 3] [4, 5] [[1.0, 2.0], [3.0, 4.0]] 1.5-2j",
    ]


def test_a_full_buffer_says_how_much_it_dropped(capsys):
    m = ps.compile(SOURCE)
    m.show(np.zeros(100_000, "float32"))
    *kept, last = capsys.readouterr().out.splitlines()
    assert len(set(kept)) + int(re.search(r"(\d+) more calls were dropped", last)[1]) == 100_000
    m.show(X)
    assert capsys.readouterr().out == lines(X)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('"%d", x', "'%d' needs an integer, but got float"),
        ('"%5.1f", 1', "'%5.1f' needs a float or a double"),
        ('"%g %g", x', "no argument for '%g'"),
        ('"%g", x, x', "no conversion for this argument"),
        ('"%n", 1', "no conversion '%n'"),
        ('"50%"', "no conversion"),
        ('"%*d", 1, 1', "must be written in the format"),
        ('"%s", x', "string literal"),
        ("x", "string literal"),
    ],
)
def test_formats_are_checked(arguments, words):
    with pytest.raises(ps.CompileError, match=re.escape(words)):
        ps.compile(f"kernel void k(float x<>) {{ printf({arguments}); }}")


def test_what_would_not_print_once_is_refused():
    with pytest.raises(ps.CompileError, match="cannot print"):
        ps.compile('reduce void k(float x<>, reduce float s<>) { printf("."); s = hypot(s, x); }')
    with pytest.raises(ps.ArgumentError, match="cannot print"):
        ps.compile(SOURCE).total.scan(X)


@pytest.mark.parametrize(("name", "largest"), [("uint", 2**32 - 1), ("ulong", 2**64 - 1)])
def test_an_unsigned_integer_is_not_printed_as_negative(capsys, name, largest):
    source = 'kernel void show(T x<>) { printf("%d %li %hhd", x, x, x); }'
    ps.compile(source, defines={"T": name}).show([largest])
    assert capsys.readouterr().out == f"{largest} {largest} -1"


def test_a_line_break_in_a_format_suggests_a_raw_string():
    with pytest.raises(ps.CompileError, match="raw string"):
        ps.compile('kernel void k(int x<>, out int r<>) { printf("%d\n", r = x); }')
