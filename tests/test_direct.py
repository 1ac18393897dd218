"""Brief launches, in which the calling thread takes part while the native queue is idle."""

import numpy as np
import pytest
from processes import run_python

import pystream as ps

SOURCE = """
    kernel void step(uint by, uint x<>, out uint r<>) { r = x * 1664525u + by; }
    kernel void scale(float x<>, float by, out float r<>) { r = x * by; }
    reduce void total(uint x<>, reduce uint s<>) { s += x; }
"""
KERNELS = ps.compile(SOURCE)


@pytest.fixture(autouse=True)
def only_where_it_applies(device):
    if not device._runs_directly:
        pytest.skip("needs the native device")


def directly(work):
    """How many launches of its second run this thread made. The first builds them."""
    for _ in range(2):
        ps.sync()
        before = ps.device()._direct_launches
        work()
    return ps.device()._direct_launches - before


def test_only_brief_launches_qualify():
    small, large = ps.zeros(1000, "u4"), ps.zeros(ps.device().compute_units << 20, "u4")
    endless = ps.compile("""reduce void fold(uint x<>, reduce uint s<>) {
        while (s % 2) s = s * s + x; }""").fold
    assert directly(lambda: KERNELS.step(1, small, small)) == 1
    assert directly(lambda: KERNELS.step(1, np.zeros(9, "u4"))) == 1
    assert directly(lambda: KERNELS.total(small)) >= 1
    assert directly(lambda: KERNELS.step(1, large, large)) == 0
    waves = ps.compile("kernel void waves(float x<>, out float r<>) { r = exp(sin(x)); }").waves
    assert directly(lambda: waves(ps.zeros(1000))) == 1
    assert directly(lambda: waves(ps.zeros(ps.device().compute_units << 17))) == 0
    assert directly(lambda: endless(np.zeros(4, "u4"))) == 0


def test_order_is_kept_among_queued_and_direct_work(device):
    expected = np.zeros(min(device.compute_units, 16) << 20, "u4")
    stream = ps.stream(expected)
    random, before = np.random.default_rng(1), device._direct_launches
    for by in range(1500):
        if by % 500 == 400:
            ps.sync()
        size = len(expected) if by % 500 < 20 and random.random() < 0.3 else 64
        KERNELS.step(by, stream[:size], stream[:size])
        expected[:size] = expected[:size] * np.uint32(1664525) + np.uint32(by)
    np.testing.assert_array_equal(stream.numpy(), expected)
    assert 0 < device._direct_launches - before < 1500


@pytest.mark.parametrize("fast_math", [False, True])
def test_denormals_and_numpys_flags_are_as_with_the_queue(fast_math):
    scale = ps.compile(SOURCE, fast_math=fast_math).scale
    values = np.tile(np.array([1e-38, 1e-40, np.inf, 1], "f4"), ps.device().compute_units << 18)
    queued = scale(ps.stream(values), 0.25).numpy()[:4]
    small, results = ps.stream(values[:4]), []
    assert directly(lambda: results.append(scale(small, 0.25))) == 1
    np.testing.assert_array_equal(results[-1].numpy(), queued)
    assert (values[:2] * np.float32(0.25) > 0).all()  # This thread's mode is as it was.


def test_threads_of_any_stack_size_and_a_shutdown():
    script = f"""
        kernels = ps.compile({SOURCE!r})
        totals = []

        def work(seed):
            for _ in range(300):
                try:
                    totals.append(kernels.total(kernels.step(seed, ps.zeros(100, "u4"))) / seed)
                except ps.FreedError:
                    pass

        work(1)
        threads = [threading.Thread(target=work, args=(seed,)) for seed in (1, 2, 3)]
        sys.setswitchinterval(1e-5)
        for thread, stack_bytes in zip(threads, [64 << 10, 4 << 20, 0]):
            threading.stack_size(stack_bytes)
            thread.start()
        ps.shutdown()
        for thread in threads:
            thread.join()
        print(set(map(float, totals)), ps.device()._direct_launches > 0)
    """
    assert run_python(script) == "{100.0} True"
