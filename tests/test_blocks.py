"""The planner, which needs no device, and a kernel on blocks that are cut on every axis."""

import itertools
import random
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal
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
from pystream._blocks.call import check_call
from pystream._blocks.merges import MergeTree, merge_folds
from pystream._blocks.plan import Block, Interval, Plan, Span, cut_axis, shape_of, view_of
from pystream._blocks.rows import Budget, Cuts
from pystream._blocks.workers import _Job
from pystream._core import _BlockQueue

SHAPE = (11, 45)
CUTS = [(4, 7), (20, 25)]


def planned(kernel, *args, cuts, halos=None, **options):
    """The plan, and its blocks in C order."""
    call = check_call(kernel, args, options)
    spans = [*map(cut_axis, cuts, call.positions)]
    plan = Plan(call, [axis for axis, each in enumerate(spans) if len(each) > 1], halos or {})
    return plan, [plan.block(each) for each in itertools.product(*spans)]


def bounds(box):
    return [(axis.low, axis.high) for axis in box]


class TestThePlanner:
    def test_a_check_reads_no_data(self):
        x = np.broadcast_to(np.int32(0), (2**20, 2**20))
        call = check_call(m.moments, [x], {"axis": 1, "domain": np.s_[1::2]})
        assert call.positions == (range(2**20)[1::2], range(2**20))
        assert call.fold_shape == (2**19, 1)
        shapes = [each.shape + each.element_shape for each in call.having("accumulator")]
        assert shapes == [(2**19,), (2**19, 2)]

    def test_what_decides_how_results_merge(self):
        call = check_call(m.count, [np.int32([0]), np.int32([0])], {})
        described = [(each.name, each.role, each.combiner) for each in call.arguments]
        assert described == [("x", "input", None), ("bins", "scatter", "add")]
        assert check_call(m.compose, [MODULUS, affine_maps((3,))], {}).keeps_order
        assert not check_call(m.total, [WEIGHTS], {}).keeps_order

    @pytest.mark.parametrize("part", [np.s_[:], np.s_[3:17:4], np.s_[::-3], np.s_[5:5]], ids=str)
    def test_spans_share_out_the_positions(self, part):
        spans = cut_axis((4, 0, 1, 15), range(20)[part])
        assert bounds(spans) == [(0, 4), (4, 5), (5, 20)]
        for span in spans:
            own = [span.start + i * span.step for i in range(span.size)]
            assert own == [at for at in range(20)[part] if span.low <= at < span.high]

    def test_an_input_that_repeats_along_the_cuts_is_resident(self):
        x, row = np.zeros(SHAPE), np.zeros(SHAPE[1])
        for y in (row, row[None], np.broadcast_to(row, SHAPE)):
            assert planned(m.saxpy, 2, x, y, cuts=[(4, 7), (45,)])[0].residents == {"a", "y"}
        _, blocks = planned(m.saxpy, 2, x, row[None], cuts=CUTS)
        assert bounds(blocks[-1].regions[2]) == [(0, 1), (20, 45)]

    @pytest.mark.parametrize("length", [7, 100])
    def test_a_resized_input_gives_just_what_is_read(self, length):
        _, blocks = planned(
            m.saxpy, 2, np.zeros(length), 0, np.zeros(30, "f4"), cuts=[(11, 19)], resize=True
        )
        read = np.arange(30) * length // 30
        expected = [[(read[0], read[10] + 1)], [(read[11], read[29] + 1)]]
        assert [bounds(block.regions[1]) for block in blocks] == expected

    def test_a_window_ends_at_its_array_and_keeps_the_edge(self):
        options = {"domain": (12, 5), "cuts": [(4, 4, 4), (5,)], "halos": {"g": (1,)}}
        _, blocks = planned(m.slope, np.zeros((6, 5)), **options)
        assert [bounds(block.regions[0])[0] for block in blocks] == [(0, 5), (3, 6), (4, 6)]

    def test_blocks_of_one_result_have_one_region(self):
        _, blocks = planned(m.total, np.zeros(SHAPE), cuts=CUTS, axis=1, domain=np.s_[::-1])
        regions = [bounds(block.regions[1]) for block in blocks]
        assert regions == [[(7, 11), (0, 1)]] * 2 + [[(0, 7), (0, 1)]] * 2

    def test_merges_do_not_depend_on_the_order_of_arrival(self):
        def merge(values, is_last):
            return ("[{}]" if is_last else "({})").format("".join(values))

        for seed in range(5):
            tree, arrivals = MergeTree(7, 3), [*enumerate("abcdefgABCDEFG")]
            random.Random(seed).shuffle(arrivals)
            results = {tree.add(number, value, merge) for number, value in arrivals}
            assert results == {None, "[(abc)(def)(g)]", "[(ABC)(DEF)(G)]"}


def run(kernel, block, arguments, is_partial=False):
    with closing(_BlockQueue(kernel, ps.device(), False)) as queue:
        queue.open([])
        slot = queue.upload(block, arguments, None, is_partial, False)
        queue.launch(slot)
        queue.collect(slot)


def results_of(plan, block, is_partial=False):
    """Runs a block of a call whose results were all left out."""
    arguments, results = [], []
    for each, region in zip(plan.call.arguments, block.regions, strict=True):
        if each.data is None:
            results.append(each.allocator(shape_of(region), is_partial)())
            arguments.append(results[-1])
        else:
            arguments.append(each.data if region is None else view_of(each.data, region))
    run(plan.call.kernel, block, arguments, is_partial)
    return results


