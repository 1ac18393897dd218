"""The kernel files that come with pystream."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

# It is inside an installed package, and beside one in a checkout.
KERNELS = (_PACKAGE if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent) / "kernels"


def kernel_file(stem: str) -> Path:
    """The path of STEM.br."""
    return KERNELS / f"{stem}.br"
