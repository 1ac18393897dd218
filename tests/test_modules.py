"""ps.compile and ps.load, and the Module and Kernel objects."""

import copy
import gc
import pickle
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
from call_checks import ramp, refused, same

import pystream as ps
from pystream import _compile

pytest_plugins = ["placement"]

SOURCE = """
kernel float square(float x) { return x * x; }
kernel void squares(float x<>, out float r<>) { r = square(x); }
kernel void errors(float x<>, out float r<>) { r = -x; }
reduce void total(float x<>, reduce float s<>) { s += x; }
"""
FAULTY = """kernel void good(out float r<>) { r = 1; }
kernel void bad(out float r<>) { r = unknown; }
"""
NARROWING = "kernel void narrow(float3 p<>, out float r<>) { r = p; }"
SCALED = (
    '#include "scale.h"\nkernel void scale(float x<>, out float r<>) { r = x * SCALE + SHIFT; }'
)

m = ps.compile(SOURCE)


def test_kernels_by_attribute_item_and_dict():
    assert isinstance(m, ps.Module)
    assert isinstance(m.squares, ps.Kernel)
    assert m.squares is m["squares"] is m.kernels["squares"]
    assert list(m.kernels) == ["squares", "errors", "total"]
    assert m.squares.name == "squares"
    assert "total" in m
    assert "square" not in m
    assert {"squares", "total", "kernels", "dtype"} <= set(dir(m))


def test_module_attribute_beats_a_kernel_of_the_same_name():
    assert m.errors == {}
    assert m["errors"].name == "errors"


def test_changing_the_dict_of_kernels_leaves_the_module():
    m.kernels.clear()
    assert len(m.kernels) == 3


def test_a_module_cannot_be_changed_or_iterated():
    with pytest.raises(AttributeError):
        m.squares = m.total
    with pytest.raises(AttributeError):
        del m.squares
    with refused(TypeError, "not iterable"):
        iter(m)


@pytest.mark.parametrize("name", ["dtype", "kernels", "_translation", "__len__", "__class__"])
def test_a_kernel_of_any_name_is_an_item(name):
    module = ps.compile(f"kernel void {name}(out float r<>) {{ r = 1; }}")
    assert module[name].name == name and list(module.kernels) == [name]
    assert getattr(module, name, None) is not module[name]


def test_a_struct_too_large_for_numpy_leaves_the_module_usable():
    module = ps.compile(SOURCE + "typedef struct { float cells[1L << 33]; } Vast;")
    assert "squares" in module


def test_missing_kernel():
    with refused(AttributeError, "no kernel 'totl'; did you mean 'total'?"):
        _ = m.totl
    with refused(KeyError, "no kernel", "it has", "squares"):
        m["zzz"]
    with refused(AttributeError, "'square' returns a value", "make it void"):
        _ = m.square
    with refused(ps.ArgumentError, "expected a name, got int"):
        m[0]


def test_reprs():
    assert repr(m) == "<pystream.Module '<string>' with kernels ['squares', 'errors', 'total']>"
    assert repr(m.squares) == "<pystream.Kernel squares(float x<>, out float r<>)>"


@pytest.mark.parametrize("kind", [ps.Module, ps.Kernel])
def test_types_cannot_be_instantiated(kind):
    with pytest.raises(TypeError):
        kind()


def test_kernel_outlives_its_module():
    kernel = ps.compile(SOURCE.encode()).squares
    gc.collect()
    same(kernel(ramp(17)), ramp(17) ** 2)
    reference = weakref.ref(kernel)
    del kernel
    assert reference() is None


def test_compile_error_has_a_position_and_pickles():
    with pytest.raises(ps.CompileError) as caught:
        ps.compile(FAULTY)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert type(error) is ps.CompileError
        assert (error.filename, error.line, error.column) == ("<string>", 2, 38)
        assert "r = unknown;" in str(error)


def test_faulty_kernel_is_recorded_unless_strict():
    module = ps.compile(FAULTY, strict=False)
    assert list(module.kernels) == ["good"]
    assert list(module.errors) == ["bad"]
    assert module.errors["bad"].line == 2
    with refused(ps.CompileError, "unknown"):
        _ = module.bad
    with refused(ps.CompileError, "unknown"):
        module["bad"]


def test_error_outside_any_kernel_is_always_raised():
    with refused(ps.CompileError, "no luck"):
        ps.compile("#error no luck", strict=False)


