"""Contestants whose programs give a workload's value, and then its gradients."""

import functools

from benchmarks.programs.libraries import Inductor, Jax, Pystream

FORWARD = "pystream, value only"


def _of_differentiated(function, work, data):
    """`function` of the inputs that are differentiated, by position, and their values."""
    names = work.differentiated

    def of_those(*values):
        return function(**data | dict(zip(names, values, strict=True)))

    return of_those, [data[name] for name in names]


class JaxGradients(Jax):
    def program(self, work, data):
        arrays = {name: value for name, value in data.items() if isinstance(value, self.jax.Array)}

        @self.jax.jit
        def whole(arrays):
            loss, values = _of_differentiated(
                functools.partial(work.arrays, self), work, data | arrays
            )
            value, gradients = self.jax.value_and_grad(loss, range(len(values)))(*values)
            return value, *gradients

        return functools.partial(whole, arrays)


class InductorGradients(Inductor):
    def program(self, work, data):
        values = [data[name].requires_grad_() for name in work.differentiated]
        loss = super().program(work, data)

        def both():
            value = loss()
            return value.detach(), *self.xp.autograd.grad(value, values)

        return both


class PystreamGradients(Pystream):
    def program(self, work, data):
        brook = functools.partial(work.brook, self.ps.compile(work.source))
        loss, values = _of_differentiated(brook, work, data)
        value_and_grad = self.ps.value_and_grad(loss, tuple(range(len(values))))

        def both():
            value, gradients = value_and_grad(*values)
            return value, *gradients

        return both


# On any device. The first that runs gives the answers against which the rest are checked.
CONTESTANTS = {
    "JAX": JaxGradients,
    "torch.compile": InductorGradients,
    "pystream": PystreamGradients,
    FORWARD: Pystream,
}
