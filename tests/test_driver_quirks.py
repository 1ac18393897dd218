"""Kernels that some driver gets wrong unless the generated code steers round it."""

import numpy as np


def test_a_negation_inside_a_three_way_extremum(compile_kernels):
    """NVIDIA's assembler dropped the sign."""
    m = compile_kernels(
        """kernel void k(int a<>, int b<>, int c<>, out int4 direct<>, out int4 spelt<>) {
               direct = int4(max(a, max(b, -c)), min(min(-a, b), c), max(a, abs(b)),
                             max((uint)a, max((uint)b, -(uint)c)));
               int top = a > b ? a : b, low = a;
               if (-c > top) top = -c;
               for (int i = 0; i < 2; i++) low = min(low, i - (i ? b : c));
               short small = min(min((short)a, (short)b), (short)-c);
               spelt = int4(top, low, max(max(a, b), c * -1), small);
           }
           reduce void deepest(int a<>, reduce int r<>) { r = max(r, -a); }"""
    )
    a, b, c = np.random.default_rng(0).integers(-100, 100, (3, 1009), dtype="int32")
    assert m.deepest(a + 50) == -(a + 50).min()
    direct, spelt = m.k(a, b, c)
    top = np.max([a, b, -c], axis=0)
    unsigned = np.array([a, b, -c]).view("uint32").max(axis=0).view("int32")
    wanted = [top, np.min([-a, b, c], axis=0), np.maximum(a, abs(b)), unsigned]
    np.testing.assert_array_equal(direct.T, wanted)
    wanted = [top, np.min([a, -c, 1 - b], axis=0), top, np.min([a, b, -c], axis=0)]
    np.testing.assert_array_equal(spelt.T, wanted)


def test_remainders_beside_every_kind_of_neighbour(compile_kernels):
    """PoCL 5's vector fmod gave wrong lanes, or hung, with AVX-512."""
    k = compile_kernels(
        """kernel void k(double x<>, double y<>, out double wide<>, out float narrow<>) {
               wide = x % y;
               narrow = fmod((float)x, (float)y);
           }"""
    ).k
    rng = np.random.default_rng(1)
    values = [0, -0.0, 1, -3, 8.5, 0.794, 1e-9, 1e9, 2.0**53, np.inf, np.nan, *rng.normal(0, 50, 9)]
    x, y = rng.choice(values, (2, 4099))
    wide, narrow = k(x, y)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(wide, np.fmod(x, y))
        np.testing.assert_array_equal(narrow, np.fmod(x.astype("float32"), y.astype("float32")))


def test_a_store_is_seen_by_a_load_from_either_of_two_buffers(compile_kernels):
    """With restrict, NVIDIA's compiler loaded through a cache that missed the store."""
    m = compile_kernels(
        """struct R { float4 p, q, r; char bytes[2]; };
           kernel void k(bool4 unused<>, R a<>, char keeps, out R o<>, out R spare<>, out R b<>,
                         out uint n<>) {
               char t[3];
               n = t[instance().x];
               o = b;
               o = keeps ? o : a;
           }"""
    )
    a, b, o = (np.zeros((15, 61), m.dtype("R")) for _ in range(3))
    a["bytes"], b["bytes"], o["bytes"] = 1, 2, 3
    for keeps, wanted in [(8, 2), (0, 1)]:
        m.k(np.zeros((15, 61, 4), bool), a, keeps, o, None, b, None)
        assert (o["bytes"] == wanted).all()


def test_a_long_chain_of_choices(compile_kernels):
    """Clang's front end took twice as long for each link."""
    chain = "".join(f"if (x > {i}) {{ if (k > {i}) r += x; }}" for i in range(48))
    k = compile_kernels(
        f"""kernel void k(float x<>, int k, out float r<>) {{
                {chain}
                if (x < 0) for (int i = 0; i < k; i++) r = k > 3 ? r : sin(r);
            }}"""
    ).k
    x = np.arange(99)
    np.testing.assert_array_equal(k(x, 30), x * np.minimum(x, 30))
