"""The API reference: each name that docs/api.md lists, with its signature and its docstring.

They are read from the imported package, since much of it is written in C.
"""

import ast
import importlib.util
import inspect
import logging
import re
import textwrap

import pystream as ps
from pystream._fuse import Fused
from pystream._runtime.profile import Profile
from tools.site.pages import fenced

LIST_OF_NAMES = re.compile(r"^(?:`(?:ps|pystream)\.[\w.]+`[,.]\s*)+$", re.MULTILINE)
ARGUMENTS = re.compile(r"^Args:\n((?:    .*\n?)+)", re.MULTILINE)
EXAMPLE = re.compile(r"(?<=\n\n)(?:    .*(?:\n+|\Z))+")
# These classes have no public name, so their members go under the function that returns one.
RETURNED = {"ps.fuse": Fused, "ps.profile": Profile}


def expand(index):
    """Replaces each paragraph that is only a list of names."""

    def entries(names):
        return "".join(entry(name, find(name)) for name in re.findall("`(.*?)`", names[0]))

    return LIST_OF_NAMES.sub(entries, index)


def find(name):
    module, _, key = name.rpartition(".")
    return getattr(ps, key) if module == "ps" else read_function(module, key)


def read_function(module, name):
    """Defines it alone, since importing its module needs another package, such as PyTorch."""
    source = ast.parse(importlib.util.find_spec(module).loader.get_source(module))
    (definition,) = [node for node in source.body if getattr(node, "name", "") == name]
    names = {}
    exec(f"from __future__ import annotations\n{ast.unparse(definition)}", names)
    return names[name]


def entry(name, subject):
    text = section("###", name, subject, declaration(name, subject))
    if subject is ps.array_api:  # The standard describes these.
        return text + ", ".join(f"`{key}`" for key in subject.__all__ if key[0] != "_") + ".\n\n"
    if inspect.ismodule(subject):
        return text + "".join(entry(f"{name}.{n}", getattr(subject, n)) for n in subject.__all__)
    kind = RETURNED.get(name, subject)
    for key, member in members(kind) if inspect.isclass(kind) else ():
        code = key + parameters(member, skip=1) if callable(member) else ""
        text += section("####", f"{kind.__name__}.{key}", member, code)
    return text


def section(marks, name, subject, code):
    docstring = inspect.getdoc(subject) or ""
    if not docstring:
        logging.getLogger("mkdocs.reference").warning("%s has no docstring", name)
    return (
        f"{marks} `{name}` {{ #{name} }}\n\n{code and fenced('signature', code)}\n\n"
        f'<div class="docstring" markdown>\n{markdown(docstring)}\n</div>\n\n'
    )


def members(kind):
    """The public methods and properties that pystream gives a class."""
    others = [base for base in kind.__mro__ if not base.__module__.startswith("pystream")]
    return [
        (name, member)
        for name, member in inspect.getmembers(kind)
        if not name.startswith("_") and not any(hasattr(base, name) for base in others)
        if callable(member) or inspect.isdatadescriptor(member)
        if name not in getattr(kind, "_fields", ())  # A named tuple's have no docstrings.
    ]


def declaration(name, subject):
    if inspect.isclass(subject) and issubclass(subject, Exception):
        return f"class {subject.__name__}({', '.join(b.__name__ for b in subject.__bases__)})"
    # Users make a CsrMatrix, but are given the objects of other classes.
    if inspect.isroutine(subject) or subject is ps.lib.CsrMatrix:
        return name + parameters(subject)
    return ""


def parameters(function, skip=0):
    """Without annotations, most of which are private aliases that would tell a reader nothing."""
    declared = list(inspect.signature(function).parameters.values())[skip:]
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in declared]))


def markdown(docstring):
    """Makes a list of the lines under `Args:`, and code of any other indented paragraph."""

    def items(match):
        return re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(match[1]), flags=re.MULTILINE)

    def code(match):
        return fenced("python", textwrap.dedent(match[0])) + "\n\n"

    text = EXAMPLE.sub(code, ARGUMENTS.sub(items, docstring))
    return re.sub(r"(`+)[\s\S]*?\1|<", lambda match: match[0] if match[1] else "&lt;", text)
