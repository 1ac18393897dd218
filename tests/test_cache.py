"""The disk cache of program binaries, as processes that follow or race one another see it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import SPIN, run_python

import pystream as ps
from pystream._runtime import settings

pytestmark = pytest.mark.slow

pytest_plugins = ["shim"]

RUN = """
    def run(number):
        add = ps.compile(f"kernel void add(int x<>, out int r<>) {{ r = x + {number}; }}").add
        assert add(ps.stream([1, 2], "int32")).numpy().tolist() == [1 + number, 2 + number]
"""

# Makes every later call of one of the driver's functions fail, and tells whether any was made.
FORBID = """
    import ctypes
    shim = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"])

    def calls(name, work):
        shim.shim_refuse(name.encode(), 1000, -30)
        try:
            work()
        finally:
            left = shim.shim_refusals_left()
            shim.shim_refuse(b"", 0, 0)
        return 1000 - left
"""
FROM_CACHE = "assert calls('CreateProgramWithSource', lambda: run(1)) == 0"


def run_with_cache(folder, *parts, **environment):
    usual = {"PYSTREAM_CACHE_DIR": folder, "PYSTREAM_CACHE_SIZE": None}
    return run_python(RUN, *parts, **usual | environment)


def entries(folder):
    return sorted(folder.glob("*.program"))


@pytest.fixture(scope="module")
def original(tmp_path_factory, shim):
    """A cache that four processes have filled at once, with the binary for run(1)."""
    folder = tmp_path_factory.mktemp("original") / "new" / "folder"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run_with_cache(folder, "run(1)", **shim), range(4)))
    return folder


@pytest.fixture
def filled(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cache")


def test_racing_processes_leave_one_private_entry(original):
    (entry,) = original.iterdir()
    assert entry.suffix == ".program"
    assert (original.stat().st_mode | entry.stat().st_mode) & 0o077 == 0


def test_a_later_process_needs_neither_source_nor_the_drivers_own_cache(filled, shim, tmp_path):
    run_with_cache(filled, FORBID, FROM_CACHE, POCL_CACHE_DIR=tmp_path / "pocl", **shim)


def test_the_real_device_reuses_its_entry(tmp_path):
    run_with_cache(tmp_path, "run(1)")
    (entry,) = entries(tmp_path)
    os.utime(entry, (0, 0))
    written = entry.stat().st_ino
    run_with_cache(tmp_path, "run(1); ps.shutdown(); run(1)")
    assert entry.stat().st_ino == written and entry.stat().st_mtime > 0


def test_a_damaged_entry_never_reaches_the_driver_and_is_replaced(filled, shim):
    script = """
        from pathlib import Path
        (entry,) = Path(os.environ["PYSTREAM_CACHE_DIR"]).iterdir()
        good = entry.read_bytes()
        flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :]
                   for i in (0, 17, 25, 33, 60, 900, len(good) // 2, len(good) - 1)]
        for damaged in [*flipped, good[:-1], good[:900], good[:9], b"", good + b"0", None]:
            entry.unlink()
            os.mkfifo(entry) if damaged is None else entry.write_bytes(damaged)
            assert calls("CreateProgramWithBinary", lambda: run(1)) == 0
            ps.shutdown()
    """
    run_with_cache(filled, FORBID, script, **shim)
    run_with_cache(filled, FORBID, FROM_CACHE, **shim)


def test_the_key_has_the_text_the_options_and_the_driver(filled, shim):
    script = """
        def fast():
            source = "kernel void add(int x<>, out int r<>) { r = x + 1; }"
            ps.compile(source, fast_math=True).add(ps.stream([1, 2], "int32"))
        for work in [fast, lambda: run(2)]:
            try:
                calls("CreateProgramWithSource", work)
            except ps.DeviceError:
                print("missed")
        print(ps.device().name, ps.device().driver, sep="\\n")
    """
    *outcomes, name, driver = run_with_cache(filled, FORBID, script, **shim).splitlines()
    assert outcomes == ["missed", "missed"]
    assert all(part.encode() in entries(filled)[0].read_bytes() for part in (name, driver))


def test_the_least_recently_used_make_room_and_other_files_stay(filled, shim):
    (used,) = entries(filled)
    size = used.stat().st_size
    stale = [filled / f"{number:016x}.program" for number in range(3)]
    abandoned, foreign = filled / f"{0:016x}.program.draft-1-1", filled / "notes.program"
    for age, path in enumerate([used, abandoned, foreign, *stale]):
        if path != used:
            path.write_bytes(bytes(size))
        os.utime(path, (age, age))
    limit = size * 7 // 2
    run_with_cache(filled, "run(1); run(2)", PYSTREAM_CACHE_SIZE=limit, **shim)
    assert [path.exists() for path in (used, *stale, abandoned)] == [1, 0, 0, 1, 0]
    assert sum(path.stat().st_size for path in filled.iterdir() if path != foreign) <= limit
    assert foreign.exists() and len(entries(filled)) == 4


def test_a_cache_that_cannot_be_used_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    script = """
        import resource, shutil
        for folder in ["file", "file/below", "/proc/pystream", "x" * 5000]:
            os.environ["PYSTREAM_CACHE_DIR"] = folder
            run(1)
        for size in ["0", "100"]:
            os.environ.update(PYSTREAM_CACHE_DIR="small", PYSTREAM_CACHE_SIZE=size)
            run(1)
        os.environ["PYSTREAM_CACHE_SIZE"] = "plenty"
        try:
            run(1)
        except ps.DeviceError as error:
            print(error)
    """
    text = run_with_cache(None, f"os.chdir({str(tmp_path)!r})", script)
    assert "PYSTREAM_CACHE_SIZE must be a whole number" in text
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["file"]


def test_it_troubles_no_program_that_replaces_open_or_joins_every_thread(tmp_path):
    script = """
        from unittest import mock
        ps.devices()
        with mock.patch("builtins.open", side_effect=AssertionError):
            run(1)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    """
    run_with_cache(tmp_path / "new" / "cache", script)
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700


def test_it_lives_in_the_users_cache_folder(tmp_path):
    script = """
        run(1)
        del os.environ["XDG_CACHE_HOME"]
        os.environ["HOME"] = os.environ["NEW_HOME"]
        run(1)
    """
    ours = {"XDG_CACHE_HOME": tmp_path / "caches", "NEW_HOME": tmp_path}
    pocl = os.environ.get("POCL_CACHE_DIR", os.path.expanduser("~/.cache/pocl/kcache"))
    run_with_cache(None, script, POCL_CACHE_DIR=pocl, **ours)
    assert entries(tmp_path / "caches/pystream") and entries(tmp_path / ".cache/pystream")


def test_a_process_that_lingers_saves_before_it_is_killed(tmp_path):
    script = """
        run(1)
        import glob
        while not glob.glob("*.program", root_dir=os.environ["PYSTREAM_CACHE_DIR"]):
            time.sleep(0.05)
        os._exit(0)
    """
    run_with_cache(tmp_path, script)
    assert len(entries(tmp_path)) == 1


def test_exit_compiles_the_first_two_again_and_leaves_the_rest_to_a_later_process(tmp_path, shim):
    script = "run(1); run(2); run(3)"
    run_with_cache(tmp_path, script, **shim)
    assert len(entries(tmp_path)) == 2
    first_two = "assert calls('CreateProgramWithSource', lambda: (run(1), run(2))) == 0"
    run_with_cache(tmp_path, FORBID, first_two, script, **shim)
    assert len(entries(tmp_path)) == 3


def test_a_kernel_whose_first_launch_is_slow_to_start_is_saved(tmp_path, shim):
    script = """
        add = ps.compile("kernel void add(int x<>, out int r<>) { r = x + 1; }").add
        x = ps.stream([1, 2], "int32")
        for _ in range(3):
            spin(1_000_000_000, ps.empty(1, "uint32"))
        add(x)
        time.sleep(2.2)  # The saver sees a lull, but PoCL has yet to compile `add`.
        ps.sync()
    """
    run_with_cache(tmp_path, SPIN, script, **shim)
    assert len(entries(tmp_path)) == 2


def test_exit_survives_the_loss_of_the_drivers_own_cache(filled, shim, tmp_path):
    script = "run(3); import shutil; shutil.rmtree(os.environ['POCL_CACHE_DIR'])"
    run_with_cache(filled, script, POCL_CACHE_DIR=tmp_path / "pocl", **shim)
    assert len(entries(filled)) == 1


def test_exit_and_a_fork_wait_for_no_saving_that_cannot_happen(tmp_path, shim):
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork beside threads.
        run(1)
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        spin(-1, ps.empty(1, "uint32"))
    """
    run_with_cache(tmp_path, SPIN, script, **shim)


def test_an_interrupt_while_the_cache_is_read_ends_only_that_call(filled, shim):
    script = """
        from unittest import mock
        with mock.patch("os.fstat", side_effect=KeyboardInterrupt):
            try:
                run(1)
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run_with_cache(filled, FORBID, script, FROM_CACHE, **shim) == "interrupted"


def test_a_gpus_binary_is_saved_and_reused(tmp_path, shim):
    script = "ps.device()._schedule = 'gpu-portable'"
    run_with_cache(tmp_path, script, "run(1)", SHIM_IS_GPU=1, **shim)
    run_with_cache(tmp_path, script, FORBID, FROM_CACHE, SHIM_IS_GPU=1, **shim)


def test_sizes_in_settings(monkeypatch):
    sizes = {"": None, "0": 0, "12b": 12, "2k": 2048, "3 MB": 3 << 20, "4GiB": 4 << 30}
    for text, count in sizes.items():
        monkeypatch.setenv("SIZE", text)
        assert settings.size("SIZE") == count
    for text in ["K", "-1", "1.5G", "1iB", "1KK", " 1", "\u0663", "9" * 19, "9000000T"]:
        monkeypatch.setenv("SIZE", text)
        with pytest.raises(ps.DeviceError, match="SIZE must be a whole number"):
            settings.size("SIZE")
