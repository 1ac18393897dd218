"""Brook cells that build on one another. This knows nothing of IPython.

Each cell is a source of its own. A header in front of it repeats the other cells' macros, and says
which cell each other name comes from; the front end's cells.c reads those cells like includes.
So a cell's kernels pickle like any others, with just the cells that they need.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pystream import _compile
from pystream._core import CompileError
from pystream._language.module import Module
from pystream._language.shipped import KERNELS
from pystream._language.translation import Recipe

_DEFINED = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_UNDEFINED = re.compile(r"^[ \t]*#[ \t]*undef[ \t]+(\w+)", re.MULTILINE)
_INCLUDED = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"(.*?)"', re.MULTILINE)
_HIDES_NAMES = re.compile(r"##|#[ \t]*include")


@dataclass(frozen=True)
class Options:
    defines: Mapping[str, str] = field(default_factory=dict)
    include_dirs: tuple[str, ...] = ()
    fast_math: bool = False
    checked: bool = False
    optimize: bool = True
    module_name: str | None = None


class _Macro(NamedTuple):
    filename: str
    directives: str  # These define it again, or undefine it.


@dataclass(frozen=True)
class Cell:
    label: str  # Its name in messages. No two cells share one.
    source: str
    options: Options
    identity: str | None = None  # The same for each run of one cell, where the front end says.

    visible: frozenset[str] = frozenset()  # The names that it may take from other cells.
    declared: frozenset[str] = frozenset()  # Its functions, types and constants.
    macros: Mapping[str, _Macro] = field(default_factory=dict)  # Its own.
    objects: Mapping[str, Any] = field(default_factory=dict)  # What it gives to Python, by name.
    warnings: tuple[str, ...] = ()

    @property
    def names(self) -> frozenset[str]:
        return self.declared.union(self.macros)

    def may_use(self, names: set[str]) -> bool:
        imported = (self.visible & names) - self.names
        if _HIDES_NAMES.search(self.source):
            return bool(imported)
        text = " ".join([self.source, *self.options.defines.values()])
        return not imported.isdisjoint(re.findall(r"\w+", text))

    def is_run_of(self, other: Cell) -> bool:
        if self.identity is not None and self.identity == other.identity:
            return True
        return self.source == other.source and self.options.module_name == other.options.module_name


def _owners(cells: Iterable[Cell]) -> dict[str, Cell]:
    """The newest cell to define each name."""
    return {name: cell for cell in cells for name in sorted(cell.names)}


def _is_shipped(filename: str) -> bool:
    return filename.startswith(str(KERNELS))


def _includes_again(cell: Cell, macro: _Macro) -> bool:
    """Such a file must set its defaults afresh. The library's files include one another."""
    names = {os.path.basename(name) for name in _INCLUDED.findall(cell.source)}
    return os.path.basename(macro.filename) in names or (
        bool(names) and _is_shipped(macro.filename)
    )


def _inherited(cell: Cell, owners: Mapping[str, Cell]) -> dict[str, Cell]:
    """A cell's own macro wins even under #ifndef, or an edit to its value would have no effect."""
    own = {*_DEFINED.findall(cell.source), *cell.options.defines}
    wanted = sorted(cell.visible - own)
    return {name: owners[name] for name in wanted if owners.get(name, cell) is not cell}


def _text(cell: Cell, owners: Mapping[str, Cell]) -> bytes:
    lines = ["#pragma pystream cell"]
    for name, owner in _inherited(cell, owners).items():
        if name in owner.declared:
            lines.append(f'#pragma pystream from "{owner.label}" {name}')
        if name in owner.macros and not _includes_again(cell, owner.macros[name]):
            lines.append(owner.macros[name].directives)
    for name, value in cell.options.defines.items():
        lines.append(f'#line 1 "{cell.label}"\n#define {name} {value}')
    # Line 1 is the %%brook line, as in the notebook's own margin.
    lines += [f'#line 2 "{cell.label}"', cell.source]
    return "\n".join(lines).encode("utf-8", "replace")


def _translate_cell(cell: Cell, others: list[Cell]) -> Module:
    owners = _owners([*others, cell])
    by_path = {other.label.encode(): other for other in others}

    def read(path: bytes) -> bytes | None:
        return _text(by_path[path], owners) if path in by_path else _compile.read_include(path)

    options = cell.options
    folders = [folder for each in [cell, *others] for folder in each.options.include_dirs]
    recipe: Recipe = (
        _text(cell, _owners(others)),
        cell.label.encode(),
        (),
        _compile.encode_include_dirs(dict.fromkeys(folders)),
        options.fast_math,
        options.checked,
        options.optimize,
        {},
    )
    module = _compile.translate(recipe, read)
    if module.errors:
        raise next(iter(module.errors.values()))
    return module


