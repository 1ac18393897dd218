"""`python -m pystream`: the demo, check, devices and translate."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

import pystream as ps
from pystream._language.shipped import kernel_file
from pystream._tools import demo
from pystream._tools.command_line import main

TWICE = "kernel void twice(float x<>, out float y<>) { y = 2 * x; }\n"
MISSPELT = "kernel void broken(float value<>, out float y<>) {\n    y = valeu;\n}\n"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def in_new_process(*arguments):
    command = [sys.executable, "-m", "pystream", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_version():
    assert in_new_process("--version").stdout == f"pystream {ps.__version__}\n"


@pytest.mark.parametrize("arguments", [[], ["dance"], ["check"], ["check", "-D", "=1", "a.br"]])
def test_misuse_prints_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert capsys.readouterr().err.startswith("usage: pystream")


def test_devices_lists_each_and_marks_the_default(command, device):
    status, out, _ = command("devices")
    assert status == 0
    assert all(f"{index}: {each.name}" in out for index, each in enumerate(ps.devices()))
    assert re.findall(r"\d+: (.*) \(default\)", out) == [device.name]


def test_devices_as_json(command, device):
    status, out, _ = command("devices", "--json")
    report = json.loads(out)
    assert (status, report["error"]) == (0, None)
    assert [each["name"] for each in report["devices"]] == [each.name for each in ps.devices()]
    [default] = [each for each in report["devices"] if each["default"]]
    assert (default["name"], default["total_memory"]) == (device.name, device.total_memory)


def test_devices_gives_the_reason_and_remedy_for_a_failed_driver(device, monkeypatch, tmp_path):
    (tmp_path / "gone.icd").write_text(f"{tmp_path}/libgone.so\n")
    monkeypatch.setenv("OCL_ICD_FILENAMES", f"{tmp_path}/libgone.so")
    beside_others = in_new_process("devices")
    assert beside_others.returncode == 0 and device.name in beside_others.stdout
    assert re.search(r"libgone.so\n +Reason: .*No such file.*\n +Remedy: \w", beside_others.stdout)

    monkeypatch.delenv("OCL_ICD_FILENAMES")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("PYSTREAM_CLANG", "none")
    monkeypatch.delenv("PYSTREAM_DEVICE", raising=False)
    alone = in_new_process("devices", "--json")
    report = json.loads(alone.stdout)
    [problem] = report["problems"]
    assert (alone.returncode, report["devices"]) == (1, [])
    assert "libgone.so" in problem["driver"] and "No such file" in problem["reason"]
    assert problem["remedy"] and "ziglang" in report["error"]


def test_devices_still_lists_when_the_default_matches_none(device, monkeypatch):
    monkeypatch.setenv("PYSTREAM_DEVICE", "no such thing")
    run = in_new_process("devices")
    assert run.returncode == 1
    assert device.name in run.stdout and "no such thing" in run.stderr


class TestDemo:
    def test_generated_image(self, command, device):
        status, out, _ = command("demo")
        assert status == 0
        assert device.name in out
        assert "4000 x 3000 x 1" in out
        assert len(re.findall(r"ms .* ms .* ms .* matches NumPy", out)) == 3

    @pytest.mark.parametrize(
        ("shape", "dtype", "low", "high"),
        [
            ((37, 53), "uint8", 3, 200),
            ((37, 53, 3), "uint8", 0, 255),
            ((37, 53, 4), ">u2", 0, 65535),
            ((37, 53, 1), "int64", -(2**62), 2**62),
            ((37, 53, 3), "float16", 0, 1),
            ((37, 53), "float64", -1e308, 1e307),
            ((37, 53), "float32", 0, 1e-40),
        ],
    )
    def test_image_file(self, command, shape, dtype, low, high):
        pixels = np.random.default_rng(1).uniform(low, high, shape).astype(dtype)
        np.save("my photo é.npy", np.asfortranarray(pixels))
        status, out, _ = command("demo", "my photo é.npy")
        assert (status, out.count("matches NumPy")) == (0, 3)

        levels = pixels.astype(float)
        if dtype != "uint8":
            levels = (levels - levels.min()) / (levels.max() - levels.min()) * 255
        for axis in (0, 1):
            levels = ndimage.convolve1d(levels, [1, 4, 6, 4, 1], axis, mode="nearest") / 16
        mean = float(re.search(r"mean level ([\d.]+)", out)[1])
        assert mean == pytest.approx(levels.mean(), abs=0.006)

    @pytest.mark.parametrize(
        ("pixels", "level"),
        [(np.uint8([[255]]), 255), (np.full((3, 2), 7.5), 0), (np.zeros((1, 9), bool), 0)],
    )
    def test_flat_image(self, command, pixels, level):
        np.save("flat.npy", pixels)
        status, out, _ = command("demo", "flat.npy")
        assert status == 0
        assert f"mean level {level}.00, commonest level {level}." in out

    def test_a_disagreement_is_a_failure(self, command, monkeypatch):
        monkeypatch.setattr(demo, "_numpy_blur", lambda image: image)
        np.save("image.npy", np.eye(37, 53))
        status, out, _ = command("demo", "image.npy")
        assert (status, out.count("DIFFERS FROM NUMPY")) == (1, 1)

    @pytest.mark.parametrize(
        ("contents", "message"),
        [
            (np.zeros(9), "has shape (9,). Expected (height, width)"),
            (np.zeros((3, 9, 9)), "with up to 4 channels"),
            (np.zeros((0, 9)), "at least one pixel"),
            (np.zeros((2, 2), complex), "holds complex128 values"),
            (np.array([["a"]]), "Expected integers or floats"),
            (np.array([[None]]), "not an array of numbers"),
            (np.array([[1, np.nan]]), "NaN or infinity"),
            (b"", "not a .npy file"),
            (b"\x89PNG\r\n\x1a\n", "not a .npy file"),
            (b"\x93NUMPY\x01", "damaged"),
            (b"\x93NUMPY\x01\x00\x04\x00{'a'", "damaged"),
        ],
    )
    def test_bad_file(self, command, tmp_path, contents, message):
        if isinstance(contents, bytes):
            (tmp_path / "bad.npy").write_bytes(contents)
        else:
            np.save("bad.npy", contents)
        status, out, err = command("demo", "bad.npy")
        assert (status, out) == (1, "")
        assert err.startswith("pystream: bad.npy ")
        assert message in err

    def test_truncated_file(self, command):
        np.save("cut.npy", np.zeros((50, 50)))
        os.truncate("cut.npy", 1000)
        status, _, err = command("demo", "cut.npy")
        assert status == 1
        assert "cut.npy is damaged" in err

    def test_missing_file(self, command):
        message = "pystream: cannot read none.npy: No such file or directory\n"
        assert command("demo", "none.npy") == (1, "", message)


class TestCheck:
    def test_goes_on_after_each_kind_of_failure(self, command, tmp_path):
        (tmp_path / "mixed.br").write_text(MISSPELT + TWICE)
        (tmp_path / "stops.br").write_text("#error not today\n" + TWICE)
        (tmp_path / "good.br").write_text(TWICE)
        status, out, _ = command("check", "mixed.br", "none.br", "stops.br", "good.br")
        assert status == 1
        assert "in kernel 'broken':\nmixed.br:2:9: error:" in out
        assert "none.br: error: No such file or directory" in out
        assert re.search(r"stops.br:1:\d+: error: .*not today", out)
        assert out.endswith("4 files: 2 kernels passed, 1 failed, 2 files could not be loaded\n")

    def test_defines_and_include_folders(self, command, tmp_path):
        (tmp_path / "headers").mkdir()
        (tmp_path / "headers" / "factor.h").write_text("#if WANTED\n#define FACTOR 2\n#endif\n")
        source = TWICE.replace("float", "TYPE").replace("2", "FACTOR")
        (tmp_path / "a.br").write_text('#include "factor.h"\n' + source)
        options = ["-DTYPE=float", "-DWANTED", "-Iheaders"]
        status, out, _ = command("check", *options, "a.br")
        assert status == 0
        assert out.endswith("1 file: 1 kernel passed, 0 failed\n")
        for left_out in options:
            assert command("check", *(o for o in options if o != left_out), "a.br")[0] == 1

    def test_a_warning_is_shown_but_passes(self, command, tmp_path):
        (tmp_path / "a.br").write_text("kernel void k(float3 x<>, out float2 y<>) { y = x; }")
        status, out, _ = command("check", "--no-build", "a.br")
        assert status == 0
        assert re.search(r"a.br:1:\d+: warning:", out)

    def test_the_shipped_kernels_translate(self, command):
        files = sorted(kernel_file("image").parent.glob("*.br"))
        status, out, _ = command("check", "--no-build", *files)
        assert status == 0
        assert "warning" not in out


class TestTranslate:
    @pytest.mark.parametrize("optimize", [True, False])
    def test_prints_the_kernels_asked_for(self, command, optimize):
        path = kernel_file("elementwise")
        status, out, _ = command("translate", path, "saxpy", *["--no-optimize"] * (not optimize))
        assert status == 0
        assert out == f"// ---- saxpy ----\n{ps.load(path, optimize=optimize).saxpy.opencl()}\n"

    def test_prints_the_ir(self, command, tmp_path):
        (tmp_path / "a.br").write_text("kernel void k(int i<>, int g[], out int o<>) { o = g[i]; }")
        status, out, _ = command("translate", "--ir", "a.br", "k")
        assert status == 0
        assert "load int g" in out
        assert "gather int g" in command("translate", "a.br", "--after", "simplify")[1]
        with pytest.raises(SystemExit, match="2"):
            command("translate", "a.br", "--after", "dance")

    def test_a_named_kernel_needs_only_itself_to_be_sound(self, command, tmp_path):
        (tmp_path / "a.br").write_text(MISSPELT + TWICE)
        status, out, _ = command("translate", "a.br", "-D", "UNUSED", "twice")
        assert status == 0 and out.startswith("// ---- twice ----")
        status, out, err = command("translate", "a.br", "broken")
        assert (status, out) == (1, "") and err.startswith("a.br:2:9: error:")

    def test_unknown_kernel(self, command, tmp_path):
        (tmp_path / "a.br").write_text(TWICE)
        message = "pystream: a.br has no kernel named 'thrice'; it has twice\n"
        assert command("translate", "a.br", "thrice") == (1, "", message)

    def test_faulty_source(self, command, tmp_path):
        (tmp_path / "a.br").write_text(MISSPELT)
        status, out, err = command("translate", "a.br")
        assert (status, out) == (1, "")
        assert err.startswith("a.br:2:9: error:")


@pytest.mark.usefixtures("children_have_no_driver")
class TestWithNoDriver:
    @pytest.mark.parametrize("arguments", [["demo"], ["devices"], ["check", kernel_file("nbody")]])
    def test_says_what_to_install(self, arguments):
        run = in_new_process(*arguments)
        assert run.returncode == 1
        assert "pip install ziglang" in run.stderr
        assert "Traceback" not in run.stderr

    @pytest.mark.parametrize("arguments", [["translate"], ["check", "--no-build"]])
    def test_translation_still_works(self, arguments):
        run = in_new_process(*arguments, kernel_file("nbody"))
        assert (run.returncode, run.stderr) == (0, "")
        assert ("accelerate" if arguments == ["translate"] else "1 kernel passed") in run.stdout
