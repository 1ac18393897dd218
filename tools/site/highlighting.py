"""Colours the blocks of code, with Brook as Brook even inside a Python string."""

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import bygroups, inherit, using
from pygments.lexers import PythonLexer, TextLexer
from pygments.token import String

from pystream._language.lexer import BrookLexer


class PythonWithBrook(PythonLexer):
    tokens = {
        "root": [
            (r"\A%%brook[\s\S]*", using(BrookLexer)),
            (
                r'(?<=compile\()("""|")([\s\S]*?)(?<!\\)(\1)',
                bygroups(String, using(BrookLexer), String),
            ),
            inherit,
        ]
    }


def fence(name, lexer, style="highlight"):
    def to_html(source, *_, **__):
        return pygments.highlight(source, lexer(), HtmlFormatter(cssclass=style, wrapcode=True))

    return {"name": name, "class": style, "format": to_html}


FENCES = [
    fence("brook", BrookLexer),
    fence("c", BrookLexer),
    fence("python", PythonWithBrook),
    fence("ipython", PythonWithBrook),
    fence("signature", PythonLexer, "highlight signature"),
    fence("output", TextLexer, "highlight output"),
]
