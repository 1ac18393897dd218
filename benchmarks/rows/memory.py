"""What launches take from the driver, and how time and memory grow with the data."""

import pystream as ps
from benchmarks import Target, check, contestants, row, uniform

_MOST_GROWTH = 11  # For ten times the data.
_TENTHS = "pystream on ten tenths"
_IN_PROPORTION = Target(0.9, _TENTHS)


def _held():
    use = ps.device().memory()
    return use.live + use.pooled


def _taken_by(work):
    """The pool keeps whatever was freed meanwhile, so it shows scratch memory too."""
    ps.sync()
    ps.device().trim()
    before = _held()
    work()
    ps.sync()
    return _held() - before


def _steps(x):
    ours = contestants.find("pystream")
    return ours.total(ours.saxpy(2, x, x))


@row("memory", "saxpy, then a sum", gpu=None, cpu=None)
def memory(trial):
    values = uniform(trial.size(gpu=2**28, cpu=2**25))
    trial.describe(f"{values.nbytes >> 20:,} MiB", bytes_moved=3 * values.nbytes)
    ours, x = contestants.find("pystream"), ps.stream(values)
    check(_steps(x).numpy(), 3 * values.sum(dtype=float), 1e-3 * values.size**0.5)
    trial.contestant("pystream")(lambda: lambda: _steps(x))

    by_map = _taken_by(lambda: ours.saxpy(2, x, x)) / x.nbytes
    trial.goal("a map takes only its output", by_map <= 1.001, f"{by_map:.3f}x")
    scratch = _taken_by(lambda: ours.total(x)) / x.nbytes
    trial.goal("a sum's scratch under 1%", scratch < 0.01, f"{scratch:.3%}")
    _steps(x)
    before = ps.device()._allocations
    for _ in range(20):
        _steps(x)
    more = ps.device()._allocations - before
    trial.goal("a steady loop allocates nothing", more == 0, f"{more} buffers")


@row("growth", "Ten times the data", gpu=_IN_PROPORTION, cpu=_IN_PROPORTION)
def growth(trial):
    small = ps.stream(uniform(trial.size(gpu=2**26, cpu=2**24)))
    large = ps.empty((10, small.size))
    large[...] = small
    large = large.reshape(-1)
    trial.describe(f"{large.nbytes >> 20:,} MiB", bytes_moved=3 * large.nbytes)
    check(_steps(large).numpy(), 10 * _steps(small).numpy(), 1e-3 * large.size**0.5)
    ratio = _taken_by(lambda: _steps(large)) / _taken_by(lambda: _steps(small))
    trial.goal(f"under {_MOST_GROWTH}x the memory", ratio < _MOST_GROWTH, f"{ratio:.1f}x")
    trial.contestant("pystream")(lambda: lambda: _steps(large))
    trial.contestant(_TENTHS)(lambda: lambda: [_steps(small) for _ in range(10)])
