"""Turns times into ratios, verdicts and text."""

from dataclasses import dataclass

_LONGEST_ERROR = 1200


@dataclass(frozen=True)
class Measurement:
    seconds: float
    bytes_moved: int = 0
    operations: int = 0

    def speed_over(self, other, allowance=0):
        """A copy moves other amounts than a kernel does, so traffic is compared by the byte."""
        work = self.bytes_moved / other.bytes_moved if self.bytes_moved else 1
        return work * (other.seconds + allowance) / self.seconds

    def __str__(self):
        short = self.seconds < 1e-4
        time = f"{self.seconds * 1e6:9.2f} us" if short else f"{self.seconds * 1e3:9.3f} ms"
        if self.operations:
            return f"{time}{self.operations / self.seconds / 1e9:12,.1f} GFLOP/s"
        if self.bytes_moved:
            return f"{time}{self.bytes_moved / self.seconds / 1e9:12,.1f} GB/s   "
        return time


def error_text(error):
    """Cut short, since a driver's build log can run to pages."""
    text = f"{type(error).__name__}: {error}"
    return text if len(text) <= _LONGEST_ERROR else f"{text[:_LONGEST_ERROR]} ..."


def print_measurements(row, measurements):
    ours = measurements.get(row.ours)
    for name, measurement in measurements.items():
        ratio = ""
        if ours is not None and name != row.ours:
            ratio = f"  pystream is {ours.speed_over(measurement):.2f}x as fast"
        print(f"  {name:<20}{measurement}{ratio}".rstrip(), flush=True)


def verdict(row, measurements, full_size):
    """A target is judged only at its own size, and with every one of its rivals measured."""
    ours = measurements.get(row.ours)
    if ours is None:
        return "FAILED"
    missing = [name for name in row.rivals if name not in measurements]
    if missing:
        return f"not judged, for lack of {' and '.join(missing)}"
    ratios = {name: ours.speed_over(measurements[name], row.allowance) for name in row.rivals}
    rival = min(ratios, key=ratios.get)
    allowance = f" + {row.allowance * 1e6:g} us" if row.allowance else ""
    outcome = "met" if ratios[rival] >= row.target else "MISSED"
    if not full_size:
        outcome = "not judged at this size"
    return f"{ratios[rival]:.3f}x {rival}{allowance}, target {row.target:g}x: {outcome}"
