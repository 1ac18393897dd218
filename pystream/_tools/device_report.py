"""`pystream devices`: what can be used, and what to do about each driver that cannot."""

import json
import sys
from typing import Any

import pystream as ps
from pystream import _core

_FACTS = (
    "name",
    "kind",
    "backend",
    "vendor",
    "driver",
    "compute_units",
    "total_memory",
    "max_allocation",
    "supports_double",
)


def _report() -> dict[str, Any]:
    default, error = None, None
    try:
        default = ps.device()
    except ps.DeviceError as failure:
        # With no device at all, the further lines repeat the problems that are listed here.
        error = str(failure) if ps.devices() else str(failure).partition("\n")[0]
    return {
        "devices": [
            {"index": index, "default": each == default} | {f: getattr(each, f) for f in _FACTS}
            for index, each in enumerate(ps.devices())
        ],
        "problems": [
            {"driver": driver, "reason": reason, "remedy": remedy}
            for driver, reason, remedy in _core._driver_problems()
        ],
        "error": error,
    }


def _print_text(report: dict[str, Any]) -> None:
    for device in report["devices"]:
        print(f"{device['index']}: {device['name']}{' (default)' if device['default'] else ''}")
        print(f"   {device['kind']}, {device['vendor']}, driver {device['driver']}")
        print(
            f"   {device['compute_units']} compute units, {device['total_memory'] / 2**30:.1f} GiB,"
            f" {'with' if device['supports_double'] else 'without'} double precision"
        )
    for problem in report["problems"]:
        print("Problem with {driver}\n   Reason: {reason}\n   Remedy: {remedy}".format(**problem))


def run(as_json: bool) -> bool:
    """Returns whether there is a default device to run on."""
    report = _report()
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print_text(report)
    if report["error"]:
        sys.stdout.flush()
        print(f"pystream: {report['error']}", file=sys.stderr)
    return not report["error"]
