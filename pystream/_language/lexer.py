"""A Pygments lexer for Brook. Installing pystream registers it as "brook", for *.br files."""

from pygments.lexer import RegexLexer, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

from pystream._core import _vocabulary

_BLOCK_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)"
_LINE_COMMENT = r"//(?:\\\n|.)*"


def _names(category: str, followed_by: str = r"\b") -> words:
    names = [name for name, found in _vocabulary() if found == category]
    return words(names, suffix=followed_by)


class BrookLexer(RegexLexer):
    """Stanford Brook and AMD Brook+."""

    name = "Brook"
    aliases = ["brook", "br"]
    filenames = ["*.br"]
    mimetypes = ["text/x-brook"]

    tokens = {
        "root": [
            (r"^[ \t]*#", Comment.Preproc, "directive"),
            (r"\A%%brook\b.*", Comment.Preproc),
            (r"\n|[^\S\n]+|\\\n", Text.Whitespace),
            include("comments"),
            (r'"(?:\\.|[^"\\\n])*"', String),
            (r"'(?:\\.|[^'\\\n])+'", String.Char),
            (r"0[xX][\da-fA-F]*\.?[\da-fA-F]*[pP][-+]?\d+[fFlL]?", Number.Float),
            (r"0[xX][\da-fA-F]+[uUlL]*", Number.Hex),
            (r"(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)[fFlL]?", Number.Float),
            (r"\d+[uUlLfF]*", Number.Integer),
            include("words"),
            (r"<>|[(){}\[\],;.]", Punctuation),
            (r"[-+*/%&|^~!<>=?:@]+?", Operator),
            (r".", Text),
        ],
        "comments": [(_LINE_COMMENT, Comment.Single), (_BLOCK_COMMENT, Comment.Multiline)],
        # Brook's own words are plain names except where a type or a bracket follows.
        "words": [
            (r"(?:kernel|reduce|out|vout|iter|shared)(?=\s+[A-Za-z_])", Keyword),
            (r"(?:vout|Attribute)(?=\s*\[)", Keyword),
            (r"Associative(?=\s*(?:\]|,\s*GroupSize))", Name.Builtin),
            (r"indexof\b|GroupSize(?=\s*\()", Name.Builtin),
            (r"template(?=\s*<)|typename(?=\s+[A-Za-z_])", Keyword),
            (r"(?:complex|_Complex)(?=\s+[A-Za-z_])|(?:vec|mat)(?=<\w)", Keyword.Type),
            (r"discard\b", Keyword),
            (_names("keyword"), Keyword),
            (_names("type"), Keyword.Type),
            (_names("constant"), Name.Constant),
            (_names("function", followed_by=r"(?=\s*\()"), Name.Builtin),
            (r"[A-Za-z_]\w*(?=\s*\()", Name.Function),
            (r"[A-Za-z_]\w*", Name),
        ],
        "directive": [
            include("comments"),
            (r"\n", Text.Whitespace, "#pop"),
            (r'"[^"\n]*"|\\\n|[^/\\\n"]+|.', Comment.Preproc),
        ],
    }
