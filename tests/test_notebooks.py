"""Executes each notebook. Their own cells assert the results."""

import ast

import pytest

for package in "nbclient", "ipykernel", "matplotlib", "skimage":
    pytest.importorskip(package)

import nbformat  # noqa: E402
from IPython.core.inputtransformer2 import TransformerManager  # noqa: E402

from tools.run_notebooks import NOTEBOOKS, execute  # noqa: E402

pytestmark = pytest.mark.slow

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def count_pictures(notebook):
    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    return sum(kind.startswith("image/") for output in outputs for kind in output.get("data", {}))


@each_notebook
def test_runs_and_draws_what_is_stored(path, tmp_path):
    stored = nbformat.read(path, as_version=4)
    if any("import dask" in cell.source for cell in code_cells(stored)):
        pytest.importorskip("dask.array")
    assert count_pictures(execute(path, tmp_path)) == count_pictures(stored) > 0


def count_checks(statements):
    """The assertions about a computed value that must hold for these statements to finish."""
    count = 0
    for node in statements:
        if isinstance(node, (ast.With, ast.For)):
            count += count_checks(node.body)
        elif isinstance(node, ast.Assert):
            count += any(isinstance(part, ast.Name) for part in ast.walk(node.test))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            count += ast.unparse(node.value.func).startswith("np.testing.assert_")
    return count


def count_checks_of(cell):
    if {"raises-exception", "skip-execution"} & set(cell.metadata.get("tags", ())):
        return 0
    return count_checks(ast.parse(TransformerManager().transform_cell(cell.source)).body)


@each_notebook
def test_checks_itself_and_is_small(path):
    assert sum(map(count_checks_of, code_cells(nbformat.read(path, as_version=4)))) >= 3
    assert path.stat().st_size < 300 << 10


@pytest.mark.parametrize(
    ("source", "tags"),
    [
        ("print('assert x')  # assert x", []),
        ("assert True", []),
        ("def unused():\n    assert x", []),
        ("try:\n    assert x\nexcept Exception:\n    pass", []),
        ("assert x", ["raises-exception"]),
    ],
)
def test_a_check_that_cannot_fail_does_not_count(source, tags):
    assert count_checks_of(nbformat.v4.new_code_cell(source, metadata={"tags": tags})) == 0
