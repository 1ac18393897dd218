"""Data and assertions for the tests of kernel calls."""

import re

import numpy as np
import pytest


def same(result, expected, dtype=None):
    np.testing.assert_array_equal(np.asarray(result), np.asarray(expected, dtype), strict=True)


def refused(error, *parts):
    """Expects the error, with each of the parts in its message, in order."""
    return pytest.raises(error, match=".*".join(map(re.escape, parts)))


def ramp(*shape, dtype="float32"):
    """1, 2, 3, ... in the given shape."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)
