"""Finding drivers and choosing devices."""

import asyncio
import os
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from processes import IS_SANITIZED, SPIN, pocl_library, run_python

import pystream as ps

pytest_plugins = ["shim"]

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
ROUND_TRIP = "assert (ps.stream(np.arange(99)).copy().numpy() == np.arange(99)).all()"
KINDS = "print(*[device.kind for device in ps.devices()])"
FIRST_USE = """
    try:
        ps.zeros(1)
    except ps.DeviceError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (ps.CompileError, Exception),
        (ps.ArgumentError, TypeError),
        (ps.ShapeError, ValueError),
        (ps.FreedError, ValueError),
        (ps.BoundsError, IndexError),
        (ps.OutOfMemoryError, MemoryError),
        (ps.DeviceError, RuntimeError),
    ],
)
def test_errors_have_both_bases_and_pickle(error, builtin):
    assert type(error.__new__(error)) is error  # As Dask rebuilds one, through tblib.
    restored = pickle.loads(pickle.dumps(error("why")))
    assert type(restored) is error and str(restored) == "why"
    assert isinstance(restored, ps.Error) and isinstance(restored, builtin)


def test_a_python_without_the_gil_is_refused():
    script = "import sys; sys._is_gil_enabled = lambda: False; import pystream"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: pystream needs the GIL" in done.stderr and "PYTHON_GIL=0" in done.stderr


class TestChoice:
    def test_attributes(self):
        for device in ps.devices():
            assert device.name and device.vendor and device.driver
            assert device.compute_units >= 1
            assert 0 < device.max_allocation <= device.total_memory
            assert isinstance(device.supports_double, bool)
            assert device.name in repr(device)

    def test_best_first(self):
        order = ["gpu", "cpu", "accelerator", "simulator"]
        ranks = [
            (each.backend == "cuda", order.index(each.kind), each.backend != "native")
            for each in ps.devices()
        ]
        assert ranks == sorted(ranks)

    def test_every_way_to_name_one(self):
        first = ps.devices()[0]
        for spec in [0, np.int8(0), "0", first, first.kind, first.name, first.name[1:].upper()]:
            assert ps.device(spec) is first
            assert ps.empty(1, device=spec).device is first

    @pytest.mark.parametrize("spec", [99, -1, 2**80, "no such thing", "", "\udc80\udc80"])
    def test_no_match_lists_the_devices(self, spec):
        with pytest.raises(ps.DeviceError, match="no device matches") as caught:
            ps.device(spec)
        assert ps.devices()[0].name in str(caught.value)

    @pytest.mark.parametrize("spec", [1.0, True, b"cpu", [0]])
    def test_wrong_type(self, spec):
        with pytest.raises(ps.ArgumentError, match="an index or a name"):
            ps.device(spec)

    def test_with_belongs_to_its_thread_or_task(self):
        default, other = ps.device(), ps.devices()[-1]
        seen = []

        async def use(device):
            with device:
                await asyncio.sleep(0)
                return ps.empty(1).device

        async def both():
            return await asyncio.gather(use(other), use(default))

        with other as entered:
            assert entered is other is ps.device()
            with default:
                assert ps.device() is default
            assert ps.device() is other
            thread = threading.Thread(target=lambda: seen.append(ps.device()))
            thread.start()
            thread.join()
        assert seen == [default] and ps.device() is default
        assert asyncio.run(both()) == [other, default]

    def test_a_missing_gpu_never_falls_back(self):
        text = run_python(FIRST_USE, OCL_ICD_VENDORS=pocl_library(), PYSTREAM_DEVICE="gpu")
        assert "no device matches PYSTREAM_DEVICE='gpu'" in text

    def test_two_devices(self, shim):
        script = """
            gpu, cpu = ps.devices()
            assert ps.device() is cpu and ps.device("nvidia") is gpu
            with gpu:
                there = ps.stream(np.arange(6))
                assert ps.empty_like(there.to(cpu)).device is cpu
            here = there[::-1].to("cpu")
            assert (there.device, here.device) == (gpu, cpu)
            there[:3] = here[:3]
            assert gpu.memory().live == cpu.memory().live == 48
            print(there.numpy())
        """
        both = {"OCL_ICD_FILENAMES": shim["SHIM_DRIVER"], "PYSTREAM_DEVICE": "cpu"}
        assert run_python(script, SHIM_IS_GPU=1, **shim | both) == "[5 4 3 3 4 5]"


class TestDrivers:
    def test_import_and_compile_touch_no_driver(self):
        pocl_library()
        script = """
            maps = open("/proc/self/maps").read().lower()
            print("opencl.so" in maps, "pocl" in maps)
        """
        assert run_python(SPIN, script) == "False False"

    def test_with_none_the_error_says_what_to_install(self, tmp_path):
        script = "assert ps.devices() == []; ps.shutdown()"
        text = run_python(script, FIRST_USE, OCL_ICD_VENDORS=tmp_path)
        assert "pip install ziglang" in text and "OpenCL driver" in text

    def test_the_error_says_why_each_one_failed(self, tmp_path, shim):
        (tmp_path / "gone.icd").write_text("libgone.so\n")
        (tmp_path / "empty.icd").write_text("")
        (tmp_path / "maths.icd").write_text("libm.so.6\r\n")
        (tmp_path / "idle.icd").write_text(str(shim["OCL_ICD_VENDORS"]))
        text = run_python(FIRST_USE, OCL_ICD_VENDORS=tmp_path)
        assert "libgone.so: cannot open" in text
        assert "empty.icd: it is unreadable or empty" in text
        assert "libm.so.6: it is not an OpenCL driver" in text
        assert "libnvidia-opencl.so.1: it loads, but finds no hardware" in text

    @pytest.mark.parametrize("folder", ["/proc/nowhere", "/proc/sys", "gone"])
    def test_the_error_says_when_pocl_has_no_cache_folder(self, tmp_path, folder):
        script = """
            try:
                ps.zeros(1)
                __import__("shutil").rmtree("gone", ignore_errors=True)
                spin(1, domain=1)
            except ps.DeviceError as error:
                print(error)
        """
        pocl = {"OCL_ICD_VENDORS": pocl_library(), "POCL_CACHE_DIR": tmp_path / folder}
        text = run_python(SPIN, f"os.chdir({str(tmp_path)!r})", script, **pocl)
        if text or folder != "gone":  # A later PoCL may make the folder again.
            assert f"cache folder, {tmp_path / folder}: " in text and "POCL_CACHE_DIR" in text

    def test_one_that_is_listed_twice_appears_once(self, tmp_path):
        for name in ["a.icd", "b.icd"]:
            (tmp_path / name).write_text(pocl_library())
        only = {"OCL_ICD_VENDORS": tmp_path, "PYSTREAM_DEVICE": None}
        assert run_python(ROUND_TRIP, KINDS, **only) == "cpu"

    def test_a_real_gpu_needs_no_environment_variable(self):
        gpus = [device.name for device in ps.devices() if device.kind == "gpu"]
        if not gpus:
            pytest.skip("needs a GPU")
        script = "print([device.name for device in ps.devices() if device.kind == 'gpu'])"
        assert run_python(script, OCL_ICD_VENDORS=None) == str(gpus)

    @pytest.mark.parametrize("is_listed", [False, True])
    def test_a_gpu_needs_no_icd_file(self, shim, tmp_path, is_listed):
        if any(device.kind == "gpu" for device in ps.devices()):
            pytest.skip("a real GPU's driver has the name that the shim would take")
        library, vendors = shim["OCL_ICD_VENDORS"], tmp_path / "etc/OpenCL/vendors"
        vendors.mkdir(parents=True)
        (vendors / "a.icd").write_text(shim["SHIM_DRIVER"])
        if is_listed:
            (vendors / "b.icd").write_text(str(library))
        search = {
            "OCL_ICD_VENDORS": None,
            "CONDA_PREFIX": tmp_path,
            "LD_LIBRARY_PATH": f"{library.parent}:{os.environ.get('LD_LIBRARY_PATH', '/usr/lib')}",
        }
        kinds = run_python(ROUND_TRIP, KINDS, SHIM_IS_GPU=1, **shim | search).split()
        assert kinds[:2] == ["gpu", "cpu"]

    @pytest.mark.skipif(not OCLGRIND.exists(), reason="needs Oclgrind")
    def test_a_simulator_comes_last(self):
        both = {"OCL_ICD_VENDORS": OCLGRIND, "OCL_ICD_FILENAMES": pocl_library()}
        kinds = run_python(ROUND_TRIP, KINDS, PYSTREAM_DEVICE="oclgrind", **both)
        assert kinds == "cpu simulator"

    @pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind")
    @pytest.mark.skipif(IS_SANITIZED, reason="ASan must be the first library to be preloaded")
    def test_under_the_oclgrind_command(self):
        kinds = run_python(ROUND_TRIP, KINDS, command=["oclgrind"], PYSTREAM_DEVICE=None)
        assert kinds.split()[0] == "simulator"

    def test_memory_limit_from_the_environment(self):
        script = "print(ps.device().memory_limit)"
        assert run_python(script, PYSTREAM_MEMORY_LIMIT="3MiB") == str(3 << 20)
        assert "it is '3 cows'" in run_python(FIRST_USE, PYSTREAM_MEMORY_LIMIT="3 cows")

    def test_they_start_from_a_thread_with_a_small_stack(self):
        script = """
            threading.stack_size(64 << 10)
            threading.Thread(target=lambda: print(ps.zeros(2).numpy())).start()
        """
        assert run_python(script) == "[0. 0.]"

    def test_signal_handlers_survive(self):
        script = """
            caught = []
            numbers = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGHUP, signal.SIGINT]
            for number in numbers:
                signal.signal(number, lambda number, frame: caught.append(number))
            spin(5, domain=1)
            for number in numbers:
                signal.raise_signal(number)
            assert caught == numbers
        """
        run_python(SPIN, script, POCL_KERNEL_CACHE=0, OCL_ICD_VENDORS=pocl_library())

    def test_a_gpu_fills_past_2_to_the_31_bytes(self, shim):
        script = """
            s = ps.empty(2**30 + 20_000, "uint16")
            tail, expected = s[2**30 - 10 :], np.arange(20_010, dtype="uint16")
            tail.set(expected)
            for part, value in [(np.s_[1:-1], 0x0102), (np.s_[20:23], 7), (np.s_[99:2147], 9)]:
                tail[part] = expected[part] = value
            assert (tail.numpy() == expected).all()
        """
        run_python(script, SHIM_IS_GPU=1, **shim)
