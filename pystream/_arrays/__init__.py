"""The Python half of Stream. Each method is imported on first use, to keep start-up quick."""

import functools
import importlib
from typing import Any, NoReturn

from pystream._core import Stream

# These methods are the functions of pystream.lib that have the same names.
_FROM_LIBRARY = "sum prod min max mean any all argmin argmax argsort cumsum cumprod take put"
# Every member of methods.StreamMethods.
_FROM_METHODS = """
    __neg__ __pos__ __abs__ __invert__ __lt__ __le__ __gt__ __ge__ __eq__ __ne__ __contains__
    __add__ __sub__ __mul__ __truediv__ __floordiv__ __mod__ __pow__ __matmul__ __divmod__
    __radd__ __rsub__ __rmul__ __rtruediv__ __rfloordiv__ __rmod__ __rpow__ __rmatmul__ __rdivmod__
    __iadd__ __isub__ __imul__ __itruediv__ __ifloordiv__ __imod__ __ipow__ __imatmul__
    __lshift__ __rshift__ __and__ __or__ __xor__
    __rlshift__ __rrshift__ __rand__ __ror__ __rxor__
    __ilshift__ __irshift__ __iand__ __ior__ __ixor__
    __round__ __floor__ __ceil__
    __str__ __format__ __iter__ __reversed__ _pick _place __array_namespace__
    __array_ufunc__ _array_function __dlpack__ __dlpack_device__ _repr_html_ _repr_pretty_
    astype clip compress conj conjugate dot flatten itemsize mT nonzero opencl_handles ravel repeat
    reshape round searchsorted sort squeeze std swapaxes to to_device tolist var view
"""


class _Placeholder:
    """When it is first looked up, it puts the method in its own place."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, stream: Stream | None, owner: type | None = None) -> Any:
        try:
            method = getattr(self._import_home(), self._name)
        except BaseException as error:
            # Python drops an error in looking up a comparison, so `s == t` would be False after
            # an interrupt. It does not drop one from the call.
            return functools.partial(_raise, error)
        setattr(Stream, self._name, method)
        return method.__get__(stream, Stream)

    def _import_home(self) -> Any:
        if self._name in _FROM_LIBRARY.split():
            return importlib.import_module("pystream.lib")
        return importlib.import_module("pystream._arrays.methods").StreamMethods


def _raise(error: BaseException, /, *args: object, **options: object) -> NoReturn:
    raise error


def add_methods() -> None:
    for name in (*_FROM_LIBRARY.split(), *_FROM_METHODS.split()):
        setattr(Stream, name, _Placeholder(name))
