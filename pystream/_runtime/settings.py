"""The environment variables that hold sizes and paths. One that is empty counts as unset."""

import importlib.util
import os
import sys

from pystream._core import DeviceError

_UNITS = {"": 1, "B": 1} | {
    letter + ending: 1024**power
    for power, letter in enumerate("KMGT", 1)
    for ending in ("", "B", "IB")
}
_CLANG_VERSIONS = range(30, 13, -1)
_CACHES = {"darwin": "~/Library/Caches", "win32": r"~\AppData\Local"}
_ZIG = "zig.exe" if sys.platform == "win32" else "zig"


def size(name: str) -> int | None:
    """The bytes that a variable gives, perhaps with K, M, G or T for a power of 1024."""
    text = os.environ.get(name)
    if not text:
        return None
    suffix = text.lstrip("0123456789")
    digits, unit = text.removesuffix(suffix), _UNITS.get(suffix.lstrip(" ").upper())
    if not (unit and 0 < len(digits) <= 18 and int(digits) * unit < 1 << 63):
        raise DeviceError(
            f"{name} must be a whole number of bytes, perhaps with a unit, as in 1000000, "
            f"512M or 4GiB; it is {text!r}"
        )
    return int(digits) * unit


def cache_folder() -> str:
    """The disk cache's folder. It is relative only if the working directory or home is missing."""
    if chosen := os.environ.get("PYSTREAM_CACHE_DIR"):
        try:
            return os.path.abspath(os.path.expanduser(chosen))
        except FileNotFoundError:
            return chosen
    caches = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(caches):
        caches = os.path.expanduser(_CACHES.get(sys.platform, "~/.cache"))
    return os.path.join(caches, "pystream")


def clang() -> bytes | None:
    """The path of the native back end's compiler, which is not started. Or b"none", if so set."""
    chosen = os.environ.get("PYSTREAM_CLANG")
    if chosen == "none":
        return b"none"
    package = None if chosen else importlib.util.find_spec("ziglang")
    if package and package.origin:
        return os.fsencode(os.path.join(os.path.dirname(package.origin), _ZIG))
    import shutil  # It takes as long as a cached first call.

    names = [chosen] if chosen else ["clang", *(f"clang-{n}" for n in _CLANG_VERSIONS)]
    path = next(filter(None, map(shutil.which, names)), chosen)
    return os.fsencode(os.path.abspath(path)) if path else None
