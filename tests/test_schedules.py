"""How launches are specialised, and the translator's own limits, from both sides."""

import re

import numpy as np
import pytest

import pystream as ps

SOURCE = """
kernel void saxpy(float a, float x<>, float y<>, out float r<>) { r = a * x + y; }
kernel void shift(float g[][], out float o<>) { o = g[instance().y][instance().x + 1]; }
kernel void count(int bin<>, out int counts[]) { counts[bin] += 1; }
kernel void ticket(int bin<>, out int counts[], out int place<>) { place = counts[bin]++; }
reduce void total(float x<>, reduce float s<>) { s += x; }
"""
SIZES = [1, 2, 15, 16, 17, 1000, 65537]


@pytest.fixture
def m(compile_kernels):
    return compile_kernels(SOURCE)


def test_sizes_and_constants_do_not_change_the_code(m):
    maps, folds, stencils = set(), set(), set()
    for n in SIZES:
        x = ps.zeros(n)
        maps.add(m.saxpy.opencl(n, x, x))
        folds.add(m.total.opencl(x))
        grid = ps.zeros((n + 1, 16 * (n % 50 + 1)))
        stencils.add(m.shift.opencl(grid, ps.empty_like(grid)))
    assert len(maps) == len(folds) == len(stencils) == 1


def test_simple_kernels_give_short_code(m):
    x = ps.zeros(1000)
    assert len(m.saxpy.opencl(2, x, x).splitlines()) < 80
    assert len(m.total.opencl(x).splitlines()) < 200


def test_generated_code_defines_only_what_it_uses(m):
    x, bins, table = ps.zeros(1000), ps.zeros(100, "int32"), ps.zeros((100, 64))
    for code in [
        m.saxpy.opencl(2, x, x),
        m.shift.opencl(table, ps.empty_like(table)),
        m.count.opencl(bins, ps.zeros(256, "int32")),
        m.total.opencl(x),
        m.total.opencl(table, axis=0),
    ]:
        helpers = re.findall(r"^(?:#define|PS_INLINE \w+) (\w+)", code, re.MULTILINE)
        for name in set(helpers):
            assert len(re.findall(rf"\b{name}\b", code)) > helpers.count(name), name


def test_names_that_opencl_reserves_may_be_used(compile_kernels):
    k = compile_kernels("""
        reduce void k(float args, float global<>, float M_PI_2[], float shared_,
                      reduce float local<>) {
            float fmax = global * args, ps_map = M_PI_2[1], scratch = fmax + ps_map, t1 = shared_;
            float lane = scratch * scratch, mask = lane - t1, mask_1 = mask * mask;
            local += mask_1 + mask_1;
        }""").k
    x = np.arange(40, dtype="float32") % 3
    assert k(2, x, np.float32([0, 1]), 3) == (2 * ((2 * x + 1) ** 2 - 3) ** 2).sum()


def test_a_table_may_have_the_name_of_a_built_in():
    k = ps.compile("""
        const int select[2] = {1, 2}, rotate[2] = {10, 20}, main[2] = {100, 200};
        kernel void k(int i<>, out int r<>) { r = select[i] + rotate[i] + main[i]; }""").k
    assert k(np.int32([1, 0])).tolist() == [222, 111]


def test_contiguous_axes_merge_into_one(m):
    flat, cube = ps.zeros(120), ps.zeros((4, 5, 6))
    assert m.saxpy.opencl(2, cube, cube) == m.saxpy.opencl(2, flat, flat)
    assert m.total.opencl(cube) == m.total.opencl(flat)


@pytest.mark.parametrize("schedule", ["gpu"], indirect=True)
def test_only_aligned_streams_get_wide_accesses(m):
    x = ps.zeros(1001)
    assert "*(__global const float4 *)" in m.saxpy.opencl(2, x, x)
    assert "*(__global const float4 *)" not in m.saxpy.opencl(2, x[1:], x[1:])


@pytest.mark.parametrize("schedule", ["cpu", "gpu"], indirect=True)
def test_only_small_unread_targets_get_private_bins(m):
    bins, few, many = ps.zeros(100, "int32"), ps.zeros(256, "int32"), ps.zeros(10**5, "int32")
    assert "bins" in m.count.opencl(bins, few)
    assert "bins" not in m.count.opencl(bins, many)
    assert "bins" not in m.ticket.opencl(bins, few)


def test_arguments_beyond_the_devices_limit_spill(compile_kernels):
    names = [f"c{i}" for i in range(140)]
    parameters = ", ".join(f"long4 {name}" for name in names)
    source = (
        f"kernel void k({parameters}, long4 x<>, out long4 r<>) {{ r = x + {'+'.join(names)}; }}"
    )
    constants = np.random.default_rng(1).integers(-(2**40), 2**40, (len(names), 4))
    x = np.arange(17 * 4).reshape(17, 4)
    kernel = compile_kernels(source).k
    assert "*spilled" in kernel.opencl(*constants, x)
    np.testing.assert_array_equal(kernel(*constants, x), x + constants.sum(axis=0))


