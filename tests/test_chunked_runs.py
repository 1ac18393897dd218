"""ps.chunked as a long run: its memory, several devices, Ctrl-C, shutdown and the progress bar."""

import io
import sys

import numpy as np
import pytest
from pieces import copying, limited, m, whole_numbers
from processes import SPIN, TESTS, pocl_twice, run_python

import pystream as ps

SHARED = f"sys.path.insert(0, {str(TESTS)!r})\nfrom pieces import *"
TWO_DEVICES = """
    two = [device for device in ps.devices() if device.kind == "cpu"][:2]
    assert len(two) == 2

    def on_both(kernel, *args, **options):
        with ps.profile() as profile:
            result = ps.chunked(kernel, *args, devices=two, **{"chunk_bytes": 1500, **options})
        assert {launch.device for launch in profile.launches} == set(two)
        return result
"""


def with_two_devices(*parts):
    return run_python(SHARED, TWO_DEVICES, *parts, **pocl_twice())


def test_a_file_of_ten_times_the_limit(tmp_path):
    script = f"""
        device, g = ps.device(), whole_numbers((1000, 250), low=-3, high=3)
        g.tofile({str(tmp_path / "in")!r})
        source = np.memmap({str(tmp_path / "in")!r}, "float32", "r", shape=g.shape)
        target = np.memmap({str(tmp_path / "out")!r}, "float32", "w+", shape=g.shape)
        device.memory_limit = g.nbytes // 10
        with copying():
            assert ps.chunked(m.blur, 1, source, WEIGHTS, target, depth=1) is target
            assert m.total(source) == g.sum()
        use = device.memory()
        assert 0 < use.peak <= device.memory_limit and use.pooled <= device.memory_limit
        assert use.live == 0
        print(np.array_equal(target, blurred(g)))
    """
    assert run_python(SHARED, script) == "True"


def test_two_devices_give_one_devices_answers():
    script = """
        x, g, maps = whole_numbers(3000), whole_numbers((41, 20)), affine_maps((3000,))
        counts = whole_numbers(3000, "int32", 0, 3)
        assert np.array_equal(on_both(m.saxpy, 2, x, x, chunk_bytes=None), 3 * x)
        y = x.copy()
        assert np.array_equal(on_both(m.saxpy, y[0, ...], x, x, y), x[0] * x + x)
        result = on_both(m.blur, 2, g, ps.stream(WEIGHTS), depth=2, domain=g.shape)
        assert np.array_equal(result, blurred(g, 2))
        assert on_both(m.compose, MODULUS, maps).tolist() == composed(maps)
        assert on_both(m.total, x / 7) == ps.chunked(m.total, x / 7, chunk_bytes=1500)
        assert np.array_equal(on_both(m.repeat, counts), np.repeat(np.arange(3000), counts))
        with copying():
            bins = on_both(m.count, counts, np.ones(3, "int32"))
        assert np.array_equal(bins, np.bincount(counts) + 1)
        ends = ps.compile('''kernel void ends(float x<>, out float2 t[]) {
            atomic_min(t[0].x, x); atomic_min(t[0].y, -x); }''').ends
        assert on_both(ends, np.float32([1, 9]), np.complex64([5 + 5j]), chunk_bytes=4) == 1 - 9j
        try:
            on_both(m.blur, 2, g, WEIGHTS, depth=1)
        except ps.BoundsError as error:
            print("beyond the halo" in str(error), two[1].memory().live)
    """
    assert with_two_devices(script) == "True 0"


def test_a_slow_device_takes_fewer_pieces():
    """Each worker reports its own progress, so a report that waits holds up just that device."""
    script = """
        x, slow, nearly_done = whole_numbers(5000), [], threading.Event()

        def hold_up(done, total):
            if not slow:
                slow.append(done)
                assert nearly_done.wait(60)
            elif done == total:
                nearly_done.set()

        with ps.profile() as profile:
            result = ps.chunked(m.saxpy, 2, x, x, devices=two, chunk_bytes=1200, progress=hold_up)
        assert np.array_equal(result, 3 * x)
        print(sorted(sum(launch.device is d for launch in profile.launches) for d in two))
    """
    assert with_two_devices(script) == "[1, 49]"


