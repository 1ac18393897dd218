"""ps.chunked: its options, and a thread for each device. The work is in csrc/python/pieces."""

from __future__ import annotations

import contextvars
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex

from pystream import _core
from pystream._blocks import blocks
from pystream._blocks.progress import Bar
from pystream._compile import require_kernel
from pystream._core import ArgumentError, Device, Kernel

_LARGEST = 2**60


def _count(name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = least - 1
    if number < least or isinstance(value, bool):
        raise ArgumentError(f"expected {name}= to be an int from {least} up, got {value!r}")
    return min(number, _LARGEST)


def _read_depth(kernel: Kernel, depth: Any) -> int | dict[str, int] | None:
    if depth is None:
        return None
    if isinstance(depth, (tuple, list)) and depth:  # One for each axis, of which one is cut.
        return [_count("depth", each, 0) for each in depth][0]
    if not isinstance(depth, Mapping):
        return _count("depth", depth, 0)
    if depth and all(isinstance(axis, int) and axis >= 0 for axis in depth):  # As Dask takes it.
        return {axis: _count("depth", each, 0) for axis, each in depth.items()}.get(0, 0)
    names = [p.name for p in blocks.parameters(kernel) if p.role in ("gather", "scatter")]
    for name in depth:
        if name not in names:
            raise ArgumentError(
                f"kernel '{kernel.name}': expected the keys of depth= to be among its gathers and "
                f"scatters, {names}, got {name!r}"
            )
    return {name: _count("depth", each, 0) for name, each in depth.items()}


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
    return found


def _work_in_threads(job: object, lanes: int) -> None:
    """The caller only waits, so that Ctrl-C reaches it whatever the devices are doing."""
    failures: list[BaseException] = []

    def work(lane: int) -> None:
        begun.append(lane)
        try:
            _core._work_on_pieces(job, lane)
        except BaseException as error:  # The caller raises it.
            failures.append(error)
        finally:
            ended[lane].set()

    ended = [threading.Event() for _ in range(lanes)]
    begun: list[int] = []  # Ctrl-C may come during start(), so each thread says so itself.
    try:
        for lane in range(lanes):
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=(work, lane), daemon=True).start()
        for event in ended:
            event.wait()
    except BaseException:
        _core._stop_pieces(job)
        for lane in begun:  # Any that begins later does nothing.
            ended[lane].wait()
        raise
    if failures:
        raise failures.pop(0)


def chunked(
    kernel: Kernel,
    /,
    *args: Any,
    depth: SupportsIndex | Sequence[SupportsIndex] | Mapping[Any, SupportsIndex] | None = None,
    chunk_bytes: SupportsIndex | None = None,
    devices: Iterable[Device | SupportsIndex | str] | None = None,
    progress: bool | Callable[[int, int], object] | None = None,
    **keywords: Any,
) -> Any:
    """Calls a kernel on host arrays or np.memmaps, in pieces along the first axis.

    Arguments, call options and results are those of a plain call. The kernel sees the positions,
    extents and subscripts of the whole arrays.

    depth: How many rows from its own position an instance reads of a gather that is as large as
        the data; or a dict of that by parameter or axis. A read beyond it is a BoundsError.
    chunk_bytes: The most device memory for one piece. Pieces keep within memory_limit anyway.
    devices: These share the pieces, each taking the next when it is ready.
    progress: By default, a long run on a terminal or in a notebook shows a tqdm bar. True always
        shows one and False never. A function is called with the rows done and their total.
    """
    require_kernel(kernel)
    bar = Bar(kernel.name, always=progress is not None)
    job, lanes = _core._plan_pieces(
        kernel,
        args,
        keywords,
        _read_devices(devices),
        _read_depth(kernel, depth),
        0 if chunk_bytes is None else _count("chunk_bytes", chunk_bytes, 1),
        progress if callable(progress) else bar if progress is None or progress else None,
    )
    try:
        if lanes == 1:
            _core._work_on_pieces(job, 0)
        else:
            _work_in_threads(job, lanes)
        return _core._finish_pieces(job)
    finally:
        del job  # A traceback would keep its streams alive.
        bar.close()
