"""Folds whose `initial=` depends on an argument."""

from __future__ import annotations

from typing import Any

import numpy as np

from pystream import _core
from pystream._core import GradientError, Kernel
from pystream._gradients import conversions, nests
from pystream._gradients.calls import facts_of
from pystream._gradients.numbers import value_of

# A kernel's min and max pass over NaN.
_IDENTITIES_AND_UFUNCS: dict[str, tuple[float, Any]] = {
    "add": (0, np.add),
    "mul": (1, np.multiply),
    "min": (np.inf, np.fmin),
    "max": (-np.inf, np.fmax),
}


def fold_from(kernel: Kernel, scans: bool, args: list[Any], keywords: dict[str, Any]) -> Any:
    """The fold starts from the identity, and its result is then combined with the real start."""
    indices, given = facts_of(kernel).results, keywords["initial"]
    is_several = len(indices) > 1 and isinstance(given, (tuple, list))
    initials, later = [*given] if is_several else [given], []
    for place, (index, initial) in enumerate(zip(indices, initials, strict=False)):
        if conversions.has_dependents(initial):
            identity, ufunc = _IDENTITIES_AND_UFUNCS[_operator(kernel, index)]
            dtype = facts_of(kernel).dtypes[index]
            start = _core.stream(initial, dtype)  # A copy, since the fold may overwrite it.
            initials[place] = np.full(start.shape, identity, dtype)[()]
            later.append((place, ufunc, start))
    plain = nests.map_leaves(_on_host, tuple(initials) if is_several else initials[0])
    results = (kernel.scan if scans else kernel)(*args, **{**keywords, "initial": plain})

    combined = [*results] if type(results) is tuple else [results]
    for place, ufunc, start in later:
        result = combined[place]
        if type(result) is _core.Stream:
            ufunc(result, start.to_device(result.device), out=result)
        elif any(result is each for each in (*args, *keywords.values())):
            raise GradientError(
                f"kernel '{kernel.name}': initial= depends on an argument of the gradient, so a "
                "result on the host would cut that; pass a stream as the target, or none"
            )
        else:
            combined[place] = ufunc(result, start)
    return tuple(combined) if type(results) is tuple else combined[0]


def _operator(kernel: Kernel, index: int) -> str:
    folds = facts_of(kernel).operators
    operators: set[str] = {*folds[index]} if folds else set()
    is_plain = len(operators) == 1 and not facts_of(kernel).dtypes[index].names
    if not (is_plain and operators <= _IDENTITIES_AND_UFUNCS.keys()):
        raise GradientError(
            f"kernel '{kernel.name}': initial= may depend on an argument of the gradient only for "
            "a sum, a product, a minimum or a maximum of numbers; combine it with the result"
        )
    return operators.pop()


def _on_host(leaf: Any) -> Any:
    return leaf.numpy()[()] if type(leaf) is _core.Stream else value_of(leaf)
