"""Text and HTML forms, help, signatures and the Pygments lexer."""

import html.parser
import importlib.metadata
import inspect
import pydoc
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import pystream as ps
from pystream._runtime import display

ROOT = Path(__file__).resolve().parent.parent
HOSTILE = "<script>alert('&')</script>"
SAXPY = "kernel void saxpy(float a, float x<>, float g[][], out float r<>) { r = a * x; }"
TAGS = {"div", "strong", "em", "code", "pre", "span", "table", "tr", "td", "details", "summary"}


class Page(html.parser.HTMLParser):
    """The text that a browser would show, once the tags are known to be ours and to match."""

    def __init__(self, shown):
        super().__init__()
        self.open, self.text = [], ""
        self.feed(shown._repr_html_())
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data


class TestStreams:
    def test_a_small_one_shows_its_values(self, device):
        values = np.arange(6, dtype="int16").reshape(2, 3)
        stream = ps.stream(values)
        for text in Page(stream).text, display.stream_text(stream):
            assert all(part in text for part in ("(2, 3)", "int16", device.name, str(values)))

    @pytest.mark.parametrize(
        ("shape", "dtype"), [(257, "uint8"), ((2000, 2000), "uint8"), (1, [("a", "f4", 5000)])]
    )
    def test_a_large_one_is_not_read(self, shape, dtype):
        stream = ps.empty(shape, dtype)
        with ps.profile() as profile:
            texts = Page(stream).text, display.stream_text(stream)
        assert list(profile.transfers) == []
        assert all(str(stream.shape) in text for text in texts)

    def test_freed_empty_and_scalar_ones(self):
        stream = ps.zeros(4)
        view = stream[1:]
        stream.free()
        assert all("freed" in Page(s).text + display.stream_text(s) for s in (stream, view))
        assert "(0, 3)" in Page(ps.zeros((0, 3))).text
        assert Page(ps.stream(7.5)).text.endswith("7.5")

    def test_field_names_are_escaped(self):
        assert "<script>" in Page(ps.zeros(2, [(HOSTILE, "int8")])).text


def test_a_device_shows_its_facts(device):
    text = Page(device).text
    assert all(fact in text for fact in (device.name, device.vendor, device.driver, device.kind))


def test_kernels_and_modules_are_escaped(tmp_path, monkeypatch):
    path = tmp_path / "<b>.br"
    path.write_text(f"// {HOSTILE}\n{SAXPY}\nstruct S {{ int i; }};\nkernel void bad() {{ <i>; }}")
    module = ps.load(path, strict=False)
    assert all(part in Page(module).text for part in (HOSTILE, "float x<>", "struct S", "<i>;"))
    assert all(part in Page(module.saxpy).text for part in (HOSTILE, SAXPY, "<b>.br, line 2"))
    assert "<span" in module.saxpy._repr_html_()
    monkeypatch.setitem(sys.modules, "pystream._language.lexer", None)  # As without Pygments.
    assert SAXPY in Page(module.saxpy).text


