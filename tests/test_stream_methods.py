"""Stream's methods that are written in Python, and imported on first use."""

import inspect

from processes import run_python

import pystream as ps
from pystream._arrays.methods import StreamMethods


def test_stream_has_every_method():
    for name, member in vars(StreamMethods).items():
        if inspect.isfunction(member):
            assert getattr(ps.Stream, name) is member


def test_importing_the_package_leaves_them_out():
    run_python(
        """
        assert not [name for name in sys.modules if name.startswith("pystream._arrays.")]
        """
    )


def test_a_failed_first_use_raises_and_can_be_tried_again():
    run_python(
        """
        s = ps.zeros(2)
        sys.modules["pystream._arrays.methods"] = None
        try:
            s == s
        except ImportError:
            del sys.modules["pystream._arrays.methods"]
        else:
            raise AssertionError("the error was dropped")
        assert s.__eq__(None) is NotImplemented
        """
    )
