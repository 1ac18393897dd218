"""What docs/limits.md promises about awkward data, threads and memory."""

import gc
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from call_checks import ramp, refused, same
from processes import SPIN, run_python

import pystream as ps

pytest_plugins = ["placement"]

m = ps.compile("""
struct Ball { float3 centre; float radius; };
kernel void twice(float x<>, out float r<>) { r = 2 * x; }
kernel void same_ulong(ulong x<>, out ulong r<>) { r = x; }
kernel void radius(Ball b<>, out float r<>) { r = b.radius; }
kernel void sine(float x<>, out float r<>) { r = sin(x); }
kernel void mark(int i<>, out int r[]) { r[i] = 1; }
kernel void touch(out int r[]) { r[0] = 1; }
kernel void keep(float x<>, vout[1] float v<>) { if (x > 0) { v = x; push(v); } }
reduce void total(float x<>, reduce float s<>) { s += x; }
""")


class Wraps:
    """Like a column of a data frame, or a variable of a file."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class TestData:
    def test_layouts(self, host):
        same(m.twice(np.arange(7)[::-2]), [12, 8, 4, 0], "float32")
        assert m.total(np.array([1.5, -2, 4], ">f4")) == 3.5
        same(ps.stream(np.zeros((3, 0))).numpy(), np.zeros((3, 0)))
        same(m.twice(Wraps(ramp(3))), 2 * ramp(3))

    def test_pandas_columns(self, host):
        frame = pytest.importorskip("pandas").DataFrame({"x": [1.5, 2], "name": ["a", "b"]})
        same(m.twice(frame["x"][::-1]), [4, 3], "float32")
        same(ps.stream(frame["x"]), [1.5, 2])
        with refused(ps.ArgumentError, "object"):
            m.twice(frame["name"])

    def test_a_mask_is_never_dropped(self):
        masked = np.ma.array([1.0, 2.0], mask=[False, True])
        for data in [masked, Wraps(masked), [masked, masked], [[masked]]]:
            for use in [ps.stream, m.twice, ps.zeros((1, 2, 2)).set]:
                with refused(ps.ArgumentError, "masked array"):
                    use(data)

    @pytest.mark.parametrize(("item", "name"), [(None, "NoneType"), ("2", "str")])
    def test_a_list_holds_only_numbers(self, item, name):
        with refused(ps.ArgumentError, "expected numbers", name):
            ps.stream([[1, item]], "float32")

    def test_a_list_of_ints_keeps_every_bit(self):
        same(m.same_ulong([0, 2**63 + 1, 5]), [0, 2**63 + 1, 5], "uint64")
        with refused(ps.ArgumentError, "'x'", "expected uint64"):
            m.same_ulong([0.5, 2**63 + 1])
        with refused(ps.ArgumentError, "fit uint64, got -1"):
            m.same_ulong([-1, 2**63 + 1])

    def test_a_list_for_a_struct_names_the_remedy(self):
        with refused(ps.ArgumentError, "'b'", 'dtype("Ball")'):
            m.radius([((0, 0, 5), 0.5)])

    def test_sizes_that_overflow(self):
        with refused(ps.ShapeError, "63 bits"):
            ps.empty((2**32, 2**32))
        with refused(ps.ShapeError, "2**63"):
            m.touch(ps.zeros(1, "int32"), domain=(2**32, 2**32))
        with refused(ps.ShapeError, "touch", "too large for one launch"):
            m.touch(ps.zeros(1, "int32"), domain=2**63 - 2)

    @pytest.mark.parametrize("size", [5, 100_003])
    def test_a_host_array_is_free_once_the_call_returns(self, host, size):
        x, r = ramp(size), ps.empty(size)
        m.twice(x, r)
        x[:] = -1
        del x
        same(r, 2 * ramp(size))

    def test_a_small_sine_beside_an_infinity(self):
        result = m.sine(np.tile([0.001, np.inf], 16))
        np.testing.assert_allclose(result, np.tile([np.sin(0.001), np.nan], 16), rtol=3e-7)

    def test_comparing_a_stream_with_a_number(self):
        s = ps.zeros(1)
        assert s == 0 and not (s == 1).item() and s in {s} and ps.zeros(1) not in {s}

    def test_brook_plus_methods_name_their_replacements(self):
        with refused(AttributeError, "write()", "s.numpy()"):
            ps.zeros(1).write(None)
        assert not hasattr(ps.zeros(1), "domain")

    def test_an_interrupt_inside_an_argument_is_not_reworded(self):
        class Interrupted:
            def __index__(self):
                raise KeyboardInterrupt

        for option in ["domain", "axis"]:
            with pytest.raises(KeyboardInterrupt):
                m.total(ramp(3), **{option: Interrupted()})


class TestSource:
    INCLUDER = '#include "é k.h"\nkernel void k(out float r<>) { r = K; }'

    def test_an_edit_at_the_same_size_and_time_is_noticed(self, tmp_path):
        folder = tmp_path / "mes données"
        folder.mkdir()
        (folder / "ça va.br").write_text(self.INCLUDER, "utf-8")
        for value in [1.5, 2.5]:
            (folder / "é k.h").write_text(f"#define K {value}\n")
            os.utime(folder / "é k.h", (1, 1))
            assert ps.load(folder / "ça va.br").k(domain=1) == value

    def test_names_and_comments_stay_out_of_generated_code(self, tmp_path):
        source = "kernel void k(float x<> /* MARK ??/ \n */, out float r[]) { r[x] = 1; } // MARK"
        path = tmp_path / 'MARK"\n#error *\\.br'
        path.write_text(source)
        text = ps.load(path, checked=True).k.opencl()
        assert "MARK" not in text and text == ps.compile(source, checked=True).k.opencl()

    @pytest.mark.skipif(not shutil.which("localedef"), reason="needs localedef")
    def test_a_decimal_comma_changes_nothing(self, tmp_path):
        characters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
        (tmp_path / "map").write_text(f"CHARMAP\n{characters}END CHARMAP\n")
        numeric = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
        (tmp_path / "definition").write_text(numeric)
        command = ["localedef", "-c", "-f", "./map", "-i", "./definition", "./comma"]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)  # It warns.
        script = """
            import locale
            source = '''kernel void k(double x<>, out double r<>) {
                r = x * 1234.5 + 1.25e-3f * (float)x + 0x1.8p1 * K; }'''
            usual = ps.compile(source, defines={"K": 0.1}).k.opencl()
            locale.setlocale(locale.LC_NUMERIC, "comma")
            print(locale.str(1.5), ps.compile(source, defines={"K": 0.1}).k.opencl() == usual)
        """
        assert run_python(script, LOCPATH=tmp_path) == "1,5 True"


def test_scratch_that_does_not_fit(device):
    x, limit = ps.full((4096, 4096), 1, "float32"), device.memory_limit
    target = ps.full(4096, -1, "float32")
    gc.collect()
    device.memory_limit = device.memory().live
    try:
        with refused(ps.OutOfMemoryError, "total needs scratch", "memory_limit"):
            m.total(x, target, axis=0)
        with refused(ps.OutOfMemoryError, "cannot allocate", "memory_limit"):
            m.keep(x)
    finally:
        device.memory_limit = limit
    assert target[0] == -1 and m.total(x, target, axis=0)[0] == 4096


def test_threads_share_a_kernel_whose_streams_are_freed():
    shared, done = {}, threading.Event()

    def work(number):
        successes = 0
        while successes < 30:
            shared[number] = stream = ps.stream(ramp(1009) + number)
            try:
                same(m.twice(m.twice(stream, stream)), 4 * (ramp(1009) + number))
                same(m.twice(stream), 4 * (ramp(1009) + number))
                successes += 1
            except ps.FreedError:
                pass

    def repeat(action, pause):
        while not done.wait(pause):
            action()

    with ThreadPoolExecutor(10) as pool:
        freer = pool.submit(repeat, lambda: [s.free() for s in list(shared.values())], 0.002)
        collector = pool.submit(repeat, gc.collect, 0.1)
        try:
            list(pool.map(work, range(8)))
        finally:
            done.set()
        freer.result(), collector.result()


def test_other_threads_run_during_a_build():
    script = """
        def watch():
            while not is_calling:
                time.sleep(0.001)
            seen.append(is_calling[0])

        s, is_calling, seen = ps.empty(1, "uint32"), [], []
        sys.setswitchinterval(1000)  # Now only a call that lets go gives the other thread a turn.
        (watcher := threading.Thread(target=watch)).start()
        is_calling.append(True)
        spin(1, s)
        is_calling[0] = False
        watcher.join()
        print(seen)
    """
    assert run_python(SPIN, script) == "[True]"
