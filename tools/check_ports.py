"""Compiles for the other platforms, so that their code keeps up. It links and runs nothing."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from check_layers import COMMENT, DEFINITION
from extension import list_sources, windows_ports, zig_command

# csrc/python would need the headers of each platform's Python.
SYSTEM_FOLDERS = ("csrc/base/", "csrc/runtime/driver/")
FOLDERS_BY_TARGET = {
    "x86_64-windows-gnu": ("csrc/base/", "csrc/compiler/", "csrc/runtime/"),
    "aarch64-macos": SYSTEM_FOLDERS,
    "aarch64-linux-gnu": SYSTEM_FOLDERS,
}


def compiles(target, source):
    with tempfile.TemporaryDirectory() as folder:
        command = [*zig_command(target), "-O0", "-Werror", "-c", source, "-o", f"{folder}/unused.o"]
        return subprocess.run(command, check=False).returncode == 0


def functions_of(path):
    return set(DEFINITION.findall(COMMENT.sub(lambda found: found[1] or "", path.read_text())))


def faults():
    jobs = [
        (target, source)
        for target, folders in FOLDERS_BY_TARGET.items()
        for source in list_sources("windows" in target)
        if source.startswith(folders)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for (target, source), is_sound in zip(
            jobs, pool.map(lambda job: compiles(*job), jobs), strict=True
        ):
            if not is_sound:
                yield f"{source} does not compile for {target}"
    for ported, namesake in windows_ports().items():
        for name in sorted(functions_of(namesake) - functions_of(ported)):
            yield f"{ported} lacks {name}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
