"""Checks a contestant's answer, then times it in turns with the others."""

import functools
import itertools
import statistics
import time

_MOST_LAUNCHES = 10_000


class Entry:
    """One contestant, with one problem's data on its device and its answer checked."""

    def __init__(self, contestant, problem):
        self.contestant, self.problem = contestant, problem
        outputs = [contestant.poisoned(shape, dtype) for shape, dtype in problem.outputs]
        self.launch = functools.partial(
            getattr(contestant, problem.function),
            *map(contestant.constant, problem.constants),
            *map(contestant.upload, problem.inputs),
            *outputs,
        )
        results = self.launch()
        contestant.sync()
        if results is None:
            results = outputs
        elif not isinstance(results, tuple):
            results = [results]
        problem.check([contestant.sample(result, problem.sample) for result in results])

    def seconds_each(self, launches):
        """Queues launches back to back and waits once."""
        start = time.perf_counter()
        self.contestant.repeat(self.launch, launches)
        self.contestant.sync()
        return (time.perf_counter() - start) / launches

    def launches_to_fill(self, seconds):
        """Measured in two steps, because a lone short launch is mostly the wait for it."""
        launches = 1
        for share in (0.1, 1):
            each = self.seconds_each(launches)
            launches = max(1, min(_MOST_LAUNCHES, round(share * seconds / each)))
            if each > seconds:
                break
        return launches


def wait_until_idle():
    """Thread pools spin for a while after their work, and would slow the next contestant."""
    pause = 0.01
    for _ in range(50):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def median_seconds(entries, rounds, batch_seconds, share_the_cpu):
    """Maps each entry's name to its time for one launch. Each round starts with a different one."""
    launches = {name: entry.launches_to_fill(batch_seconds) for name, entry in entries.items()}
    times = {name: [] for name in entries}
    for first in range(rounds):
        for name in itertools.islice(itertools.cycle(entries), first, first + len(entries)):
            if share_the_cpu:
                wait_until_idle()
            if launches[name] > 1:
                entries[name].seconds_each(1)  # Wakes its threads, or gives its context the GPU.
            times[name].append(entries[name].seconds_each(launches[name]))
    return {name: statistics.median(values) for name, values in times.items()}
