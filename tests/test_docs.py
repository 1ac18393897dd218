"""Runs each page's ```python blocks in order, as one script, in an empty folder.

What an ```output block shows must be among what the script prints.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Yields each block's text, with the number of lines before it."""
    text = page.read_text(encoding="utf-8")
    for match in FENCED.finditer(text):
        if match[1] == language:
            yield text.count("\n", 0, match.start(2)), textwrap.dedent(match[2])


def script_of(page):
    """Keeps each line at its number in the page, so that a traceback points into the page."""
    script = ""
    for lines_before, code in blocks(page, "python"):
        script += "\n" * (lines_before - script.count("\n")) + code
    return script


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(script_of(page), encoding="utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for _, output in blocks(page, "output"):
        assert output in run.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
