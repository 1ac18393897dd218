"""Files as people save them: any encoding, with host code, and in Brook's older spellings."""

import codecs
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import pystream as ps

CLEAN = """\
// Scales by “two” – café
#define TWICE(x) \\
    (2 * (x))
kernel void scale(float a<>, out float o<>) {
    o = TWICE(a);
}
"""

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16 le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16 be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "no final newline": lambda text: text.rstrip().encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "no-break spaces in windows-1252": lambda text: text.replace(" ", "\xa0").encode("cp1252"),
    "dos end of file": lambda text: text.encode() + b"\x1a",
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, save):
    path = tmp_path / "mes noyaux é.br"
    path.write_bytes(save(CLEAN))
    assert ps.load(path).scale.opencl() == ps.compile(CLEAN).scale.opencl()

    path.write_bytes(save(CLEAN.replace("o = TWICE(a)", "/* é-€ */ o = b")))
    with pytest.raises(ps.CompileError) as caught:
        ps.load(path)
    assert (caught.value.filename, caught.value.line, caught.value.column) == (str(path), 5, 19)
    assert "\n    /* é-€ */ o = b;\n" in str(caught.value)


INCLUDING = '#include "réglages.h"\n' + CLEAN.replace("TWICE(a)", "TWICE(a) + SHIFT + MORE")


def load_each_way(folder):
    """A module for each way of saving a file and what it includes."""
    modules = {}
    for way, save in SAVED.items():
        (folder / "réglages.h").write_bytes(save("// Décalage\n#define SHIFT \\\n 1\n"))
        (folder / "scale.br").write_bytes(save(INCLUDING))
        modules[way] = ps.load(folder / "scale.br", defines={"MORE": "4\xa0+\r\n6"})
    return modules


def test_a_saved_include_reads_as_the_clean_one_and_so_do_old_pickles(tmp_path):
    """Commit d56c3f2 pickled the result of `load_each_way`, with each file as it was saved."""
    old = pickle.loads(Path(__file__).with_name("saved_files.pickle").read_bytes())
    new = load_each_way(tmp_path)
    assert list(old) == list(new)
    for module in [*old.values(), *new.values(), *pickle.loads(pickle.dumps(old)).values()]:
        assert module.scale.opencl() == new["crlf"].scale.opencl()
    assert old["windows-1252"].scale(3) == 17


@pytest.mark.parametrize("broken", [b"\x81", b"\xe2\x82", b"\xed\xa0\x80", b"\xf8\x88\x80"])
def test_a_stray_byte_is_an_error_only_in_code(broken):
    assert "k" in ps.compile(b"kernel void k(out int o<>) { o = 1; } // " + broken)
    with pytest.raises(ps.CompileError, match="1:34: error: unexpected character"):
        ps.compile(b"kernel void k(out int o<>) { o = " + broken + b"1; }")


def test_a_file_that_is_too_large_is_refused_in_any_encoding(tmp_path):
    (tmp_path / "k.br").write_bytes(("\r\n" * (5 << 20) + CLEAN).encode("utf-16"))
    with pytest.raises(ps.CompileError, match="too large"):
        ps.load(tmp_path / "k.br")


def test_a_message_reads_a_file_name_as_it_reads_source(tmp_path):
    path = tmp_path / os.fsdecode("café.br".encode("cp1252"))
    try:
        path.write_text("#error")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    with pytest.raises(ps.CompileError, match=r"/café\.br:1:2: error") as caught:
        ps.load(path)
    assert caught.value.filename == str(path)


def test_utf16_without_a_mark_is_explained():
    with pytest.raises(ps.CompileError, match="NUL byte; save it as UTF-8"):
        ps.compile(CLEAN.encode("utf-16-le"))


@pytest.mark.parametrize(
    "host",
    [
        'int main() { float s<h, w>; printf("}\\"{ // %c", \'}\'); copy(s, s); }',
        'const char *source = "kernel void inside(float a<>) {";',
        "void run(float data<>, int (*callback)(void *)) { undeclared(data); }",
        "static float table[] = {1, 2}, *cursor = table; float4 global_stream<10, 10>;",
        "struct Node { struct Node *next; }; typedef void (*Handler)(int); union U { int i; };",
        'extern "C" { void run(void); } namespace app { template <class T> T id(T x) {} }',
        "class Timer : public Base { public: Timer() : t(0) {} ~Timer(); private: int t; };",
        "int old_style(a, b) int a; char *b; { return a; }",
        "REGISTER_TEST(copy)",
        "void unbalanced() { if (1) {",
        "int kernel, reduce; void f() { kernel = reduce(1); }",
        "int discard; float a, o; float sqrt(float); typedef vec<float, 4> float4;",
    ],
)
def test_host_code_is_skipped(host):
    body = "(float4 a<>, out float4 o<>) { if (a.x < 0) discard; o = sqrt(a); }"
    module = ps.compile(f"kernel void before{body}\n{host}\nkernel void after{body}")
    assert list(module.kernels) == ["before", "after"]


def test_a_struct_may_declare_a_host_stream_too():
    module = ps.compile("struct Cell { int n; float2 v; } cells<100>;")
    assert module.dtype("Cell").names == ("n", "v")


A = np.array([-2, 0.5, 3, 40], np.float32)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("void kernel k(float a<SIZE>, float out o<SIZE>) { o = a; }", A),
        ("kernel void k(float a<>, out float out<>) { int iter = 2; out = a * iter; }", 2 * A),
        (
            "kernel void k(float a<>, out float o<>);\n"
            "kernel void k(float a<>, out float o<>) { o = later(a) + TABLE[LAST]; }\n"
            "static inline float later(const float x) { return -x; }\n"
            "static const float TABLE[] = {1, 2, 4}; enum { LAST = sizeof TABLE / 4 - 1 };",
            4 - A,
        ),
        (
            "float sign(float x) { return x + 1; }\n"
            "kernel void k(float a<>, out float o<>) { float max = sign(a); o = max(max, 0); }",
            np.maximum(A + 1, 0),
        ),
        (
            "kernel void abs(float a<>, out float o<>) { o = abs(a); }\n"
            "kernel void k(float a<>, out float o<>) { abs(a, o); o += abs(a); }",
            2 * np.abs(A),
        ),
        (
            "typedef unsigned int uint; typedef unsigned int uint; struct step { uint n; };\n"
            "kernel void k(float a<>, out float o<>) { step s = {3}; o = a + s.n; }",
            A + 3,
        ),
        (
            "kernel void k(float a<>, out float o<>) { o = a" + " + a" * 1999 + "; }",
            2000 * A,
        ),
        (
            "kernel void k(float a<>, out float o<>) {"
            + "".join(f"if (a < {i}) o = {i}; else " for i in range(-160, 40))
            + "o = -7; }",
            [-1, 1, 4, -7],
        ),
    ],
    ids=[
        "specifiers in any order",
        "specifiers as names",
        "use before definition",
        "built-in names",
        "kernel named after a built-in",
        "type names",
        "long sum",
        "long else-if",
    ],
)
def test_spelling_runs(source, expected):
    np.testing.assert_array_equal(ps.compile(source).k(A), expected)