def test_warning_points_at_the_caller():
    with pytest.warns(ps.CompileWarning, match="<string>:1:") as caught:
        module = ps.compile(NARROWING)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(pickle.loads(pickle.dumps(module)).kernels) == ["narrow"]


def test_defines():
    defines = {"A": 2, "B": -0.5, "C": True, "D": None, "E(x)": "(x * 3)", "F": np.int8(4)}
    source = "kernel void k(out float r<>) { r = A + 10 * B + 100 * C + 1000 * D + E(F); }"
    assert ps.compile(source, defines=defines).k(domain=()) == 1109


@pytest.mark.parametrize(
    "options",
    [
        {"defines": ["A"]},
        {"defines": {"A": [1]}},
        {"defines": {"A": float("inf")}},
        {"defines": {1: 1}},
        {"defines": {"A": "\0"}},
        {"include_dirs": [3]},
        {"include_dirs": "a\0b"},
    ],
)
def test_bad_options(options):
    with refused(ps.ArgumentError, "expected", "got"):
        ps.compile(SOURCE, **options)


def test_source_and_path_are_not_confused(tmp_path):
    with refused(ps.ArgumentError, "load() takes the path"):
        ps.compile(tmp_path)
    with pytest.raises(FileNotFoundError):
        ps.load(tmp_path / "absent.br")


@pytest.fixture
def scaled(tmp_path):
    """The path of a file whose include is beside it."""
    folder = tmp_path / "déjà vu"
    folder.mkdir()
    (folder / "scale.h").write_text("#define SCALE 3\n")
    (folder / "scale.br").write_text(SCALED)
    return folder / "scale.br"


def test_load_names_the_file_in_errors(scaled):
    with pytest.raises(ps.CompileError) as caught:
        ps.load(scaled)
    assert caught.value.filename == str(scaled)


def test_include_dirs(scaled):
    for include_dirs in (scaled.parent, ["absent", str(scaled.parent)]):
        module = ps.compile(SCALED, defines={"SHIFT": 1}, include_dirs=include_dirs)
        assert module.scale(2) == 7


def test_failure_to_read_an_include_is_raised(scaled, monkeypatch):
    def forbid(path):
        raise PermissionError(path)

    monkeypatch.setattr(_compile, "read_include", forbid)
    with pytest.raises(PermissionError):
        ps.load(scaled)


def test_pickle_needs_no_files(scaled):
    data = pickle.dumps(ps.load(scaled, defines={"SHIFT": 1}).scale)
    scaled.unlink()
    scaled.with_name("scale.h").write_text("#define SCALE 100\n")
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2))"
    child = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert child.stdout.strip() == b"7.0", child.stderr


def test_pickle_keeps_options_and_errors():
    module = ps.compile(SOURCE + FAULTY, strict=False, optimize=False, checked=True)
    for clone in (pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert list(clone.kernels) == list(module.kernels)
        assert str(clone.errors["bad"]) == str(module.errors["bad"])
        assert clone.squares.opencl(ramp(17)) == module.squares.opencl(ramp(17))
        assert clone.squares.opencl(ramp(17)) != m.squares.opencl(ramp(17))


def test_pickle_of_a_later_format_is_refused():
    restore, (version, *state) = m.__reduce__()
    assert version == 1
    with refused(pickle.UnpicklingError, "format 2", "upgrade"):
        restore(2, *state)


def test_general_source_builds():
    for kernel in (m.squares, m.total):
        assert "kernel void" in kernel.opencl()
        kernel._build()


def test_source_of_a_call_runs_nothing(place, device):
    x, r = place(ramp(17)), place(-ramp(17))
    streams = device.memory().streams
    assert "kernel void" in m.squares.opencl(x, r)
    assert "kernel void" in m.squares.opencl(r[::-1], r)
    assert "kernel void" in m.squares.opencl(x, domain=(2**40, 17))
    assert "kernel void" in m.total.opencl(x, axis=0)
    assert device.memory().streams == streams
    place.check(r, -ramp(17))
    with pytest.raises(ps.ShapeError):
        m.squares.opencl(x, r[1:])


def test_modules_hold_no_references():
    source = SOURCE.encode() + FAULTY.encode()
    objects = [source, ps.Module, ps.Kernel, ps.CompileError, np.dtype("float32")]

    def census_after_use():
        module = ps.compile(source, strict=False)
        assert module.errors and dir(module) and repr(module) and not hasattr(module, "absent")
        with pytest.raises(ps.CompileError):
            ps.compile(source)
        del module
        gc.collect()
        return [sys.getrefcount(item) for item in objects]

    assert census_after_use() == census_after_use()
