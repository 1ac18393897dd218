"""What a row is handed: the sizes to use, and a place to enter its contestants."""

import sys

import pystream as ps
from benchmarks.timing import Entry

_QUICK_DIVISOR = 256
_LONGEST_ERROR = 1200


def _wait_for(name):
    if name.startswith("pystream"):
        return ps.sync
    if name.startswith(("CuPy", "CUDA")):
        return sys.modules["cupy"].cuda.runtime.deviceSynchronize
    if name.startswith(("PyTorch", "torch")):
        return sys.modules["torch"].cuda.synchronize
    return lambda: None


class LeftOut(Exception):
    """The contestant has no version of this work."""


class Trial:
    """One run of one row."""

    def __init__(self, kind, quick=False):
        self.kind, self.quick = kind, quick
        self.description, self.bytes_moved, self.operations = "", 0, 0
        self.entries, self.left_out, self.failures = {}, {}, {}
        self.goals, self.notes = [], []
        self.first_calls, self.versions = {}, {}  # From contestants in other processes.

    def size(self, **sizes):
        """The number of elements given for this kind of device, or far fewer in a quick run."""
        return max(1, sizes[self.kind] // (_QUICK_DIVISOR if self.quick else 1))

    def describe(self, text, bytes_moved=0, operations=0):
        """bytes_moved is the least traffic in the device's memory that one launch needs."""
        self.description, self.bytes_moved, self.operations = text, bytes_moved, operations

    def contestant(self, name, *, wait=None, self_timed=False):
        """Decorates a function that prepares, checks its answer, and returns what to time.

        That is called many times and waited for once. The name says how to wait, if it starts with
        pystream, CuPy, CUDA, PyTorch or torch. A self-timed one returns the seconds that count.
        """

        def enter(prepare):
            self.enter(
                name, lambda: Entry(prepare(), wait or _wait_for(name), self_timed=self_timed)
            )

        return enter

    def enter(self, name, make_entry):
        try:
            self.entries[name] = make_entry()
        except LeftOut:
            pass
        except ImportError as error:
            self.left_out[name] = str(error)
        except Exception as error:
            self.fail(name, error)

    def fail(self, name, error):
        """The text is cut short, since a driver's build log can run to pages."""
        self.failures[name] = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]

    def goal(self, text, met, reached=""):
        """A target that is not a speed, such as one for memory, and the figure reached."""
        self.goals.append({"goal": text, "met": bool(met), "reached": reached})

    def note(self, text):
        """A line to print under the table."""
        self.notes.append(text)