def _own_macros(cell: Cell, module: Module, others: list[Cell]) -> dict[str, _Macro]:
    inherited = _inherited(cell, _owners(others))
    macros = {
        name: _Macro(cell.label, f"#undef {name}")
        for name in _UNDEFINED.findall(cell.source)
        if name in inherited
    }
    for name, is_macro, (filename, line, text) in module._translation.exports:
        if not is_macro:
            continue
        macros.pop(name, None)
        macro = _Macro(filename, f'#line {line} "{filename}"\n#define {text}')
        is_given = filename == "<defines>" or (filename, line) == (cell.label, 1)
        is_inherited = name in inherited and inherited[name].macros.get(name) == macro
        # Without its guard, a later cell that includes the same file reads it afresh.
        is_include_guard = filename != cell.label and text.strip() == name
        if not (is_given or is_inherited or is_include_guard):
            macros[name] = macro
    return macros


def _objects(cell: Cell, module: Module) -> dict[str, Any]:
    """What the cell includes from the library is left out: names like `sum` would hide Python's."""
    exports, structs = module._translation.exports, module._translation.structs
    hidden = {name for name, _, (filename, _, _) in exports if _is_shipped(filename)}
    found = {
        **{name: module.dtype(name) for name in structs if name.isidentifier()},
        **module.kernels,
    }
    objects: dict[str, Any] = {name: each for name, each in found.items() if name not in hidden}
    if cell.options.module_name:
        objects[cell.options.module_name] = module
    return objects


def _compiled(cell: Cell, others: list[Cell], visible: Iterable[str]) -> Cell:
    cell = replace(cell, visible=frozenset(visible))
    module = _translate_cell(cell, others)
    labels = tuple(f"{other.label}:" for other in others)
    translation = module._translation
    return replace(
        cell,
        declared=frozenset(name for name, is_macro, _ in translation.exports if not is_macro),
        macros=_own_macros(cell, module, others),
        objects=_objects(cell, module),
        warnings=tuple(text for text in translation.warnings if not text.startswith(labels)),
    )


def _first_run(cell: Cell, others: list[Cell], earlier_runs: list[Cell]) -> Cell:
    if earlier_runs:  # A guess at what it defines, for the cells that it uses and that use it.
        cell = replace(cell, declared=earlier_runs[-1].declared, macros=earlier_runs[-1].macros)
    try:
        return _compiled(cell, others, _owners(others))
    except CompileError as error:
        if not earlier_runs:
            raise
        # When a notebook is run again from the top, a name from further down may be in the way,
        # such as a kernel called `step` where this cell means the built-in.
        try:
            return _compiled(cell, others, earlier_runs[-1].visible)
        except CompileError:
            raise error from None


def _without_old_versions(cell: Cell, others: list[Cell]) -> Cell:
    """A cell that redefines all of another is probably an edit of it, and a macro that the edit
    deleted must not come back. But the cell may also rely on that macro."""
    outdone = [each for each in others if each.declared and each.declared <= cell.declared]
    stale = {name for each in outdone for name in each.macros} - cell.names
    stale = {name for name in stale if any(_owners(others)[name] is each for each in outdone)}
    try:
        return _compiled(cell, others, cell.visible - stale) if stale else cell
    except CompileError:
        return cell


class Cells:
    """The cells that have run, oldest first, less those of which nothing is left."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []

    def objects(self) -> dict[str, Any]:
        owners = _owners(self._cells)
        return {
            name: each
            for cell in self._cells
            for name, each in cell.objects.items()
            if name == cell.options.module_name or owners.get(name) is cell
        }

    def owners(self) -> dict[str, Cell]:
        return _owners(self._cells)

    def run(self, cell: Cell) -> tuple[Cell, dict[str, CompileError]]:
        """Adds the cell, or raises CompileError and changes nothing.

        Cells that use what it redefines are compiled again. Also returns, by label, the errors of
        those that no longer compile; they keep their kernels as they were.
        """
        earlier_runs = [each for each in self._cells if cell.is_run_of(each)]
        others = [each for each in self._cells if not cell.is_run_of(each)]
        cell = _without_old_versions(_first_run(cell, others, earlier_runs), others)
        users = _users(others, {name for each in [*earlier_runs, cell] for name in each.names})
        if users:  # It may use them in turn, and only now is it known what it offers them.
            cell = _compiled(cell, others, cell.visible)
        cells = [*others, cell]
        errors = {}
        for index in users:
            try:
                rest = cells[:index] + cells[index + 1 :]
                cells[index] = _compiled(cells[index], rest, cells[index].visible)
            except CompileError as error:
                errors[cells[index].label] = error
        modules = {each.options.module_name: each for each in cells if each.options.module_name}
        kept = {each.label for each in [*_owners(cells).values(), *modules.values()]}
        self._cells = [each for each in cells if each.label in kept]
        return cell, errors


def _users(cells: list[Cell], changed: set[str]) -> list[int]:
    """The indices of the cells that use any of these names, directly or through another cell."""
    changed, found = set(changed), set[int]()
    while new := {i for i, cell in enumerate(cells) if i not in found and cell.may_use(changed)}:
        found |= new
        changed.update(name for i in new for name in cells[i].names)
    return sorted(found)
