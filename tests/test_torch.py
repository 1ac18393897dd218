"""pystream.torch.function, against the same functions written in PyTorch."""

import gc
import importlib.util

import numpy as np
import pytest

import pystream as ps

# Unlike importorskip, this skips under --require-packages too: PyTorch is too large for CI.
if importlib.util.find_spec("torch") is None:
    pytest.skip("PyTorch is not installed", allow_module_level=True)

import torch
from torch.testing import assert_close

from pystream.torch import function

m = ps.compile("""
kernel void wave(double k, double x<>, double y<>, out double r<>) { r = sin(k * x) * y; }
kernel void parts(double x<>, out double a<>, out int n<>, out double b<>) {
    a = exp(x);
    n = x > 0;
    b = x * x;
}
kernel void pick(long i<>, double table[], out double r<>) { r = table[i] * table[i]; }
kernel void deposit(long i<>, double x<>, out double bins[]) { bins[i] += x * x; }
kernel void turn(double complex z<>, double a<>, out double complex r<>) { r = z * z * (I + a); }
kernel void stall(double x<>, out double r<>) { for (r = x; r >= 1; r *= x) {} }
kernel void positives(double x<>, vout[1] double v<>) { if (x > 0) { v = x; push(v); } }
reduce void total(double x<>, reduce double s<>) { s += x; }
""")
wave = function(m.wave)


def wave_in_torch(k, x, y):
    return torch.sin(k * x) * y


@function
def simulate(k, x, steps=3):
    a, b = x.copy(), ps.zeros_like(x)
    for _ in range(steps):
        m.wave(k, a, x, b)
        a, b = b, a
    return m.total(a)


def simulate_in_torch(k, x, steps=3):
    a = x
    for _ in range(steps):
        a = wave_in_torch(k, a, x)
    return a.sum()


@pytest.fixture(params=["cpu", "cuda"])
def random(request):
    """Makes tensors of doubles that require a gradient."""
    if request.param == "cuda":
        request.getfixturevalue("cuda")
        if not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float64):
        values = torch.randn(shape, dtype=dtype, generator=generator)
        return values.to(request.param).requires_grad_()

    yield make
    torch.compiler.reset()


def gradcheck(f, *arguments):
    # Sums by atomics may differ between two runs.
    assert torch.autograd.gradcheck(f, arguments, nondet_tol=1e-12)


def assert_same(ours, theirs, *arguments):
    """Of the value and the gradients."""
    wanted = [a for a in arguments if torch.is_tensor(a) and a.requires_grad]
    found, expected = ours(*arguments), theirs(*arguments)
    assert_close(found, expected)
    weights = torch.rand_like(expected)
    assert_close(*(torch.autograd.grad(r, wanted, weights) for r in (found, expected)))


class TestGradients:
    def test_a_kernel_with_a_constant_a_view_and_a_broadcast(self, random):
        gradcheck(wave, random(), random(4, 3).T, random(4))

    def test_a_function_that_swaps_buffers_and_reduces(self, random):
        gradcheck(simulate, random(), random(5))

    def test_numbers_keywords_and_options(self, random):
        x, y = random(5), random(5)
        assert_same(lambda x: simulate(0.7, x, steps=2), lambda x: simulate_in_torch(0.7, x, 2), x)
        found = wave(2, y=y, x=x, domain=np.s_[1:])
        assert_close(found[1:], wave_in_torch(2, x, y)[1:])
        assert found[0] == 0

    def test_one_tensor_in_two_places(self, random):
        assert_same(lambda x: wave(2, x, x), lambda x: wave_in_torch(2, x, x), random(5))

    def test_several_outputs(self, random):
        parts, x = function(m.parts), random(5)
        gradcheck(lambda x: parts(x)[::2], x)  # It cannot take integers among them.
        _, signs, squares = parts(x)
        assert_close(signs, (x > 0).int())
        assert_close(torch.autograd.grad(squares.sum(), x)[0], 2 * x)

    def test_containers(self, random):
        nested = function(lambda pair: {"r": [m.wave(2, *pair)]})
        gradcheck(lambda x, y: nested((x, y))["r"][0], random(5), random(5))

    def test_gathers_and_scatters(self, random):
        x = random(4)
        indices = torch.tensor([2, 0, 2, 1], device=x.device)
        gradcheck(function(m.pick), indices, x)
        gradcheck(function(lambda i, x: m.deposit(i, x, ps.zeros(3, "float64"))), indices, x)

    def test_complex_numbers(self, random):
        gradcheck(function(m.turn), random(3, dtype=torch.complex128), random(3))

    def test_an_empty_tensor(self, random):
        assert_same(wave, wave_in_torch, 2, random(0), random(0))

    def test_retain_graph(self, random):
        x = random(5)
        loss = simulate(0.7, x)
        first = torch.autograd.grad(loss, x, retain_graph=True)
        assert_close(torch.autograd.grad(loss, x), first)
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()

    def test_no_grad(self, random):
        x = random(5)
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                found = simulate(0.7, x)
            assert not found.requires_grad
            assert_close(found, simulate_in_torch(0.7, x))

    def test_pytorchs_checkpoints_and_transforms(self, random):
        x = random(5)
        [expected] = torch.autograd.grad(simulate_in_torch(0.7, x), x)
        assert_close(torch.func.grad(lambda x: simulate(0.7, x))(x), expected)
        loss = torch.utils.checkpoint.checkpoint(simulate, 0.7, x, use_reentrant=False)
        assert_close(torch.autograd.grad(loss, x)[0], expected)

    def test_saved_tensors_that_are_moved(self, random):
        x = random(5)
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
            y = x + 0
            loss = simulate(0.7, y)
        y.detach().zero_()
        assert_close(*(torch.autograd.grad(r, x) for r in (loss, simulate_in_torch(0.7, x))))

    @pytest.mark.parametrize("is_stream", [False, True])
    def test_an_array_that_changes_before_a_call_is_repeated(self, random, is_stream):
        x, y = random(5), np.ones(5)
        y = ps.stream(y, device=ps.device("native" if x.is_cpu else "cuda")) if is_stream else y
        with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
            loss = wave(2, x, y).sum()
        y[...] = 7
        assert_close(torch.autograd.grad(loss, x)[0], 2 * torch.cos(2 * x))


