"""A Pygments lexer for Brook. Installing pystream registers it as "brook", for *.br files."""

from pygments.lexer import RegexLexer, include, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Text

_KEYWORDS = """
    break case const continue default discard do else enum extern for if inline register return
    sizeof static struct switch typedef volatile while
"""
_SCALARS = "bool char uchar short ushort int uint long ulong half float double fixed shortfixed"
_FUNCTIONS = """
    abs acos all any asin atan atan2 atomic_add atomic_cas atomic_exchange atomic_max atomic_min
    cbrt ceil clamp clz copysign cos cosh cross degrees distance dot erf erfc exp exp2 expm1 extent
    fabs floor fma fmax fmin fmod frac frc frexp hypot instance instanceInGroup isfinite isinf
    isnan ldexp len length lerp log log10 log1p log2 max min modf mul_hi normalize popcount
    position pow push radians rotate round rsqrt saturate sign sin sinh smoothstep sqrt step
    syncGroup tan tanh trunc GroupSize
"""
_CONSTANTS = """
    true false M_PI M_E INFINITY NAN INT_MIN INT_MAX UINT_MAX
    FLT_MIN FLT_MAX FLT_EPSILON DBL_MIN DBL_MAX DBL_EPSILON
"""
_TYPE = rf"(?:{'|'.join(_SCALARS.split())})[234]?\b"
_BLOCK_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)"
_LINE_COMMENT = r"//(?:\\\n|.)*"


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
            (r"[-+*/%&|^~!<>=?:]+?", Operator),
            (r".", Text),
        ],
        "comments": [(_LINE_COMMENT, Comment.Single), (_BLOCK_COMMENT, Comment.Multiline)],
        # Brook's own words are plain names except where a type or a bracket follows.
        "words": [
            (r"(?:kernel|reduce|out|vout|iter|shared)(?=\s+[A-Za-z_])", Keyword),
            (r"(?:vout|Attribute)(?=\s*\[)", Keyword),
            (r"Associative(?=\s*(?:\]|,\s*GroupSize))", Name.Builtin),
            (words(_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (rf"{_TYPE}|(?:void|signed|unsigned|size_t|u?int(?:8|16|32|64)_t)\b", Keyword.Type),
            (words(_CONSTANTS.split(), suffix=r"\b"), Name.Constant),
            (words(_FUNCTIONS.split(), suffix=r"f?(?=\s*\()"), Name.Builtin),
            (rf"indexof\b|as_{_TYPE}", Name.Builtin),
            (r"[A-Za-z_]\w*(?=\s*\()", Name.Function),
            (r"[A-Za-z_]\w*", Name),
        ],
        "directive": [
            include("comments"),
            (r"\n", Text.Whitespace, "#pop"),
            (r'"[^"\n]*"|\\\n|[^/\\\n"]+|.', Comment.Preproc),
        ],
    }
