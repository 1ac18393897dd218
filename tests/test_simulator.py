"""A taste of `make simulate`, and proof that what Oclgrind finds is noticed."""

import shutil
import subprocess
import sys

import pytest
from processes import IS_SANITIZED, PRELUDE, TESTS

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs Oclgrind"),
    pytest.mark.skipif(IS_SANITIZED, reason="ASan must be the first library to be preloaded"),
]
PYTEST = [sys.executable, "-m", "pytest", "-p", "tests.simulator", "-p", "no:cacheprovider"]


def simulate(*command):
    done = subprocess.run(
        [TESTS.parent / "tools" / "simulate.sh", *command],
        cwd=TESTS.parent,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


def test_wild_subscripts_touch_nothing():
    status, text = simulate(*PYTEST, "tests/test_wild_subscripts.py", "-k", "report")
    assert status == 0 and "15 passed" in text, text


def test_random_kernels_touch_nothing():
    status, text = simulate(sys.executable, "-m", "tests.random_kernels", "--small", "--seeds=0:8")
    assert status == 0 and "8 of 8" in text, text


def test_staged_pushes_touch_nothing():
    status, text = simulate(sys.executable, "-m", "tests.random_kernels", "--small", "--seeds=223")
    assert status == 0 and "1 of 1" in text, text


# A simulator also builds far sooner than a driver does, so more programs fit here.
@pytest.mark.parametrize(("name", "seeds"), [("cpu", "10:16"), ("gpu", "20:30")])
def test_random_programs_touch_nothing_when_fused(name, seeds):
    options = f"--schedule={name}", f"--seeds={seeds}"
    status, text = simulate(sys.executable, "-m", "tests.random_programs", *options)
    assert status == 0 and text.startswith("0 of"), text


def test_recomputed_producers_touch_nothing():
    options = "--kind=stencils", "--schedule=gpu", "--seeds=0:8"
    status, text = simulate(sys.executable, "-m", "tests.random_programs", *options)
    assert status == 0 and text.startswith("0 of"), text


# No kernel can stray, but writes that collide are a finding when Oclgrind looks for races.
def test_a_finding_fails_a_test():
    test = "tests/test_scatter.py::test_one_of_the_colliding_writes_wins[plain]"
    status, text = simulate("--data-races", *PYTEST, test)
    assert status != 0 and "the simulator found a fault" in text and "data race" in text, text


def test_a_finding_fails_a_script():
    script = """k = ps.compile("kernel void k(out long s[]) { s[0] = position(); }").k
k(np.zeros(1, "int64"), domain=2)"""
    status, text = simulate("--data-races", sys.executable, "-c", PRELUDE + script)
    assert status != 0 and "data race" in text and "Traceback" not in text, text
