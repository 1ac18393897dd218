"""Single passes. passes/PASS.CASE.br is a kernel, and the .ir beside it is what PASS makes of it.
An adjoint is taken for the parameters `x` and `g`.

After a change that is meant, run `python tests/test_passes.py` and read the diff.
"""

from pathlib import Path

import pytest

import pystream as ps

SOURCES = sorted(Path(__file__).with_name("passes").glob("*.br"))


def translated(source):
    kernel, name = ps.load(source).k, source.name.partition(".")[0]
    if name != "adjoint":
        return kernel._ir(name)
    wanted = [i for i, (name, *_) in enumerate(kernel._parameters) if name in ("x", "g")]
    steps = ps._core._adjoint(kernel, wanted, ps._core._dependents(kernel, wanted), 1)
    return "".join(step._ir("fit") for step, _ in steps)


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_pass(source):
    text = translated(source)
    assert text, "the file's name must start with that of a pass"
    assert text == source.with_suffix(".ir").read_text()


if __name__ == "__main__":
    for path in SOURCES:
        path.with_suffix(".ir").write_text(translated(path))
