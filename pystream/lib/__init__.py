"""The shipped kernels, behind functions that follow NumPy and SciPy.

Streams in give streams out, and arrays give arrays. A reduction with no `axis` gives a scalar.
"""

from pystream.lib._grid import CellList, cell_list
from pystream.lib._histogram import histogram
from pystream.lib._images import bilinear, convolve2d, map_coordinates, trilinear
from pystream.lib._indexing import compress, put, take, transpose
from pystream.lib._products import matmul
from pystream.lib._random import random, standard_normal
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
from pystream.lib._sorting import argsort, sort
from pystream.lib._sparse import CsrMatrix, spmv

__all__ = [
    "CellList",
    "CsrMatrix",
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "bilinear",
    "cell_list",
    "compress",
    "convolve2d",
    "cumprod",
    "cumsum",
    "histogram",
    "map_coordinates",
    "matmul",
    "max",
    "mean",
    "min",
    "prod",
    "put",
    "random",
    "sort",
    "spmv",
    "standard_normal",
    "sum",
    "take",
    "transpose",
    "trilinear",
]
