"""A driver that has not been tested gives some known answers once, or is refused."""

import json

import pytest
from processes import build_shim, run_python

from pystream._runtime import known_answers

pytestmark = pytest.mark.slow

PROGRAMS = """
    import ctypes
    programs = ctypes.CDLL(os.environ["OCL_ICD_VENDORS"]).stranger_programs
"""
CHOOSE = "print(ps.device().kind, programs() > 0)"
# Each work-item of a fold down columns sees only its own part.
LOSES_PARTS = {
    "STRANGER_FINDS": "for (int other = 1; ",
    "STRANGER_PUTS": "for (int other = 16; ",
}


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_shim(tmp_path_factory.mktemp("stranger") / "libstranger.so", "stranger.c")


@pytest.fixture
def stranger(library, tmp_path):
    """The environment for an unknown GPU beside PoCL, with an empty disk cache."""
    return library | {
        "OCL_ICD_FILENAMES": library["SHIM_DRIVER"],
        "STRANGER_NAME": "Stranger",
        "PYSTREAM_CACHE_DIR": tmp_path,
        "PYSTREAM_CACHE_SIZE": "64M",
    }


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
def test_the_answers_are_right(schedule):
    assert known_answers._first_wrong_answer() == ""


def test_a_sound_driver_is_tried_once_and_out_of_sight(stranger):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        with ps.profile() as profile, ThreadPoolExecutor(2) as pool:
            device, same = pool.map(ps.fuse(ps.device), [None, "gpu"])
        assert device is same and profile.launches == profile.transfers == []
        assert (device.memory_limit, *device.memory()) == (1024, 0, 0, 0, 0)
    """
    assert (
        run_python(PROGRAMS, script, CHOOSE, PYSTREAM_MEMORY_LIMIT="1K", **stranger) == "gpu True"
    )
    assert run_python(PROGRAMS, CHOOSE, **stranger) == "gpu False"
    another = LOSES_PARTS | {"STRANGER_VERSION": "9"}
    assert run_python(PROGRAMS, CHOOSE, **stranger | another) == "cpu True"


def test_a_wrong_answer_is_refused_with_the_reason(stranger):
    script = """
        assert [device.kind for device in ps.devices()] == ["cpu"] and ps.device(0).kind == "cpu"
        for spec in ("gpu", "stranger", 1):
            try:
                ps.zeros(1, device=spec)
            except ps.DeviceError as error:
                assert "Stranger" in str(error) and "in column sums" in str(error)
            else:
                sys.exit(f"{spec} was accepted")
    """
    assert run_python(PROGRAMS, CHOOSE, script, **stranger | LOSES_PARTS) == "cpu True"
    assert run_python(PROGRAMS, CHOOSE, script, **stranger | LOSES_PARTS) == "cpu False"
    report = "from pystream._tools import device_report; device_report.run(True)"
    (problem,) = json.loads(run_python(report, **stranger | LOSES_PARTS))["problems"]
    assert "in column sums" in problem["reason"]


def test_a_failure_to_build_is_refused_but_not_remembered(stranger):
    script = """
        try:
            ps.zeros(1)
        except ps.DeviceError as error:
            print(error, ps.devices(), programs())
    """
    alone = {"OCL_ICD_FILENAMES": None}
    refuses = 'ctypes.CDLL(os.environ["OCL_ICD_VENDORS"]).shim_refuse(b"BuildProgram", 9, -11)'
    for _ in range(2):
        text = run_python(PROGRAMS, refuses, script, **stranger | alone)
        assert "no device was found" in text and "known answers" in text and text.endswith("[] 1")


def test_only_the_device_in_question_is_tried(stranger):
    assert run_python(PROGRAMS, CHOOSE, **stranger | {"PYSTREAM_DEVICE": "cpu"}) == "cpu False"


@pytest.mark.parametrize(("version", "outcome"), [("580.1", "gpu False"), ("5801", "cpu True")])
def test_a_tested_driver_is_not_tried(stranger, version, outcome):
    nvidia = {"STRANGER_NAME": "NVIDIA CUDA", "STRANGER_VERSION": version}
    assert run_python(PROGRAMS, CHOOSE, **stranger | LOSES_PARTS | nvidia) == outcome
