"""The check that folders are layers, and the map of them in the manual."""

import re
from pathlib import Path

import pytest

import pystream as ps
from tools import check_layers

ROOT = Path(__file__).resolve().parent.parent
LAUNCH = {"runtime/launch/launch.c": "ps_status ps_launch_run(int a,\n        int b) {\n}\n"}


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("base/a.c", '#include "runtime/shape/plane.h"', "includes runtime/shape/plane.h"),
        ("compiler/ir/a.c", '#include "compiler/front/tree.h"', "includes compiler/front/tree.h"),
        ("runtime/device/a.h", "int ps_launch_run(int, int);", "uses ps_launch_run"),
        ("runtime/device/a.c", "x = clFinish(queue);", "names clFinish"),
        ("python/device/a.c", 'strstr(name, "NVIDIA");', "names NVIDIA"),
        ("runtime/graph/a.c", "ps_launch_run(1, 2);", None),
        ("runtime/device/a.c", "// ps_launch_run is slow on PoCL.", None),
        ("runtime/driver/opencl/a.c", "x = clFinish(queue);", None),
    ],
)
def test_what_points_the_wrong_way_is_found(path, text, fault):
    found = [*check_layers.faults({**LAUNCH, path: text})]
    assert [line.startswith(f"{path} {fault}") for line in found] == [True] * bool(fault)


def test_the_manual_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+\.(?:c|h|cl|py|br))`", text))
    folders = "csrc", "kernels", "pystream", "tests", "tools"
    paths = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.*")]
    assert len(named) > 20
    assert {name for name in named if not any(path.endswith(f"/{name}") for path in paths)} == set()


@pytest.mark.usefixtures("opencl")
@pytest.mark.parametrize("schedule", ["gpu"], indirect=True)
def test_the_manual_shows_the_code_of_its_saxpy(schedule):
    text = (ROOT / "docs" / "architecture.md").read_text()
    _, source, ir, opencl = re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)
    saxpy, x = ps.compile(source).saxpy, ps.zeros(2**20)
    assert ir in saxpy._ir("pushes")
    generated = saxpy.opencl(2, x, x)
    assert [line for line in opencl.splitlines() if line not in generated] == ["    ..."]
