"""The benchmarks run, refuse a wrong answer, and judge targets rightly. No time is asserted."""

import json
import os
import sys

import numpy as np
import pytest

from benchmarks import Target, WrongResult, contestants, publish, report
from benchmarks import __main__ as command
from benchmarks.contestants.with_numpy import NumPy
from benchmarks.problems import main as problems
from benchmarks.programs import WORKLOADS, libraries
from benchmarks.rows import Row, all_rows
from benchmarks.trial import Trial

MAPS = ["saxpy", "add_bytes", "black_scholes", "five_point", "mandelbrot", "nbody", "matmul"]


@pytest.mark.parametrize("name", [*MAPS, "total", "last_nonzero", "histogram"])
def test_the_shipped_kernels_give_the_right_answers(name):
    problem = getattr(problems, name)(64 if name == "nbody" else 128**2)
    trial = Trial("cpu")
    contestants.enter(trial, problem, ["pystream"])
    assert (list(trial.entries), trial.failures) == (["pystream"], {})


def answer_of(library, work):
    inputs = work.inputs(np.random.default_rng(1), *work.sizes["small"])
    data = {k: library.upload(v) if isinstance(v, np.ndarray) else v for k, v in inputs.items()}
    if hasattr(work, "prepare"):
        pytest.importorskip("scipy")
        data = work.prepare(library, **data)
    return library.download(library.program(work, data)())


@pytest.mark.parametrize(
    ("name", "way"),
    [
        (name, way)
        for way in ("brook", "brook_alt", "arrays")
        for name, work in WORKLOADS.items()
        if (work.operators if way == "arrays" else hasattr(work, way))
    ],
)
def test_a_fused_program_agrees_with_numpy(name, way, device):
    work = WORKLOADS[name]
    expected = answer_of(libraries.Numpy(device.kind), work)
    found = answer_of(libraries.Pystream(device.kind, way), work)
    np.testing.assert_allclose(found, expected, 0, work.tolerance * abs(expected).max())


def test_programs_are_summed_up_by_geometric_means():
    def program(ours, **others):
        seconds = {"pystream": ours, "pystream unfused": 0.1, **others}
        return {"group": "programs", "ours": "pystream", "seconds": seconds, "first_calls": seconds}

    text = report.tally([program(1, a=8, b=9), program(2, a=1)])
    assert "2.00x the best peer of each, 2.00x a, 9.00x b (in 1)." in text
    assert "pystream 1,500 ms, a 4,500 ms, b 9,000 ms." in text


def test_no_two_rows_share_a_name():
    names = [(row.kind, row.name) for row in all_rows()]
    assert len(set(names)) == len(names) > 0


def test_an_unwritten_element_is_a_wrong_answer():
    class StopsShort(NumPy):
        def saxpy(self, a, x, y, result):
            super().saxpy(a, x[:-1], y[:-1], result[:-1])

    with pytest.raises(WrongResult, match="1 of .* is nan"):
        contestants.checked_entry(StopsShort(), problems.saxpy(300_000))


@pytest.mark.parametrize(
    ("target", "seconds", "goal", "met", "reached"),
    [
        (Target(2, "a", "b"), {"a": 4, "b": 3}, "2x best of a, b", True, "3.00x"),
        (Target(2, "a", "b"), {"a": 1.5, "b": 9}, "2x best of a, b", False, "1.50x"),
        (Target(2, "a", "b"), {"a": 9}, "2x best of a, b", None, "rival not installed"),
        (Target(1, "a"), {"a": 0.998}, "1x a", False, "0.998x"),
        (Target(1, "a", allowance=0.02), {"a": 0.99}, "a + 20 ms", True, "+10 ms"),
        (Target(1, allowance=0.5), {}, "under 500 ms", False, "1,000 ms"),
    ],
)
def test_a_target_is_judged_against_the_fastest_rival(target, seconds, goal, met, reached):
    assert target.judge(1, seconds) == {"goal": goal, "met": met, "reached": reached}


