"""Runs a kernel's adjoint with no tape, and compares it with central differences."""

import numpy as np

from pystream import _core

RESULTS = ("output", "scatter", "accumulator")


def roles_of(kernel):
    return [role for _, _, role in kernel._parameters]


def floats_in(array):
    """Views of all its real floats."""
    if array.dtype.names:
        return [part for name in array.dtype.names for part in floats_in(array[name])]
    if array.dtype.kind == "c":
        return [array.real, array.imag]
    return [array] if array.dtype.kind == "f" else []


def noise_like(array, rng):
    noise = np.zeros_like(array)
    for part in floats_in(noise):
        part[...] = rng.uniform(-1, 1, part.shape)
    return noise


def inner(a, b):
    """Of two arrays of one type. The first may have more leading axes."""
    return sum(np.sum(x.astype("f8") * y) for x, y in zip(floats_in(a), floats_in(b), strict=True))


def results_of(kernel, args, shape):
    args = [each.copy() for each in args]
    _core._map_of_fold(kernel)(*args, domain=shape)
    return args


def pull_back(kernel, args, shape, seeds, wanted):
    """Gradients by index. Those of constants and `<>` arguments are still one for each instance."""
    roles = roles_of(kernel)
    gradients = {i: seeds[i].copy() for i in seeds if roles[i] == "scatter"}
    claims = {}

    def argument(kind, index, dtype):
        if kind == "shape":
            return np.zeros(shape, "u1")
        given = args[index]
        if kind == "claims":
            rank = kernel._parameters[index][1].count("[")
            return claims.setdefault(index, np.zeros((*given.shape[:rank], dtype), "u8"))
        if kind == "result":
            return results_of(kernel, args, shape)[index]
        if kind == "gradient":
            leading = shape if roles[index] == "constant" else ()
            gradient = gradients.get(index, np.zeros(leading + given.shape, dtype))
            gradients[index] = gradient.astype(dtype)
            return gradients[index]
        return seeds[index].astype(dtype) if kind == "seed" else given.copy()

    for step, uses in _core._adjoint(kernel, wanted, seeds, len(shape)):
        step(*(argument(*use) for use in uses), domain=shape)
    return gradients


def slope_by_differences(kernel, args, shape, seeds, index, direction, step):
    ends = []
    for sign in (1, -1):
        moved = [each.copy() for each in args]
        for part, change in zip(floats_in(moved[index]), floats_in(direction), strict=True):
            part += sign * step * change
        results = results_of(kernel, moved, shape)
        ends.append(sum(inner(results[i], seed) for i, seed in seeds.items()))
    return (ends[0] - ends[1]) / (2 * step)


def check(kernel, *args, shape=None, wanted=None, step=1e-6, tolerance=1e-6):
    """Takes every argument, outputs too, with `<>` ones in the domain's shape."""
    rng = np.random.default_rng(1)
    args = [np.asarray(each) for each in args]
    roles = roles_of(kernel)
    if shape is None:
        streams = (i for i, role in enumerate(roles) if role in ("input", "output"))
        shape = args[next(streams)].shape[:1]
    with_floats = [i for i, each in enumerate(args) if floats_in(each)]
    seeds = {i: noise_like(args[i], rng) for i in with_floats if roles[i] in RESULTS}
    if wanted is None:
        wanted = [i for i in with_floats if roles[i] != "accumulator"]
    gradients = pull_back(kernel, args, shape, seeds, wanted)
    for index in wanted:
        direction = noise_like(args[index], rng)
        found = inner(gradients[index], direction) if index in gradients else 0
        expected = slope_by_differences(kernel, args, shape, seeds, index, direction, step)
        assert abs(found - expected) <= tolerance * (1 + abs(expected)), (
            f"{kernel._parameters[index][0]}: {found} where differences give {expected}"
        )
    return gradients


def slopes(kernel, *inputs):
    """Of a kernel of `<>` inputs and then one output of the first's type, with a seed of ones."""
    args = [np.asarray(each) for each in inputs]
    last = len(args)
    args.append(np.zeros_like(args[0]))
    found = pull_back(kernel, args, args[0].shape[:1], {last: np.ones_like(args[0])}, range(last))
    return [found.get(i, np.zeros_like(args[i])) for i in range(last)]


def ir_of(kernel, wanted, seeded):
    """The last step's IR, before its subscripts are expanded."""
    return _core._adjoint(kernel, wanted, seeded, 1)[-1][0]._ir("fit")


def needs_of(kernel, wanted, seeded):
    names = [name for name, _, _ in kernel._parameters]
    steps = _core._adjoint(kernel, wanted, seeded, 1)
    return [f"{kind} {names[index]}" for _, uses in steps for kind, index, _ in uses if index >= 0]
