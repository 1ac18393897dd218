"""Rewrites the tables and charts of docs/performance.md from results saved with --json.

A kind of device and a group of rows make a section, and only the sections that the files hold are
replaced. Several files of one device are merged, and the later wins where both have a row. The page
shows each row's fastest peer, and links to a CSV file of every contestant's time.
"""

import argparse
import csv
import json
import re
from pathlib import Path

from benchmarks import overview, report

_PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
_AHEAD, _LEVEL, _BEHIND = "#2a7ab0", "#8a8f98", "#d1603d"
_FEW_ROWS = 8  # So few are taken in at a glance, and need no chart.


class Unfit(Exception):
    """Results that must not be published."""


def sections(runs):
    """Maps "gpu main" and the like to results that hold only that section's rows."""
    merged = {}
    for run in runs:
        if run["quick"]:
            raise Unfit("a quick run measures nothing: run again without --quick")
        for row in run["rows"]:
            section = merged.setdefault(f"{run['kind']} {row['group']}", {**run, "rows": {}})
            if section["device"] != run["device"]:
                raise Unfit(f"one table cannot hold {section['device']} and {run['device']}")
            section["versions"] = section["versions"] | run["versions"]
            section["rows"][row["name"]] = row
    return {name: {**run, "rows": list(run["rows"].values())} for name, run in merged.items()}


def draw(results, path):
    """A bar for each row that has a peer, from level to pystream's speed against the best."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = [(row, *best) for row in results["rows"] if (best := report.ratio_to_best(row))]
    rows.sort(key=lambda entry: entry[2])
    figure = Figure(figsize=(8, 1 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (_, peer, ratio) in enumerate(rows):
        colour = _BEHIND if ratio < report.LEVEL else _AHEAD if ratio > 1 / report.LEVEL else _LEVEL
        axes.barh(place, ratio - 1, left=1, color=colour)
        label = f" {ratio:.2f}x {peer}"
        axes.text(max(ratio, 1), place, label, va="center", fontsize=8)
    ratios = [1, *(ratio for _, _, ratio in rows)]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(ratios) / 1.2, max(ratios) * (2 * max(ratios) / min(ratios)) ** 0.3)
    axes.set_ylim(-0.7, len(rows) - 0.3)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(rows)), [row["title"].replace("`", "") for row, _, _ in rows], size=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("pystream's speed against the fastest peer")
    axes.set_title(results["device"], fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pystream"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def write_times(results, path):
    """A line for each contestant of each row. One that failed has no time."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["work", "size", "contestant", "seconds", "first call seconds"])
        for row in results["rows"]:
            for name in [*row["seconds"], *row["failures"]]:
                times = row["seconds"].get(name), row["first_calls"].get(name)
                texts = [f"{seconds:.6g}" if seconds else "" for seconds in times]
                writer.writerow([row["title"], row["description"], name, *texts])


def write_section(results, folder, stem):
    """Writes a section's chart and times under the page's folder, and returns its text."""
    times, chart = f"results/{stem}.csv", f"charts/{stem}.svg"
    for path in times, chart:
        (folder / path).parent.mkdir(exist_ok=True)
    write_times(results, folder / times)
    parts = [f"{report.hardware(results)} Measured on {results['date']}: [all times]({times})."]
    group, rows = results["rows"][0]["group"], list(filter(report.rival, results["rows"]))
    if group == "programs":
        parts.append(report.tally(rows))
    if len(rows) > _FEW_ROWS:
        draw(results, folder / chart)
        parts.append(f"![Speed-up over the fastest peer]({chart})")
        if group == "wider":  # The chart has them all.
            rows = [row for row in rows if report.rival(row)[1] < report.LEVEL]
            parts.append("These lose by more than 5%:" if rows else "")
    parts.append(report.brief_table(rows, results["copy_bytes_per_second"]))
    parts += report.untimed_figures(results["rows"])
    return "\n\n".join(filter(None, parts))


def publish(runs, page, label=""):
    text = page.read_text(encoding="utf-8")
    for section_name, results in sections(runs).items():
        name = f"{section_name} {label}".strip()
        place = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if not place:
            raise Unfit(f"{page} has no lines <!-- {name} --> and <!-- end -->")
        section = write_section(results, page.parent, name.replace(" ", "-"))
        print(f"{section}\n")
        text = f"{text[: place.start(1)]}\n{section}\n\n{text[place.end(1) :]}"
    page.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--page", type=Path, default=_PAGE, help="the page to rewrite")
    parser.add_argument("--label", default="", help="names the sections of a second device")
    options = parser.parse_args()
    try:
        runs = [json.loads(path.read_text()) for path in options.files]
        publish(runs, options.page, options.label)
        if options.page == _PAGE:
            overview.draw()
    except (OSError, json.JSONDecodeError, Unfit) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