class TestHelp:
    def test_shows_the_comment_and_the_parameters(self):
        module = ps.compile(f"// Scales x.\n//\n// More.\n{SAXPY}")
        text = pydoc.render_doc(module.saxpy, renderer=pydoc.plaintext)
        assert all(part in text for part in ("Scales x.", "More.", "float g[][]", "out float r<>"))
        text = pydoc.render_doc(module, renderer=pydoc.plaintext)
        assert "saxpy(float a" in text and "Scales x." in text

    def test_the_types_keep_their_own(self):
        assert ps.Kernel.__doc__.startswith("A kernel of a Module")
        assert "The kernels of one source" in pydoc.render_doc(ps.Module)
        assert "opencl" in pydoc.render_doc(ps.Kernel, renderer=pydoc.plaintext)

    @pytest.mark.parametrize(
        ("above", "description"),
        [
            ("// One.\n//   Two.\n", "One.\n  Two."),
            ("  /// Triple, é.\r\n  ", "Triple, é."),
            ("/* Block. */ ", "Block."),
            ("/**\n * Stars.\n *\n * More.\n */\n", "Stars.\n\nMore."),
            ("/* First\n   second. */\n", "First\nsecond."),
            ("/********\n * Boxed.\n ********/\n", "Boxed."),
            ("// -----\n// Ruled.\n// -----\n", "Ruled."),
            ("// Licence.\n\n// Mine.\n", "Mine."),
            ("// A /* B */ C\n", "A /* B */ C"),
            ("#define A \\\n 1\n// After a join.\n", "After a join."),
            ("// Grouped.\nAttribute[GroupSize(4)]\n", "Grouped."),
            ("#define KERNEL static\n// By macro.\nKERNEL ", "By macro."),
            ("// Apart.\n\n", ""),
            ("const int n = 1; // Trailing.\n", ""),
            ("// Of n.\nconst int n = 1;\n", ""),
            ("/**/\n", ""),
        ],
    )
    def test_which_comment_counts(self, above, description):
        doc = ps.compile(above + SAXPY).saxpy.__doc__
        assert doc.partition("Parameters:")[0].strip() == description

    def test_signature(self):
        signature = inspect.signature(ps.compile(SAXPY).saxpy)
        assert (
            str(signature) == "(a: 'float', x: 'float<>', g: 'float[][]', r: 'out float<>' = None)"
        )
        assert list(signature.bind(1, 2, g=3).arguments) == ["a", "x", "g"]

    def test_signatures_that_python_could_not_declare(self):
        source = "kernel void k(out int r<>, int lambda, int axis, int out, out int s[]) { r = 1; }"
        assert str(inspect.signature(ps.compile(source).k)) == (
            "(r: 'out int<>' = None, lambda: 'int', axis: 'int', /, out: 'int', s: 'out int[]')"
        )


class TestLexer:
    @pytest.fixture
    def tokens(self):
        pytest.importorskip("pygments")
        from pystream._language.lexer import BrookLexer

        return lambda text: [(str(k)[6:], t) for k, t in BrookLexer(stripnl=False).get_tokens(text)]

    def test_kinds(self, tokens):
        found = tokens("#define A 1 // c\nkernel void k(out float4 o<>) { int out = sqrtf(.5f); }")
        found += tokens("static unsigned int8_t n = as_int2(M_PI) + length;")
        assert {
            ("Comment.Preproc", "define A 1 "),
            ("Comment.Single", "// c"),
            ("Keyword", "kernel"),
            ("Keyword", "out"),
            ("Name", "out"),
            ("Keyword.Type", "float4"),
            ("Name.Function", "k"),
            ("Name.Builtin", "sqrtf"),
            ("Literal.Number.Float", ".5f"),
            ("Keyword", "static"),
            ("Keyword.Type", "unsigned"),
            ("Keyword.Type", "int8_t"),
            ("Name.Builtin", "as_int2"),
            ("Name.Constant", "M_PI"),
            ("Name", "length"),
        } <= set(found)

    def test_the_entry_point_names_it(self, tokens):
        pattern = r'entry-points."pygments.lexers"\]\nbrook = "(.*)"'
        target = re.search(pattern, (ROOT / "pyproject.toml").read_text())[1]
        lexer = importlib.metadata.EntryPoint("brook", target, "pygments.lexers").load()
        assert "brook" in lexer.aliases and "*.br" in lexer.filenames

    def test_knows_every_built_in(self, tokens):
        table = (ROOT / "csrc/compiler/front/builtins.h").read_text()
        names = set(re.findall(r'X\(\w+, "(\w+)"', table)) - {"as_type"}
        assert len(names) > 50
        assert [name for name in names if tokens(f"{name}(x)")[0][0] != "Name.Builtin"] == []

    @pytest.mark.parametrize("path", sorted(ROOT.glob("kernels/*.br")), ids=lambda path: path.name)
    def test_loses_nothing(self, tokens, path):
        found = tokens(path.read_text())
        assert "".join(text for _, text in found) == path.read_text()
        assert [text for kind, text in found if kind in ("Error", "Text")] == []
