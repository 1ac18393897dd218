"""One seed, from generation to report."""

from . import generate, gradients, judge
from .shrink import Shrinker


def try_seed(seed, schedules, small=False, shrink_seconds=0, of_gradients=False):
    """None if every schedule is right; otherwise a report for people to read."""
    case = (gradients.generate if of_gradients else generate)(seed, small)
    check = gradients.check if of_gradients else judge.check
    failure = check(case, ["plain", *schedules])
    if failure is None:
        return None

    def still_fails():
        nonlocal failure
        found = check(case, [failure.schedule])
        if found is None or found.kind != failure.kind:
            return False
        failure = found
        return True

    if case.program and shrink_seconds:
        Shrinker(still_fails, shrink_seconds).shrink(case.program)
    return judge.report(seed, small, of_gradients, case, failure)
