"""What depends on the system or the processor. Each test runs on every platform, and is small
enough for an emulator. See tools/try_port.sh."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import test_builtins
from processes import SPIN, run_python

import pystream as ps
from pystream._runtime import known_answers

ADD = """
    add = ps.compile("kernel void add(int x<>, out int r<>) { r = x + 1; }").add
    try:
        print(add([1, 2]))
    except ps.DeviceError as error:
        print(error)
"""


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setenv("PYSTREAM_DEVICE", "native")
    with ps.device("native") as native:
        yield native


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
class TestMachineCode:
    def test_a_kernel_of_each_kind(self, schedule):
        assert known_answers._first_wrong_answer() == ""

    @pytest.mark.filterwarnings("ignore::RuntimeWarning")
    @pytest.mark.parametrize("name", ["float", "double"])
    def test_maths_from_the_systems_library(self, compile_kernels, name):
        test_builtins.test_error_bounds_and_special_values(compile_kernels, name)

    def test_tables_of_each_width_and_signed_chars(self, compile_kernels):
        names = ["char", "short", "int", "long", "float", "double"]
        tables = "".join(f"const {name} {name}s[3] = {{-3, 50, -7}};" for name in names)
        terms = " + ".join(f"{name}s[i]" for name in names)
        look_up = compile_kernels(
            f"{tables} kernel void f(int i<>, char c<>, half h<>, out double r<>)"
            f"{{ r = {terms} + c + h; }}"
        ).f
        i, c = np.arange(99, dtype="int32") % 3, np.arange(-99, 0, dtype="int8")
        assert (look_up(i, c, c.astype("f2") / 2) == 6 * np.array([-3, 50, -7])[i] + 1.5 * c).all()

    @pytest.mark.parametrize("size", [1, 4000])
    def test_a_frame_of_many_pages(self, compile_kernels, size):
        pick = compile_kernels(
            "kernel void f(int i<>, out int r<>) { int a[4000]; a[i] = i; r = a[i] + a[3999 - i]; }"
        ).f
        assert (pick(np.arange(size, dtype="int32")) == np.arange(size)).all()

    def test_a_kernel_leaves_the_callers_float_mode(self, compile_kernels):
        source = "kernel void f(float x<>, out float r<>) { r = x * 0.5f; }"
        tiny = np.full(4, 2.0**-130, "f4")
        compile_kernels(source, fast_math=True).f(tiny)
        assert (tiny * np.float32(0.5)).view("i4")[0] == 1 << 18
        assert compile_kernels(source).f(tiny).view("i4")[0] == 1 << 18


class TestSystem:
    def test_the_machine(self, device):
        assert (
            1 <= device.compute_units <= int(os.environ.get("PYSTREAM_THREADS") or os.cpu_count())
        )
        assert 1 << 28 < device.total_memory < 1 << 50
        with pytest.raises(ps.OutOfMemoryError):
            ps.zeros(device.total_memory, "float32")

    def test_threads_build_and_launch_at_once(self, device):
        def run(number):
            source = f"kernel void f(int x<>, out int r<>) {{ r = x * {number}; }}"
            with device:
                return ps.compile(source).f(np.ones(1 << 20, "int32")).sum()

        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(run, [2, 3, 4])) == [2 << 20, 3 << 20, 4 << 20]

    def test_a_deep_source_on_a_small_stack(self):
        script = """
            source = "kernel void f(int x<>, out int r<>) { r = %s x %s; }" % ("-(" * 90, ")" * 90)
            threading.stack_size(256 << 10)
            threading.Thread(target=lambda: print(ps.compile(source).f([7]))).start()
        """
        assert run_python(script) == "[7]"

    def test_ctrl_c_stops_a_kernel_that_never_ends(self):
        script = """
            before = spin(9, domain=4096)
            for _ in range(3):
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                try:
                    spin(-1, domain=4096)
                    ps.sync()
                except KeyboardInterrupt:
                    print(np.array_equal(spin(9, domain=4096), before))
        """
        assert run_python(SPIN, script).split() == ["True"] * 3

    def test_includes_beside_a_file_and_by_a_whole_path(self, tmp_path):
        (tmp_path / "a.h").write_text("#define A 3")
        (tmp_path / "b.h").write_text("#define B 4")
        (tmp_path / "k.br").write_text(
            f'#include "a.h"\n#include "{tmp_path / "b.h"}"\n'
            "kernel void f(int x<>, out int r<>) { r = x * A + B; }",
            "utf-8",
        )
        assert ps.load(tmp_path / "k.br").f([10]) == [34]

    def test_the_cache_serves_a_second_process(self, tmp_path):
        folder = tmp_path / "my caché"
        settings = {"PYSTREAM_CACHE_DIR": folder, "PYSTREAM_CACHE_SIZE": "1M"}
        assert run_python(ADD, **settings) == "[2 3]"
        (entry,) = folder.iterdir()
        inode = entry.stat().st_ino
        assert run_python(ADD, **settings) == "[2 3]"
        assert [each.stat().st_ino for each in folder.iterdir()] == [inode]

    def test_a_compiler_that_is_no_program(self, tmp_path):
        compiler = tmp_path / "my çlang.exe"
        compiler.write_text("nonsense")
        compiler.chmod(0o700)
        assert "my çlang.exe " in run_python(ADD, PYSTREAM_CLANG=compiler)

    def test_a_driver_that_is_missing_is_named(self, tmp_path):
        (tmp_path / "a.icd").write_text("absent-driver\n")
        said = run_python(ADD, OCL_ICD_VENDORS=tmp_path, PYSTREAM_DEVICE=None)
        assert "absent-driver" in said and "install the driver" in said

    @pytest.mark.parametrize("target", ["other", "link"])
    def test_mapped_files_are_copied_only_if_they_may_overlap(self, tmp_path, target):
        twice = ps.compile("kernel void f(int x<>, out int r<>) { r = 2 * x; }").f
        values = np.arange(1 << 20, dtype="int32")
        for name in ("data", "other"):
            values.tofile(tmp_path / name)
        (tmp_path / "link").hardlink_to(tmp_path / "data")
        source, result = (np.memmap(tmp_path / name, "int32") for name in ("data", target))
        ps.chunked(twice, values[:9], progress=False)  # What this imports is no copy.
        tracemalloc.start()
        try:
            ps.chunked(twice, source[:-9], result[9:], chunk_bytes=1 << 18, progress=False)
            was_copied = tracemalloc.get_traced_memory()[1] > values.nbytes * 0.9
        finally:
            tracemalloc.stop()
        assert (result[9:] == 2 * values[:-9]).all()
        assert was_copied == (target == "link")
