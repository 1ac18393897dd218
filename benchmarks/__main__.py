"""Runs pystream beside its peers, and says which speed targets are met.

Every answer is checked before it is timed. A time is the median over several rounds, in each of
which every contestant queues a batch of launches and waits once. The exit status is 1 if anything
failed or was wrong; a missed target does not change it.
"""

import argparse
import json
import os
import sys
import time
import warnings
from pathlib import Path

import pystream as ps
from benchmarks import report
from benchmarks.rows import GROUPS, all_rows
from benchmarks.run import Run


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="only these")
    add("--list", action="store_true", help="name the rows, and run none")
    add(
        "--group",
        choices=[*GROUPS, "all"],
        help="whole programs, the main kernels, a wider range, gradients, or plain NumPy code on "
        "streams (default: the first two)",
    )
    add("--kind", choices=["gpu", "cpu"], help="whose rows to run (default: the device's)")
    add("--rounds", type=int, default=5, help="times to take the median of")
    add("--quick", action="store_true", help="small sizes, to check answers only")
    add("--json", type=Path, metavar="FILE", help="save the results, for benchmarks.publish")
    return parser


def _chosen_rows(parser, options, kind):
    rows = {row.name: row for row in all_rows() if row.kind == kind}
    for name in options.rows:
        if name not in rows:
            parser.error(f"no {kind} row is named {name}; choose from {' '.join(rows)}")
    named = [rows[name] for name in options.rows]
    groups = {None: GROUPS[:2], "all": GROUPS}.get(options.group, [options.group])
    return named or [row for row in rows.values() if row.group in groups]


def _run(rows, kind, options):
    load = os.getloadavg()[0]
    if kind == "cpu" and load > os.cpu_count() / 2:
        print(f"The load average is {load:.1f}. On a busy machine, distrust the ratios.")
    warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # From PyTorch.
    run = Run(kind, options.rounds, options.quick)
    for row in rows:
        print(report.progress(run.measure(row)), file=sys.stderr, flush=True)
        if options.json:  # After each row, so that a run that is cut short keeps what it has.
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(run.results(), indent=1) + "\n")
    return run.results()


def main():
    started = time.perf_counter()
    parser = _parser()
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    # With no cache of programs, first calls are cold and nothing is saved during a timing.
    os.environ["PYSTREAM_CACHE_SIZE"] = "0"
    # Numba's threads would spin, and lose whole time slices whenever two land on one core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        device = ps.device()
    except ps.DeviceError as error:
        sys.exit(str(error))
    kind = options.kind or ("cpu" if device.kind == "cpu" else "gpu")
    rows = _chosen_rows(parser, options, kind)
    if options.list:
        print("\n".join(f"{row.name:<24}{row.title}" for row in rows))
        return 0
    print(f"Measuring {len(rows)} rows on {device.name}.", file=sys.stderr, flush=True)
    results = _run(rows, kind, options)
    print(f"\n{report.summary(results)}\nFinished in {time.perf_counter() - started:.0f} s.")
    return int(any(row["failures"] for row in results["rows"]))


if __name__ == "__main__":
    sys.exit(main())
