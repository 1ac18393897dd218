"""Turns a run's results into ratios and tables: a full one to print, and a brief one to publish."""

import itertools
import statistics

from benchmarks.programs.with_gradients import FORWARD
from benchmarks.targets import COPY, duration_text

LEVEL = 0.95  # A ratio from here up is no loss: runs differ by more.
_HEADINGS = ["Work", "pystream", "Rate", "Of copy", "Peers", "To best", "First call", "Target"]
_BRIEF_HEADINGS = [
    "Work",
    "pystream",
    "Value alone",
    "Of copy",
    "Fastest peer",
    "Speed-up",
    "First call",
]
_NUMERIC = {"pystream", "Value alone", "Rate", "Of copy", "To best", "Speed-up", "First call"}
_UNFUSED = "pystream unfused"
_OUTCOMES = {True: "met", False: "**missed**", None: "not judged"}


def peers(row):
    """Each peer's time, fastest first."""
    times = {name: s for name, s in row["seconds"].items() if name not in (row["ours"], COPY)}
    return dict(sorted(times.items(), key=lambda item: item[1]))


def ratio_to_best(row):
    """The fastest other library, if any, and pystream's speed as a multiple of its."""
    others = [name for name in peers(row) if not name.startswith("pystream")]
    if not others or row["ours"] not in row["seconds"]:
        return None
    return others[0], row["seconds"][others[0]] / row["seconds"][row["ours"]]


def rival(row):
    """As `ratio_to_best`, but a row of fusion that has no other library is held to plain calls."""
    best, seconds = ratio_to_best(row), row["seconds"]
    if not best and {row["ours"], _UNFUSED} <= seconds.keys():
        return _UNFUSED, seconds[_UNFUSED] / seconds[row["ours"]]
    return best


def _rate(per_second, unit):
    value = per_second / 1e9
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.1f} {unit}"


def _goal_text(goal):
    reached = f" ({goal['reached']})" if goal["reached"] else ""
    return f"{goal['goal']}: {_OUTCOMES[goal['met']]}{reached}"


def _cells(row, bandwidth):
    cells = dict.fromkeys(_HEADINGS, "")
    cells["Work"] = ", ".join(filter(None, [row["title"], row["description"]]))
    others = [f"{name} {duration_text(seconds)}" for name, seconds in peers(row).items()]
    cells["Peers"] = "; ".join(others + [f"{name} FAILED" for name in row["failures"]])
    cells["Target"] = "; ".join(map(_goal_text, row["goals"]))
    if ours := row["seconds"].get(row["ours"]):
        cells["pystream"] = duration_text(ours)
        if row["operations"]:
            cells["Rate"] = _rate(row["operations"] / ours, "GFLOP/s")
        elif row["bytes_moved"]:
            if COPY in row["seconds"]:  # Timed in turns with this row, so the fairer figure.
                bandwidth = row["bytes_moved"] / row["seconds"][COPY]
            cells["Rate"] = _rate(row["bytes_moved"] / ours, "GB/s")
            cells["Of copy"] = f"{row['bytes_moved'] / ours / bandwidth:.0%}"
    if first := row["first_calls"].get(row["ours"]):
        cells["First call"] = duration_text(first)
    if best := ratio_to_best(row):
        cells["To best"] = f"{best[1]:.2f}x"
    return cells


def _brief_cells(row, bandwidth):
    name, ratio = rival(row)
    times = {name: duration_text(seconds) for name, seconds in row["seconds"].items()}
    return _cells(row, bandwidth) | {
        "Value alone": times.get(FORWARD, ""),
        "Fastest peer": f"{name} {times[name]}",
        "Speed-up": f"{ratio:.2f}x",
    }


