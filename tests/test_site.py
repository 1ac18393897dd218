"""What the site is made from. `make docs` builds it, and fails on a broken link."""

import json
import re
import sys
from pathlib import Path

import pytest

import pystream as ps
from tools.site import pages, reference

ROOT = Path(__file__).resolve().parent.parent


def test_the_reference_has_every_public_name():
    page = reference.expand(pages.read(ROOT / "docs/api.md"))
    names = {f"ps.{name}" for name in ps.__all__} | {f"ps.lib.{name}" for name in ps.lib.__all__}
    for kind in ps.Stream, ps.Device, ps.Kernel, ps.Module, ps.Scope:
        names |= {f"{kind.__name__}.{name}" for name in dir(kind) if not name.startswith("_")}
    assert names - set(re.findall(r"^#+ `(.*?)`", page, re.MULTILINE)) == set()


def test_the_reference_has_the_signatures_and_docstrings_of_c():
    page = reference.expand("`ps.zeros`, `ps.Stream`.")
    assert "ps.zeros(shape, dtype='float32', *, device=None)" in page
    assert "\nnumpy(out=None)\n" in page
    assert ps.Stream.free.__doc__ in page


def test_the_reference_needs_no_optional_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    assert "apply(kernel, /, *args, depth=None" in reference.expand("`pystream.dask.apply`.")


def test_a_docstring_becomes_markdown():
    docstring = "A Pair<T> of `x<>`.\n\nArgs:\n    n: How\n        many.\n\nSo:\n\n    a < b"
    assert reference.markdown(docstring) == (
        "A Pair&lt;T> of `x<>`.\n\n- `n`: How\n    many.\n\nSo:\n\n````python\na < b\n````\n\n"
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_keeps_its_cells_and_pictures(path):
    page, text = pages.notebook(path), pages.read(path)
    assert all("".join(cell["source"]).strip() in page for cell in json.loads(text)["cells"])
    assert page.count("](data:image/") == text.count('"image/')


def test_brook_is_coloured_inside_python():
    token = pytest.importorskip("pygments.token")
    from tools.site.highlighting import PythonWithBrook

    code = 'ps.compile("""kernel void k(out float2 r<>) {}""")\nprint("kernel void")'
    found = list(PythonWithBrook().get_tokens(code))
    assert found.count((token.Keyword, "kernel")) == 1
    assert (token.Keyword.Type, "float2") in found
