# The part of pystream._core that runs calls in blocks.

from collections.abc import Callable
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from pystream._blocks.plan import Block
from pystream._core import Device, Kernel

# The fields of a Call, with those of each Argument under "arguments".
_Description: TypeAlias = dict[str, Any]

# In these two, the last of `values` are keywords, which `names` names.
def _describe_call(
    kernel: Kernel, values: tuple[Any, ...], names: tuple[str, ...], /
) -> _Description: ...

# `run` returns the call's results, or NotImplemented to have it run whole.
def _run_call(
    kernel: Kernel,
    values: tuple[Any, ...],
    names: tuple[str, ...],
    devices: tuple[Device, ...],
    run: Callable[[_Description], Any],
    /,
) -> Any: ...

# Lists of arguments go by parameter.
@final
class _BlockQueue:
    # `is_vetted` skips the check that the values of an array fit its parameter's type.
    def __new__(cls, kernel: Kernel, device: Device, is_vetted: bool, /) -> _BlockQueue: ...
    # Frees all that the queue has on the device.
    def close(self) -> None: ...
    # Uploads the arguments that all blocks share. A block passes None for each of those.
    def open(self, residents: list[Any], /) -> None: ...
    # Takes one of two slots, and returns its number. Every output and accumulator must be passed.
    # With `is_partial` accumulators are unrounded. With `merges`, the arguments end with partial
    # results for each accumulator, which are folded in place of the kernel's inputs.
    def upload(
        self, block: Block, arguments: list[Any], initial: Any, is_partial: bool, merges: bool, /
    ) -> int: ...
    # A failure frees the slot.
    def launch(self, slot: int, /) -> None: ...
    # Waits, downloads the outputs, frees the slot, and returns what each vout pushed. It downloads
    # before it raises a BoundsError.
    def collect(self, slot: int, /) -> list[NDArray[Any]]: ...
    def collect_residents(self) -> None: ...
    # Waits until the device no longer uses host arrays in place. False if patience ran out first.
    def release_arrays(self, patience_ns: int, /) -> bool: ...
    # From any thread: the other waits, present and future, raise an error.
    def cancel(self) -> None: ...
