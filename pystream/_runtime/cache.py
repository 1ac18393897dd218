"""A folder of program binaries that outlasts the process.

An entry is one file, put in place by a rename, which holds its whole key and a checksum. So any
number of processes can share the folder with no lock, and no failure here is an error.

It uses os and zlib because importing pathlib or hashlib takes as long as a cached first call.
"""

import atexit
import contextlib
import io
import os
import re
import stat
import sys
import time
import zlib

from pystream import _core
from pystream._runtime import settings

_DEFAULT_BYTES = 256 << 20
_FORMAT = b"pystream cache 2"
_CHECKSUM_BYTES = 4
_ABANDONED_SECONDS = 600  # No writer takes so long over a draft.
_TRIMS_PER_FILLING = 16

# What this process has written to each folder since it last trimmed that, and the folder's limit.
_untrimmed: dict[str, tuple[int, int]] = {}


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")


def _open(path: str, mode: str) -> io.FileIO:
    """Opening a pipe would wait. The built-in open is left to users, whose tests may replace it."""
    at_once = getattr(os, "O_NONBLOCK", 0)
    return io.FileIO(path, mode, opener=lambda _, flags: os.open(path, flags | at_once, 0o600))


def _make_folder(path: str) -> None:
    """Unlike with os.makedirs, missing parents are private too."""
    if not os.path.isdir(path) and path != os.path.dirname(path):
        _make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)


def _is_private(path: str, about: os.stat_result) -> bool:
    """Binaries are code, so none is trusted that another user could have written."""
    if sys.platform == "win32":  # It has no modes, but keeps other users out of a profile.
        profile, real = (
            os.path.normcase(os.path.realpath(p)) for p in (os.path.expanduser("~"), path)
        )
        return real.startswith(os.path.join(profile, ""))
    return about.st_uid == os.geteuid() and not about.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


class Entry:
    """The place of one key. Its file has the key, the checksum of the data, and the data."""

    def __init__(self, key: bytes, folder: str, most_bytes: int) -> None:
        self._head = _FORMAT + len(key).to_bytes(8, "little") + key
        self._folder, self._most_bytes = folder, most_bytes
        self._path = os.path.join(folder, f"{zlib.crc32(key):08x}{zlib.adler32(key):08x}.program")

    def load(self) -> bytes | None:
        """The data, if there is a sound entry with this very key."""
        content = self._read_own_file()
        start = len(self._head) + _CHECKSUM_BYTES
        data = content[start:]
        if content[:start] != self._head + _checksum(data):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path)  # Its time is that of its latest use.
        return data

    def _has_private_folder(self) -> bool:
        return _is_private(self._folder, os.stat(self._folder))

    def _read_own_file(self) -> bytes:
        with contextlib.suppress(OSError), _open(self._path, "r") as file:
            about = os.fstat(file.fileno())
            is_own = stat.S_ISREG(about.st_mode) and _is_private(self._path, about)
            if is_own and self._has_private_folder() and about.st_size <= self._most_bytes:
                return file.readall()
        return b""

    def store(self, data: bytes) -> None:
        """Trimming lists the whole folder, so it waits for exit unless much has been written."""
        content = self._head + _checksum(data) + data
        with contextlib.suppress(OSError):
            _make_folder(self._folder)
            if self._has_private_folder() and len(content) <= self._most_bytes:
                self._write(content)
        written = _untrimmed.pop(self._folder, (0, 0))[0] + len(content)
        if written * _TRIMS_PER_FILLING < self._most_bytes:
            _untrimmed[self._folder] = written, self._most_bytes
        else:
            _trim(self._folder, self._most_bytes)

    def _write(self, content: bytes) -> None:
        """There is no fsync: what a crash of the machine leaves behind fails its checksum."""
        draft = f"{self._path}.draft-{os.urandom(8).hex()}"
        try:
            with io.BufferedWriter(_open(draft, "x")) as file:
                file.write(content)
            os.replace(draft, self._path)
        except OSError:
            os.unlink(draft)


def _list_entries(folder: str) -> list[tuple[int, int, str]]:
    """The time, size and path of each. Abandoned drafts go, and other files stay."""
    entries = []
    for name in os.listdir(folder):
        if found := re.fullmatch(r"[0-9a-f]{16}\.program(\.draft-.*)?", name):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):  # Another process may have removed it.
                about = os.lstat(path)
                if stat.S_ISREG(about.st_mode) and not found[1]:
                    entries.append((about.st_mtime_ns, about.st_size, path))
                elif found[1] and time.time() - about.st_mtime > _ABANDONED_SECONDS:
                    os.unlink(path)
    return entries


def _trim(folder: str, most_bytes: int) -> None:
    """Removes the entries that were used longest ago, to keep within the size."""
    with contextlib.suppress(OSError):
        for _, size, path in sorted(_list_entries(folder), reverse=True):
            most_bytes -= size
            if most_bytes < 0:
                with contextlib.suppress(OSError):
                    os.unlink(path)


def find(key: bytes) -> Entry | None:
    """The key's place, as the environment has it now. None if the cache is off."""
    most_bytes = settings.size("PYSTREAM_CACHE_SIZE")
    if most_bytes == 0 or not os.path.isabs(folder := settings.cache_folder()):
        return None
    return Entry(key, folder, most_bytes or _DEFAULT_BYTES)


def load(key: bytes) -> bytes | None:
    """For the runtime: a program's binary, b"" if the cache lacks it, or None if that is off."""
    entry = find(key)
    return (entry.load() or b"") if entry else None


def save(key: bytes, binary: bytes) -> None:
    """For the runtime: stores a program's binary."""
    if entry := find(key):
        entry.store(binary)


@atexit.register
def _finish() -> None:
    _core._save_abandoned_builds()
    while _untrimmed:
        folder, (_, most_bytes) = _untrimmed.popitem()
        _trim(folder, most_bytes)
