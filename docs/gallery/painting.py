"""Image processing

Kuwahara's filter turns a photograph, on the left, into a painting. Each pixel looks at the four
squares that have it as a corner, and takes the colour of the calmest. Texture goes and edges stay.

A read past the border gives the nearest pixel, so the kernels need no code for it. The check is
the same filter in SciPy. The photograph is Rachel Michetti's (CC0), from scikit-image.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import skimage
from scipy import ndimage

import pystream as ps

m = ps.compile("""
    // The mean colour of the square around each pixel, and in w its variance.
    kernel void squares(float3 image[][], int radius, out float4 square<>) {
        float4 sum = 0;
        for (int y = -radius; y <= radius; y++)
            for (int x = -radius; x <= radius; x++) {
                float3 colour = image[instance().xy + int2(x, y)];
                sum += float4(colour, dot(colour, colour));
            }
        square = sum / ((2 * radius + 1) * (2 * radius + 1));
        square.w -= dot(square.rgb, square.rgb);
    }

    // The calmer a square is, the more it counts.
    kernel void blend(float4 squares[][], int radius, out float3 paint<>) {
        float4 sum = 0;
        for (int y = -1; y <= 1; y += 2)
            for (int x = -1; x <= 1; x += 2) {
                float4 square = squares[instance().xy + radius * int2(x, y)];
                sum += float4(square.rgb, 1) / pow(square.w + 0.001, 4);
            }
        paint = sum.rgb / sum.w;
    }
""")


def paint(image, radius):
    squares = m.squares(ps.stream(image, "float32"), radius, domain=image.shape[:2])
    return m.blend(squares, radius, domain=image.shape[:2]).numpy()


def paint_by_scipy(image, radius):
    def mean(a):
        return ndimage.uniform_filter(a, 2 * radius + 1, mode="nearest", axes=(0, 1))

    def corners(a):
        shifts = [(y, x, 0) for y in (-radius, radius) for x in (-radius, radius)]
        return np.stack([ndimage.shift(a, shift, order=0, mode="nearest") for shift in shifts])

    variance = (mean(image**2) - mean(image) ** 2).sum(axis=-1, keepdims=True)
    weights = (corners(variance) + 0.001) ** -4
    return (weights * corners(mean(image))).sum(axis=0) / weights.sum(axis=0)


height = int(sys.argv[1]) if sys.argv[1:] else 400
photograph = skimage.transform.resize(skimage.data.coffee(), (height, height * 3 // 2))
painting = paint(photograph, 4)
np.testing.assert_allclose(painting, paint_by_scipy(photograph, 4), atol=0.001)

half = photograph.shape[1] // 2
plt.imsave("painting.jpg", np.hstack([photograph[:, :half], painting[:, half:]]).clip(0, 1))
