"""Makes the virtual environment behind `make demo` and `make test`, which must be able to build C.

Usage: python tools/prepare.py FOLDER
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


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    make_environment(sys.argv[1])