def test_the_best_peer_is_another_library():
    seconds = {"pystream": 2, "pystream unfused": 3, "device copy": 1, "a": 8, "b": 5}
    assert report.ratio_to_best({"ours": "pystream", "seconds": seconds}) == ("b", 2.5)


def test_a_failure_stops_neither_its_row_nor_the_next(monkeypatch, capsys, device, tmp_path):
    def broken(trial):
        raise MemoryError("too large")

    def mixed(trial):
        trial.contestant("absent")(lambda: __import__("no_such_peer"))
        trial.contestant("faulty")(lambda: 1 / 0)
        contestants.enter(trial, problems.saxpy(9999), ["pystream", "NumPy"])

    rows = [Row("first", "First", "cpu", (), broken), Row("next", "Next", "cpu", (), mixed)]
    saved = tmp_path / "results.json"
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(command, "all_rows", lambda: rows)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--kind=cpu", "--quick", f"--json={saved}"])
    assert command.main() == 1
    out, err = capsys.readouterr()
    assert device.name in out
    assert "Left out absent" in out
    assert "first FAILED: MemoryError: too large" in err
    assert "faulty FAILED: ZeroDivisionError" in err
    assert set(json.loads(saved.read_text())["rows"][1]["seconds"]) == {"pystream", "NumPy"}


def results(seconds, **changes):
    row = {"name": "a", "title": "Adding", "group": "main", "description": "", "ours": "pystream"}
    row |= {"bytes_moved": 10**9, "operations": 0, "goals": [], "notes": [], "failures": {}}
    row |= {"first_calls": {}}
    run = {"kind": "gpu", "device": "Card", "driver": "1", "host_cores": 2, "date": "today"}
    run |= {"quick": False, "versions": {}, "copy_bytes_per_second": 8e9}
    return run | {"rows": [row | {"seconds": seconds}]} | changes


def test_publishing_replaces_only_the_section_measured(tmp_path):
    page = tmp_path / "page.md"
    others = "<!-- end -->\n<!-- cpu main -->\nkept\n<!-- end -->\n"
    page.write_text(f"<!-- gpu main -->\nstale\n{others}")
    publish.publish([results({"pystream": 9}), results({"pystream": 0.5, "Peer": 0.25})], page)
    text = page.read_text(encoding="utf-8")
    assert "stale" not in text
    assert text.endswith(others)
    assert text.count("Adding") == 1
    assert "| Adding | 500 ms | 25% | Peer 250 ms | 0.50x |" in text
    times = (tmp_path / "results" / "gpu-main.csv").read_text(encoding="utf-8")
    assert times.splitlines()[1:] == ["Adding,,pystream,0.5,", "Adding,,Peer,0.25,"]


def test_the_wider_range_is_published_as_a_chart_and_its_losses(tmp_path):
    pytest.importorskip("matplotlib")
    (row,) = results({})["rows"]
    rows = [
        row | {"group": "wider", "title": f"Row {n}", "seconds": {"pystream": 2, "Peer": n}}
        for n in range(1, 10)
    ]
    text = publish.write_section(results({}, rows=rows), tmp_path, "wide")
    assert [n for n in range(1, 10) if f"| Row {n} |" in text] == [1]
    assert "4.50x Peer" in (tmp_path / "charts" / "wide.svg").read_text(encoding="utf-8")


def test_gradients_are_published_with_the_value_alone_and_their_memory(tmp_path):
    (timed,) = results({"pystream": 0.5, report.FORWARD: 0.125, "Peer": 1})["rows"]
    goals = [{"goal": "little", "met": True, "reached": "3 MiB"}]
    untimed = timed | {"description": "A long run", "seconds": {}, "goals": goals}
    text = publish.write_section(results({}, rows=[untimed, timed]), tmp_path, "gradients")
    assert text.endswith("| 500 ms | 125 ms | 25% | Peer 1,000 ms | 2.00x |\n\nA long run: 3 MiB.")


@pytest.mark.parametrize("changes", [{"quick": True}, {"device": "Another"}])
def test_quick_or_mixed_results_are_not_published(changes):
    with pytest.raises(publish.Unfit):
        publish.sections([results({}), results({}, **changes)])
