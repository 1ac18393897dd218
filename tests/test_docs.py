"""Runs each page's code blocks in order, as one script, in an empty folder.

A block is `python`, `ipython` (one cell), `c` or `brook` (Brook source) or `sh`. What an `output`
block shows must be among what the script prints. A `text` block is a diagram or a sample report.
"""

import importlib.util
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
RUNNERS = {"c": "brook", "brook": "brook", "sh": "sh", "ipython": "ipython"}
OPTIONAL_PACKAGES = {"dask", "distributed", "matplotlib", "pyopencl", "scipy", "skimage", "tqdm"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    """Yields each block's language and text, with the number of lines before it."""
    text = read(page)
    for match in FENCED.finditer(text):
        yield match[1], textwrap.dedent(match[2]), text.count("\n", 0, match.start(2))


def script_of(page, with_cuda=True):
    """Keeps each line at its number in the page, so that a traceback points into the page."""
    script = ""
    for language, code, lines_before in blocks(page):
        if language in RUNNERS:
            code = f"__import__('doc_blocks').{RUNNERS[language]}({code!r}, globals())\n"
        elif language != "python" or ("cuda" in code and not with_cuda):
            continue
        script += "\n" * (lines_before - script.count("\n")) + code
    return script


def scripts():
    """A page that has blocks for a `cuda` device also runs without them."""
    for page in PAGES:
        plain, whole = script_of(page, with_cuda=False), script_of(page)
        if plain:
            yield pytest.param(page, plain, id=page.name)
        if whole != plain:
            yield pytest.param(page, whole, id=f"{page.name}-cuda")


@pytest.mark.parametrize(("page", "code"), list(scripts()))
@pytest.mark.slow
def test_examples_run(page, code, tmp_path, monkeypatch, request):
    if 'ps.device("opencl")' in code:
        request.getfixturevalue("opencl")
    if 'device="cuda"' in code:
        request.getfixturevalue("cuda")
    if "import torch" in code and importlib.util.find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")  # Nor is it in CI, which requires the others.
    for package in OPTIONAL_PACKAGES.intersection(re.findall(r"(?:import|from) (\w+)", code)):
        pytest.importorskip(package)
    if "```ipython" in read(page):
        pytest.importorskip("IPython")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(code, encoding="utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    for language, output, _ in blocks(page):
        assert language != "output" or output in run.stdout


@each_page
def test_no_code_hides_in_a_block_that_is_not_run(page):
    for language, code, line in blocks(page):
        assert language in ("python", "output", "text", *RUNNERS), f"line {line}"
        looks_like_code = re.search(r"^(kernel void|reduce void|import) ", code, re.MULTILINE)
        assert not (language == "text" and looks_like_code), f"line {line}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", read(page)))
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
