"""Builds the C extension. The package's description is in pyproject.toml.

PYSTREAM_SANITIZE=1 builds it with AddressSanitizer and UndefinedBehaviorSanitizer. Run that build
with LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0.
"""

import os
import runpy
import tempfile
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# The translator folds floating-point constants, so the C compiler must not fuse its operations.
FLAGS = ["-std=c11", "-O2", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]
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

    def build_extensions(self):
        embedded = os.path.join("build", "embedded_opencl.c")
        runpy.run_path(os.path.join("tools", "embed_opencl.py"))["write_embedded"](embedded)
        (core,) = self.extensions
        core.sources = [*core.sources, embedded]
        if not sanitizers and self.can_optimize_at_link_time():
            core.extra_compile_args = [*core.extra_compile_args, *WHOLE_PROGRAM]
            core.extra_link_args = [*FLAGS, *WHOLE_PROGRAM]
        self.force = True  # Setuptools would not notice a changed header or flag.
        self.compiler.compile = in_parallel(self.compiler.compile)
        super().build_extensions()


sanitizers = SANITIZERS if os.environ.get("PYSTREAM_SANITIZE", "") not in ("", "0") else []

setup(
    license="MIT",
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        Extension(
            "pystream._core",
            sources=sorted(glob("csrc/**/*.c", recursive=True)),
            include_dirs=["csrc"],
            libraries=["dl", "pthread", "m"],
            extra_compile_args=[*FLAGS, "-isystem", numpy.get_include(), *sanitizers],
            extra_link_args=sanitizers,
        )
    ],
)
