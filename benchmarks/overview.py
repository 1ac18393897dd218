"""Draws the README's chart from the published times of whole programs, in docs/results."""

import csv
from pathlib import Path
from statistics import geometric_mean

DOCS = Path(__file__).resolve().parent.parent / "docs"
CHART = DOCS / "charts" / "overview.svg"
MACHINES = {
    "gpu-programs": "NVIDIA H200",
    "cpu-programs-avx512": "Sixteen AVX-512 cores",
    "cpu-programs": "Two AVX2 cores",
}
BEST = "the fastest for each program"
_AHEAD, _BEHIND = "#2a7ab0", "#d1603d"


def speed_ups(machine):
    """Maps each peer to pystream's speed-up in each of its programs, the closest peer first."""
    programs = {}
    with (DOCS / "results" / f"{machine}.csv").open(encoding="utf-8", newline="") as file:
        for line in csv.DictReader(file):
            if line["seconds"]:
                programs.setdefault(line["work"], {})[line["contestant"]] = float(line["seconds"])
    ratios = {BEST: []}
    for times in programs.values():
        peers = {name: s for name, s in times.items() if not name.startswith("pystream")}
        for name, seconds in {BEST: min(peers.values()), **peers}.items():
            ratios.setdefault(name, []).append(seconds / times["pystream"])
    return dict(sorted(ratios.items(), key=lambda item: geometric_mean(item[1])))


def _draw_machine(axes, title, ratios):
    for place, (peer, each) in enumerate(ratios.items()):
        mean, weight = geometric_mean(each), "bold" if peer == BEST else "normal"
        colours = [_BEHIND if ratio < 1 else _AHEAD for ratio in each]
        axes.scatter(each, [place] * len(each), s=28, c=colours, alpha=0.6, linewidths=0)
        axes.scatter(mean, place, s=130, c="black", marker="|", linewidths=2)
        name = peer + (f" ({len(each)} programs)" if len(each) < len(ratios[BEST]) else "")
        style = {"transform": axes.get_yaxis_transform(), "va": "center", "weight": weight}
        axes.text(-0.01, place, name, ha="right", **style)
        axes.text(1.09, place, f"{mean:.2f}x", ha="right", **style)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_facecolor("#f5f6f8")
    axes.set(ylim=(len(ratios) - 0.4, -0.6), yticks=[])
    axes.set_title(title, loc="left", size=10, weight="bold", pad=3)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(axis="x", color="white", linewidth=1.2)
    axes.set_axisbelow(True)


def draw(path=CHART):
    import matplotlib
    from matplotlib.figure import Figure

    machines = {title: speed_ups(machine) for machine, title in MACHINES.items()}
    settings = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "pystream"}
    with matplotlib.rc_context(settings):
        figure = Figure(figsize=(8.8, 4.8), layout="constrained")
        figure.get_layout_engine().set(w_pad=0.15)
        heights = list(map(len, machines.values()))
        panels = figure.subplots(len(machines), sharex=True, height_ratios=heights)
        for axes, (title, ratios) in zip(panels, machines.items(), strict=True):
            _draw_machine(axes, title, ratios)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel(
            "pystream's speed-up. A dot is a program, red if it loses. A bar is the geometric mean."
        )
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    draw()
