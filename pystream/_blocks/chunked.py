"""ps.chunked, and the plain calls that run in blocks by themselves."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from pystream import _core
from pystream._blocks.call import Call, match_call, read_description, stand_in
from pystream._blocks.progress import Bar
from pystream._blocks.rows import Budget, Cuts
from pystream._blocks.workers import Progress, run_blocks
from pystream._compile import require_kernel
from pystream._core import ArgumentError, Device, Kernel, OutOfMemoryError


def _read_devices(devices: Any) -> tuple[Device, ...]:
    if devices is None:
        return ()
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        devices = [devices]
    found = tuple(
        dict.fromkeys(each if isinstance(each, Device) else _core.device(each) for each in devices)
    )
    if not found:
        raise ArgumentError("expected devices= to name at least one device, got none")
    # The CPUs of two back ends are the same cores, and their GPUs the same cards.
    backends = {each.kind: each.backend for each in reversed(found)}
    return tuple(each for each in found if each.backend == backends[each.kind])


def _read_chunk_bytes(value: Any) -> int | None:
    if value is None:
        return None
    with contextlib.suppress(TypeError):
        if operator.index(value) > 0 and not isinstance(value, bool):
            return operator.index(value)
    raise ArgumentError(f"expected chunk_bytes= to be an int from 1 up, got {value!r}")


def _stencil_domain(kernel: Kernel, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """A halo is measured from the domain. If nothing else gives it, the largest gather does."""
    if any(role in ("input", "scatter") for _, _, role in kernel._parameters):
        return None

    def light(value: Any) -> Any:
        return stand_in(value) if isinstance(value, np.ndarray) and value.ndim else value

    named = {name: light(value) for name, value in keywords.items()}
    call = match_call(kernel, [*map(light, args)], named)
    gathers = [each for each in call.having("gather") if isinstance(each.data, np.ndarray)]
    if not gathers or any(each.given is not None for each in call.having("output", "accumulator")):
        return None
    return max(gathers, key=lambda each: each.data.size).shape


def _cut(
    call: Call,
    devices: Sequence[Device] = (),
    depth: Any = None,
    chunk_bytes: int | None = None,
    may_borrow: bool = False,
) -> Cuts | None:
    """None for a domain with no axis or no position, which only a whole call can run."""
    if not call.positions or not all(call.positions) or call.device is None:
        return None
    return Cuts(Budget(call, devices or [call.device], depth, may_borrow), chunk_bytes)


def chunked(
    kernel: Kernel,
    /,
    *args: Any,
    depth: SupportsIndex | Sequence[SupportsIndex] | Mapping[Any, SupportsIndex] | None = None,
    chunk_bytes: SupportsIndex | None = None,
    devices: Iterable[Device | SupportsIndex | str] | None = None,
    progress: bool | Progress | None = None,
    **keywords: Any,
) -> Any:
    """Calls a kernel on host arrays or np.memmaps, in pieces along the first axis.

    Arguments, call options and results are those of a plain call. The kernel sees the positions,
    extents and subscripts of the whole arrays.

    Args:
        depth: How many rows from its own position an instance reads of a gather that is as large
            as the data; or a dict of that by parameter or axis. A read beyond it is a BoundsError.
        chunk_bytes: The most device memory for one piece. Pieces keep within memory_limit anyway.
        devices: These share the pieces, each taking the next when it is ready.
        progress: By default, a long run on a terminal or in a notebook shows a tqdm bar. True
            always shows one and False never. A function is given the rows done and their total.
    """
    kernel = require_kernel(kernel, args, keywords)
    chosen, block_bytes = _read_devices(devices), _read_chunk_bytes(chunk_bytes)
    if depth is not None and keywords.get("domain") is None:
        keywords["domain"] = _stencil_domain(kernel, args, keywords)
    bar = Bar(kernel.name, always=progress is not None)
    report = progress if callable(progress) else bar if progress is None or progress else None

    def run(description: dict[str, Any]) -> Any:
        cuts = _cut(read_description(description), chosen, depth, block_bytes)
        return run_blocks(cuts, report) if cuts else NotImplemented

    with contextlib.closing(bar):
        return _core._run_call(kernel, (*args, *keywords.values()), tuple(keywords), chosen, run)


def run_plain_call(description: dict[str, Any]) -> Any:
    """For a call that does not fit, or one whose transfers and launches could overlap.

    NotImplemented hands it back to the extension, to be run whole.
    """
    call = read_description(description)
    fits = call.fits and not call.having("vout")
    try:
        cuts = _cut(call, may_borrow=True)
    except OutOfMemoryError:  # The estimate is cautious, so the whole call may yet fit.
        return NotImplemented
    if not cuts or (fits and (cuts.count == 1 or any(each.is_aliased for each in call.arguments))):
        return NotImplemented
    with contextlib.closing(Bar(call.kernel.name)) as bar:
        return run_blocks(cuts, None if fits else bar)
