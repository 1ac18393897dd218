"""The kernel files that come with pystream."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def kernel_file(stem: str) -> Path:
    """The path of STEM.br, which is inside an installed package and beside one in a checkout."""
    installed = _PACKAGE / "kernels"
    return (installed if installed.is_dir() else _PACKAGE.parent / "kernels") / f"{stem}.br"
