"""The set-up behind `make demo` and `make test`. It says what it installs before it does.

Usage: python tools/prepare.py environment FOLDER   makes a virtual environment that can build C
       python tools/prepare.py driver               installs PoCL if there is no OpenCL device
"""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

DRIVER_COMMANDS = {
    "alpine": "sudo apk add pocl",
    "arch": "sudo pacman -S pocl",
    "fedora": "sudo dnf install pocl",
    "suse": "sudo zypper install pocl",
    "darwin": "brew install pocl",
}
CONDA_COMMAND = "conda install -c conda-forge pocl"
NO_DEVICE = 3
# Runs in a process of its own, since a process looks for drivers only once.
DEVICE_PROBE = f"""
import pystream
try:
    found = [device for device in pystream.devices() if device.backend == "opencl"]
except pystream.DeviceError:
    found = []
raise SystemExit(0 if found else {NO_DEVICE})
"""


def system_names():
    """This system's name and those of the systems it derives from, such as ubuntu and debian."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return [sys.platform]
    return [release["ID"], *release.get("ID_LIKE", "").split()]


def apt_install(packages, reason):
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    command = ["apt-get", "install", "-y", "--no-install-recommends", *packages]
    if sudo and not shutil.which("sudo"):
        sys.exit(f"{reason} As root, run this and try again:\n    {' '.join(command)}")
    print(f"{reason} Installing with:\n    {' '.join(sudo + command)}", flush=True)
    # One unreachable repository fails the update, and the install may work all the same.
    subprocess.run([*sudo, "apt-get", "update"], check=False)
    if subprocess.run(sudo + command, check=False).returncode != 0:
        sys.exit(f"Could not install {' '.join(packages)}. Install it by hand and try again.")


def missing_python_packages():
    """Debian ships Python's headers and its virtual environments apart from the interpreter."""
    python = "python{}.{}".format(*sys.version_info)
    present = {
        f"{python}-dev": Path(sysconfig.get_path("include"), "Python.h").exists(),
        f"{python}-venv": importlib.util.find_spec("ensurepip") is not None,
    }
    return [package for package, found in present.items() if not found]


def make_environment(folder):
    if sys.version_info < (3, 10):  # noqa: UP036 (any python3 may be running this)
        version = platform.python_version()
        sys.exit(f"pystream needs Python 3.10 or later, not {version}: pass PYTHON=... to make.")
    missing = missing_python_packages()
    if missing:
        reason = "This Python lacks its C headers or its support for virtual environments."
        if "debian" not in system_names() or sys.base_prefix != "/usr":
            sys.exit(f"{reason} Install your system's equivalent of {' and '.join(missing)}.")
        apt_install(missing, reason)
        importlib.invalidate_caches()
    print(f"Making a virtual environment in {folder}", flush=True)
    venv.create(folder, symlinks=True, with_pip=True)


def has_device():
    status = subprocess.run([sys.executable, "-c", DEVICE_PROBE], check=False).returncode
    if status not in (0, NO_DEVICE):
        sys.exit("Looking for OpenCL devices failed, for the reason above.")
    return status == 0


def ensure_driver():
    if has_device():
        return
    reason = "No OpenCL device was found. PoCL is a driver that runs kernels on the CPU."
    names = system_names()
    if "debian" not in names:
        commands = [DRIVER_COMMANDS[name] for name in names if name in DRIVER_COMMANDS][:1]
        choices = "\nor\n".join(f"    {command}" for command in [*commands, CONDA_COMMAND])
        sys.exit(f"{reason} Install it and try again:\n{choices}")
    apt_install(["pocl-opencl-icd"], reason)
    if not has_device():
        sys.exit("PoCL is installed, but there is still no device. Is OCL_ICD_VENDORS set?")


if __name__ == "__main__":
    if sys.argv[1:] == ["driver"]:
        ensure_driver()
    elif len(sys.argv) == 3 and sys.argv[1] == "environment":
        make_environment(sys.argv[2])
    else:
        sys.exit(__doc__)
