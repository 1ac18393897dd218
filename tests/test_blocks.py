"""A kernel on blocks that are cut on every axis sees the whole arrays."""

import itertools

import numpy as np
import pytest
from pieces import (
    MODULUS,
    WEIGHTS,
    affine_maps,
    blurred,
    composed,
    m,
    placed,
    sloped,
    whole_numbers,
)

import pystream as ps
from pystream._blocks import blocks

SHAPE = (11, 45)
BLOCKS = list(itertools.product([slice(0, 4), slice(4, 11)], [slice(0, 20), slice(20, 45)]))


def corner_of(block):
    return tuple(part.start for part in block)


def shape_of(block):
    return tuple(part.stop - part.start for part in block)


def blur_block(g, block, reach, depth=None):
    window = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in block)
    arguments = {"reach": reach, "g": g[window], "weights": WEIGHTS}
    windows = {"g": (SHAPE, corner_of(window), depth)}
    return blocks.run_block(
        m.blur, arguments, SHAPE, corner_of(block), windows, domain=shape_of(block)
    )


def test_positions_are_global():
    x = whole_numbers(SHAPE, "int32")
    for block in BLOCKS:
        result = blocks.run_block(m.place, {"x": x[block]}, SHAPE, corner_of(block))
        np.testing.assert_array_equal(result, placed(x, SHAPE)[block])


def test_an_omitted_output_is_zero_where_nothing_is_written():
    x = whole_numbers(40)
    result = blocks.run_block(m.positive, {"x": x}, (1000,), (900,))
    np.testing.assert_array_equal(result, np.maximum(x, 0))


def test_windows_on_both_axes():
    g = whole_numbers(SHAPE)
    for block in BLOCKS:
        np.testing.assert_array_equal(blur_block(g, block, 1), blurred(g)[block])
    with pytest.raises(ps.BoundsError, match="index 2 of 'g' on axis 0 is beyond the halo"):
        blur_block(g, BLOCKS[-1], 2)


@pytest.mark.parametrize("short_side", [None, 0, 1, 2])
def test_a_window_must_cover_fixed_offsets(short_side):
    g, ends = whole_numbers(SHAPE), [2, 9, 31]
    if short_side is not None:
        ends[short_side] += -1 if short_side else 1
    top, bottom, right = ends

    def run():
        arguments, windows = {"g": g[top:bottom, 10:right]}, {"g": (SHAPE, (top, 10))}
        return blocks.run_block(m.slope, arguments, SHAPE, (4, 10), windows, domain=(4, 20))

    if short_side is None:
        np.testing.assert_array_equal(run(), sloped(g)[4:8, 10:30])
    else:
        pytest.raises(ps.BoundsError, run)


def test_a_window_of_an_array_past_32_bits():
    rows, g = 2**33, whole_numbers((6, 20))
    arguments = {"reach": 1, "g": g, "weights": np.float32([2**20, 0])}
    windows = {"g": ((rows, 20), (rows - 6, 0))}
    result = blocks.run_block(m.blur, arguments, (rows, 20), (rows - 5, 0), windows, domain=(5, 20))
    np.testing.assert_array_equal(result, 2**20 * g[:5] + rows)


def test_partial_folds_merge_in_order():
    maps, constants = affine_maps((300,)), {"modulus": MODULUS}
    partials = [
        blocks.run_block(
            m.compose, {**constants, "f": maps[at : at + 100]}, (300,), (at,), keepdims=True
        )
        for at in (0, 100, 200)
    ]
    merged = blocks.merge(m.compose, partials, constants, initial={"scale": 3, "shift": 4})
    assert merged.tolist() == [composed(maps, 3, 4)]
    assert blocks.keeps_order(m.compose)
    assert not blocks.keeps_order(m.total)


def test_partial_results_are_not_rounded():
    partials = [
        blocks.run_block(m.narrow, {"x": np.full(450, value)}, (900,), (at,), is_partial=True)
        for at, value in ((0, 1001), (450, -1000))
    ]
    kept = [blocks.merge(m.narrow, [partial], is_last=False) for partial in partials]
    total, share = blocks.merge(m.narrow, kept)
    assert (total, total.dtype, *share) == (450, np.float16, 112, 112)


def test_several_accumulators_merge():
    x = whole_numbers(300, "int32")
    partials = [
        blocks.run_block(m.moments, {"x": x[at : at + 100]}, (300,), (at,), keepdims=True)
        for at in (0, 100, 200)
    ]
    weighted, ends = blocks.merge(m.moments, partials)
    assert (weighted.tolist(), ends.tolist()) == ([x @ np.arange(300)], [[x.min(), x.max()]])


@pytest.mark.parametrize(
    ("shape", "corner", "windows"),
    [((50,), (11,), None), ((50,), (-1,), None), ((50,), (0,), {"x": ((50,), (5,))})],
)
def test_a_block_outside_its_array_is_refused(shape, corner, windows):
    with pytest.raises(ps.ShapeError, match="on axis 0"):
        blocks.run_block(m.positive, {"x": whole_numbers(40)}, shape, corner, windows)


def test_a_survey_reads_no_data():
    x = np.broadcast_to(np.int32(0), (2**20, 2**20))
    survey = blocks.survey(m.moments, x, axis=1, domain=np.s_[1::2])
    assert (survey.start, survey.step, survey.fold_shape) == ((1, 0), (2, 1), (2**19, 1))
    assert survey.results == {"weighted": (2**19,), "ends": (2**19, 2)}
    assert [(p.name, p.role, p.combiner) for p in blocks.parameters(m.count)] == [
        ("x", "input", None),
        ("bins", "scatter", np.add),
    ]
