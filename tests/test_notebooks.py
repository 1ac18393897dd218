"""Executes each notebook. Their own cells assert the results."""

import pytest

for package in "nbclient", "ipykernel", "matplotlib", "skimage":
    pytest.importorskip(package)

import nbformat  # noqa: E402

from tools.run_notebooks import NOTEBOOKS, execute  # noqa: E402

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


@each_notebook
def test_checks_itself_and_is_small(path):
    sources = [cell.source for cell in code_cells(nbformat.read(path, as_version=4))]
    assert any("assert" in source for source in sources)
    assert path.stat().st_size < 300 << 10
