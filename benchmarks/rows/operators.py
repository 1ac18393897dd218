"""What an operator on a stream costs beyond the kernel call that it makes."""

import pystream as ps
from benchmarks import Target, check, row, uniform

_FEW_MICROSECONDS = Target(1, "pystream kernel", allowance=4e-6)


@row("operator", "An operator", group="wider", gpu=_FEW_MICROSECONDS, cpu=_FEW_MICROSECONDS)
def operator(trial):
    x = uniform(1024)
    trial.describe("1,024 float32")
    stream = ps.stream(x)

    @trial.contestant("pystream kernel")
    def with_kernel():
        times = ps.compile("kernel void k(float a<>, float b, out float r<>) { r = a * b; }").k
        check(times(stream, 2.0).numpy(), x * 2)
        return lambda: times(stream, 2.0)

    @trial.contestant("pystream")
    def with_operator():
        check((stream * 2.0).numpy(), x * 2)
        return lambda: stream * 2.0
