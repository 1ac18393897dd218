"""The native back end, whichever device the other tests run on."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import IS_SANITIZED, SPIN, TESTS, pocl_library, run_python, wrap_compiler
from random_kernels.trial import try_seed

import pystream as ps
from pystream._runtime import known_answers

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)

RUN = """
    def run(number=1, size=300_000):
        add = ps.compile(f"kernel void add(int x<>, out int r<>) {{ r = x + {number}; }}").add
        x = np.arange(size, dtype="int32")
        assert (add(ps.stream(x)).numpy() == x + number).all()

    def failure(work):
        try:
            work()
        except ps.Error as error:
            return f"{type(error).__name__}: {error}"
"""


def on_native(*parts, **environment):
    """Runs a script as on a machine that has no OpenCL driver."""
    usual = {
        "OCL_ICD_VENDORS": TESTS / "drivers",  # It has no .icd file.
        "PYSTREAM_CLANG": os.environ.get("PYSTREAM_CLANG"),
        "PYSTREAM_DEVICE": None,
    }
    return run_python(RUN, *parts, **usual | environment)


@pytest.fixture
def device():
    with ps.device("native") as native:
        yield native


class TestChoice:
    def test_it_is_the_first_cpu_and_has_a_name_of_its_own(self, device):
        assert (device.backend, device.kind, device.supports_double) == ("native", "cpu", True)
        assert ps.device("cpu") is device is ps.device("NATIVE") is ps.device("native:0")
        assert [each.backend for each in ps.devices()].count("native") == 1
        with pytest.raises(ps.DeviceError, match="no device matches"):
            ps.device("native:1")

    def test_it_is_the_default_beside_pocl(self):
        script = "print(ps.device().backend, ps.device('opencl') is ps.device('opencl:0'))"
        assert on_native(script, OCL_ICD_VENDORS=pocl_library()) == "native True"

    def test_without_opencl_it_is_the_default_and_listing_runs_no_compiler(self, tmp_path):
        compiler = wrap_compiler(tmp_path / "clang", f"touch {tmp_path}/ran")
        script = f"""
            print(*[each.backend for each in ps.devices()], ps.zeros(2).numpy())
            assert "no device matches" in failure(lambda: ps.device("opencl"))
            assert not os.path.exists("{tmp_path}/ran")
            run()
            assert os.path.exists("{tmp_path}/ran")
        """
        assert on_native(script, PYSTREAM_CLANG=compiler) == "native [0. 0.]"

    @pytest.mark.parametrize(
        ("setting", "reason"),
        [
            ({"PYSTREAM_CLANG": "/nowhere/clang"}, "/nowhere/clang cannot be run"),
            ({"PYSTREAM_THREADS": "0"}, "PYSTREAM_THREADS must be a whole number"),
            ({"PYSTREAM_CLANG": "false"}, "gave no object file"),
        ],
    )
    def test_a_bad_setting_is_explained(self, setting, reason):
        assert reason in on_native("print(failure(run))", **setting)

    def test_with_no_compiler_the_error_says_what_to_install(self):
        script = "sys.modules['ziglang'] = None; print(failure(run))"
        assert "pip install ziglang" in on_native(script, PATH="/nowhere", PYSTREAM_CLANG=None)

    def test_work_over_several_devices_takes_the_cpu_once(self, device):
        pocl_library()
        twice = ps.compile("kernel void twice(float x<>, out float r<>) { r = 2 * x; }").twice
        x, both = np.arange(4000, dtype="float32"), [device, ps.device("Portable")]
        with ps.profile() as profile:
            assert (ps.chunked(twice, x, devices=both, chunk_bytes=1000) == 2 * x).all()
        assert {launch.device for launch in profile.launches} == {device}

    def test_sharing_with_opencl_names_the_other_back_end(self, device):
        shares = [device.opencl_handles, ps.zeros(1).opencl_handles]
        for share in [*shares, lambda: ps.from_opencl(1 << 20, 1)]:
            with pytest.raises(ps.DeviceError, match=r'ps.device\("opencl"\)'):
                share()


@pytest.mark.usefixtures("device")
class TestMeaning:
    @pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
    def test_a_kernel_of_each_kind(self, schedule):
        assert known_answers._first_wrong_answer() == ""

    @pytest.mark.parametrize("seed", range(100, 104))
    def test_random_kernels(self, seed):
        if report := try_seed(seed, ["cpu", "gpu"]):
            pytest.fail(report, pytrace=False)

    def test_local_memory_belongs_to_its_group(self):
        rotate = ps.compile("""Attribute[GroupSize(64, 1, 1)]
            kernel void rotate_often(int x<>, out int r<>) {
                shared int ring[64];
                int me = instanceInGroup().x;
                r = x;
                for (int i = 0; i < 65; i++) {
                    ring[me] = r;
                    syncGroup();
                    r = ring[(me + 1) % 64];
                    syncGroup();
                }
            }""").rotate_often
        x = np.arange(64 * 500, dtype="int32")
        assert (rotate(x) == np.roll(x.reshape(-1, 64), -1, axis=1).ravel()).all()

    def test_more_streams_than_registers(self):
        names = [f"x{i}" for i in range(40)]
        total = ps.compile(
            f"kernel void total({', '.join(f'int {n}<>' for n in names)}, char by, out int r<>)"
            f"{{ r = by + {' + '.join(f'{i} * {n}' for i, n in enumerate(names))}; }}"
        ).total
        for size in (3, 100_000):
            inputs = [np.full(size, i, "int32") for i in range(40)]
            assert (total(*inputs, 5) == 5 + sum(i * i for i in range(40))).all()

    def test_large_copies_and_fills(self):
        expected = np.arange(1_000_003, dtype="uint16")
        s = ps.stream(expected).copy()
        for part, value in [(np.s_[1:-1], 0x0102), (np.s_[7:700_001], 0x0303)]:
            s[part] = expected[part] = value
            assert (s.numpy() == expected).all()

    def test_an_old_processor(self, tmp_path):
        """With no instructions for fma, rounding or halves, and the narrowest vector maths."""
        script = """
            m = ps.compile('''
                kernel void widen(half h<>, out float r<>) { r = h; }
                kernel void narrow(float x<>, out half r<>) { r = x; }
                kernel void mix(float x<>, out float r<>) { r = fma(floor(x), 2, tanh(x)); }''')
            halves = np.arange(1 << 16, dtype="uint16").view("float16")
            assert np.array_equal(m.widen(halves), halves.astype("float32"), equal_nan=True)
            x = (np.arange(1 << 20, dtype="uint32") << 12).view("float32")
            x = np.concatenate([x, (x.view("uint32") + 1).view("float32")])
            with np.errstate(all="ignore"):
                assert np.array_equal(m.narrow(x), x.astype("float16"), equal_nan=True)
            x = np.linspace(-9, 9, 1000, dtype="float32")
            assert np.allclose(m.mix(x), 2 * np.floor(x) + np.tanh(x), atol=1e-6)
        """
        on_native(script, PYSTREAM_CLANG=wrap_compiler(tmp_path / "clang", options="-mno-sse3"))

    @pytest.mark.skipif(not shutil.which("clang"), reason="needs a clang of the system's")
    def test_a_system_clang_stands_in_for_ziglang(self):
        script = "sys.modules['ziglang'] = None; run(); print(ps.device()._identity.split()[-1])"
        assert on_native(script, PYSTREAM_CLANG=None) == shutil.which("clang")


class TestThreads:
    def test_their_number(self):
        script = "print(ps.device().compute_units); run()"
        assert on_native(script, PYSTREAM_THREADS=5) == "5"
        on_one = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
        assert on_native(on_one, script, PYSTREAM_THREADS=None) == "1"

    def test_many_run_each_position_once_and_then_sleep(self):
        script = """
            bump = ps.compile('''kernel void bump(int x<>, out int r<>) {
                r = x + 1;
                for (int i = 0; i < position() % 1000 && x < 0; i++) r *= r; }''').bump
            s = ps.zeros(20_000, "int32")
            for turn in range(2000):
                bump(s[: 20_000 - turn * 9], s[: 20_000 - turn * 9])
            assert (s.numpy() == np.minimum((19_999 - np.arange(20_000)) // 9 + 1, 2000)).all()

            def are_asleep():
                others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
                return all(") S " in open(f"/proc/self/task/{each}/stat").read() for each in others)

            signal.alarm(60)
            while not are_asleep():
                time.sleep(0.01)
        """
        on_native(script, PYSTREAM_THREADS=9)

    def test_python_threads_share_the_device(self, device):
        add = ps.compile("kernel void add(int by, int x<>, out int r<>) { r = x + by; }").add

        def count(size):
            s = ps.zeros(size, "int32", device=device)
            for _ in range(50):
                add(size, s, s)
            return (s.numpy() == 50 * size).all()

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(count, [3, 500_000, 70, 90_000] * 2))

    def test_a_brief_launch_runs_on_the_caller(self, device):
        twice = ps.compile("kernel void twice(float x<>, out float r<>) { r = 2 * x; }").twice
        small = ps.stream([1e-40, 1], "float32")
        device.sync()
        before = device._direct_launches
        assert (twice(small).numpy() == 2 * small.numpy()).all()
        assert device._direct_launches == before + 1

    def test_exit_leaves_a_kernel_that_never_ends(self):
        on_native(SPIN, "s = spin(-1, ps.empty(9, 'uint32'))")


class TestHostileConditions:
    def test_no_path_no_home_no_temporary_folder_and_sigchld_ignored(self, tmp_path):
        pytest.importorskip("ziglang")
        script = f"""
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.chdir({str(tmp_path)!r})
            os.rmdir({str(tmp_path)!r})
            os.close(0)
            run()
        """
        nowhere = dict.fromkeys(["PATH", "HOME", "TMPDIR", "XDG_CACHE_HOME"], "/proc/nowhere")
        on_native(script, PYSTREAM_CACHE_SIZE=None, PYSTREAM_CACHE_DIR=None, **nowhere)

    @pytest.mark.parametrize("stack", ["$(ulimit -Hs)", "512"])
    def test_a_large_group_with_large_arrays(self, stack):
        script = """
            keep = ps.compile('''Attribute[GroupSize(1024, 1, 1)]
                kernel void keep(int x<>, out int r<>) {
                    shared int all[1024];
                    int mine[600];
                    for (int i = 0; i < 600; i++) mine[i] = x + i;
                    all[instanceInGroup().x] = x % 600;
                    syncGroup();
                    r = mine[all[1023 - instanceInGroup().x]];
                }''').keep
            x = np.arange(4096, dtype="int32")
            assert (keep(x) == x + x.reshape(4, -1)[:, ::-1].ravel() % 600).all()
        """
        on_native(script, command=["sh", "-c", f'ulimit -s {stack} && exec "$@"', "sh"])

    def test_no_code_is_mapped_from_a_file(self, tmp_path):
        """So it cannot matter whether the cache or the temporary folder is mounted noexec."""
        script = """
            def mapped():
                return {line.split()[-1] for line in open("/proc/self/maps") if " r-xp " in line}

            ps.devices()
            ps.compile("kernel void k(out int r<>) { r = 1; }").k(domain=1)
            before = mapped()
            run()
            print(mapped() - before)
        """
        assert on_native(script, PYSTREAM_CACHE_DIR=tmp_path, PYSTREAM_CACHE_SIZE=None) == "set()"

    @pytest.mark.skipif(IS_SANITIZED, reason="ASan touches what it allocates")
    def test_streams_that_outgrow_the_machine(self):
        script = """
            device = ps.device()
            device.memory_limit = 1 << 60

            def barely_touched():
                s = ps.empty(device.total_memory // 8, "u1")
                s[0] = 1
                return s

            print(failure(lambda: [barely_touched() for _ in range(8)]))
            run()
        """
        assert on_native(script).startswith("OutOfMemoryError")

    def test_the_limits_of_a_cgroup(self):
        """Its files are imitated, for both versions, in a mount namespace of the script's own."""
        files = {
            "cpu.max": "50000 100000",
            "cpu/cpu.cfs_quota_us": 50000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory.max": 1 << 30,
            "memory.current": 900 << 20,
            "memory.stat": f"inactive_file {200 << 20}",
            "memory/memory.limit_in_bytes": 1 << 30,
            "memory/memory.usage_in_bytes": 900 << 20,
            "memory/memory.stat": f"total_inactive_file {200 << 20}",
        }
        steps = ["mount -t tmpfs none /sys/fs/cgroup", "mkdir /sys/fs/cgroup/{cpu,memory}"]
        steps += [f"echo {text} > /sys/fs/cgroup/{name}" for name, text in files.items()]
        command = ["unshare", "-rm", "bash", "-c", " && ".join([*steps, 'exec "$@"']), "bash"]
        if (
            not shutil.which("unshare")
            or subprocess.run([*command, "true"], check=False).returncode
        ):
            pytest.skip("needs a mount namespace")
        script = """
            kept = ps.empty(200 << 20, "u1")
            print(ps.device().compute_units, ps.device().total_memory >> 20)
            print(failure(lambda: ps.empty(200 << 20, "u1")))
        """
        text = on_native(script, command=command, PYSTREAM_THREADS=None)
        assert text.startswith("1 1024\nOutOfMemoryError")


class TestFork:
    IN_CHILD = """
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork beside threads.

        def in_children(work):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                return pool.map_async(work, [2, 3]).get(60)
    """

    def test_a_child_can_use_the_device_and_its_parents_streams(self):
        script = """
            def work(number):
                run(number)
                return int(slow[0])

            run()
            slow = spin(20_000_000, ps.empty(1, "uint32"))
            assert in_children(work) == [slow[0]] * 2
            run(4)
        """
        on_native(SPIN, self.IN_CHILD, script, PYSTREAM_THREADS=3)

    def test_only_opencl_is_refused_there(self):
        script = """
            def work(number):
                return failure(run), failure(lambda: ps.zeros(1, device="opencl")), failure(theirs)

            theirs = ps.devices
            ps.devices()
            for turn in range(2):
                for native, opencl, old in in_children(work):
                    assert native is None and "spawn" in opencl and (not turn or "spawn" in old)
                theirs = ps.zeros(1, device="opencl").numpy
                run()
        """
        pocl = {"OCL_ICD_VENDORS": pocl_library(), "PYSTREAM_DEVICE": "native"}
        on_native(self.IN_CHILD, script, **pocl)

    def test_what_other_threads_had_under_way_raises_or_starts_again(self, tmp_path):
        script = """
            def work(number):
                run(1)
                return failure(s.numpy), int(kept[0])

            def launch_at_the_last_moment():
                if not launched:
                    launched.append(spin(-1, s))
                    kept.fill(7)

            s, kept, launched = spin(1, ps.empty(1, "uint32")), ps.zeros(1), []
            at_fork.append(launch_at_the_last_moment)
            os.environ["NAP"] = "1"
            threading.Thread(target=run, daemon=True).start()
            while not os.path.exists(os.environ["PYSTREAM_CLANG"] + ".naps"):
                time.sleep(0.01)
            del os.environ["NAP"]
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(*pool.apply_async(work, [0]).get(60))
        """
        # Hooks run last to first, so this one comes after pystream has waited for the device.
        early = "import os; at_fork = []; os.register_at_fork(before=lambda: at_fork[0]())"
        command = [sys.executable, "-c", f"import sys; {early}; exec(sys.argv[-1])"]
        napping = wrap_compiler(tmp_path / "cc", '[ -z "$NAP" ] || { touch "$0.naps"; sleep 1; }')
        text = on_native(SPIN, self.IN_CHILD, script, command=command, PYSTREAM_CLANG=napping)
        assert "half written" in text and text.endswith(" 7")
