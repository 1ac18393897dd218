"""The disk cache of program binaries, as processes that follow or race one another see it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import pocl_library, run_python, wrap_compiler

import pystream as ps
from pystream._runtime import settings

pytest_plugins = ["shim"]

RUN = """
    def run(number):
        add = ps.compile(f"kernel void add(int x<>, out int r<>) {{ r = x + {number}; }}").add
        assert add(ps.stream([1, 2], "int32")).numpy().tolist() == [1 + number, 2 + number]
"""

# How often the compiler of the `counted` fixture runs during some work.
BUILDS = """
    def builds(work):
        before = os.path.getsize(os.environ["PYSTREAM_CLANG"] + ".log")
        work()
        return os.path.getsize(os.environ["PYSTREAM_CLANG"] + ".log") - before
"""
FROM_CACHE = "assert builds(lambda: run(1)) == 0"


def run_with_cache(folder, *parts, **environment):
    usual = {"PYSTREAM_CACHE_DIR": folder, "PYSTREAM_CACHE_SIZE": None, "PYSTREAM_DEVICE": "native"}
    return run_python(RUN, BUILDS, *parts, **usual | environment)


def entries(folder):
    return sorted(folder.glob("*.program"))


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """An environment whose compiler logs its runs, and sends Ctrl-C first if PRESS is set."""
    path = tmp_path_factory.mktemp("counted") / "clang"
    path.with_suffix(".log").touch()
    before = 'echo >> "$0.log"; [ -z "$PRESS" ] || { kill -INT $PPID; sleep 0.3; }'
    return {"PYSTREAM_CLANG": wrap_compiler(path, before)}


@pytest.fixture(scope="module")
def original(tmp_path_factory, counted):
    """A cache that four processes have filled at once, with the binary for run(1)."""
    folder = tmp_path_factory.mktemp("original") / "new" / "folder"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run_with_cache(folder, "run(1)", **counted), range(4)))
    return folder


@pytest.fixture
def filled(original, tmp_path):
    return shutil.copytree(original, tmp_path / "cache")


def test_racing_processes_leave_one_private_entry(original):
    (entry,) = original.iterdir()
    assert entry.suffix == ".program"
    assert (original.stat().st_mode | entry.stat().st_mode) & 0o077 == 0


def test_a_later_process_needs_no_compiler(filled, counted):
    run_with_cache(filled, FROM_CACHE, **counted)


def test_the_real_device_reuses_its_entry(tmp_path):
    if "Portable" in ps.device().driver:
        pytest.skip("PoCL has a cache of its own")
    chosen = {"PYSTREAM_DEVICE": os.environ.get("PYSTREAM_DEVICE")}
    run_with_cache(tmp_path, "run(1)", **chosen)
    (entry,) = entries(tmp_path)
    os.utime(entry, (0, 0))
    written = entry.stat().st_ino
    run_with_cache(tmp_path, "run(1); ps.shutdown(); run(1)", **chosen)
    assert entry.stat().st_ino == written and entry.stat().st_mtime > 0


def test_a_damaged_entry_never_reaches_the_driver_and_is_replaced(filled, counted):
    script = """
        from pathlib import Path
        (entry,) = Path(os.environ["PYSTREAM_CACHE_DIR"]).iterdir()
        good = entry.read_bytes()
        flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :]
                   for i in (0, 17, 25, 33, 60, 900, len(good) // 2, len(good) - 1)]
        for damaged in [*flipped, good[:-1], good[:900], good[:9], b"", good + b"0", None]:
            entry.unlink()
            os.mkfifo(entry) if damaged is None else entry.write_bytes(damaged)
            assert builds(lambda: run(1)) == 1
            ps.shutdown()
    """
    run_with_cache(filled, script, **counted)
    run_with_cache(filled, FROM_CACHE, **counted)


def test_the_key_has_the_text_the_options_and_the_processor(filled, counted):
    """So a folder can be shared with a machine that has another processor."""
    script = """
        source = "kernel void add(int x<>, out int r<>) { r = x + 1; }"
        fast = ps.compile(source, fast_math=True).add
        assert builds(lambda: fast(ps.stream([1, 2], "int32"))) == builds(lambda: run(2)) == 1
        print(ps.device()._identity)
    """
    identity = run_with_cache(filled, script, **counted)
    assert ps.device("native").name.removesuffix(" (native)") in identity
    assert all(identity.encode() in entry.read_bytes() for entry in entries(filled))


@pytest.mark.parametrize("what", ["folder", "entry"])
def test_code_that_another_user_could_have_written_is_not_loaded(filled, counted, what):
    (filled if what == "folder" else entries(filled)[0]).chmod(0o770)
    run_with_cache(filled, "assert builds(lambda: run(1)) == 1", **counted)


def test_the_folder_may_be_deleted_during_a_run(filled, counted):
    script = "import shutil; run(1); shutil.rmtree(os.environ['PYSTREAM_CACHE_DIR']); run(2)"
    run_with_cache(filled, script, **counted)
    assert len(entries(filled)) == 1


def test_the_least_recently_used_make_room_and_other_files_stay(filled, counted):
    (used,) = entries(filled)
    size = used.stat().st_size
    stale = [filled / f"{number:016x}.program" for number in range(3)]
    abandoned, foreign = filled / f"{0:016x}.program.draft-1-1", filled / "notes.program"
    for age, path in enumerate([used, abandoned, foreign, *stale]):
        if path != used:
            path.write_bytes(bytes(size))
        os.utime(path, (age, age))
    limit = size * 7 // 2
    run_with_cache(filled, "run(1); run(2)", PYSTREAM_CACHE_SIZE=limit, **counted)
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
    run_with_cache(None, script, **ours)
    assert entries(tmp_path / "caches/pystream") and entries(tmp_path / ".cache/pystream")


def test_a_process_that_is_killed_has_saved_its_builds(tmp_path):
    run_with_cache(tmp_path, "run(1); os._exit(0)")
    assert len(entries(tmp_path)) == 1


@pytest.mark.parametrize("afterwards", ["", "time.sleep(1); run(2)"])
def test_a_build_whose_caller_was_interrupted_is_saved(tmp_path, counted, afterwards):
    script = """
        os.environ["PRESS"] = "1"
        try:
            run(1)
        except KeyboardInterrupt:
            print(os.environ.pop("PRESS"))
    """
    assert run_with_cache(tmp_path, script, afterwards, **counted) == "1"
    run_with_cache(tmp_path, FROM_CACHE, **counted)


def test_an_interrupt_while_the_cache_is_read_ends_only_that_call(filled, counted):
    script = """
        from unittest import mock
        with mock.patch("os.fstat", side_effect=KeyboardInterrupt):
            try:
                run(1)
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run_with_cache(filled, script, FROM_CACHE, **counted) == "interrupted"


@pytest.mark.slow
def test_a_gpus_binary_is_saved_and_reused(tmp_path, shim):
    script = "ps.device()._schedule = 'gpu-portable'"
    forbid = """
        import ctypes
        ctypes.CDLL(os.environ["OCL_ICD_VENDORS"]).shim_refuse(b"CreateProgramWithSource", 9, -30)
    """
    run_with_cache(tmp_path, script, "run(1)", SHIM_IS_GPU=1, **shim)
    run_with_cache(tmp_path, script, forbid, "run(1)", SHIM_IS_GPU=1, **shim)


def test_pocl_is_left_to_its_own_cache(tmp_path):
    run_with_cache(tmp_path, "run(1)", OCL_ICD_VENDORS=pocl_library(), PYSTREAM_DEVICE=None)
    assert not entries(tmp_path)


def test_sizes_in_settings(monkeypatch):
    sizes = {"": None, "0": 0, "12b": 12, "2k": 2048, "3 MB": 3 << 20, "4GiB": 4 << 30}
    for text, count in sizes.items():
        monkeypatch.setenv("SIZE", text)
        assert settings.size("SIZE") == count
    for text in ["K", "-1", "1.5G", "1iB", "1KK", " 1", "\u0663", "9" * 19, "9000000T"]:
        monkeypatch.setenv("SIZE", text)
        with pytest.raises(ps.DeviceError, match="SIZE must be a whole number"):
            settings.size("SIZE")
