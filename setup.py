"""Builds the C extension. The package's description is in pyproject.toml.

PYSTREAM_SANITIZE=1 builds it with AddressSanitizer and UndefinedBehaviorSanitizer. Run that build
with LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0.
CFLAGS=-O0 makes a quick, unoptimised build. Neither works on Windows.
"""

import os
import runpy
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

EXTENSION = runpy.run_path("tools/extension.py")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZERS += ["-fno-omit-frame-pointer", "-fno-wrapv"]  # Python's own flags hide signed overflow.
# A launch passes through many small functions in many files, and inlining them saves a tenth.
WHOLE_PROGRAM = ["-flto=auto"]


def in_parallel(compile_files):
    """Setuptools builds extensions in parallel, but the files of each in turn."""

    def compile_all(sources, **options):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(lambda source: compile_files([source], **options)[0], sources))

    return compile_all


class BuildExtension(build_ext):
    def can_optimize_at_link_time(self):
        with tempfile.TemporaryDirectory() as folder:
            source = os.path.join(folder, "probe.c")
            Path(source).write_text("int probe(void) { return 0; }\n")
            try:
                objects = self.compiler.compile(
                    [source], output_dir=folder, extra_postargs=WHOLE_PROGRAM
                )
                self.compiler.link_shared_object(
                    objects, os.path.join(folder, "probe.so"), extra_postargs=WHOLE_PROGRAM
                )
            except (CompileError, LinkError):
                return False
        return True

    def choose_optimization(self):
        if "-O0" in os.environ.get("CFLAGS", "").split():
            return []
        is_whole = not sanitizers and self.can_optimize_at_link_time()
        return ["-O2", *WHOLE_PROGRAM] if is_whole else ["-O2"]

    def build_for_windows(self, core):
        processor = {"win-amd64": "x86_64", "win-arm64": "aarch64"}.get(self.plat_name)
        if not processor:
            raise CompileError("on Windows, pystream needs a 64-bit Python")
        includes = [f"-isystem{sysconfig.get_path('include')}", f"-isystem{numpy.get_include()}"]
        library = Path(sys.base_prefix, "libs", "python{}{}.lib".format(*sys.version_info))
        output = Path(self.get_ext_fullpath(core.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:  # An import library appears there too.
            built = os.path.join(folder, output.name)
            EXTENSION["build_with_zig"](
                f"{processor}-windows-gnu", built, "-O2", *includes, library
            )
            shutil.copy(built, output)

    def build_extensions(self):
        (core,) = self.extensions
        if sys.platform == "win32":
            self.build_for_windows(core)
            return
        flags = [*EXTENSION["FLAGS"], *self.choose_optimization(), *sanitizers]
        core.sources = EXTENSION["list_sources"](is_windows=False)
        core.extra_compile_args = [*flags, "-Icsrc", "-isystem", numpy.get_include()]
        core.extra_link_args = [*flags, "-ldl", "-lpthread", "-lm"]
        self.force = True  # Setuptools would not notice a changed header or flag.
        self.compiler.compile = in_parallel(self.compiler.compile)
        super().build_extensions()


sanitizers = SANITIZERS if os.environ.get("PYSTREAM_SANITIZE", "") not in ("", "0") else []

setup(
    license="MIT",
    packages=[*find_packages(include=["pystream*"]), "pystream.kernels"],
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[Extension("pystream._core", sources=[])],
)
