"""The environment variables that hold sizes and paths. One that is empty counts as unset."""

import os
import re
import sys

from pystream._core import DeviceError


def size(name: str) -> int | None:
    """The bytes that a variable gives, perhaps with K, M, G or T for a power of 1024."""
    text = os.environ.get(name)
    if not text:
        return None
    found = re.fullmatch(r"(\d{1,18}) *(?:([KMGT])(?:i?B)?|B)?", text, re.ASCII | re.IGNORECASE)
    count = int(found[1]) << 10 * " KMGT".index((found[2] or " ").upper()) if found else -1
    if not 0 <= count < 1 << 63:
        raise DeviceError(
            f"{name} must be a whole number of bytes, perhaps with a unit, as in 1000000, "
            f"512M or 4GiB; it is {text!r}"
        )
    return count


def cache_folder() -> str:
    """The disk cache's folder. It is relative only if the working directory or home is missing."""
    if chosen := os.environ.get("PYSTREAM_CACHE_DIR"):
        try:
            return os.path.abspath(os.path.expanduser(chosen))
        except FileNotFoundError:
            return chosen
    caches = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(caches):
        caches = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    return os.path.join(caches, "pystream")
