"""Fixtures for every test: the device, its schedules, and kernels compiled for one of them."""

import gc
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

# Both are read on import, here and in child processes. OpenBLAS's idle threads would spin on the
# cores that other workers need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("PYSTREAM_VERIFY_IR", "1")

from random_kernels.scheduling import scheduled

import pystream as ps

_modules = {}


def _device_or_none():
    try:
        return ps.device()
    except ps.DeviceError:
        return None


def pytest_addoption(parser):
    parser.addoption(
        "--require-packages",
        action="store_true",
        help="fail the tests that would be skipped for want of an optional package",
    )


def _fail_if_package_is_missing(report, config):
    reason = report.longrepr[-1] if isinstance(report.longrepr, tuple) else ""
    if "could not import" in reason and config.getoption("require_packages"):
        report.outcome, report.longrepr = "failed", reason.removeprefix("Skipped: ")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_package_is_missing((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_package_is_missing((yield), item.config)


def _keep_out_of_the_users_cache(config):
    """The cache of programs is off, and a test that switches it on gets a temporary folder."""
    os.environ.setdefault("PYSTREAM_CACHE_SIZE", "0")
    folder = os.environ["PYSTREAM_CACHE_DIR"] = tempfile.mkdtemp(prefix="pystream-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_configure(config):
    _keep_out_of_the_users_cache(config)
    # A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # For benchmarks/ and tools/. It goes last, so as not to shadow an installed pystream.
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    # Child processes import this same pystream, whatever their working directory.
    paths = [str(Path(ps.__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def pytest_report_header():
    try:
        device = ps.device()
    except ps.DeviceError as error:
        return f"pystream device: none, so the tests that need one will fail ({error})"
    return f"pystream device: {device.name} ({device.kind}, driver {device.driver})"


def pytest_generate_tests(metafunc):
    """Runs each test that uses `schedule` once for each schedule, unless it names its own."""
    if "schedule" not in metafunc.fixturenames:
        return
    if any("schedule" in _parameter_names(m) for m in metafunc.definition.iter_markers()):
        return
    device = _device_or_none()
    is_gpu = device is not None and device.kind == "gpu"
    # Elsewhere "gpu" is already the portable form.
    schedules = ["plain", "gpu", "gpu-portable"] if is_gpu else ["plain", "cpu", "gpu"]
    metafunc.parametrize("schedule", schedules, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each schedule needs builds of its own, so the GPU's counts as slow on another device."""
    device = _device_or_none()
    for item in items if device is None or device.kind != "gpu" else ():
        if hasattr(item, "callspec") and item.callspec.params.get("schedule") == "gpu":
            item.add_marker(pytest.mark.slow)


def _parameter_names(marker):
    if marker.name != "parametrize":
        return []
    names = marker.args[0]
    return names.replace(",", " ").split() if isinstance(names, str) else names


@pytest.fixture(scope="session")
def _collect_dead_streams():
    settled = 0

    def collect():
        nonlocal settled
        device = _device_or_none()
        if device is not None and device.memory().streams != settled:
            gc.collect()
            settled = device.memory().streams

    gc.freeze()  # So that each collection passes over the imported modules.
    return collect


@pytest.fixture(autouse=True)
def _steady_memory(_collect_dead_streams):
    """Streams in an earlier test's tracebacks would vanish while this one counts memory."""
    _collect_dead_streams()


@pytest.fixture
def device():
    """The current device. Having none is an error, never a skip."""
    return ps.device()


@pytest.fixture
def opencl():
    """Makes the best OpenCL device current, for a test that is about OpenCL."""
    if not any(each.backend == "opencl" for each in ps.devices()):
        pytest.skip("needs an OpenCL driver")
    with ps.device("opencl") as device:
        yield device


@pytest.fixture
def children_have_no_driver(device, monkeypatch, tmp_path_factory):
    """Hides every driver from new processes. This one has found its device already."""
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path_factory.mktemp("no_vendors")))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.setenv("PYSTREAM_CLANG", "none")
    monkeypatch.delenv("PYSTREAM_DEVICE", raising=False)


@pytest.fixture
def schedule(request, device):
    """The schedule's name. A tuned one is in force on the device for the length of the test.

    To choose: @pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True).
    """
    if request.param == "cpu" and device.kind == "gpu":
        pytest.skip("a GPU would keep a CPU schedule's large arrays for each of its threads")
    with scheduled(request.param):
        yield request.param


@pytest.fixture
def compile_kernels(schedule):
    """ps.compile for the test's schedule. Tests share modules, since driver builds are slow."""

    def compile_for_schedule(source, **options):
        options.setdefault("optimize", schedule != "plain")
        key = (schedule, source, repr(sorted(options.items())))
        if key not in _modules:
            _modules[key] = ps.compile(source, **options)
        return _modules[key]

    return compile_for_schedule


@pytest.fixture(scope="session")
def cuda():
    try:
        return ps.device("cuda")
    except ps.DeviceError:
        pytest.skip("there is no cuda device")
