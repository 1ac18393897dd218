"""Executes notebooks and saves them with their outputs, in a form that is small in git.

python tools/run_notebooks.py [NOTEBOOK...]     # with no argument, all of notebooks/
"""

import base64
import io
import os
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from PIL import Image

import pystream as ps

NOTEBOOKS = sorted((Path(__file__).resolve().parent.parent / "notebooks").glob("*.ipynb"))
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(path, folder):
    """Returns the notebook with fresh outputs, or raises the error of a cell."""
    notebook = nbformat.read(path, as_version=4)
    # With no folder of kernels to search, the one that is left is this very Python.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    paths = [str(Path(ps.__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "IPYTHONDIR": str(Path(folder) / ".ipython"),
    }
    environment.pop("MPLBACKEND", None)  # Pictures need the notebook's own.
    client = nbclient.NotebookClient(notebook, manager, timeout=600, record_timing=False)
    client.execute(cwd=str(folder), env=environment, cleanup_kc=True)
    return notebook


def _encoded(image, **how):
    file = io.BytesIO()
    image.save(file, optimize=True, **how)
    return base64.b64encode(file.getvalue()).decode()


def _shrink_picture(data):
    """A photograph is smallest as a JPEG, and a graph as a PNG with a palette."""
    image = Image.open(io.BytesIO(base64.b64decode(data.pop("image/png")))).convert("RGB")
    forms = {
        "image/png": _encoded(image.quantize(256), format="PNG"),
        "image/jpeg": _encoded(image, format="JPEG", quality=72),
    }
    kind = min(forms, key=lambda kind: len(forms[kind]))
    data[kind] = forms[kind]


def refresh(path):
    with tempfile.TemporaryDirectory() as folder:
        notebook = execute(path, folder)
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                _shrink_picture(output.data)
    nbformat.write(notebook, path)
    print(f"{path}: {Path(path).stat().st_size // 1024} KiB")


if __name__ == "__main__":
    for each in sys.argv[1:] or NOTEBOOKS:
        refresh(each)