def check_blocks(plan, blocks, expected):
    for block in blocks:
        assert_array_equal(*results_of(plan, block), view_of(expected, block.spans))


def merged(plan, partials, is_last=True):
    accumulators = plan.call.having("accumulator")
    targets = [each.allocator((1,), not is_last)() for each in accumulators]
    others = [each.data for each in plan.call.arguments[: -len(targets)]]
    with closing(_BlockQueue(plan.call.kernel, ps.device(), False)) as queue:
        queue.open([])
        merge_folds(queue, others + targets, partials, (1,), plan.call.initial, is_last)
    return targets


def span(extent, low, high):
    return Span.of(extent, low, high, range(low, high))


def test_two_workers_cannot_each_leave_the_last_block_to_the_other(device):
    call = check_call(m.positive, [whole_numbers(3)], {})
    job = _Job(Cuts(Budget(call, [device] * 2, None, False), chunk_bytes=1), None)
    job.speeds.update({0: 1, 1: 100})
    assert job.take_block(0, is_busy=True) is None
    job.speeds[1] = 0.01
    assert job.take_block(1, is_busy=True) == 2


def test_positions_are_global():
    x = whole_numbers(SHAPE, "int32")
    check_blocks(*planned(m.place, x, cuts=CUTS), placed(x, SHAPE))


def test_an_omitted_output_is_zero_where_nothing_is_written():
    x = whole_numbers(100)
    check_blocks(*planned(m.positive, x, cuts=[(60, 40)]), np.maximum(x, 0))


def test_windows_on_both_axes():
    g, options = whole_numbers(SHAPE), {"domain": SHAPE, "cuts": CUTS, "halos": {"g": (1, 1)}}
    check_blocks(*planned(m.blur, 1, g, WEIGHTS, **options), blurred(g))
    plan, blocks = planned(m.blur, 2, g, WEIGHTS, **options)
    with pytest.raises(ps.BoundsError, match="of 'g' on axis 0 is beyond the halo"):
        results_of(plan, blocks[-1])


@pytest.mark.parametrize("short_side", [None, 0, 1, 2])
def test_a_window_must_cover_fixed_offsets(short_side):
    g, ends, result = whole_numbers(SHAPE), [2, 9, 31], np.empty((4, 20), "float32")
    if short_side is not None:
        ends[short_side] += -1 if short_side else 1
    window = (Interval(11, *ends[:2]), Interval(45, 10, ends[2]))
    own = (Interval(11, 4, 8), Interval(45, 10, 30))
    block = Block((span(11, 4, 8), span(45, 10, 30)), (window, own))
    if short_side is None:
        run(m.slope, block, [view_of(g, window), result])
        assert_array_equal(result, sloped(g)[4:8, 10:30])
    else:
        pytest.raises(ps.BoundsError, run, m.slope, block, [view_of(g, window), result])


def test_a_window_of_an_array_past_32_bits():
    rows, g, result = 2**33, whole_numbers((6, 20)), np.empty((5, 20), "float32")
    window, own = ((Interval(rows, rows - n, rows), Interval(20, 0, 20)) for n in (6, 5))
    block = Block((span(rows, rows - 5, rows), span(20, 0, 20)), (None, window, None, own))
    run(m.blur, block, [1, g, np.float32([2**20, 0]), result])
    assert_array_equal(result, 2**20 * g[:5] + rows)


def test_partial_folds_merge_in_order():
    maps, start = affine_maps((300,)), {"scale": 3, "shift": 4}
    plan, blocks = planned(m.compose, MODULUS, maps, cuts=[(100,) * 3], initial=start)
    (result,) = merged(plan, [results_of(plan, block, True) for block in blocks])
    assert result.tolist() == [composed(maps, 3, 4)]


def test_partial_results_are_not_rounded():
    plan, blocks = planned(m.narrow, np.repeat([1001, -1000], 450), cuts=[(450, 450)])
    kept = [merged(plan, [results_of(plan, block, True)], is_last=False) for block in blocks]
    total, share = merged(plan, kept)
    assert (*total, total.dtype, *share[0]) == (450, np.float16, 112, 112)


def test_several_accumulators_merge():
    x = whole_numbers(300, "int32")
    plan, blocks = planned(m.moments, x, cuts=[(100,) * 3])
    weighted, ends = merged(plan, [results_of(plan, block, True) for block in blocks])
    assert (weighted.tolist(), ends.tolist()) == ([x @ np.arange(300)], [[x.min(), x.max()]])


@pytest.mark.parametrize(("low", "corner"), [(11, 11), (-1, -1), (0, 5)])
def test_a_block_outside_its_array_is_refused(low, corner):
    regions = ((Interval(50, corner, corner + 40),), (Interval(50, low, low + 40),))
    block = Block((span(50, low, low + 40),), regions)
    with pytest.raises(ps.ShapeError, match="on axis 0"):
        run(m.positive, block, [whole_numbers(40), np.empty(40, "float32")])


def test_a_block_with_more_axes_than_the_domain_is_refused():
    block = Block((span(4, 0, 4),), (None, (Interval(4, 0, 4),)))
    with pytest.raises(ps.ShapeError, match="'float x<>'"):
        run(m.positive, block, [whole_numbers((1, 1, 4)), np.empty(4, "float32")])
