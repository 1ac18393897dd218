#!/usr/bin/env bash
# Builds pystream for another platform, unoptimised, and runs tests there under emulation.
# Usage: tools/try_port.sh windows|arm|macos [PYTEST ARGUMENT...]
# It needs x86-64 Linux, micromamba, and a $PYTHON that has ziglang. From Debian, `windows` needs
# wine and wine64, and `arm` needs qemu-user and libstdc++6-arm64-cross. `macos` is only built.
set -euo pipefail
cd "$(dirname "$0")/.."
port=${1:?name a platform} && shift
[ $# -gt 0 ] || set -- tests/test_ports.py
python=${PYTHON:-.venv/bin/python}
work=$PWD/build/ports/$port

fetch() { # The platform as conda and as pip name it, and more packages.
    [ -d "$work/python" ] || micromamba create --quiet --yes --no-pyc -p "$work/python" \
        --platform "$1" -c conda-forge python=3.11
    [ -d "$work/site" ] || "$python" -m pip install --quiet --no-compile --target "$work/site" \
        --platform "$2" --python-version 3.11 --only-binary :all: numpy pytest "${@:3}"
}

build() { # Zig's target, the extension's suffix, and more options.
    rm -rf "$work/site/pystream" && cp -r pystream "$work/site" && cp -r kernels "$work/site/pystream"
    "$python" tools/extension.py "$1" "$work/site/pystream/_core.$2" -O0 \
        -isystem "$work/site/numpy/_core/include" "${@:3}"
}

# -P keeps the checkout's own pystream off the path.
pytest=(-P -m pytest -p no:cacheprovider "$@")
case $port in
windows)
    fetch win-64 win_amd64 colorama ziglang==0.17.1
    build x86_64-windows-gnu pyd -isystem "$work/python/include" "$work/python/libs/python311.lib"
    # The C library is Microsoft's, which comes with that Python. Wine's own lacks much.
    export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='ucrtbase=n,b;winedbg.exe='
    # Wine hands OpenCL to this machine's PoCL, which takes over the signal that suspends a thread.
    [ "${PYSTREAM_DEVICE:-}" = opencl ] || WINEDLLOVERRIDES+=';opencl='
    [ -d "$WINEPREFIX" ] || wine winecfg -v win10
    true | PYTHONPATH=$work/site wine "$work/python/python.exe" "${pytest[@]}" 2>&1 | cat
    ;;
arm)
    fetch linux-aarch64 manylinux_2_28_aarch64
    build aarch64-linux-gnu so -isystem "$work/python/include/python3.11"
    # Child processes come through this script too. This machine's zig compiles the kernels.
    printf '#!/bin/sh\nexec qemu-aarch64 -cpu %s -L /usr/aarch64-linux-gnu -0 "$0" "%s" "$@"\n' \
        "${QEMU_CPU:-neoverse-n1}" "$work/python/bin/python3.11" > "$work/python/bin/emulated"
    chmod +x "$work/python/bin/emulated"
    zig=$("$python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
    PYTHONPATH=$work/site PYSTREAM_CLANG=$zig "$work/python/bin/emulated" "${pytest[@]}"
    ;;
macos)
    fetch osx-arm64 macosx_14_0_arm64
    build aarch64-macos so -isystem "$work/python/include/python3.11" -undefined dynamic_lookup
    ;;
*) echo "No such platform: $port" >&2 && exit 2 ;;
esac
