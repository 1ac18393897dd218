"""The `pystream` command: its arguments, its small subcommands, and how it reports failure."""

import argparse
import os
import sys
from collections.abc import Sequence

import pystream as ps
from pystream._core import _pass_names
from pystream._language.options import add_code_options, add_preprocessor_options
from pystream._tools import check, demo, device_report
from pystream._tools.demo_image import ImageError


def _check_files(options: argparse.Namespace) -> bool:
    return check.run(options.files, dict(options.defines), options.include_dirs, options.build)


def _translate(options: argparse.Namespace) -> bool:
    module = ps.load(
        options.file,
        defines=dict(options.defines),
        include_dirs=options.include_dirs,
        optimize=options.optimize,
        fast_math=options.fast_math,
        strict=not options.kernels,  # A fault in another kernel is no reason to refuse these.
    )
    kernels = [*module.kernels, *module.errors]
    unknown = [name for name in options.kernels if name not in kernels]
    if unknown or not kernels:
        wanted = f" named {unknown[0]!r}" if unknown else ""
        others = f"; it has {', '.join(kernels)}" if kernels else ""
        print(f"pystream: {options.file} has no kernel{wanted}{others}", file=sys.stderr)
        return False
    after = options.after or (_pass_names()[-1] if options.ir else None)
    for name in options.kernels or kernels:
        kernel = module[name]
        if isinstance(kernel, ps.KernelTemplate):
            print(f"// ---- {name} is a template, which has no code until it is used ----")
            continue
        print(f"// ---- {name} ----\n{kernel._ir(after) if after else kernel.opencl()}")
    return True


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="pystream",
        description="Brook kernels on NumPy data, on GPUs and CPUs.",
        epilog="PYSTREAM_DEVICE chooses the device: an index, gpu, cpu or part of a name.",
    )
    parser.add_argument("--version", action="version", version=f"pystream {ps.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    demo_parser = commands.add_parser("demo", help="blur and measure an image, beside NumPy")
    demo_parser.add_argument(
        "image", nargs="?", metavar="FILE.npy", help="(height, width) or (height, width, channels)"
    )
    demo_parser.set_defaults(run=lambda options: demo.run(options.image))

    check_parser = commands.add_parser(
        "check", help="translate and build every kernel in Brook files"
    )
    check_parser.add_argument("files", nargs="+", metavar="FILE")
    check_parser.add_argument(
        "--no-build", dest="build", action="store_false", help="find errors without a device"
    )
    add_preprocessor_options(check_parser)
    check_parser.set_defaults(run=_check_files)

    devices = commands.add_parser("devices", help="list devices, and drivers that do not work")
    devices.add_argument("--json", action="store_true", help="print the report as JSON")
    devices.set_defaults(run=lambda options: device_report.run(options.json))

    translate = commands.add_parser("translate", help="print the OpenCL C for a Brook file")
    translate.add_argument("file", metavar="FILE")
    translate.add_argument("kernels", nargs="*", default=[], metavar="KERNEL", help="only these")
    translate.add_argument("--ir", action="store_true", help="print the IR instead")
    translate.add_argument(
        "--after",
        choices=_pass_names(),
        metavar="PASS",
        help="print the IR as this pass leaves it: %(choices)s",
    )
    add_code_options(translate)
    add_preprocessor_options(translate)
    translate.set_defaults(run=_translate)

    # Options may stand among the files, which argparse allows only in a parser with no commands.
    if arguments and arguments[0] in commands.choices:
        return commands.choices[arguments[0]].parse_intermixed_args(arguments[1:])
    return parser.parse_args(arguments)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0 for success, 1 for failure, 130 after Ctrl-C."""
    options = _parse(sys.argv[1:] if arguments is None else arguments)
    try:
        succeeded = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has gone. Without this, Python's last flush fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except ps.CompileError as error:
        print(error, file=sys.stderr)
        return 1
    except (ps.Error, ImageError, OSError, MemoryError) as error:
        print(f"pystream: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if succeeded else 1
