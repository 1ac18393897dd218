"""The benchmarks run, refuse a wrong answer, and judge targets rightly. No time is asserted."""

import json
import sys

import pytest

from benchmarks import Target, WrongResult, contestants, report
from benchmarks import __main__ as command
from benchmarks.contestants.with_numpy import NumPy
from benchmarks.problems import main as problems
from benchmarks.rows import Row, all_rows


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
    monkeypatch.setattr(command, "all_rows", lambda: rows)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--kind=cpu", "--quick", f"--json={saved}"])
    assert command.main() == 1
    out, err = capsys.readouterr()
    assert device.name in out
    assert "Left out absent" in out
    assert "first FAILED: MemoryError: too large" in err
    assert "faulty FAILED: ZeroDivisionError" in err
    assert set(json.loads(saved.read_text())["rows"][1]["seconds"]) == {"pystream", "NumPy"}