def test_a_slow_device_takes_only_small_pieces():
    script = """
        x, slow, nearly_done = whole_numbers(64_000), [], threading.Event()

        def hold_up(done, total):
            if not slow:
                slow.append(done)
                assert nearly_done.wait(60)
            elif done == total - slow[0]:
                nearly_done.set()

        assert on_both(m.total, x, chunk_bytes=None, progress=hold_up) == x.sum()
        print(slow[0] <= len(x) / 500)
    """
    assert with_two_devices(script) == "True"


def test_ctrl_c_ends_the_waits_of_every_device():
    script = """
        ps.chunked(spin, 1, domain=64, devices=two, chunk_bytes=64)
        for devices in (two, two[:1]):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                with copying():
                    ps.chunked(spin, -1, domain=64, devices=devices, chunk_bytes=64)
            except KeyboardInterrupt:
                print([device.memory().live for device in two], flush=True)
        os._exit(0)
    """
    assert with_two_devices(SPIN, script).splitlines() == ["[0, 0]"] * 2


def test_an_interrupt_leaves_the_device_usable(device):
    x, live = whole_numbers(1000), device.memory().live

    def interrupt(done, total):
        raise KeyboardInterrupt

    with copying():
        with pytest.raises(KeyboardInterrupt):
            ps.chunked(m.total, x, chunk_bytes=400, progress=interrupt)
        assert device.memory().live == live
        assert ps.chunked(m.total, x, chunk_bytes=400) == x.sum()


def test_a_failed_run_is_done_with_its_arrays():
    script = """
        def refuse(done, total):
            raise ValueError

        out = np.full(64, 0, spin(1, domain=1).dtype)
        try:
            ps.chunked(spin, 10**6, out, chunk_bytes=128, progress=refuse)
        except ValueError:
            seen = out.copy()
            ps.sync()
            print(np.array_equal(seen, out), seen.any())
    """
    assert run_python(SPIN, script) == "True True"


def test_a_shutdown_midway_is_a_freed_error():
    script = """
        x = whole_numbers(1000)
        with copying():
            try:
                ps.chunked(m.saxpy, 2, x, x, chunk_bytes=1500, progress=lambda *_: ps.shutdown())
            except ps.FreedError:
                print(np.array_equal(ps.chunked(m.saxpy, 2, x, x, chunk_bytes=1500), 3 * x))
    """
    assert run_python(SHARED, script) == "True"


def test_inside_a_fused_function():
    x = whole_numbers(1000)

    @ps.fuse
    def steps(stream):
        return ps.chunked(m.saxpy, 2, m.positive(stream), x, chunk_bytes=1500)

    assert np.array_equal(steps(ps.stream(x)), 2 * np.maximum(x, 0) + x)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class TestTheBar:
    x = whole_numbers(1000)

    @pytest.fixture(autouse=True)
    def every_run_is_long(self, monkeypatch):
        pytest.importorskip("tqdm")
        monkeypatch.setattr("pystream._blocks.progress._PATIENCE_SECONDS", 0)

    @pytest.mark.parametrize(
        ("screen", "progress", "shows"),
        [
            (Terminal, None, True),
            (Terminal, False, False),
            (io.StringIO, None, False),
            (io.StringIO, True, True),
        ],
    )
    def test_when_it_shows(self, monkeypatch, screen, progress, shows):
        monkeypatch.setattr(sys, "stderr", screen())
        ps.chunked(m.total, self.x, chunk_bytes=400, progress=progress)
        shown = sys.stderr.getvalue()
        assert "total: 100%" in shown if shows else shown == ""

    def test_a_short_run_has_none(self, monkeypatch):
        monkeypatch.setattr("pystream._blocks.progress._PATIENCE_SECONDS", 1e9)
        monkeypatch.setattr(sys, "stderr", Terminal())
        ps.chunked(m.total, self.x, chunk_bytes=400)
        assert sys.stderr.getvalue() == ""

    def test_a_plain_call_that_does_not_fit_has_one(self, monkeypatch):
        monkeypatch.setattr(sys, "stderr", Terminal())
        with copying(), limited(2000):
            m.total(self.x)
        assert "total: 100%" in sys.stderr.getvalue()

    def test_without_tqdm(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "tqdm.auto", None)
        assert ps.chunked(m.total, self.x, chunk_bytes=400, progress=True) == self.x.sum()