def _markdown(lines, headings, padded):
    """Leaves out the columns that no line fills."""
    columns = []
    for heading in headings:
        texts = [line[heading] for line in lines]
        if any(texts):
            width = max(map(len, [heading, *texts])) if padded and heading != "Target" else 0
            align, end = (str.rjust, ":") if heading in _NUMERIC else (str.ljust, "-")
            rule = end.rjust(max(width, 3), "-")
            columns.append([align(text, width) for text in (heading, rule, *texts)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def table(rows, bandwidth):
    """Every contestant and target, lined up for a terminal."""
    return _markdown([_cells(row, bandwidth) for row in rows], _HEADINGS, padded=True)


def brief_table(rows, bandwidth):
    """Each row beside its `rival`, which it must have."""
    return _markdown([_brief_cells(row, bandwidth) for row in rows], _BRIEF_HEADINGS, padded=False)


def untimed_figures(rows):
    """What the rows that time nothing found, such as a peak of memory."""
    return [
        f"{row['description']}: {goal['reached']}."
        for row in rows
        if not row["seconds"]
        for goal in row["goals"]
    ]


def notes(rows):
    return [f"- {row['title']}: {note}" for row in rows for note in row["notes"]]


def hardware(results):
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return (
        f"{results['device']}, driver {results['driver']}, {results['host_cores']} host cores. "
        f"A plain copy moves {_rate(results['copy_bytes_per_second'], 'GB/s')}.\n{versions}."
    )


def _means(rows):
    """Of whole programs: the speed against the best peer and against each, and first calls."""
    rows = [row for row in rows if ratio_to_best(row)]
    ratios, firsts = {"the best peer of each": [ratio_to_best(row)[1] for row in rows]}, {}
    for row in rows:
        for name, seconds in row["seconds"].items():
            if not name.startswith("pystream"):
                ratios.setdefault(name, []).append(seconds / row["seconds"][row["ours"]])
            if name == row["ours"] or name in ratios:
                firsts.setdefault(name, []).append(row["first_calls"][name])
    speeds = [
        f"{statistics.geometric_mean(each):.2f}x {name}"
        + (f" (in {len(each)})" if len(each) < len(rows) else "")
        for name, each in ratios.items()
        if each
    ]
    medians = [f"{name} {duration_text(statistics.median(each))}" for name, each in firsts.items()]
    return (
        f"In the geometric mean of {len(rows)} programs, pystream's speed is {', '.join(speeds)}.\n"
        f"The median first call, with empty caches: {', '.join(medians)}."
    )


def tally(rows):
    if rows[0]["group"] in ("programs", "gradients") and any(map(ratio_to_best, rows)):
        return _means(rows)
    outcomes = [goal["met"] for row in rows for goal in row["goals"] if goal["met"] is not None]
    ratios = [best[1] for best in map(ratio_to_best, rows) if best]
    level = sum(ratio >= LEVEL for ratio in ratios)
    text = f"pystream is within 5% of the best peer, or ahead, in {level} of {len(ratios)} rows"
    return text + (f", and meets {sum(outcomes)} of {len(outcomes)} targets." if outcomes else ".")


def progress(row):
    """One line for a finished row, so that a run that is cut short still tells something."""
    times = ", ".join(f"{name} {duration_text(s)}" for name, s in row["seconds"].items())
    best = ratio_to_best(row)
    ratio = f"{best[1]:.2f}x" if best else ""
    failures = [f"\n    {name} FAILED: {error}" for name, error in row["failures"].items()]
    return f"{row['name']:<20}{ratio:>7}  {times} [{row['took']} s]{''.join(failures)}"


def summary(results):
    parts = [hardware(results)]
    for _, group in itertools.groupby(results["rows"], lambda row: row["group"]):
        rows = list(group)
        parts += [table(rows, results["copy_bytes_per_second"]), "\n".join(notes(rows))]
        parts += [] if results["quick"] else [tally(rows)]
    left_out = [f"- Left out {name}: {why}" for name, why in results["left_out"].items()]
    parts.append("\n".join(left_out))
    parts.append("A quick run checks answers: its times mean little." if results["quick"] else "")
    return "\n\n".join(filter(None, parts))
