"""The gallery's programs, which assert their own results, and the README's."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("matplotlib")

from PIL import Image  # noqa: E402

from tools import animate_readme  # noqa: E402

GALLERY = Path(__file__).resolve().parent.parent / "docs/gallery"

each_program = pytest.mark.parametrize("path", sorted(GALLERY.glob("*.py")), ids=lambda p: p.stem)


@each_program
@pytest.mark.slow
def test_passes_its_check_and_draws(path, tmp_path, monkeypatch):
    pytest.importorskip("skimage")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [path.name, "80"])
    runpy.run_path(str(path), run_name="__main__")
    picture = np.asarray(Image.open(f"{path.stem}.jpg"))
    assert picture.shape == (80, 120, 3)
    assert picture.std(axis=(0, 1)).min() > 10


@each_program
def test_is_listed_with_a_small_picture(path):
    assert f"({path.stem}.jpg)]({path.name})" in (GALLERY / "README.md").read_text(encoding="utf-8")
    assert path.with_suffix(".jpg").stat().st_size < 80 << 10


def test_the_readme_solves_gray_and_scotts_equations():
    dishes = animate_readme.record(every=100)
    u, v = np.moveaxis(next(dishes).astype(float), -1, 0)

    def laplacian(a):
        p = np.pad(a, 1, mode="edge")
        return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * a

    feed, kill = 0.055, 0.062
    for _ in range(100):
        u, v = (
            u + 0.2 * laplacian(u) - u * v**2 + feed * (1 - u),
            v + 0.1 * laplacian(v) + u * v**2 - (feed + kill) * v,
        )
    np.testing.assert_allclose(next(dishes), np.stack([u, v], axis=-1), atol=1e-4)


@pytest.mark.slow
def test_the_readme_makes_its_animation():
    *_, dish = animate_readme.record()
    drawn = np.asarray(animate_readme.draw(dish).convert("RGB"), float)
    stored = np.asarray(Image.open(animate_readme.ANIMATION).convert("RGB"), float)
    assert abs(drawn - stored).mean() < 0.05 * stored.mean()
