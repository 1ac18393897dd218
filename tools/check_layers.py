"""Checks that each folder of csrc includes and calls only itself and the folders before it.

It also checks that only a back end names its driver's calls or a vendor.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CSRC = Path(__file__).resolve().parent.parent / "csrc"

# A file belongs to the longest of these that holds it.
LAYERS = [
    "base",
    "compiler/types",
    "compiler/front",
    "compiler/ir",
    "compiler/passes",
    "compiler/lower",
    "compiler/schedule",
    "compiler/emit",
    "compiler",
    "runtime/shape",
    "runtime/driver",
    "runtime/device",
    "runtime/launch",
    "runtime/graph",
    "python/base",
    "python/device",
    "python/stream",
    "python/call",
    "python/kernel",
    "python",
]

# Lowering is the only reader of the tree, so the layers round it must not lean on the front end.
READERS_OF_THE_TREE = {"compiler/front", "compiler/lower", "compiler"}

COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\')|//.*|/\*(?s:.*?)\*/')
INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)
DEFINITION = re.compile(r"^(?!static|typedef|#|\s)[^(){};=]*?\b(\w+)\([^{};]*\) \{$", re.MULTILINE)
DRIVER_NAME = re.compile(r"\bcl[A-Z]\w+|\bPS_CL_\w+|(?i:nvidia|pocl|intel(?![a-z]))")
BACK_END = re.compile(r"runtime/driver/\w+/|compiler/emit/")


def layer_of(path: str) -> str:
    return max((layer for layer in LAYERS if path.startswith(f"{layer}/")), key=len)


def is_later(path: str, other: str) -> bool:
    return LAYERS.index(layer_of(path)) > LAYERS.index(layer_of(other))


def faults(sources: dict[str, str]) -> Iterator[str]:
    code = {path: COMMENT.sub(lambda found: found[1] or "", text) for path, text in sources.items()}
    homes = {name: path for path, text in code.items() for name in DEFINITION.findall(text)}
    for path, text in code.items():
        for header in INCLUDE.findall(text):
            reads_tree = layer_of(header) == "compiler/front" and header.endswith("/tree.h")
            if is_later(header, path) or (reads_tree and layer_of(path) not in READERS_OF_THE_TREE):
                yield f"{path} includes {header}"
        for name in sorted(set(re.findall(r"\w+", text)) & homes.keys()):
            if is_later(homes[name], path):
                yield f"{path} uses {name}, of {homes[name]}"
        if not BACK_END.match(path) and (found := DRIVER_NAME.search(text)):
            yield f"{path} names {found[0]}, which is a back end's business"


def main() -> int:
    paths = sorted(CSRC.rglob("*.[ch]"))
    found = [*faults({path.relative_to(CSRC).as_posix(): path.read_text() for path in paths})]
    for fault in found:
        print(f"csrc/{fault}")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
