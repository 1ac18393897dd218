"""The shipped kernels, behind functions that follow NumPy.

Streams in give streams out, and arrays give arrays. A reduction with no `axis` gives a NumPy scalar.
"""

from pystream.lib._reductions import (
    all,
    any,
    argmax,
    argmin,
    cumprod,
    cumsum,
    max,
    mean,
    min,
    prod,
    sum,
)

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "cumprod",
    "cumsum",
    "max",
    "mean",
    "min",
    "prod",
    "sum",
]
