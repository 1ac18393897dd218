"""The kernel files that come with pystream."""

from pathlib import Path

from pystream._compile import SHIPPED_FOLDER

KERNELS = Path(SHIPPED_FOLDER)


def kernel_file(stem: str) -> Path:
    """The path of STEM.br."""
    return KERNELS / f"{stem}.br"
