"""A thread that puts new programs into the disk cache, so that no call waits for that.

Most drivers have a program's binary ready once it is built. A late binary is complete only after
the first launch, and the driver compiles every kernel once more before it hands that over,
meanwhile holding up other builds and launches. So those programs wait for a lull, or for exit.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
import queue
import time
from typing import TYPE_CHECKING

from pystream import _core

if TYPE_CHECKING:
    from pystream._runtime.cache import Entry

_MOST_HELD = 32  # Each keeps the driver's memory for it. A later process saves the others.
_MOST_COMPILED_AT_EXIT = 2  # Enough for a first call, which may need a copy or a count as well.
_LULL_SECONDS = 2
_NAP_SECONDS = 0.1
_MOST_TRIES = 30  # A first launch may be queued behind long work. Some programs never have one.
_EXIT_SECONDS = 20


class _Held:
    """A program whose binary is late."""

    def __init__(self, entry: Entry, program: object) -> None:
        self.entry, self.program = entry, program
        self.tries, self.due = 0, 0.0

    def is_needed(self) -> bool:
        return self.entry.prepare() and self.entry.load() is None

    def save(self) -> bool:
        """Whether the driver gave a binary."""
        if binary := _core._fetch_binary(self.program):
            self.entry.store(binary)
        self.tries, self.due = self.tries + 1, time.monotonic() + _LULL_SECONDS
        return bool(binary)


class _Saver:
    def __init__(self) -> None:
        # A signal handler may build too, and this queue is reentrant. None stands for exit.
        self.inbox: queue.SimpleQueue[tuple[Entry, object] | None] = queue.SimpleQueue()
        self._held: list[_Held] = []  # The oldest first. Only the thread touches it.
        self._process = os.getpid()
        self._is_running = _thread.allocate_lock()
        self._is_running.acquire()
        self.is_open = True

    def start(self) -> None:
        """The threading module does not list it, so code that joins every thread can end."""
        try:
            _thread.start_new_thread(self._run, ())
            atexit.register(self._finish)
        except RuntimeError:  # Python starts no thread once it is exiting.
            self.is_open = False

    def _finish(self) -> None:
        if os.getpid() == self._process:  # A forked child has no such thread.
            self.is_open = False
            self.inbox.put(None)
            with contextlib.suppress(KeyboardInterrupt):
                self._is_running.acquire(timeout=_EXIT_SECONDS)

    def _run(self) -> None:
        try:
            self._serve()
            self._save_first_few()
        finally:
            self._is_running.release()

    def _serve(self) -> None:
        while True:
            try:
                job = self.inbox.get(timeout=_NAP_SECONDS if self._held else None)
            except queue.Empty:
                self._save_one_in_a_lull()
                continue
            if job is None:
                break
            self._take(*job)
            del job  # It must not keep a program alive while the thread waits.

    def _take(self, entry: Entry, program: object) -> None:
        if isinstance(program, bytes):
            entry.store(program)
        elif len(self._held) < _MOST_HELD:
            self._held.append(_Held(entry, program))

    def _save_one_in_a_lull(self) -> None:
        held = next((held for held in self._held if held.due <= time.monotonic()), None)
        if _core._quiet_seconds() < _LULL_SECONDS or held is None:
            return
        if not held.is_needed() or held.save() or held.tries == _MOST_TRIES:
            self._held.remove(held)

    def _save_first_few(self) -> None:
        """Nothing is compiled beside work that exit gives up on."""
        left = _MOST_COMPILED_AT_EXIT if self._held and _core._finish_work() else 0
        for held in self._held:
            if left and held.is_needed() and held.save():
                left -= 1


_savers: dict[int, _Saver] = {}  # By process, since a forked child needs its own.


def add(entry: Entry, program: object) -> None:
    """Takes a binary, or a program to ask for one."""
    new = _Saver()
    if (saver := _savers.setdefault(os.getpid(), new)) is new:
        saver.start()
    if saver.is_open:
        saver.inbox.put((entry, program))
    elif isinstance(program, bytes):
        entry.store(program)
