"""Runs the README's program, and saves what its kernel makes as docs/gallery/coral.gif."""

import re
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
ANIMATION = ROOT / "docs/gallery/coral.gif"
SHADES = 12  # Fewer make a smaller file.


def record(every=250):
    """The README's `dish` at the start, and after each so many rounds of its loop."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    start, steps, body = re.search(
        r"```python\n(.*?)for _ in range\((\d+)\):\n +(.*?)\n", readme, re.DOTALL
    ).groups()
    names = {}
    exec(start, names)
    yield names["dish"].numpy()
    for _ in range(int(steps) // every):
        exec(f"for _ in range({every}): {body}", names)
        yield names["dish"].numpy()


def draw(dish):
    picture = Image.fromarray(
        np.rint(np.minimum(dish[..., 1] / 0.4, 1) * (SHADES - 1)).astype("uint8")
    )
    picture.putpalette(colormaps["magma"](np.linspace(0, 1, SHADES), bytes=True)[:, :3].tobytes())
    return picture


if __name__ == "__main__":
    frames = [draw(dish) for dish in record()]
    # The last comes first, for viewers that show only one.
    pauses = [1500] + [90] * (len(frames) - 1)
    frames[-1].save(ANIMATION, save_all=True, append_images=frames[:-1], duration=pauses, loop=0)
