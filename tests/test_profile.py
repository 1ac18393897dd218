"""ps.profile(): what it records, and how it shows that."""

import threading
import time

import numpy as np
import pytest
from processes import SPIN, run_python

import pystream as ps

pytest_plugins = ["shim"]

KERNELS = ps.compile("""
    kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
    kernel void bump(float x<>, out float r<>) { r += x; }
    kernel void look_up(float x<>, float table[], out float r<>) { r = table[(int)x]; }
    kernel void spread(int i<>, out int r[]) { r[i] = 1; }
    kernel void positive(float x<>, vout[1] float v<>) { if (x > 0) { v = x; push(v); } }
    reduce void total(float x<>, reduce float s<>) { s += x; }
""")
SIZE = 1 << 18


def summary(activities):
    return [(activity.name, activity.bytes) for activity in activities]


def test_each_call_is_one_launch_with_its_traffic(device):
    x, table = ps.full(SIZE, 1, "f4"), ps.zeros(16)
    x[: SIZE // 2] = -1
    with ps.profile() as profile:
        r = KERNELS.saxpy(2, x, x)
        KERNELS.bump(x, r)
        KERNELS.bump(x, r, domain=np.s_[:1024])
        KERNELS.bump(x[:0], r[:0])
        KERNELS.look_up(x, table)
        KERNELS.total(x, axis=0)
        KERNELS.total.scan(x)
        KERNELS.positive(x)
    assert summary(profile.launches) == [
        *[("saxpy", 12 * SIZE), ("bump", 12 * SIZE), ("bump", 12 * 1024)],
        *[("look_up", 8 * SIZE + 64), ("total", 4 * SIZE + 4), ("total", 8 * SIZE)],
        ("positive", 6 * SIZE),
    ]
    assert all(launch.seconds > 0 and launch.device is device for launch in profile.launches)
    assert profile.transfers == []


def test_transfers_and_copies_are_listed_apart():
    places = ps.stream([0, 1], "i4")
    with ps.profile() as profile:
        for size in [10, SIZE]:
            ps.stream(np.ones(size, "f4")).copy().numpy()
        KERNELS.spread(places, ps.zeros(2, "i4"))
        ps.sync()  # It reads the record of faults, which is none of the user's data.
    moves = [(name, 4 * size) for size in [10, SIZE] for name in ["upload", "download"]]
    assert summary(profile.transfers) == moves
    assert summary(profile.copies) == [("copy", 40), ("copy", 4 * SIZE), ("fill", 8)]
    assert [launch.name for launch in profile.launches] == ["spread"]


def test_times_are_the_devices_own():
    x = ps.zeros(SIZE)
    began = time.perf_counter()
    with ps.profile() as profile:
        for _ in range(700):  # More than it keeps events for.
            KERNELS.saxpy(2, x, x, x)
    assert len(profile.launches) == 700
    assert 0 < profile.seconds < time.perf_counter() - began
    assert profile.seconds == pytest.approx(sum(launch.seconds for launch in profile.launches))


def test_blocks_nest_and_see_other_threads():
    x = ps.zeros(8)
    with ps.profile() as outer:
        KERNELS.saxpy(2, x, x)
        assert len(outer.launches) == 1
        with ps.profile() as inner:
            thread = threading.Thread(target=KERNELS.bump, args=(x, x))
            thread.start()
            thread.join()
        with pytest.raises(ps.ShapeError):
            KERNELS.saxpy(2, x, x[:3])
    KERNELS.saxpy(2, x, x)
    assert summary(outer.launches) == [("saxpy", 96), ("bump", 96)]
    assert inner.launches == outer.launches[1:]


def test_order_is_kept_across_its_beginning_and_end():
    x = ps.full(SIZE * 8, 1, "f4")
    for _ in range(3):
        KERNELS.saxpy(1, x, x, x)
        with pytest.raises(StopIteration), ps.profile():  # So that its end does not wait.
            KERNELS.bump(x, x)
            raise StopIteration
    assert (x.numpy() == 64).all()


def test_a_fused_function_shows_its_launches_to_a_profile_inside_it():
    @ps.fuse
    def work(x):
        earlier = KERNELS.saxpy(2, x, x)
        with ps.profile() as profile:
            KERNELS.bump(x, earlier)
        return [launch.name for launch in profile.launches], earlier

    assert work(ps.zeros(8))[0] == ["bump"]


def test_a_fault_is_left_to_the_next_sync():
    with ps.profile() as profile:
        KERNELS.spread(ps.stream([9, 0], "i4"), ps.zeros(2, "i4"))
    assert len(profile.launches) == 1
    with pytest.raises(ps.BoundsError):
        ps.sync()


def test_it_shows_as_a_table():
    x = ps.zeros(SIZE)
    with ps.profile() as profile:
        assert "no launches" in str(profile)
        KERNELS.saxpy(2, x, KERNELS.saxpy(2, x, x))
        KERNELS.total(x, axis=0)
    lines = str(profile).splitlines()
    assert lines[0].split()[:2] == ["name", "calls"] and len({len(line) for line in lines}) == 1
    rows = {line.split()[0]: line.split() for line in lines[1:]}
    assert rows.keys() == {"saxpy", "total", "(all)"}
    assert rows["saxpy"][1] == "2" and rows["saxpy"][7:9] == ["6.291", "MB"]
    profile._activities[0] = profile._activities[0]._replace(name="<b>")
    assert "&lt;b&gt;" in profile._repr_html_() and "<b>" not in profile._repr_html_()


def test_an_interrupt_leaves_the_block_though_a_kernel_never_ends():
    script = """
        s = spin(1, ps.empty(1, "uint32"))
        with ps.profile() as before_shutdown:
            spin(1, s)
            ps.shutdown()
        try:
            with ps.profile():
                spin(-1, ps.empty(1, "uint32"))
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            print(len(before_shutdown.launches), before_shutdown.launches[0].seconds > 0)
    """
    assert run_python(SPIN, script) == "1 True"


def test_launches_make_no_events_unless_it_is_on(shim):
    script = """
        import ctypes
        live = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"]).shim_live_objects
        s = spin(1, ps.empty(1, "uint32"))

        def objects_left_by_launches():
            ps.sync()
            before = live()
            for _ in range(20):
                spin(1, s)
            return live() - before

        print(objects_left_by_launches())
        with ps.profile():
            print(objects_left_by_launches())
        print(objects_left_by_launches())
        ps.shutdown()
        print(live())
    """
    assert run_python(SPIN, script, **shim).split() == ["0", "21", "0", "0"]  # And a queue.
