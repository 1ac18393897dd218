"""Makes a site of the repository's files, each at its own path, so that links work on both."""

import json
import re
from pathlib import Path

from mkdocs.structure.files import File
from pymdownx.slugs import slugify

from tools.site import highlighting, pages, reference

ROOT = Path(__file__).resolve().parents[2]
PICTURES = {".gif", ".jpg", ".png", ".svg"}
LINK = re.compile(r'(?:\]\(|src=")([\w./-]+)[#)"]')


class Page(File):
    """Markdown that stands for a file of any kind."""

    def is_documentation_page(self):
        return True


def on_config(config):
    config.mdx_configs["toc"]["slugify"] = slugify(case="lower")  # As GitHub names anchors.
    config.mdx_configs["pymdownx.superfences"] = {"custom_fences": highlighting.FENCES}


def on_files(files, config):
    """Adds the README, the manual, and all that they link to."""
    waiting = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    while waiting:
        path = waiting.pop()
        name = path.relative_to(ROOT).as_posix()
        if files.get_file_from_path(name) or not path.exists():
            continue  # MkDocs reports a broken link.
        if path.suffix in PICTURES:
            files.append(File.generated(config, name, abs_src_path=str(path)))
            continue
        text = markdown_of(path, name)
        files.append(Page.generated(config, name, content=text))
        waiting += [(path.parent / link).resolve() for link in LINK.findall(text)]
    files.append(File.generated(config, "iframe-worker.js", content=offline_search(files)))


def on_page_markdown(markdown, **_):
    """GitHub needs a backslash before a `|` in a table's code, and MkDocs would show it."""
    return re.sub(r"(?m)^\|.*", lambda row: row[0].replace("\\|", "|"), markdown)


def markdown_of(path, name):
    if name == "docs/api.md":
        return reference.expand(pages.read(path))
    if name == "notebooks":
        return pages.notebook_cards(path)
    if path.is_dir():
        return pages.listing(path, name)
    if path.suffix == ".md":
        return pages.read(path)
    if path.suffix == ".ipynb":
        return pages.notebook(path)
    if name.startswith("docs/gallery/"):
        return pages.program(path)
    return pages.source(path, name)


def offline_search(files):
    """A page opened from disk may start no worker from a file, but may start one from text.

    Material fetches a script for this from the internet, unless the site has one of its name.
    """
    (worker,) = [file for file in files if re.search(r"workers/search.*\.js$", file.src_uri)]
    return f"""if (location.protocol == "file:") {{
        const script = URL.createObjectURL(new Blob([{json.dumps(worker.content_string)}]));
        Worker = Worker.bind(null, script, {{}});
    }}"""
