"""pystream.dask.apply, against NumPy, in this process."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from call_checks import ramp, refused, same
from dask_kernels import SOURCE, compose, laplace, last_nonzero
from processes import run_python

import pystream as ps

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
apply = pytest.importorskip("pystream.dask").apply

m = ps.compile(SOURCE)
GRID = np.random.default_rng(0).integers(0, 9, (23, 31)).astype("int32")
UNEVEN = ((7, 0, 2, 14), (12, 3, 16))


def lazy(array=GRID, chunks=UNEVEN):
    return da.from_array(array, chunks)


def computes(result, expected, dtype="int32"):
    expected = np.asarray(expected, dtype)
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    same(result.compute(), expected)


class TestMaps:
    def test_positions_are_global_whatever_the_chunks(self):
        total, where = apply(m.mix, 2, lazy(), lazy(chunks=(5, 31)))
        computes(total, 3 * GRID)
        rows, columns = np.indices(GRID.shape)
        computes(where, np.stack([rows * 31 + columns, columns], axis=-1))

    def test_host_data_numbers_and_lazy_constants(self):
        computes(apply(m.mix, 2, GRID, y=lazy())[0], 3 * GRID)
        computes(apply(m.mix, lazy(chunks=9).max(), lazy(), ps.stream(GRID))[0], 9 * GRID)
        computes(apply(m.mix, 2, lazy(), 1)[0], 2 * GRID + 1)

    def test_broadcasting(self):
        column, row = GRID[:, :1], GRID[0]
        computes(apply(m.mix, 2, lazy(column, 10), lazy(row, 11))[0], 2 * column + row)

    def test_a_resized_input(self):
        rows, columns = np.ix_(np.arange(23) * 5 // 23, np.arange(31) * 40 // 31)
        x = ramp(5, 40, dtype="int32")
        result = apply(m.mix, 2, lazy(x, (2, 9)), lazy(), -GRID, None, resize=True)[0]
        computes(result, 2 * x[rows, columns] + GRID)

    def test_a_domain_keeps_the_old_values_outside_it(self):
        old, within = -GRID, np.s_[3:-1, 20:2:-3]
        expected = old.copy()
        expected[within] = laplace(GRID)[within]
        computes(apply(m.laplace, lazy(), old, depth=1, domain=within), expected)
        same(old, -GRID)

    def test_no_array_at_all(self):
        result = apply(m.number, domain=(5, 7), chunks=(2, 4))
        assert result.chunks == ((2, 2, 1), (4, 3))
        computes(result, np.arange(35).reshape(5, 7))

    def test_a_small_argument_does_not_make_a_vast_block(self):
        for result in (
            apply(m.laplace, lazy(), domain=(10**5, 10**5)),
            apply(m.mix, 2, lazy().max(), 1, domain=(10**5, 10**5))[0],
        ):
            assert np.prod([*map(max, result.chunks)]) < 10**8

    def test_empty(self):
        computes(apply(m.mix, 2, lazy(GRID[:0], 8), 1)[0], GRID[:0])

    def test_cuts_move_to_whole_groups(self):
        grid = GRID[:20, :6]
        computes(apply(m.lane, lazy(grid, 3)), grid + np.arange(120).reshape(20, 6) % 4)

    def test_pushes_are_in_order(self):
        same(apply(m.large, lazy()).compute(), GRID[GRID > 5])
        places, total = dask.compute(apply(m.where, lazy()), apply(m.large, lazy()).sum())
        same(places, np.argwhere(GRID > 5), "int32")
        assert total == GRID[GRID > 5].sum()

    def test_inputs_and_results_take_part_in_other_expressions(self):
        source = (2 * lazy(chunks=5).T).rechunk((9, 4))[1:].T
        once = apply(m.mix, 2, source, 1)[0].persist()
        twice = apply(m.mix, 2, once[::2] + 1, once[::2])[0]
        computes(twice[1:], (3 * (4 * GRID[:, 1:] + 1) + 2)[2::2])


class TestStencils:
    @pytest.mark.parametrize("depth", [1, 5, (1, 2), {0: (0, 1), -1: 1}, {"g": 1}, None], ids=str)
    def test_halo(self, depth):
        computes(apply(m.laplace, lazy(), depth=depth), laplace(GRID))

    @pytest.mark.parametrize("smallest_peeled", [1, 1000])
    def test_a_gather_cut_otherwise_than_the_domain(self, smallest_peeled, monkeypatch):
        monkeypatch.setattr("pystream.dask._stencils.SMALLEST_PEELED", smallest_peeled)
        shifted = np.pad(GRID, ((0, 2), (1, 0)), "edge")[2:, :-1]
        for chunks in (UNEVEN, 6):
            computes(apply(m.drift, lazy(), lazy(chunks=chunks), depth=2), GRID + shifted)
        computes(
            apply(m.drift, lazy(GRID[0], 9), lazy(), depth=2, domain=GRID.shape), GRID[0] + shifted
        )
        with pytest.raises(ps.BoundsError):
            apply(m.drift, lazy(), lazy(), depth=1).compute()

    @pytest.mark.parametrize("depth", [(1, 0), {0: 1, 1: 0}], ids=str)
    def test_depth_may_name_the_axes_of_an_element(self, depth):
        pairs = GRID[:, :2]
        computes(apply(m.shift, lazy(pairs, 1), depth=depth), [*pairs[1:], pairs[-1]])

    def test_a_read_beyond_the_halo_is_an_error(self):
        result = apply(m.laplace, lazy(), depth=(1, 0))
        with pytest.raises(ps.BoundsError):
            result.compute()

    def test_a_block_needs_only_its_neighbours(self):
        read = []

        def note(block, block_id=None):
            read.append(block_id)
            return block

        grid = lazy(chunks=(5, 31)).map_blocks(note, meta=GRID[:0])
        result = apply(m.laplace, grid, depth=1)
        assert not read
        same(result[10:15].compute(), laplace(GRID)[10:15])
        assert sorted(read) == [(1, 0), (2, 0), (3, 0)]

    def test_a_table_stays_whole(self):
        table = ramp(9, dtype="int32") ** 2
        computes(apply(m.look_up, lazy(), lazy(table, 4), depth=0), table[GRID])


class TestReductions:
    def test_whole(self):
        total, count = apply(m.tally, lazy(chunks=(4, 6)), initial=(100, 0))
        computes(total, GRID.sum() + 100)
        computes(count, np.count_nonzero(GRID))
        assert isinstance(total.compute(), np.int32)

    @pytest.mark.parametrize("chunks", [(4, 6), -1], ids=str)
    def test_a_seed_may_be_lazy(self, chunks):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it was computed")):
            first, _ = apply(m.tally, lazy())
            total, count = apply(m.tally, lazy(chunks=chunks), initial=(first, 7))
        computes(total, 2 * GRID.sum())
        computes(count, np.count_nonzero(GRID) + 7)

    def test_axes(self):
        computes(apply(m.tally, lazy(), axis=0)[0], GRID.sum(0))
        computes(apply(m.tally, lazy(), axis=-1, keepdims=True)[0], GRID.sum(1, keepdims=True))

    def test_empty(self):
        computes(apply(m.tally, lazy(GRID[:0], 8))[0], 0)
        with pytest.raises(ps.ShapeError):
            apply(m.last_nonzero, lazy(GRID[:0], 8)).compute()

    def test_order_is_kept_across_both_axes(self):
        steps = np.random.default_rng(1).integers(0, 2**31, (*GRID.shape, 2)).astype("uint32") | 1
        result = apply(m.compose, lazy(steps, (1, 11, 1)), initial=(3, 5))
        computes(result, compose([(3, 5), *steps.reshape(-1, 2)]), "uint32")

    def test_order_follows_a_reversed_domain(self):
        sparse = GRID * (GRID > 6)
        result = apply(m.last_nonzero, lazy(sparse), axis=0, domain=np.s_[::-1])
        computes(result, [last_nonzero(column[::-1]) for column in sparse.T])


class TestScatters:
    def test_accumulating_adds_the_old_values_once(self):
        old, highest = np.full(9, 1000, "int32"), np.full(9, 700, "int32")
        counts, latest = apply(m.histogram, lazy(chunks=(4, 6)), old, lazy(highest, 4))
        computes(counts, np.bincount(GRID.ravel()) + 1000)
        np.maximum.at(highest, GRID.ravel(), np.arange(GRID.size))
        computes(latest, highest)
        assert (old == 1000).all()

    def test_the_parts_of_a_complex_target_combine_apart(self):
        x = np.arange(1, 10, dtype="float32")
        least = apply(m.corner, lazy(x, 3), np.full(1, 50 + 50j, "complex64"))
        computes(least, [1 - 9j], "complex64")

    def test_plain_writes_pass_from_block_to_block(self):
        computes(apply(m.flip, lazy(), np.zeros((31, 23), "int32")), GRID.T)

    def test_a_write_out_of_range_is_an_error(self):
        bins = np.zeros(3, "int32")
        with pytest.raises(ps.BoundsError):
            dask.compute(apply(m.histogram, lazy(), bins, bins.copy()))


class TestGraphs:
    def test_names_depend_on_the_call_alone(self):
        def keys(kernel=m.laplace, grid=GRID, depth=1):
            return set(apply(kernel, lazy(grid), depth=depth).dask) - set(lazy(grid).dask)

        again = pickle.loads(pickle.dumps(ps.compile(SOURCE).laplace))
        assert keys() == keys(again, GRID.copy())
        changed = ps.compile(SOURCE.replace("4 *", "5 *")).laplace
        for other in (keys(changed), keys(grid=GRID + 1), keys(depth=2)):
            assert not keys() & other
        assert apply(m.mix, 1, lazy(), 1)[0].name != apply(m.mix, 2, lazy(), 1)[0].name

    def test_another_process_makes_the_same_graph_with_no_device(self, children_have_no_driver):
        call = "apply(m.mix, 2, da.ones(9, dtype='i4', chunks=4), np.arange(9))[0].name"
        imports = "import dask.array as da\nfrom pystream.dask import apply"
        there = run_python(imports, f"m = ps.compile({SOURCE!r})", f"print({call})")
        assert there == eval(call)

    @pytest.mark.parametrize("chunks", [-1, 12])
    @pytest.mark.parametrize("index", [np.s_[None, None], np.s_[:1], 0], ids=str)
    def test_chunks_must_have_their_declared_shapes(self, chunks, index):
        wrong = lazy(chunks=chunks).map_blocks(lambda chunk: chunk[index], meta=GRID[:0, :0])
        with refused(ps.ShapeError, "declares"):
            apply(m.mix, 2, wrong, 1)[0].compute()

    def test_mistakes_are_found_before_anything_runs(self):
        with refused(ps.ArgumentError, "mix", "int32", "float64"):
            apply(m.mix, 2, lazy() / 2, 1)
        with pytest.raises(ps.ShapeError, match="broadcast"):
            apply(m.mix, 2, lazy(), lazy().T)
        with refused(ps.ShapeError, "large", "argument 1", "compute_chunk_sizes"):
            apply(m.large, apply(m.large, lazy()))
        with refused(ps.ArgumentError, "'x'", "Delayed", "from_delayed"):
            apply(m.large, x=dask.delayed(GRID))
        with refused(ps.ArgumentError, "masked"):
            apply(m.large, lazy(np.ma.masked_equal(GRID, 0)))
        with refused(ps.ArgumentError, "target", "axis="):
            apply(m.last_nonzero, lazy(), np.zeros((1, 1), "int32"))
        with refused(ps.ArgumentError, "Kernel", "Module"):
            apply(m, lazy())
        with refused(ps.ShapeError, "chunks="):
            apply(m.large, lazy(), chunks=(1, 2, 3))
        for depth in (-1, 1.5, (1,), (1, 1, 1), {2: 1}, {"r": 1}, "1"):
            with refused(ps.ArgumentError, "depth="):
                apply(m.laplace, lazy(), depth=depth)


@pytest.mark.skipif(not hasattr(da, "array_expr_enabled"), reason="needs query planning")
@pytest.mark.slow
def test_all_of_these_with_query_planning_the_other_way():
    """Dask reads the setting once, when it is imported."""
    setting = {"DASK_ARRAY__QUERY_PLANNING": str(not da.array_expr_enabled())}
    command = [sys.executable, "-m", "pytest", "-qx", __file__, "-k", "not query_planning"]
    done = subprocess.run(command, env=os.environ | setting, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
