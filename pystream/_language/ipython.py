"""The IPython extension: `%%brook` cells, and `%brook` to list or forget them."""

from __future__ import annotations

import argparse
import collections
import functools
import re
import shlex
import sys
import types
import warnings
import weakref
from typing import Any, NoReturn

from pystream._core import CompileError, CompileWarning, Kernel
from pystream._language.cells import Cell, Cells, Options
from pystream._language.options import add_code_options, add_preprocessor_options
from pystream._language.templates import KernelTemplate

_HELP = """Compile a cell of Brook, and define its kernels in the namespace.

    %%brook
    // Twice each element.
    kernel void twice(float x<>, out float y<>) { y = 2 * x; }

Then `twice(array)` runs it. Each struct is defined too, as a NumPy dtype. A cell may use the
kernels, helpers, structs, constants and macros of cells that ran before it. Running it again
replaces what it defined, in the cells that use it too.

On a line of its own, `%brook` lists what cells have defined, and `%brook --forget` drops it all.
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage().strip()}")

    def parse_line(self, line: str) -> argparse.Namespace:
        try:
            return self.parse_args(shlex.split(line, comments=True))
        except ValueError as error:  # An open quote.
            self.error(str(error))


def _name(text: str) -> str:
    if not text.isidentifier():
        raise argparse.ArgumentTypeError(f"expected a Python name, but got {text!r}")
    return text


def _cell_parser() -> _Parser:
    parser = _Parser(prog="%%brook", add_help=False)
    add_code_options(parser)
    parser.add_argument("--checked", action="store_true", help="report clamped reads too")
    add_preprocessor_options(parser)
    parser.add_argument(
        "-m", "--module", type=_name, metavar="NAME", help="define the cell's Module as NAME too"
    )
    return parser


def _options(line: str) -> Options:
    given = _cell_parser().parse_line(line)
    return Options(
        defines=dict(given.defines),
        include_dirs=tuple(given.include_dirs),
        fast_math=given.fast_math,
        checked=given.checked,
        optimize=given.optimize,
        module_name=given.module,
    )


def _show_warnings(texts: list[str]) -> None:
    """Obeys the warning filters, but leaves out the line of this file that Python would quote."""
    with warnings.catch_warnings(record=True) as caught:
        for text in texts:
            warnings.warn(text, CompileWarning, stacklevel=1)
    for warning in caught:
        print(warning.message, file=sys.stderr)


def _python_name_note(error: CompileError, namespace: dict[str, Any]) -> str:
    """In a notebook it is easy to expect that a kernel sees the variables of other cells."""
    found = re.match(r".*: error: undeclared name '(\w+)'", str(error))
    if (
        not found
        or found[1] not in namespace
        or isinstance(namespace[found[1]], (Kernel, KernelTemplate))
    ):
        return ""
    name = found[1]
    remedy = (
        "Brook's functions need no prefix, as in sqrt(x)"
        if isinstance(namespace[name], types.ModuleType)
        else "make it a parameter, and pass it in the call"
    )
    return f"\nnote: a kernel cannot see Python's '{name}'; {remedy}"


class _Session:
    """The cells of one shell."""

    def __init__(self, shell: Any) -> None:
        self._shell = weakref.proxy(shell)
        self._cells = Cells()
        self._labels: collections.Counter[int] = collections.Counter()
        self._identity: str | None = None
        shell.events.register("pre_run_cell", self._note_identity)

    def _note_identity(self, info: Any) -> None:
        # Python code in one cell may call the magic many times, and those calls are not reruns.
        is_brook = (info.raw_cell or "").lstrip().startswith("%%brook")
        self._identity = getattr(info, "cell_id", None) if is_brook else None

    def _new_label(self) -> str:
        history = self._shell.history_manager
        prompt = max(len(history.input_hist_raw) - 1 if history else 0, 1)
        self._labels[prompt] += 1
        repeat = self._labels[prompt]
        return f"<cell {prompt}>" if repeat == 1 else f"<cell {prompt}.{repeat}>"

    def _update_namespace(self, before: dict[str, Any], fresh: dict[str, Any]) -> None:
        """Apart from the new cell's own, a name that the user has since reused is left alone."""
        namespace, after = self._shell.user_ns, self._cells.objects()
        for name, old in before.items():
            if namespace.get(name) is old:
                del namespace[name]
                if name in after:
                    namespace[name] = after[name]
        uncovered = {name: after[name] for name in after.keys() - before.keys() - namespace.keys()}
        namespace.update({**uncovered, **fresh})

    def run_cell(self, line: str, source: str) -> None:
        cell = Cell(self._new_label(), source, _options(line), self._identity)
        self._identity = None
        before = self._cells.objects()
        try:
            cell, broken = self._cells.run(cell)
        except CompileError as error:
            # IPython shows this in place of a traceback. The cell still fails, to stop "Run All".
            shown = f"{error}{_python_name_note(error, self._shell.user_ns)}"
            vars(error)["_render_traceback_"] = functools.partial(list, [shown])
            raise error.with_traceback(None) from None
        self._update_namespace(before, dict(cell.objects))
        stale = [
            f"warning: {label} no longer compiles, so its kernels stay as they were:\n{error}"
            for label, error in broken.items()
        ]
        _show_warnings([*cell.warnings, *stale])

    def run_line(self, line: str) -> None:
        parser = _Parser(prog="%brook", add_help=False)
        parser.add_argument("--forget", action="store_true")
        if parser.parse_line(line).forget:
            before, self._cells = self._cells.objects(), Cells()
            self._update_namespace(before, {})
            return
        names = collections.defaultdict(list)
        for name, owner in self._cells.owners().items():
            names[owner.label].append(name)
        lines = [f"{label}: {', '.join(each)}" for label, each in names.items()]
        print("\n".join(lines) or "Nothing is defined yet. Start a cell with %%brook.")


# A session outlives %reload_ext, as the kernels in the namespace do.
_sessions: weakref.WeakKeyDictionary[Any, _Session] = weakref.WeakKeyDictionary()


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext pystream` calls."""
    if shell not in _sessions:
        _sessions[shell] = _Session(shell)
    session = _sessions[shell]

    def brook(line: str, cell: str | None = None) -> None:
        if cell is None:
            session.run_line(line)
        else:
            session.run_cell(line, cell)

    brook.__doc__ = f"{_HELP}\n{_cell_parser().format_help()}"
    shell.register_magic_function(brook, "line_cell", "brook")
