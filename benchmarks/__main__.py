"""Runs pystream beside its peers in one process, and says which speed targets are met.

Every answer is checked before it is timed. A time is the median over several rounds, in each of
which every contestant queues a batch of launches and waits once. The exit status is 1 if anything
failed or was wrong; a missed target does not change it.
"""

import argparse
import functools
import os
import sys
import time

import pystream as ps
from benchmarks import contestants, problems, report, timing
from benchmarks.rows import COPY, CPU_ROWS, GPU_ROWS, GPU_SIZE

_ROWS = {"gpu": GPU_ROWS, "cpu": CPU_ROWS}
_QUICK_DIVISOR = 256


class Run:
    def __init__(self, options):
        self.options = options
        self.divisor = _QUICK_DIVISOR if options.quick else 1
        self.failed = False

    def fail(self, name, error):
        self.failed = True
        print(f"  {name:<20}FAILED: {report.error_text(error)}", flush=True)

    @functools.cached_property
    def copy_entry(self):
        copier = next(filter(None, map(contestants.find, ["CuPy", "PyTorch", "pystream"])))
        return timing.Entry(copier, problems.copy(GPU_SIZE // self.divisor))

    def entries(self, row, problem):
        """The contestants that are installed and give the right answer."""
        entries = {}
        for name in (row.ours, *row.rivals, *row.also):
            try:
                if name == COPY:
                    entries[name] = self.copy_entry
                elif contestant := contestants.find(name):
                    entries[name] = timing.Entry(contestant, problem)
            except Exception as error:
                self.fail(name, error)
        return entries

    def measure(self, row):
        problem = row.problem(row.size // self.divisor)
        print(f"\n{row.name}: {problem.description}", flush=True)
        entries = self.entries(row, problem)
        batch_seconds = 0.001 if self.options.quick else 0.05
        share_the_cpu = self.options.kind == "cpu"
        times = timing.median_seconds(entries, self.options.rounds, batch_seconds, share_the_cpu)
        return {
            name: report.Measurement(times[name], e.problem.bytes_moved, e.problem.operations)
            for name, e in entries.items()
        }

    def verdict(self, row):
        measurements = {}
        try:
            measurements = self.measure(row)
            report.print_measurements(row, measurements)
            contestants.release_memory()
        except Exception as error:
            self.fail(row.name, error)
        return report.verdict(row, measurements, full_size=not self.options.quick)


def _parser():
    names = "; ".join(f"{kind}: {' '.join(r.name for r in rows)}" for kind, rows in _ROWS.items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"only these ({names})")
    parser.add_argument("--kind", choices=_ROWS, help="whose rows to run (default: the device's)")
    parser.add_argument("--rounds", type=int, default=5, help="times to take the median of")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check answers only")
    return parser


def main():
    started = time.perf_counter()
    parser = _parser()
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        device = ps.device()
    except ps.DeviceError as error:
        sys.exit(str(error))
    options.kind = options.kind or ("cpu" if device.kind == "cpu" else "gpu")
    rows = {row.name: row for row in _ROWS[options.kind]}
    for name in options.rows:
        if name not in rows:
            parser.error(f"no {options.kind} row is named {name}; choose from {' '.join(rows)}")

    print(f"Device: {device.name} ({device.compute_units} compute units, driver {device.driver})")
    load = os.getloadavg()[0]
    if options.kind == "cpu" and load > os.cpu_count() / 2:
        print(f"The load average is {load:.1f}. A busy machine slows Numba most: distrust ratios.")
    run = Run(options)
    verdicts = {name: run.verdict(rows[name]) for name in options.rows or rows}
    print(f"\n{contestants.summary()}\n")
    for name, verdict in verdicts.items():
        print(f"{name:<20}{verdict}")
    print(f"\nFinished in {time.perf_counter() - started:.0f} s.")
    return int(run.failed)


if __name__ == "__main__":
    sys.exit(main())