def test_fast_math_is_close_and_still_keeps_subscripts_in_range(compile_kernels):
    k = compile_kernels(
        """kernel void k(float x<>, float g[], out float r<>, out float picked<>) {
               r = exp(-x) * sin(x) / sqrt(x) + log(x);
               picked = g[(x - x) / (x - x)] + g[1 / (x - x)];
           }""",
        fast_math=True,
    ).k
    x = np.linspace(0.1, 3, 1009, dtype="float32")
    r, picked = k(x, [1, 2, 4])
    # OpenCL's relaxed sin may be 2^-11 out, as Intel's nearly is, and here that is tripled.
    np.testing.assert_allclose(r, np.exp(-x) * np.sin(x) / np.sqrt(x) + np.log(x), atol=1.5e-3)
    assert set(picked.tolist()) <= {2, 3, 4, 5, 6, 8}


def _nested_calls(helpers, branches):
    source = "float f0(float x) { return x + 1; }\n"
    for i in range(1, helpers):
        source += (
            f"float f{i}(float x) {{ {'if (x > 0) ' * branches} x = f{i - 1}(x); return x; }}\n"
        )
    return source + f"kernel void k(float x<>, out float r<>) {{ r = f{helpers - 1}(x); }}"


def test_the_deepest_nesting_builds(compile_kernels):
    np.testing.assert_array_equal(compile_kernels(_nested_calls(19, 10)).k([-1, 2]), [-1, 3])
    with pytest.raises(ps.CompileError, match="nest more than 200 levels deep"):
        compile_kernels(_nested_calls(20, 10))


def _doubling_calls(levels):
    source = "int f0(int x) { return x + 1; }\n"
    for i in range(1, levels + 1):
        source += f"int f{i}(int x) {{ return f{i - 1}(f{i - 1}(x)); }}\n"
    return source + f"kernel void k(int x<>, out int r<>) {{ r = f{levels}(x); }}"


def test_inlining_is_bounded():
    assert ps.compile(_doubling_calls(12)).k([5]) == [5 + 2**12]
    with pytest.raises(ps.CompileError, match="more than 300000 operations"):
        ps.compile(_doubling_calls(60))


def test_tables_are_bounded():
    source = "const float t[%d] = {1, 2}; kernel void k(int i<>, out float r<>) { r = t[i]; }"
    np.testing.assert_array_equal(ps.compile(source % (63 * 256)).k([1, 9999]), [2, 0])
    with pytest.raises(ps.CompileError, match="constant tables take more than 63 KiB"):
        ps.compile(source % (63 * 256 + 1))


def test_accumulators_are_bounded():
    source = "struct R { int v[%d]; }; reduce void k(R x<>, reduce R r<>) { r = x; }"
    assert "k" in ps.compile(source % 1024).kernels
    with pytest.raises(ps.CompileError, match="at most 1024 numbers"):
        ps.compile(source % 1025)


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
@pytest.mark.parametrize("wide", ["float", "double"])
def test_outputs_too_large_for_the_cache_at_any_alignment(compile_kernels, wide):
    source = f"kernel void k(int x<>, out {wide} a<>, out uchar b<>) {{ a = x; b = x; }}"
    x = np.arange(2**23 + 21, dtype="int32")
    whole = np.zeros(x.size + 16, "float32" if wide == "float" else "float64")
    for start in (0, 1, 4, 8):
        a, b = compile_kernels(source).k(x, whole[start : start + x.size], None)
        assert np.array_equal(a, x)
        assert np.array_equal(b, x.astype("uint8"))


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_interleaved_vectors_keep_their_masks(compile_kernels):
    k = compile_kernels(
        "kernel void k(float x<>, float g[], out float r<>) { r = sqrt(x) * ((int)x ? g[1] : r); }"
    ).k
    x = np.random.default_rng(2).uniform(0, 2, 131).astype("float32")
    r = np.full_like(x, 3)
    np.testing.assert_array_equal(k(x, [0, 7], r), np.sqrt(x) * np.where(x >= 1, 7, 3).astype("f4"))


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_a_long_segment_folds_each_element_once(compile_kernels, device):
    if device.kind == "gpu":
        pytest.skip("the CPU's schedule takes half a minute over this on a GPU")
    k = compile_kernels("reduce void k(long x<>, reduce long s<>) { s += x; }").k
    x = np.random.default_rng(3).integers(-(2**40), 2**40, (600, 16 * 1027 + 5))
    for part in (x, x.ravel()[: 2**22 + 1], x.ravel()[3 : 2**21]):
        assert k(part) == part.sum()
    np.testing.assert_array_equal(k(x, axis=1), x.sum(axis=1))


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_a_loop_along_rows_may_stand_in_a_varying_branch(compile_kernels):
    k = compile_kernels("""
        kernel void k(int a[][], int wanted<>, int n, out int sum<>) {
            sum = 0;
            if (wanted)
                for (int j = 0; j < n; j++) sum += a[instance().x][j];
        }""").k
    a, wanted = np.arange(40 * 37, dtype="int32").reshape(40, 37), np.int32([0, 1] * 20)
    np.testing.assert_array_equal(k(a, wanted, 37), a.sum(axis=1) * wanted)


@pytest.mark.parametrize("schedule", ["cpu"], indirect=True)
def test_copies_of_a_body_share_a_large_local_array(compile_kernels, device):
    if device.kind == "gpu":
        pytest.skip("a GPU's work-item has no room for the arrays of a CPU's sixteen lanes")
    k = compile_kernels("""
        reduce void k(int i<>, reduce int sum<>) {
            int marks[16000];
            marks[i] = 1;
            sum += marks[i & 15];
        }""").k
    i = np.arange(300, dtype="int32") % 32
    assert k(i) == (i < 16).sum()
