"""A quick run of random kernels, and checks on the generator and evaluator themselves.

For long runs: python -m tests.random_kernels --help
"""

from fractions import Fraction

import numpy as np
import pytest
from random_kernels import exact, generate, judge
from random_kernels import nodes as n
from random_kernels.data import View
from random_kernels.shrink import Shrinker
from random_kernels.trial import try_seed


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.slow
def test_schedules_agree_with_the_evaluator(seed):
    if report := try_seed(seed, judge.default_schedules()):
        pytest.fail(report, pytrace=False)


def _is_nearest(result, value):
    error = abs(Fraction(float(result)) - value)
    neighbours = np.nextafter(result, np.array([-np.inf, np.inf], result.dtype))
    rival = min(abs(Fraction(float(x)) - value) for x in neighbours)
    is_even = result.view(f"u{result.itemsize}") % 2 == 0
    return error < rival or (error == rival and is_even)


@pytest.mark.parametrize(("dtype", "reach"), [("f4", 8), ("f4", 62), ("f8", 8), ("f8", 510)])
def test_the_evaluators_fma_rounds_once(dtype, reach):
    rng = np.random.default_rng(reach)
    # Short significands make ties, and a c that is near the product makes cancellation.
    bits = rng.choice([np.finfo(dtype).nmant // 2 + 2, np.finfo(dtype).nmant], (3, 3000))
    significands = np.rint(rng.uniform(-1, 1, bits.shape) * 2.0**bits) / 2.0**bits
    a, b, c = np.ldexp(significands, rng.integers(-reach, reach, bits.shape)).astype(dtype)
    c[::3] = -(a * b)[::3]
    with np.errstate(all="ignore"):
        results = exact.fma(a, b, c)
    for x, y, z, result in zip(a.tolist(), b.tolist(), c.tolist(), results, strict=True):
        assert _is_nearest(result, Fraction(x) * Fraction(y) + Fraction(z)), (x, y, z)


def test_a_seed_always_gives_the_same_case():
    for seed in range(10):
        a, b = generate(seed, small=True), generate(seed, small=True)
        assert (a.source(), a.call_text()) == (b.source(), b.call_text())


def _outputs(case):
    outcome = judge.expected(case)
    passed = (a for p, a in case.arguments.items() if p.role == "output" and isinstance(a, View))
    arrays = outcome.returned + [a.of(outcome.memory[a.storage]) for a in passed]
    return [array for array in arrays if array.size > 15 and not array.dtype.names]


def test_results_are_seldom_constant_or_nan():
    outputs = [array for seed in range(150) for array in _outputs(generate(seed, small=True))]
    assert np.mean([len(np.unique(array)) == 1 for array in outputs]) < 0.2
    assert np.mean([np.isnan(array).mean() for array in outputs if array.dtype.kind == "f"]) < 0.1


def test_most_statements_reach_the_results():
    noticed = []
    for case in (generate(seed, small=True) for seed in range(80)):
        wanted, body = judge.expected(case), case.program.kernel.body if case.program else []
        for i, statement in enumerate(list(body)):
            if isinstance(statement, n.Expression | n.If | n.Switch | n.Update):
                del body[i]
                noticed.append(bool(judge.difference(case, judge.expected(case), wanted)))
                body.insert(i, statement)
    assert np.mean(noticed) > 0.6


def test_the_shrinker_keeps_only_what_a_failure_needs():
    cases = (generate(seed, small=True) for seed in range(100))
    case = next(c for c in cases if "switch" in c.source() and len(c.source()) > 2000)
    Shrinker(lambda: "switch" in case.source(), seconds=600).shrink(case.program)
    assert case.source().count("switch") == 1
    assert case.source().count(";") <= 1 + sum(len(s.fields) + 1 for s in case.program.structs)
