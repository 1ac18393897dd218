"""Which instances run, and which element of each stream they see."""

import math

import numpy as np


class Domain:
    def __init__(self, shape, slices=()):
        self.shape = shape
        self.stream_shapes = {}  # of the inputs that are broadcast or resized
        self.flat = np.arange(math.prod(shape)).reshape(shape)[(*slices, ...)].ravel()
        self.count = len(self.flat)
        self.positions = [
            self.flat // max(1, math.prod(shape[axis + 1 :])) % max(1, extent)
            for axis, extent in enumerate(shape)
        ]

    def positions_in(self, stream):
        """For each axis of a stream, every instance's position. Broadcasting is a resize from 1."""
        own = self.stream_shapes.get(stream, self.shape)
        skipped = len(self.shape) - len(own)
        axes = zip(self.positions[skipped:], own, self.shape[skipped:], strict=True)
        return [along * n_in // max(1, n_out) for along, n_in, n_out in axes]

    def elements(self, stream, array):
        """A copy of each instance's element."""
        index = (np.zeros(self.count, int), *self.positions_in(stream))
        return array[None][index]

    def write(self, array, elements, chosen):
        index = (np.zeros(self.count, int), *self.positions)
        array[None][tuple(along[chosen] for along in index)] = elements[chosen]
