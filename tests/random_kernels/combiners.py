"""Associative bodies for the general form of reduction. Most do not commute, so order shows."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .data import random_values
from .kinds import DTYPES, FLOATS, INTEGERS, Array, Struct, Vector


@dataclass
class Combiner:
    kind: Vector | Struct
    body: str  # updates r with a
    combine: Callable  # the same on arrays: (r, a) -> r
    prepare: Callable = lambda values: values  # shapes random data so that results stay telling
    extras: dict = field(default_factory=dict)  # name: (type, value)
    prelude: str = ""


def _affine(rng):
    kind = Vector(rng.choice(INTEGERS), 2)

    def combine(r, a):
        return np.stack([r[..., 0] * a[..., 0], r[..., 1] * a[..., 0] + a[..., 1]], axis=-1)

    body = rng.choice([f"r = {kind.name}(r.x * a.x, r.y * a.x + a.y);", "r *= a.x; r.y += a.y;"])
    return Combiner(kind, body, combine, lambda values: values | np.array([1, 0], values.dtype))


def _matrix(rng):
    kind = Vector(rng.choice(INTEGERS), 4)
    x, y, z, w = range(4)

    def combine(r, a):
        return (
            r[..., [x, x, z, z]] * a[..., [x, y, x, y]]
            + r[..., [y, y, w, w]] * a[..., [z, w, z, w]]
        )

    def with_odd_determinant(values):
        return (values | np.array([1, 0, 0, 1], values.dtype)) & ~np.array(
            [0, 1, 0, 0], values.dtype
        )

    t = kind.name
    prelude = f"kernel {t} times({t} p, {t} q) {{ return p.xxzz * q.xyxy + p.yyww * q.zwzw; }}\n"
    return Combiner(kind, "r = times(r, a);", combine, with_odd_determinant, prelude=prelude)


def _keep_right(rng):
    return Combiner(Vector(rng.choice(list(DTYPES)), rng.randint(1, 4)), "r = a;", lambda r, a: a)


def _first_set(rng):
    def mostly_zero(values):
        chosen = np.random.default_rng(rng.getrandbits(64)).random(values.shape) < 0.05
        return np.where(chosen, values, np.zeros_like(values))

    kind = Vector(rng.choice(INTEGERS + FLOATS), rng.randint(1, 4))
    body = "r = r != 0 ? r : a;" if kind.width > 1 else "if (r != 0) return; r = a;"
    return Combiner(kind, body, lambda r, a: np.where(r != 0, r, a), mostly_zero)


def _argmax(rng):
    op, compare = rng.choice([(">", np.greater), (">=", np.greater_equal), ("<", np.less)])
    kind = Vector(rng.choice(INTEGERS + FLOATS), rng.randint(2, 4))
    body = f"if (a.x {op} r.x) r = a;"
    return Combiner(kind, body, lambda r, a: np.where(compare(a[..., :1], r[..., :1]), a, r))


def _segmented_sum(rng):
    value = Vector(rng.choice(INTEGERS + FLOATS))
    kind = Struct("Segment", (("starts", Vector("uchar")), ("total", value)))

    def combine(r, a):
        result = a.copy()
        result["total"] = np.where(a["starts"], a["total"], r["total"] + a["total"])
        result["starts"] |= r["starts"]
        return result

    def with_rare_starts(values):
        values["starts"] = values["starts"] % 37 == 0
        return values

    prelude = f"struct Segment {{ uchar starts; {value.name} total; }};\n"
    body = "if (a.starts) r = a; else r.total += a.total;"
    return Combiner(kind, body, combine, with_rare_starts, prelude=prelude)


def _modular_sum(rng):
    modulus = np.array(rng.randint(2, 1000), np.uint32)
    return Combiner(
        Vector("uint", rng.randint(1, 3)),
        "r = (r + a) % modulus;",
        lambda r, a: (r + a) % modulus,
        lambda values: values % modulus,
        {"modulus": (Vector("uint"), modulus)},
    )


def _group_table(rng):
    kind = Vector(rng.choice(INTEGERS))
    orders = list(itertools.permutations(range(4)))
    products = [[orders.index(tuple(p[i] for i in q)) for q in orders] for p in orders]
    table = np.array(products, kind.dtype)
    extras = {"table": (Array(kind, table.shape), table)}
    return Combiner(kind, "r = table[r][a];", lambda r, a: table[r, a], lambda v: v % 24, extras)


def _common_divisor(rng):
    body = "uint b = a; while (b != 0) { uint rest = r % b; r = b; b = rest; }"
    factor = np.uint32(rng.randint(1, 5000))
    return Combiner(Vector("uint"), body, np.gcd, lambda values: (values % 7 + 1) * factor)


def random_combiner(rng):
    makers = [_affine, _affine, _matrix, _matrix, _keep_right, _first_set, _argmax, _argmax]
    makers += [_segmented_sum, _modular_sum, _group_table, _common_divisor]
    return rng.choice(makers)(rng)


def random_elements(rng, combiner, shape):
    values = random_values(rng, shape + combiner.kind.axes, combiner.kind.dtype, "whole")
    return np.asarray(combiner.prepare(values))
