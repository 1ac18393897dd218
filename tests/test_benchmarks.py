"""The benchmarks run, refuse a wrong answer, and judge targets rightly. No time is asserted."""

import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import contestants, problems, report, timing
from benchmarks.contestants.with_numpy import NumPy
from benchmarks.report import Measurement
from benchmarks.rows import CPU_ROWS, GPU_ROWS, Row

ONE_ROW_A_PROBLEM = list({row.problem: row for row in GPU_ROWS + CPU_ROWS}.values())


@pytest.mark.parametrize("row", ONE_ROW_A_PROBLEM, ids=lambda row: row.name)
def test_the_shipped_kernels_give_the_right_answers(row):
    """Making an entry runs the kernel, and raises WrongResult unless NumPy agrees."""
    timing.Entry(contestants.find(row.ours), row.problem(row.size // 1024))


def test_an_unwritten_element_is_a_wrong_answer():
    class StopsShort(NumPy):
        def saxpy(self, a, x, y, result):
            super().saxpy(a, x[:-1], y[:-1], result[:-1])

    with pytest.raises(problems.WrongResult, match="element 2999999 is nan"):
        timing.Entry(StopsShort(), problems.saxpy(3_000_000))


@pytest.mark.parametrize(
    ("seconds", "verdict"),
    [
        ({"pystream": 1, "a": 3, "b": 2}, "2.000x b, target 2x: met"),
        ({"pystream": 1, "a": 1.5, "b": 9}, "1.500x a, target 2x: MISSED"),
        ({"pystream": 1, "a": 9}, "not judged, for lack of b"),
        ({"a": 1, "b": 1}, "FAILED"),
    ],
)
def test_a_target_is_judged_against_the_fastest_rival(seconds, verdict):
    row = Row("row", problems.saxpy, 1, 2.0, ("a", "b"))
    measurements = {name: Measurement(value) for name, value in seconds.items()}
    assert report.verdict(row, measurements, full_size=True) == verdict


def test_traffic_is_compared_by_the_byte():
    assert Measurement(3, bytes_moved=12).speed_over(Measurement(4, bytes_moved=8)) == 2


def test_a_failing_row_does_not_stop_the_next(monkeypatch, capsys, device):
    def broken(size):
        raise MemoryError("too large")

    rows = [
        Row("first", broken, 1, 1, ("NumPy",)),
        Row("next", problems.saxpy, 9999, 1, ("NumPy",)),
    ]
    monkeypatch.setitem(command._ROWS, "cpu", rows)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--kind=cpu", "--quick", "--rounds=1"])
    assert command.main() == 1
    out = capsys.readouterr().out
    assert device.name in out
    assert "FAILED: MemoryError: too large" in out
    assert "x NumPy, target 1x: not judged at this size" in out
