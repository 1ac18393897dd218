"""The options of `compile` as flags, for the command line and for %%brook."""

import argparse
import re


def _definition(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name, re.ASCII):
        raise argparse.ArgumentTypeError(f"expected NAME or NAME=VALUE, but got {text!r}")
    return name, value if equals else "1"


def add_preprocessor_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(defines=[], include_dirs=[])
    parser.add_argument(
        "-D",
        dest="defines",
        action="append",
        type=_definition,
        metavar="NAME[=VALUE]",
        help="define a macro",
    )
    parser.add_argument(
        "-I", dest="include_dirs", action="append", metavar="DIR", help="look for includes in DIR"
    )


def add_code_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-optimize", dest="optimize", action="store_false", help="one work-item per position"
    )
    parser.add_argument(
        "--fast-math", "--fast_math", action="store_true", help="relax IEEE 754 rounding"
    )
