"""A fit by gradients

Four hundred ellipses are laid over each other at random, and then slide, stretch and change colour
until they look like a cat. The kernel only paints. `ps.value_and_grad` works out how the error
depends on every number of every ellipse.

The check is a finite difference of the same painting in NumPy. The photograph is Stefan van der
Walt's (CC0), from scikit-image.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import skimage

import pystream as ps

m = ps.compile("""
    // An ellipse is a row: its centre, a matrix that makes it a circle, and its colour.
    kernel void paint(float2 p<>, float ellipses[][], out float3 pixel<>) {
        pixel = 0.4;
        for (int i = 0; i < extent(ellipses, 0); i++) {
            float x = p.x - ellipses[i][0], y = p.y - ellipses[i][1];
            float u = ellipses[i][2] * x + ellipses[i][3] * y, v = ellipses[i][4] * y;
            float r2 = 2500 * (u * u + v * v), cover = 0.8 / (1 + r2 * r2 * r2);
            pixel = lerp(pixel, float3(ellipses[i][5], ellipses[i][6], ellipses[i][7]), cover);
        }
    }
""")


def error(ellipses):
    return ((m.paint(places, ellipses) - target) ** 2).mean()


def error_by_numpy(ellipses):
    (x, y), image = np.moveaxis(places.numpy(), -1, 0), 0.4
    for x0, y0, a, b, c, *colour in ellipses:
        cover = 0.8 / (1 + (50 * np.hypot(a * (x - x0) + b * (y - y0), c * (y - y0))) ** 6)
        image = image + cover[..., None] * (np.array(colour) - image)
    return ((image - target.numpy()) ** 2).mean()


def pixels(height):
    """The centre of each, in a picture that is 1.5 wide and 1 high."""
    rows, columns = np.mgrid[:height, : height * 3 // 2]
    return ps.stream((np.stack([columns, rows], axis=-1) + 0.5) / height, "float32")


height = int(sys.argv[1]) if sys.argv[1:] else 400
places = pixels(height // 4)
target = ps.stream(skimage.transform.resize(skimage.data.chelsea(), places.shape[:2]), "float32")

rng, count = np.random.default_rng(1), height  # A larger picture gets more ellipses.
start = rng.random((count, 8)) * [1.5, 1, 0, 0, 0, 0, 0, 0] + [0, 0, 0, 0, 0, 0.5, 0.4, 0.3]
start[:, 2] = start[:, 4] = np.geomspace(0.1, 0.6, count)  # The small ones go on top.
ellipses = ps.stream(start, "float32")

first, gradient = ps.value_and_grad(error)(ellipses)
nudge = 1e-7 * rng.normal(size=start.shape)
change = (error_by_numpy(start + nudge) - error_by_numpy(start - nudge)) / 2
np.testing.assert_allclose((gradient.numpy() * nudge).sum(), change, rtol=0.001)

mean = square = 0
for rate in np.linspace(0.01, 0, 300).tolist():  # Adam's method.
    gradient = ps.grad(error)(ellipses)
    mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
    ellipses -= rate * mean / (square**0.5 + 1e-9)
assert error(ellipses) < first / 10

plt.imsave("fit.jpg", m.paint(pixels(height), ellipses).numpy().clip(0, 1))
