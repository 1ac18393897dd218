"""A sample of the random kernels and programs whose gradients are checked."""

import numpy as np
import pytest
import random_gathers
import random_gradients
from random_kernels import gradients, judge

import pystream as ps


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_a_kernels_gradients_agree_with_dual_numbers(seed):
    case = gradients.generate(seed, small=True)
    if failure := gradients.check(case, [judge.default_schedules()[seed % 2]]):
        pytest.fail(judge.report(seed, True, True, case, failure), pytrace=False)


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.slow
def test_a_programs_gradients_agree_with_finite_differences(seed, device):
    if not device.supports_double:
        pytest.skip("needs double")
    if report := random_gradients.try_seed(seed, length=5):
        pytest.fail(report, pytrace=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_the_gradients_of_gathers_agree_with_finite_differences(seed, device):
    if not device.supports_double:
        pytest.skip("needs double")
    if report := random_gathers.try_seed(seed, calls=2):
        pytest.fail(report, pytrace=False)


@pytest.mark.slow
def test_the_checks_notice_a_gradient_that_is_a_little_off(monkeypatch, device):
    vjp = ps.vjp

    def skewed(f, *arguments):
        results, pullback = vjp(f, *arguments)
        return results, lambda seeds: [1.02 * np.asarray(each) for each in pullback(seeds)]

    monkeypatch.setattr(ps, "vjp", skewed)
    assert "the slope is" in gradients.check(gradients.generate(0, small=True), ["plain"]).detail
    if device.supports_double:
        assert "the slope is" in random_gradients.try_seed(2, length=1)
