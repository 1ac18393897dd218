#!/usr/bin/env bash
# Builds an sdist, builds a wheel from that, installs the wheel beside the oldest supported NumPy,
# and runs the demo away from the checkout. Needs an OpenCL device and Python 3.10 to 3.12.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

"${PYTHON:-python3}" -m venv "$work/venv"
cd "$work"
install() { venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile "$@"; }

install build 'numpy==1.26.*'
venv/bin/python -m build --outdir dist "$checkout" > build.log 2>&1 || { cat build.log; exit 1; }
install dist/*.whl
venv/bin/python -c 'import numpy; print("Installed wheel, with NumPy", numpy.__version__)'
venv/bin/pystream demo
venv/bin/python - "$checkout" <<'END'
import sys
from pathlib import Path

import pystream as ps

checkout, installed = Path(sys.argv[1]), Path(ps.__file__).parent
wanted = [path.relative_to(checkout) for path in checkout.glob("kernels/**/*.br")]
for pattern in ("*.py", "*.pyi"):
    wanted += [p.relative_to(checkout / "pystream") for p in checkout.glob(f"pystream/**/{pattern}")]
missing = [str(path) for path in wanted if not (installed / path).exists()]
assert not missing, f"the wheel lacks {missing}"
assert (ps.lib.sort(ps.stream([3, 1, 2]) * 2).numpy() == [2, 4, 6]).all()
END
