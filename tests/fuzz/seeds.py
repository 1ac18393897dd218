"""Gathers the fuzzer's seeds and dictionary from the project: python -m tests.fuzz.seeds FOLDER"""

import ast
import hashlib
import re
import sys
from pathlib import Path

from tests.random_kernels import generate

ROOT = Path(__file__).resolve().parents[2]
RANDOM_KERNELS = 200
DECLARATION = re.compile(r"\b(kernel|reduce) +\w+ +\w+\(|^ *# *(define|if|include)", re.MULTILINE)
PHRASES = ["<>", "[]", "[][]", "<<=", ">>=", "&&", "||", "++", "--", "##", "...", "/*", "*/"]
PHRASES += ['#include "self.h"', "__VA_ARGS__", "vout[]", "Attribute[GroupSize(4, 2, 1)]", ".wzyx"]
PHRASES += ["2147483647", "0x80000000", "9223372036854775807", "0xffffffffffffffff", "1e39", "-0.0"]
PHRASES += [
    "template <typename T, int N>",
    "vec<T, N>",
    "mat<T, 2, N>",
    "<N + 1>",
    "float3x3",
    " @ ",
]
PHRASES += ['printf("%g", ', "%-+8.3e", "%hhx", "%lld", "%s", "%%"]
PHRASES += ["float complex", "* I", "operator+", "\\x0a#pragma pystream instance k<float, 2>"]


def _sources_in_strings(strings):
    for text in strings:
        if DECLARATION.search(text):
            yield text
            # Each kernel by itself too, since small inputs run faster.
            yield from re.findall(
                r"^ *(?:kernel|reduce) void.*?}$\n(?= *(?:kernel|reduce|$))", text, re.M | re.S
            )
        elif text.endswith((";", "}")):
            yield f"kernel void k(float a<>, int n<>, float g[], out float o<>) {{ {text} }}"


def sources():
    for path in sorted(ROOT.glob("kernels/*.br")):
        yield path.read_text(encoding="utf-8")
    for path in sorted(ROOT.glob("tests/test_*.py")):
        nodes = ast.walk(ast.parse(path.read_bytes()))
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        yield from _sources_in_strings(value for value in constants if isinstance(value, str))
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        yield from _sources_in_strings(re.split(r'```\w*|"""', path.read_text(encoding="utf-8")))
    for seed in range(RANDOM_KERNELS):
        yield generate(seed, small=True).source()


def words():
    """Keywords, types and built-ins: each lone word that the front end or its manual quotes."""
    paths = [*ROOT.glob("csrc/compiler/front/**/*.[ch]"), ROOT / "docs" / "language.md"]
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    return sorted({*re.findall(r'["`](#?\w{2,})["`(]', text, re.ASCII), *PHRASES})


def main(folder):
    (folder / "seeds").mkdir(parents=True, exist_ok=True)
    for source in sources():
        data = source.encode(errors="replace")
        (folder / "seeds" / hashlib.sha256(data).hexdigest()[:16]).write_bytes(data)
    quoted = (word.replace('"', r"\"") for word in words())
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in quoted))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
