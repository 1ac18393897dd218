"""Hostile sources and surroundings: the translator's limits, small stacks, locales and odd text."""

import shutil
import subprocess

import numpy as np
import pytest
from processes import IS_SANITIZED, run_python

import pystream as ps

KERNEL = "kernel void k(int a<>, out int o<>) {"
WIDE = "struct Wide {" + "".join(f"float4 m{i};" for i in range(1000)) + "};"


def repeat(piece, count):
    """Each '@' in the piece becomes its number, from 1, and each '$' the number before."""
    return "".join(piece.replace("@", str(i + 1)).replace("$", str(i)) for i in range(count))


DOUBLING = "int f0(int a) { return a * a; }" + repeat("int f@(int a) { return f$(f$(a)); }", 40)
TOO_LONG, TOO_LARGE = "more than 300000 operations", "too large to translate"
EXCESSES = {
    "inlining": (DOUBLING + KERNEL + "o = f40(a); }", TOO_LONG),
    "copies": (WIDE + KERNEL + "Wide b, c;" + "b = c;" * 9000 + "}", TOO_LONG),
    "one copy": (
        "struct S { char v[250000]; }; kernel void k(S a<>, out S o<>) { o = a; }",
        TOO_LONG,
    ),
    "kernels": (DOUBLING + repeat("kernel void k@(out int o<>) { o = f13(o); }", 999), TOO_LARGE),
    "faulty kernels": (DOUBLING + repeat("kernel void k@() { f40(1); }", 999), TOO_LARGE),
    "fields": (WIDE + "kernel void k(" + repeat("Wide p@[], ", 1000) + "int n) {}", TOO_LARGE),
    "variables times exits": (
        KERNEL + repeat("int v@ = a + @;", 4000) + "do {"
        + repeat("v@ *= a; if (a == @) break;", 4000) + "} while (0); }",
        TOO_LARGE,
    ),
    "macros": ("#define M0\n" + repeat("#define M@ M$ M$\n", 60) + "M60", "expansion is too large"),
    "parentheses": (KERNEL + "(" * 500_000, "nested too deeply"),
    "calls in branches": (
        "void f0() {}" + repeat("void f@() {" + "if (1)" * 90 + "f$(); }", 60)
        + KERNEL + "f60(); }",
        "more than 200 levels",
    ),
    "calls in expressions": (
        "int f0() { return 1; }" + repeat("int f@() { return " + "~" * 250 + "f$(); }", 60)
        + KERNEL + "o = f60(); }",
        "more than 600 levels",
    ),
}  # fmt: skip

ON_A_SMALL_STACK = """
    def on_a_small_stack(work):
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
"""


@pytest.mark.parametrize("name", EXCESSES)
def test_past_a_limit(name, tmp_path):
    source, message = EXCESSES[name]
    (tmp_path / "k.br").write_text(source)
    script = """
        def work():
            try:
                ps.load(os.environ["SOURCE"])["k"]
            except ps.CompileError as error:
                print(str(error).splitlines()[0])

        on_a_small_stack(work)
        if sys.platform == "linux":
            print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
    """
    error, *peak = run_python(ON_A_SMALL_STACK, script, SOURCE=tmp_path / "k.br").splitlines()
    assert message in error
    assert IS_SANITIZED or all(int(kilobytes) < 400_000 for kilobytes in peak)


def test_the_deepest_kernel_runs_from_a_small_stack(tmp_path):
    (tmp_path / "deep.h").write_text(
        "int inner(int a) { return " + "abs(" * 250 + "a" + ")" * 250 + "; }"
        "int outer(int a) {" + repeat("if (a > @) { a += a / (a - @);", 48) + "return inner(-a);"
        + "}" * 48 + "return 0; }"
    )  # fmt: skip
    (tmp_path / "k.br").write_text(
        '#include "deep.h"\n' + KERNEL + repeat("if (a / @ > 0)", 98) + "o = outer(a); }"
    )
    script = """
        def work():
            k = ps.load(os.environ["SOURCE"]).k
            print(k(np.int32([5, 1000])))

        on_a_small_stack(work)
    """
    assert run_python(ON_A_SMALL_STACK, script, SOURCE=tmp_path / "k.br") == "[   0 1048]"


NUMBERS = """
    module = ps.compile('''
        const float table[] = {0.5, 1.25e-7, 1234567.0, 3e20, 0x1.8p1};
        kernel void k(int i<>, out double o<>) { o = table[i] * (1.5 + 1000000.25f) - 1e-3; }
    ''')
    print(module.k.opencl(), module.k(np.arange(5, dtype="int32")).tolist())
"""


def test_a_decimal_comma_changes_nothing(tmp_path):
    if not shutil.which("localedef"):
        pytest.skip("needs glibc's localedef")
    # A locale of numbers alone, in ASCII, so that no locale data need be installed.
    characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    (tmp_path / "ascii").write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    (tmp_path / "numbers").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    command = ["localedef", "--force", "-f", "./ascii", "-i", "./numbers", "./comma"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    with_a_comma = """
        import locale
        locale.setlocale(locale.LC_NUMERIC, "comma")
        assert locale.localeconv()["decimal_point"] == ","
    """
    text = run_python(with_a_comma, NUMBERS, LOCPATH=tmp_path)
    assert "0.5f, 1.25e-07f, 1234567.0f, 3.0e+20f, 3.0f" in text
    assert text == run_python(NUMBERS)


def test_file_names_and_comments_never_reach_the_generated_code(tmp_path):
    body = "kernel void k(int i<>, out int s[]) { %s s[i] = 1; }"
    plain = ps.compile(body % "", checked=True).k
    folder = tmp_path / 'é "*' / "\n#error intruder\n\\"
    folder.mkdir(parents=True)
    comments = "/* \n#error intruder */ // */ intruder ??/ \\\n // intruder();\n"
    (folder / "intruder.h").write_text(body % comments)
    (folder / "intruder;.br").write_text('#include "intruder.h"')
    odd = ps.load(folder / "intruder;.br", checked=True).k
    arguments = np.arange(3, dtype="int32"), np.zeros(3, "int32")
    assert odd.opencl() == plain.opencl()
    assert odd.opencl(*arguments) == plain.opencl(*arguments)
