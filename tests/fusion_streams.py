"""A plugin that gives the tests of fusion their two inputs, as new streams."""

import pytest
from fusion_checks import X, Y

import pystream as ps


@pytest.fixture
def x():
    return ps.stream(X)


@pytest.fixture
def y():
    return ps.stream(Y)
