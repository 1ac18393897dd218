"""Random well-typed kernels, judged by an evaluator that shares nothing with the translator.

A seed decides a whole case: source, arguments and call options. Kernels use only operations whose
results the language defines exactly, so every schedule must agree with the evaluator bit for bit.
"""

import random

from .folds import combining_case, map_fold_case
from .maps import map_case
from .reports import add_reports


def generate(seed, small=False):
    """The case for a seed. `small` keeps the data tiny, for simulators."""
    rng = random.Random(seed)
    [build] = rng.choices([map_case, map_fold_case, combining_case], [15, 3, 2])
    case = build(rng, small)
    if build is map_case and rng.random() < 0.2:
        add_reports(case, rng)
    return case
