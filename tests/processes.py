"""Runs test scripts in fresh interpreters, and gives them drivers to choose from."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import pystream as ps
from pystream._runtime import settings

TESTS = Path(__file__).resolve().parent
IS_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
PRELUDE = "import os, signal, sys, threading, time\nimport numpy as np, pystream as ps\n"

# spin(n) takes time in proportion to n, and never ends if n is negative.
SPIN = """
spin = ps.compile('''
    kernel void spin(int n, out uint r<>) {
        uint x = 1;
        for (int i = 0; i != n; i = (i + 1) & 0x3fffffff) x = x * x + 12345u;
        r = x;
    }''').spin
"""


def run_python(*parts, command=(), **environment):
    """The script's output. It must succeed and leave stderr empty. None unsets a variable."""
    script = PRELUDE + "".join(textwrap.dedent(part) + "\n" for part in parts)
    if "OCL_ICD_VENDORS" in environment:  # Then the script has only the drivers that are named.
        environment.setdefault("OCL_ICD_FILENAMES", None)  # GPU containers add theirs this way.
        environment.setdefault("PYSTREAM_CLANG", "none")
        environment.setdefault("PYSTREAM_DEVICE", None)
    variables = {**os.environ, **environment}
    done = subprocess.run(
        [*command, sys.executable, "-c", script],
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), (
        f"{done.stdout}{done.stderr}exit code {done.returncode}"
    )
    return done.stdout.strip()


@functools.cache
def pocl_library():
    """The path of the PoCL that this process has loaded."""
    ps.devices()
    maps = Path("/proc/self/maps")
    for line in maps.read_text().splitlines() if maps.exists() else ():
        if "/libpocl.so" in line:
            return line[line.index("/") :]
    pytest.skip("needs PoCL on Linux")


def pocl_twice():
    """The environment in which PoCL's CPU is the default device, and is there twice."""
    library = pocl_library()
    # PoCL 3 and PoCL 5 have different names for one driver.
    name = "cpu" if ps.device("Portable").name.startswith("cpu") else "pthread"
    return {"OCL_ICD_VENDORS": library, "POCL_DEVICES": f"{name} {name}"}


def build_shim(path, name="shim.c"):
    """Builds a mock driver, and returns the environment that makes it the only driver."""
    source, headers = TESTS / "drivers" / name, TESTS.parent / "csrc"
    driver = pocl_library()
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run(
        [*compiler, "-shared", "-fPIC", f"-I{headers}", "-o", path, source, "-ldl"], check=True
    )
    return {"OCL_ICD_VENDORS": path, "SHIM_DRIVER": driver, "PYSTREAM_DEVICE": None}


def wrap_compiler(path, before="", options=""):
    """A script that runs the shell's `before`, and then the native compiler with more options."""
    real = os.fsdecode(settings.clang())
    command = f"'{real}' clang" if real.endswith("/zig") else f"'{real}'"
    path.write_text(f'#!/bin/sh\n{before}\nexec {command} "$@" {options}\n')
    path.chmod(0o700)
    return path
