"""The progress bar of a call that runs in pieces."""

from __future__ import annotations

import importlib
import sys
import threading
import time
import warnings
from typing import Any

_PATIENCE_SECONDS = 0.5


def _is_watched() -> bool:
    """Whether this is a terminal or a notebook."""
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is none, or it is closed.
        return False


def _open_bar(name: str, done: int, total: int) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Without ipywidgets, a notebook gets a bar of text.
            tqdm = importlib.import_module("tqdm.auto").tqdm
    except ImportError:
        return None
    return tqdm(desc=name, initial=done, total=total, unit="row", unit_scale=total > 9999)


class Bar:
    """Shows tqdm's bar, if that is installed, once a run that someone watches has proved long.

    Any thread may call it, with the rows done and their total.
    """

    def __init__(self, name: str, always: bool = False) -> None:
        self._name = name
        self._always = always
        self._due: float | None = time.monotonic() + (0 if always else _PATIENCE_SECONDS)
        self._bar: Any = None
        self._shown = 0
        self._lock = threading.Lock()

    def __call__(self, done: int, total: int) -> None:
        with self._lock:
            if self._due is not None and time.monotonic() >= self._due:
                self._due = None
                if self._always or (done < total and _is_watched()):
                    self._shown = 0 if self._always else done
                    self._bar = _open_bar(self._name, self._shown, total)
            if self._bar is not None and done > self._shown:
                self._bar.update(done - self._shown)
                self._shown = done

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar = self._due = None
