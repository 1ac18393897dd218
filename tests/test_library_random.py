"""Philox against its published test vectors, and the numbers made from it."""

import numpy as np
import pytest
from library_checks import assert_same

import pystream as ps

MODULE = ps.compile("""
    #include "random.br"
    kernel void narrow(uint4 count<>, uint2 key<>, out uint4 r<>) { r = philox4x32(count, key); }
    kernel void wide(ulong4 count<>, ulong2 key<>, out ulong4 r<>) { r = philox4x64(count, key); }

    kernel void words(ulong seed, ulong first, out uint bits<>[8]) {
        Random r = random_start(seed, first + position());
        for (int i = 0; i < 8; i++)
            bits[i] = random_bits(r);
    }

    kernel void normals(ulong seed, out float n<>[6], out uint between<>) {
        Random r = random_start(seed, position());
        for (int i = 0; i < 6; i++) {
            n[i] = random_normal(r);
            if (i == 0)
                between = random_bits(r);
        }
    }

    kernel void draw(ulong seed, out float u<>, out double d<>, out float n<>, out uint die<>) {
        Random r = random_start(seed, position());
        u = random_uniform(r);
        d = random_uniform_double(r);
        n = random_normal(r);
        die = random_below(r, 6);
    }
""")

# The known answers that Philox's authors publish with Random123: counter, key, result.
VECTORS_32 = [
    "0 0 0 0  0 0  6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff " * 6 + "408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344  a4093822 299f31d0  d16cfe09 94fdcceb 5001e420 24126ea1",
]
VECTORS_64 = [
    "0 0 0 0  0 0  16554d9eca36314c db20fe9d672d0fdc d7e772cee186176b 7e68b68aec7ba23b",
    "ffffffffffffffff " * 6 + "87b092c3013fe90b 438c3c67be8d0224 9cc7d7c69cd777b6 a09caebf594f0ba0",
    "243f6a8885a308d3 13198a2e03707344 a4093822299f31d0 082efa98ec4e6c89 "
    "452821e638d01377 be5466cf34e90c6c "
    "a528f45403e61d95 38c72dbd566e9788 a5a1610e72fd18b5 57bd43b5e52b7fe6",
]


@pytest.mark.parametrize(
    "kernel, dtype, vectors", [("narrow", "u4", VECTORS_32), ("wide", "u8", VECTORS_64)]
)
def test_published_vectors(kernel, dtype, vectors):
    table = np.array([[int(word, 16) for word in line.split()] for line in vectors], dtype)
    assert_same(MODULE[kernel](table[:, :4].copy(), table[:, 4:6].copy()), table[:, 6:])


def test_a_sequence_is_philox_on_consecutive_counters():
    bits = MODULE.words(7 << 32 | 5, 9 << 32, domain=3)
    counters = [[block, 0, sequence, 9] for sequence in range(3) for block in range(2)]
    assert_same(bits.reshape(6, 4), MODULE.narrow(counters, [[5, 7]] * 6))


def test_both_normals_of_each_pair_are_drawn():
    bits, (normals, between) = MODULE.words(3, 0, domain=5000), MODULE.normals(3, domain=5000)
    radius = np.sqrt(-2 * np.log(1 - (bits[:, [0, 3, 5]] >> 8) / 2**24))
    points = radius * np.exp(2j * np.pi * (bits[:, [1, 4, 6]] / 2**32))
    np.testing.assert_allclose(normals, points.ravel().view("f8").reshape(-1, 6), 0, 2e-6)
    assert_same(between, bits[:, 2])


def test_distributions():
    stats = pytest.importorskip("scipy.stats")
    u, d, n, die = MODULE.draw(1, domain=100_000)
    normals = [ps.lib.standard_normal(100_001, dtype, seed=1).numpy() for dtype in ("f4", "f8")]
    for numbers, law in [(u, "uniform"), (d, "uniform"), *((x, "norm") for x in [n, *normals])]:
        assert stats.kstest(numbers, law).pvalue > 0.001
    assert die.max() == 5 and stats.chisquare(np.bincount(die)).pvalue > 0.001
    assert abs(np.corrcoef([u, d, n, die, np.roll(u, 1)]) - np.eye(5)).max() < 0.02


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("size", [0, 3, 64, (37, 101)])
def test_uniform_numbers_are_numpys(size, dtype):
    numbers = ps.lib.random(size, dtype, seed=2024)
    assert isinstance(numbers, ps.Stream)
    assert_same(
        numbers, np.random.Generator(np.random.Philox(2024)).random(size, dtype), exact=True
    )


def test_one_number_an_output_and_no_seed():
    assert ps.lib.random(seed=1) == np.random.Generator(np.random.Philox(1)).random()
    out = ps.zeros(5)
    assert ps.lib.random(out=out, seed=1) is out
    assert_same(out, ps.lib.random(5, "f4", seed=1), exact=True)
    assert ps.lib.random() != ps.lib.random()


def test_errors():
    with pytest.raises(ps.ArgumentError, match="'dtype' to be one of 'float32', 'float64'"):
        ps.lib.random(3, "i4")
    with pytest.raises(ps.ArgumentError, match="'out' to be float64, got float32"):
        ps.lib.random(dtype="f8", out=ps.zeros(3))
    with pytest.raises(ps.ArgumentError, match="'seed' to be integers that are not negative"):
        ps.lib.random(3, seed=-1)
