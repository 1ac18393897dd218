"""The rows of the table. Each file here is imported, and adds its own with @row."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.targets import Target

GROUPS = "programs", "main", "wider", "gradients", "numpy"
_rows = []


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    kind: str
    targets: tuple[Target, ...]
    set_up: Callable  # Takes a Trial, and enters the contestants.
    ours: str = "pystream"
    group: str = "main"


def row(name, title, *, ours="pystream", group="main", **kinds):
    """Adds a row for each kind of device named: gpu= or cpu= a Target, several, or None."""

    def add(set_up):
        for kind, targets in kinds.items():
            targets = [targets] if isinstance(targets, Target) else targets or []
            _rows.append(Row(name, title, kind, tuple(targets), set_up, ours, group))
        return set_up

    return add


def all_rows():
    files = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in sorted(files, key=lambda name: name != "kernels"):
        importlib.import_module(f"{__name__}.{name}")
    return sorted(_rows, key=lambda row: GROUPS.index(row.group))
