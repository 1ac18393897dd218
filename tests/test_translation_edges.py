"""Corners where a pass's reasoning about values is easily wrong."""

import numpy as np
import pytest

import pystream as ps

INT = np.iinfo("int32")


def test_exact_floats_saturate_instead_of_wrapping():
    kernel = ps.compile("""
        kernel void k(int n<>, int a<>, out long power<>, out int sum<>, out int product<>) {
            float x = 0, y = a;
            for (int i = 0; i < n; i++) x += 1;
            power = x * x * x * x * x;
            sum = y * y + y * y;
            product = (y + y) * y;
        }""").k
    counts, numbers = [3, 5001, 7000], [-3, 30001, INT.min]
    power, total, product = kernel(np.int32(counts), np.int32(numbers))
    assert power.tolist() == [min(n**5, 2**63 - 1) for n in counts]
    assert total.tolist() == product.tolist() == [min(2 * a * a, INT.max) for a in numbers]


def test_a_logical_fold_takes_the_truth_of_its_initial_value():
    module = ps.compile("""
        reduce void every(float x<>, reduce int r<>) { r = r && x > 0; }
        reduce void some(float x<>, reduce int r<>) { r = r || x > 0; }""")
    x = np.float32([1, 2, 3])
    assert [module.every(x, initial=2), module.every(x, initial=0)] == [1, 0]
    assert [module.some(-x, initial=4), module.some(-x, initial=0)] == [1, 0]


def test_a_truth_mixed_with_numbers_is_no_fold():
    with pytest.raises(ps.CompileError, match="cannot run in parallel"):
        ps.compile("reduce void k(short x<>, reduce int r<>) { r = (r != 0) | x; }")["k"]
