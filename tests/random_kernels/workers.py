"""Tries seeds in other processes, so that a crash or a hang costs only one seed."""

import multiprocessing
import time
import traceback
from multiprocessing.connection import wait

from . import generate, gradients, judge
from .trial import try_seed


def _serve(connection, options):
    while (seed := connection.recv()) is not None:
        try:
            how = options.schedules, options.small, options.shrink, options.gradients
            connection.send(try_seed(seed, *how))
        except Exception:
            connection.send(f"seed {seed} raised\n{traceback.format_exc()}")


class Worker:
    """A process that tries one seed at a time, and is replaced if a seed kills or hangs it."""

    def __init__(self, options):
        self.options = options
        self.seed = self.deadline = None
        self._spawn()

    def _spawn(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.options), daemon=True)
        self.process.start()
        theirs.close()

    def begin(self, seed):
        self.seed = seed
        self.deadline = time.monotonic() + self.options.timeout + self.options.shrink
        self.connection.send(seed)

    def is_done(self):
        return self.connection.poll() or time.monotonic() > self.deadline

    def collect(self):
        """The seed's report, or None if it passed."""
        hung = not self.connection.poll()
        if not hung:
            try:
                return self.connection.recv()
            except (EOFError, ConnectionError):
                self.process.join(5)
        what = "the worker hung" if hung else f"the worker died with status {self.process.exitcode}"
        self.process.kill()
        self.process.join()
        self._spawn()
        small, of_gradients = self.options.small, self.options.gradients
        case = (gradients.generate if of_gradients else generate)(self.seed, small)
        return judge.report(self.seed, small, of_gradients, case, judge.Failure("", "", what))

    def stop(self):
        self.connection.send(None)
        self.process.join(10)


def results(options):
    """Yields (seed, report or None) as seeds finish."""
    seeds, last_start = iter(options.seeds), time.monotonic() + options.seconds
    idle, busy = [Worker(options) for _ in range(options.jobs)], []
    while idle or busy:
        for worker in idle:
            seed = next(seeds, None) if time.monotonic() < last_start else None
            if seed is None:
                worker.stop()
            else:
                worker.begin(seed)
                busy.append(worker)
        if busy:
            wait([worker.connection for worker in busy], timeout=1)
        idle = [worker for worker in busy if worker.is_done()]
        for worker in idle:
            busy.remove(worker)
            yield worker.seed, worker.collect()
