"""Times contestants in turns."""

import itertools
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

_MOST_LAUNCHES = 10_000
# A contestant runs at least twice, and stops once it has had this many batches' time a round.
_PATIENCE = 4


def call_repeatedly(launch, count):
    for _ in range(count):
        launch()


@dataclass
class Entry:
    """A contestant that is ready to run, with its answer checked."""

    launch: Callable
    wait: Callable
    repeat: Callable = call_repeatedly
    self_timed: bool = False  # launch returns the seconds that count.

    def seconds_each(self, launches):
        """Queues launches back to back and waits once."""
        if self.self_timed:
            return self.launch()
        start = time.perf_counter()
        self.repeat(self.launch, launches)
        self.wait()
        return (time.perf_counter() - start) / launches

    def launches_to_fill(self, seconds):
        """With the time of one. It takes two steps, as a lone short launch is mostly the wait."""
        self.wait()
        each = self.seconds_each(1)
        if each > seconds / 2 or self.self_timed:
            return 1, each
        each = self.seconds_each(_launches(seconds / 10, each))
        return _launches(seconds, each), each


def _launches(seconds, each):
    return max(1, min(_MOST_LAUNCHES, round(seconds / each)))


def wait_until_idle():
    """Thread pools spin for a while after their work, and would slow the next contestant."""
    pause = 0.005
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def median_seconds(entries, rounds, batch_seconds, share_the_cpu):
    """Maps each entry's name to its time for one launch. Each round starts with a different one."""
    launches, times = {}, {}
    for name, entry in entries.items():
        if share_the_cpu:
            wait_until_idle()
        launches[name], each = entry.launches_to_fill(batch_seconds)
        times[name] = [each] if each > _PATIENCE * batch_seconds else []
    for first in range(rounds):
        for name in itertools.islice(itertools.cycle(entries), first, first + len(entries)):
            if len(times[name]) >= 2 and sum(times[name]) > _PATIENCE * batch_seconds * rounds:
                continue
            if share_the_cpu:
                wait_until_idle()
            if launches[name] > 1:
                entries[name].seconds_each(1)  # Wakes its threads, or gives its context the GPU.
            times[name].append(entries[name].seconds_each(launches[name]))
    return {name: statistics.median_low(values) for name, values in times.items()}
