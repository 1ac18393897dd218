#!/usr/bin/env bash
# Runs a command under Oclgrind, and fails if that finds anything: by itself it only prints.
set -o pipefail
findings=$(mktemp)
trap 'rm -f "$findings"' EXIT
# Oclgrind misreads optimised vector code, and lacks an intrinsic that inlining brings in.
options="-cl-opt-disable -Dalways_inline=noinline"
# It also counts each build's warnings aloud, and several processes mix their words.
counts='^([0-9s.]| warning| generated)*$'
{
    PYSTREAM_DEVICE=opencl oclgrind --check-api --build-options "$options" "$@" 2>&1 >&3 |
        sed -E "/$counts/d" | tee "$findings" >&2
} 3>&1 && test ! -s "$findings"
