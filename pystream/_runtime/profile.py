"""ps.profile(): what the devices did, and how long it took them."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from pystream._core import Device, _flush_fused, _Recorder

_COLUMNS = ("name", "calls", "total", "each", "share", "bytes", "GB/s")
_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
_BYTE_UNITS = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3), ("B", 1.0))


class Activity(NamedTuple):
    """One launch, transfer or copy."""

    name: str
    """A launch's kernel. For anything else, the same as `kind`."""
    seconds: float
    """Time on the device, without the wait in its queue or the building of the kernel."""
    bytes: int
    """What a launch reads plus what it writes. For anything else, the size of the destination."""
    kind: str
    """'launch', 'upload', 'download', 'copy' or 'fill'."""
    device: Device


class Profile:
    """What every thread has had any device do inside a `with` block. It prints as a table."""

    def __init__(self) -> None:
        self._recorder = _Recorder()
        self._activities: list[Activity] = []
        self._is_open = False

    def __enter__(self) -> "Profile":
        _flush_fused("a profile begins")
        self._recorder.start()
        self._is_open = True
        return self

    def __exit__(self, exception_type: object, *details: object) -> None:
        try:
            if exception_type is None:  # After Ctrl-C, the work may be far from over.
                self._collect()
        finally:
            self._is_open = False
            self._recorder.stop()

    def _collect(self) -> list[Activity]:
        if self._is_open:
            _flush_fused("a profile is read")
        first = len(self._activities)
        rows = [Activity(*row) for row in self._recorder.read(first)]
        self._activities[first : first + len(rows)] = rows  # Another thread may have added them.
        return self._activities

    def _of_kinds(self, *kinds: str) -> list[Activity]:
        return [activity for activity in self._collect() if activity.kind in kinds]

    @property
    def launches(self) -> list[Activity]:
        """One for each run of a kernel, in order. The passes of a reduction count as one."""
        return self._of_kinds("launch")

    @property
    def transfers(self) -> list[Activity]:
        """Uploads from the host and downloads to it, in order."""
        return self._of_kinds("upload", "download")

    @property
    def copies(self) -> list[Activity]:
        """Copies and fills that stay on a device, in order."""
        return self._of_kinds("copy", "fill")

    @property
    def seconds(self) -> float:
        """The devices' time for all of these together."""
        return sum((activity.seconds for activity in self._collect()), 0.0)

    def _rows(self) -> list[tuple[str, ...]]:
        """A row for each name, the slowest first, and then one for everything."""
        activities = self._collect()[:]
        names_devices = len({activity.device for activity in activities}) > 1
        groups: dict[str, list[Activity]] = {}
        for activity in activities:
            label = activity.name if activity.kind == "launch" else f"({activity.kind})"
            if names_devices:
                label += f" on {activity.device.name}"
            groups.setdefault(label, []).append(activity)
        ranked = sorted(groups.items(), key=lambda group: -_seconds_of(group[1]))
        if len(ranked) > 1:
            ranked.append(("(all)", activities))
        whole = _seconds_of(activities)
        return [_summarize(label, group, whole) for label, group in ranked]

    def __repr__(self) -> str:
        rows = [_COLUMNS, *self._rows()]
        if len(rows) == 1:
            return "<Profile: no launches or transfers>"
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        )

    def _repr_html_(self) -> str:
        body = "".join(_html_row("td", row) for row in self._rows())
        return f"<table><thead>{_html_row('th', _COLUMNS)}</thead><tbody>{body}</tbody></table>"


def profile() -> Profile:
    """Record launches and transfers, with their times on the device.

    Each record has a `name`, `seconds` and `bytes`, and the whole prints as a table:

        with ps.profile() as p:
            ...
        print(p)
    """
    return Profile()


def _seconds_of(activities: Sequence[Activity]) -> float:
    return sum(activity.seconds for activity in activities)


def _with_unit(value: float, units: Sequence[tuple[str, float]]) -> str:
    name, size = next((unit for unit in units if value >= unit[1]), units[-1])
    return f"{value / size:.4g} {name}"


def _summarize(label: str, group: Sequence[Activity], whole_seconds: float) -> tuple[str, ...]:
    seconds, nbytes = _seconds_of(group), sum(activity.bytes for activity in group)
    return (
        label,
        str(len(group)),
        _with_unit(seconds, _TIME_UNITS),
        _with_unit(seconds / len(group), _TIME_UNITS),
        f"{seconds / whole_seconds:.0%}" if whole_seconds else "-",
        _with_unit(nbytes, _BYTE_UNITS),
        f"{nbytes / seconds / 1e9:.1f}" if seconds else "-",
    )


def _html_row(tag: str, row: Sequence[str]) -> str:
    cells = (
        f'<{tag} style="text-align: {"right" if index else "left"}">{html.escape(text)}</{tag}>'
        for index, text in enumerate(row)
    )
    return f"<tr>{''.join(cells)}</tr>"
