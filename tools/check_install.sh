#!/usr/bin/env bash
# Installs the checkout twice, each time in a fresh environment, and runs the demo there: from a
# wheel that is built from the sdist, and from a git URL. Both are done by a user who is not root
# and sees no OpenCL driver. The wheel gets no compiler either, and the oldest supported NumPy.
# Needs Linux, git, and a $PYTHON from 3.10 to 3.12 that any user can run.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$(command -v "${PYTHON:-python3}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
mkdir -p user/no_drivers

# The repository has what a commit of the checkout would have.
git init --quiet user/repository
git -C user/repository --work-tree="$checkout" add --all
git -C user/repository -c user.name=nobody -c user.email=nobody commit --quiet --message=snapshot
git clone --quiet user/repository source

"$python" -m venv builder
builder/bin/pip install --quiet --no-compile build
builder/bin/python -m build --outdir wheels source > build.log 2>&1 || { cat build.log; exit 1; }
builder/bin/pip download --quiet --dest wheels wheels/*.whl setuptools
builder/bin/pip download --quiet --dest wheels 'numpy==1.26.*'

drop_root=()
if [ "$(id -u)" = 0 ]; then
    chmod -R a+rX . && chown -R nobody user
    drop_root=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
as_user() {
    "${drop_root[@]}" env --ignore-environment HOME="$work/user" PATH="$PATH" \
        OCL_ICD_VENDORS="$work/user/no_drivers" PIP_NO_INDEX=1 PIP_FIND_LINKS="$work/wheels" "$@"
}

echo "== From a wheel"
as_user "$python" -m venv user/wheel
as_user PATH=/nowhere user/wheel/bin/pip install --quiet --no-compile wheels/pystream*.whl 'numpy<2'
as_user PATH=/nowhere user/wheel/bin/pystream demo
as_user PATH=/nowhere user/wheel/bin/python - <<'END'
from pathlib import Path

import pystream as ps

source, installed = Path("source"), Path(ps.__file__).parent
wanted = [path.relative_to(source) for path in source.glob("kernels/**/*.br")]
for pattern in ("*.py", "*.pyi"):
    wanted += [path.relative_to(source / "pystream") for path in source.glob(f"pystream/**/{pattern}")]
missing = [str(path) for path in wanted if not (installed / path).exists()]
assert wanted and not missing, f"the wheel lacks {missing}"
assert [device.backend for device in ps.devices()] == ["native"]
assert (ps.lib.sort(ps.stream([3, 1, 2]) * 2).numpy() == [2, 4, 6]).all()
END

# The wheel has tried the optimised build, which takes several times as long.
echo "== From a git URL"
as_user "$python" -m venv user/git
as_user CFLAGS=-O0 user/git/bin/pip install --quiet --no-compile "git+file://$work/user/repository"
as_user user/git/bin/pystream demo
