"""pystream beside its peers. Run `python -m benchmarks --help` from the top of the checkout.

Each file in benchmarks/rows/ adds rows to the table:

    from benchmarks import Target, check, row, uniform

    @row("scale", "Scaling an array", gpu=Target(1.0, "CuPy"), cpu=None)
    def scale(trial):
        x = uniform(trial.size(gpu=2**28, cpu=2**25))
        trial.describe(f"{x.size:,} float32", bytes_moved=2 * x.nbytes)

        @trial.contestant("CuPy")
        def with_cupy():
            import cupy  # An ImportError leaves this contestant out.

            on_device = cupy.asarray(x)
            check((2 * on_device)[::997].get(), 2 * x[::997])
            return lambda: 2 * on_device  # This is what is timed.

        @trial.contestant("pystream")
        ...
"""

from benchmarks.data import WrongResult, check, uniform
from benchmarks.rows import row
from benchmarks.targets import COPY, Target

__all__ = ["COPY", "Target", "WrongResult", "check", "row", "uniform"]
