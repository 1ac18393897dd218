"""Markdown for the files that are not Markdown: programs, notebooks, sources and folders."""

import ast
import json
import re

COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
UNSEARCHED = "---\nsearch: { exclude: true }\n---\n"


def read(path):
    return path.read_text(encoding="utf-8")


def fenced(language, code):
    return f"````{language}\n{code.strip(chr(10))}\n````"


def program(path):
    """A program of the gallery, whose docstring is its title and its story."""
    text = read(path)
    docstring = ast.parse(text).body[0]
    title, story = docstring.value.value.split("\n", 1)
    code = fenced("python", "\n".join(text.splitlines()[docstring.end_lineno :]))
    command = fenced("sh", f"python docs/gallery/{path.name}")
    return f"# {title}\n\n![{title}]({path.stem}.jpg)\n{story}\n{command}\n\n{code}"


def source(path, name):
    language = {".br": "brook", ".py": "python"}.get(path.suffix, "text")
    return f"{UNSEARCHED}# {name}\n\n{fenced(language, read(path))}"


def listing(folder, name):
    files = sorted(path.name for path in folder.glob("*.*") if path.is_file())
    return f"{UNSEARCHED}# {name}\n\n" + "\n".join(f"- [`{f}`]({folder.name}/{f})" for f in files)


def shown(output):
    """A cell's stored output, in the richest form that it has."""
    forms = {kind: "".join(lines) for kind, lines in output.get("data", {}).items()}
    for kind in "image/gif", "image/jpeg", "image/png":
        if kind in forms:
            return f"![A cell's picture](data:{kind};base64,{''.join(forms[kind].split())})"
    if "text/html" in forms:
        return f"<div>{forms['text/html']}</div>"
    text = forms.get("text/plain") or "".join(output.get("text", ()))
    return fenced("output", COLOUR_CODE.sub("", text or "\n".join(output["traceback"])))


def notebook_parts(path):
    for cell in json.loads(read(path))["cells"]:
        text = "".join(cell["source"])
        yield text if cell["cell_type"] == "markdown" else fenced("ipython", text)
        yield from map(shown, cell.get("outputs", ()))


def notebook(path):
    return "\n\n".join(notebook_parts(path))


def notebook_cards(folder):
    """Each notebook's title, first paragraph and first picture."""
    cards = []
    for path in sorted(folder.glob("*.ipynb")):
        parts, link = list(notebook_parts(path)), f"{folder.name}/{path.name}"
        title, opening = parts[0].removeprefix("# ").split("\n\n")[:2]
        picture = next(part for part in parts if part.startswith("!["))
        opening = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", " ".join(opening.split()))
        opening = opening[: opening.rfind(".") + 1]  # Its last words may lead into a table.
        cards.append(f"- [{picture}]({link})\n\n    **[{title}]({link})**\n\n    {opening}\n")
    return (
        "# Notebooks\n\nThese show stored outputs. To run them, see [Jupyter](docs/jupyter.md).\n\n"
        '<div class="grid cards" markdown>\n\n' + "\n".join(cards) + "\n</div>"
    )
