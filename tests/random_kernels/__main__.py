"""Long runs: python -m tests.random_kernels --seeds 0:2000 --jobs 4

Oclgrind cannot run optimised or forcibly inlined code, so start it as
oclgrind --build-options "-cl-opt-disable -Dalways_inline=noinline" python -m ... --small
"""

import argparse
import sys

import pystream as ps

from . import generate, gradients, judge
from .workers import results


def _seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def _parse():
    parser = argparse.ArgumentParser(prog="python -m tests.random_kernels")
    add = parser.add_argument
    add("--seeds", type=_seed_range, default="0:100", help="A:B (B excluded), or one seed")
    add("--jobs", type=int, default=1, help="worker processes")
    add("--seconds", type=float, default=float("inf"), help="start no seed after this long")
    add("--schedules", nargs="*", choices=["cpu", "gpu", "gpu-portable"], help="besides plain")
    add("--small", action="store_true", help="tiny data, for a simulator such as Oclgrind")
    add("--gradients", action="store_true", help="check ps.vjp against dual numbers instead")
    add("--shrink", type=float, default=0, metavar="SECONDS", help="spent on each failure")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="before a seed has hung")
    add("--show", action="store_true", help="print the cases and run nothing")
    return parser.parse_args()


def main():
    options = _parse()
    if options.show:
        for seed in options.seeds:
            case = (gradients.generate if options.gradients else generate)(seed, options.small)
            print(f"// seed {seed}\n{case.source()}{case.call_text()}\n")
        return 0
    if options.schedules is None:
        options.schedules = judge.default_schedules()
    tried, failed = 0, []
    for seed, report in results(options):
        tried += 1
        if report:
            failed.append(seed)
            print(report, flush=True)
    schedules = ", ".join(["plain", *options.schedules])
    print(f"{ps.device().name} ({schedules}): {tried - len(failed)} of {tried} kernels agree")
    if failed:
        print("failing seeds:", *sorted(failed))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
