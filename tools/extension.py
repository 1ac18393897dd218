"""What goes into the C extension, and how the `ziglang` package builds it for any system.

Usage, from the top of the checkout: python tools/extension.py TARGET OUTPUT [OPTION...]
"""

import importlib.util
import runpy
import subprocess
import sys
from pathlib import Path

# The translator folds floating-point constants, so the C compiler must not fuse its operations.
FLAGS = ["-std=c11", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]


def windows_ports():
    """Maps each file in base/windows to its namesake, whose place it takes."""
    ported = set(Path("csrc/base/windows").glob("*.c"))
    others = {path.name: path for path in {*Path("csrc/base").rglob("*.c")} - ported}
    return {path: others[path.name] for path in ported}


def list_sources(is_windows):
    embedded = Path("build/embedded_opencl.c")
    runpy.run_path("tools/embed_opencl.py")["write_embedded"](embedded)
    ports = windows_ports()
    left_out = set(ports.values() if is_windows else ports)
    return [path.as_posix() for path in sorted({*Path("csrc").rglob("*.c"), embedded} - left_out)]


def zig_command(target):
    """Zig brings each system's headers and libraries, so nothing else need be installed."""
    zig = Path(importlib.util.find_spec("ziglang").origin).with_name("zig")
    return [str(zig), "cc", "-target", target, "-Icsrc", "-s", "-fno-sanitize=undefined", *FLAGS]


def build_with_zig(target, output, *options):
    """The options say where the headers of Python and NumPy are, and on Windows its library."""
    is_windows = "windows" in target
    if is_windows:  # Older Pythons' headers define the first only for Microsoft's compiler.
        options = [*options, "-DMS_WIN64=", "-lpthread"]
    command = [*zig_command(target), "-shared", "-o", output, *list_sources(is_windows), *options]
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(f"Zig could not build the extension for {target}.")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    build_with_zig(*sys.argv[1:])