class TestMemory:
    def test_nothing_is_copied(self, random):
        seen = []

        @function
        def noting(x, y):
            seen.append(x)
            return m.wave(2, x, y)

        x = random(1000)
        device = ps.device("native" if x.is_cpu else "cuda")
        allocations = device._allocations
        with device, ps.profile() as profile:
            result = noting(x, x.detach())
            [gradient] = torch.autograd.grad(result, x, torch.ones_like(result))
        assert [launch.name for launch in profile.launches] == ["wave", "wave_adjoint"]
        assert device._allocations - allocations <= 2  # The result and the gradient.
        x.data.fill_(3)
        assert seen[0][0] == 3
        # A copy that PyTorch had made could be resized.
        assert not any(each.untyped_storage().resizable() for each in (result, gradient))

    def test_a_result_shares_no_memory_with_a_buffer_that_is_kept(self, random):
        x = random(5).detach()
        buffer = ps.zeros(5, "float64", device=ps.device("native" if x.is_cpu else "cuda"))
        found = [wave(k, x, x, buffer) for k in (2, 3)]
        assert_close(found, [wave_in_torch(k, x, x) for k in (2, 3)])

    @pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[1:]])
    def test_results_share_no_memory_with_arguments_or_each_other(self, random, view):
        @function
        def aliases(x):
            y = m.wave(2, x, x)
            return x[view], y[view], y[view]

        x = random(5)
        results = aliases(x)
        assert len({t.untyped_storage().data_ptr() for t in (x, *results)}) == 4
        assert_close(results[0].cpu(), torch.tensor(x.detach().cpu().numpy()[view].copy()))
        gradcheck(aliases, x)

    def test_a_cotangent_is_not_changed(self, random):
        @function
        def reusing(x):
            y = m.wave(2, x, x)
            y[1:3] = m.wave(2, y[2:4], x[:2])
            return y, m.wave(2, y, x), x.copy()

        x = random(5)
        cotangents = [torch.ones_like(x) for _ in range(3)]
        torch.autograd.grad(reusing(x), x, cotangents)
        assert all((each == 1).all() for each in cotangents)
        gradcheck(reusing, x)

    def test_a_result_may_be_changed_in_place(self, random):
        @function
        def both(x):
            y = m.wave(2, x, x)
            return y, m.wave(2, y, y)

        def ours(x):
            y, z = both(x)
            return y.mul_(3) + z

        def theirs(x):
            y = wave_in_torch(2, x, x)
            return 3 * y + wave_in_torch(2, y, y)

        assert_same(ours, theirs, random(5))

    def test_the_way_back_frees_what_was_kept_for_it(self, random):
        x = random(1000)
        device = ps.device("native" if x.is_cpu else "cuda")
        gc.collect()
        before = device.memory().live
        loss = simulate(0.7, x)
        assert device.memory().live > before
        loss.backward()
        assert device.memory().live == before
        simulate(0.7, x)
        assert device.memory().live == before


