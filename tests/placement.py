"""The `place` fixture: each way in which a call's data can reach the device."""

import numpy as np
import pytest
from call_checks import same

import pystream as ps
from pystream._core import _allow_borrowing


class Placement:
    def __init__(self, kind):
        self.makes_streams = kind == "streams"
        self.result_type = ps.Stream if self.makes_streams else np.ndarray

    def __call__(self, data, dtype=None):
        """A stream or an array with its own copy of the data."""
        array = np.array(data, dtype)
        return ps.stream(array) if self.makes_streams else array

    def check(self, result, expected, dtype=None):
        """The result is of this placement's type, and has exactly these values, shape and dtype."""
        assert type(result) is self.result_type
        same(result, expected, dtype)


def _placed(kind):
    # Copied arrays take the path of a discrete GPU, whatever the device.
    previous = _allow_borrowing(kind != "copied arrays")
    yield Placement(kind)
    _allow_borrowing(previous)


@pytest.fixture(params=["streams", "arrays", "copied arrays"])
def place(request):
    yield from _placed(request.param)


@pytest.fixture(params=["arrays", "copied arrays"])
def host(request):
    """For tests of host data alone."""
    yield from _placed(request.param)
