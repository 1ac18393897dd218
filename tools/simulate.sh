#!/usr/bin/env bash
# Runs a command under Oclgrind, and fails if that finds anything: by itself it only prints.
set -o pipefail
findings=$(mktemp)
trap 'rm -f "$findings"' EXIT
# Oclgrind misreads optimised vector code, and lacks an intrinsic that inlining brings in.
options="-cl-opt-disable -Dalways_inline=noinline"
{
    PYSTREAM_DEVICE=opencl oclgrind --check-api --build-options "$options" "$@" 2>&1 >&3 |
        sed -E '/^[0-9]+ warnings? generated\.$/d' | tee "$findings" >&2
} 3>&1 && test ! -s "$findings"