class TestRefusals:
    @pytest.mark.parametrize("requires_grad", [True, False])
    def test_an_argument_that_is_changed_before_the_way_back(self, random, requires_grad):
        y = random(5).detach().requires_grad_(requires_grad) + 1
        result = wave(2, random(5), y)
        y.add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()

    def test_a_write_to_an_argument(self, random):
        x = random(5)
        with pytest.raises(ps.ArgumentError, match="read-only"):
            wave(2, x, x, x)

    def test_a_gradient_of_a_gradient(self, random):
        x = random(5)
        [gradient] = torch.autograd.grad(simulate(0.7, x), x, create_graph=True)
        with pytest.raises(ps.GradientError, match="simulate: a gradient of a gradient"):
            (gradient.square().sum() + x.sum()).backward()

    def test_a_gradient_that_is_wanted_only_outside_a_transform(self, random):
        weights = random(5)
        result, _ = torch.func.vjp(lambda x: wave(2, x, 3 * weights), random(5))
        with pytest.raises(ps.GradientError, match=r"wave: .* wanted only outside"):
            result.sum().backward()

    def test_a_parameter_that_is_not_an_argument(self, random):
        x, weights = random(5), random(5)
        with pytest.raises(ps.ArgumentError, match=r"argument of a pystream\.torch\.function"):
            function(lambda x: m.wave(2, x, weights))(x)

    def test_bad_arguments_and_results(self, random):
        with pytest.raises(ps.ArgumentError, match="a kernel or a function, got int"):
            function(3)
        with pytest.raises(ps.ArgumentError, match="wave: expected a tensor"):
            wave(2, [1.0], [2.0])
        with pytest.raises(ps.ArgumentError, match="return streams, got NoneType"):
            function(lambda x: None)(random(5))
        with pytest.raises(ps.ArgumentError, match="convert it to float32"):
            wave(2, random(5).bfloat16(), 1)


def compiled(f, backend="aot_eager", **options):
    return torch.compile(f, fullgraph=True, backend=backend, **options)


class TestCompile:
    @pytest.mark.parametrize(
        "backend", ["eager", "aot_eager", pytest.param("inductor", marks=pytest.mark.slow)]
    )
    def test_between_pytorchs_own_operators(self, random, backend):
        def model(wave, simulate):
            return lambda k, x: simulate(k, wave(2, x.cos() + 1, x.T * 2).exp() / 4) * x

        ours = compiled(model(wave, simulate), backend)
        for _ in range(2):
            assert_same(ours, model(wave_in_torch, simulate_in_torch), random(), random(4, 4))

    @pytest.mark.parametrize("dynamic", [None, True])
    def test_sizes_and_numbers_that_change(self, random, dynamic):
        ours = compiled(simulate, dynamic=dynamic)
        for k, size, steps in (0.5, 3, 2), (0.6, 4, 3), (0.7, 4, 2):
            assert_same(ours, simulate_in_torch, k, random(size), steps)

    def test_two_calls_before_the_way_back(self, random):
        ours = compiled(simulate)
        assert_same(
            lambda x, y: ours(0.7, x) * ours(0.7, y),
            lambda x, y: simulate_in_torch(0.7, x) * simulate_in_torch(0.7, y),
            random(5),
            random(5),
        )

    def test_one_operator_is_not_taken_for_another(self, random):
        x, applied = random(5), compiled(lambda operator, x: operator(x))
        for factor in range(10):  # More than one function may be compiled for.
            scale = function(lambda x, factor=factor: m.wave(factor, x, x))
            assert_close(compiled(scale, "eager")(x), wave_in_torch(factor, x, x))
            if factor < 3:
                assert_close(applied(scale, x), wave_in_torch(factor, x, x))

    def test_export_is_refused(self, random):
        class Model(torch.nn.Module):
            def forward(self, x):
                return wave(2, x, x)

        with pytest.raises(ps.ArgumentError, match=r"torch\.export cannot"):
            torch.export.export(Model(), (random(5),))

    def test_finding_shapes_runs_no_kernel(self, random):
        """This one would never end on ones."""
        x = random(5).sigmoid().detach()
        assert_close(compiled(function(m.stall))(x), x)

    def test_a_shape_that_depends_on_data_is_refused(self, random):
        x = random(9).detach()
        positives = function(m.positives)
        assert_close(positives(x), x[x > 0])
        with pytest.raises(ps.ShapeError, match="do not depend on data"):
            compiled(positives)(x)
