"""`pystream check`: translates and builds every kernel in some files, and reports each failure."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pystream as ps


@dataclass
class _Tally:
    passed: int = 0
    failed: int = 0
    unloadable_files: int = 0


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _load(path: str, defines: Mapping[str, str], include_dirs: Sequence[str]) -> ps.Module | None:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ps.CompileWarning)
        try:
            return ps.load(path, defines=defines, include_dirs=include_dirs, strict=False)
        except ps.CompileError as error:
            print(error)
        except OSError as error:
            print(f"{path}: error: {error.strerror or error}")
        finally:
            for warning in caught:
                print(warning.message)
    return None


def _build_errors(module: ps.Module) -> dict[str, ps.Error]:
    errors: dict[str, ps.Error] = {}
    for name, kernel in module.kernels.items():
        try:
            if isinstance(kernel, ps.Kernel):  # A template has no code until it is used.
                kernel._build()
        except ps.Error as error:
            errors[name] = error
    return errors


def _check_module(path: str, module: ps.Module, build: bool, tally: _Tally) -> None:
    errors = {**module.errors, **(_build_errors(module) if build else {})}
    for name, error in errors.items():
        print(f"{path}: in kernel '{name}':\n{error}")
    passed = len(module.kernels.keys() - errors.keys())
    tally.passed += passed
    tally.failed += len(errors)
    failures = f", {len(errors)} failed" if errors else ""
    print(f"{path}: {_counted(passed, 'kernel')} passed{failures}", flush=True)


def run(
    paths: Sequence[str], defines: Mapping[str, str], include_dirs: Sequence[str], build: bool
) -> bool:
    """Returns whether everything passed. One faulty file or kernel does not stop the rest."""
    if build:
        print(f"Building for {ps.device().name}", flush=True)
    tally = _Tally()
    for path in paths:
        module = _load(path, defines, include_dirs)
        if module is None:
            tally.unloadable_files += 1
        else:
            _check_module(path, module, build, tally)
    summary = f"{_counted(tally.passed, 'kernel')} passed, {tally.failed} failed"
    if tally.unloadable_files:
        summary += f", {_counted(tally.unloadable_files, 'file')} could not be loaded"
    print(f"{_counted(len(paths), 'file')}: {summary}")
    return not tally.failed and not tally.unloadable_files
