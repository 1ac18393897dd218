"""A `with` block in a generator or a coroutine covers its own code, and not its caller's."""

import asyncio
import contextlib
import gc
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import run_python

import pystream as ps

pytest_plugins = ["shim"]


def make():
    return ps.zeros(1)


def scoped():
    with ps.scope():
        while True:
            yield make()


def delegating():
    yield from scoped()


def stacked():
    with contextlib.ExitStack() as stack:
        stack.enter_context(ps.scope())
        while True:
            yield make()


@contextlib.contextmanager
def managed():
    with ps.scope() as scope:
        yield scope


def with_manager():
    with managed():
        while True:
            yield make()


@types.coroutine
def pause(value):
    yield value


async def coroutine():
    with ps.scope():
        while True:
            await pause(make())


async def async_scoped():
    with ps.scope():
        while True:
            yield make()
            await asyncio.sleep(0)


SUSPENDING = [scoped, delegating, stacked, with_manager, ps.fuse(scoped), coroutine]


@pytest.mark.parametrize("function", SUSPENDING)
def test_the_caller_keeps_what_it_makes_meanwhile(function):
    steps = function()
    first, ours, second, later = steps.send(None), make(), steps.send(None), make()
    steps.close()
    assert [s.freed for s in (first, ours, second, later)] == [True, False, True, False]


@pytest.mark.parametrize("function", SUSPENDING)
def test_each_side_has_its_own_scope(function):
    steps = function()
    with ps.scope():
        first, ours = steps.send(None), make()
    with ps.scope():
        second, later = steps.send(None), make()
    assert [s.freed for s in (first, ours, second, later)] == [False, True, False, True]
    steps.close()
    assert first.freed and second.freed


def test_interleaved_generators():
    a, b = scoped(), scoped()
    streams = [next(a), next(b), next(a), next(b)]
    del a
    assert [s.freed for s in streams] == [True, False, True, False]


def test_a_generator_that_is_dropped_is_closed():
    def outer():
        inner = scoped()
        yield next(inner)

    (stream,) = outer()
    assert stream.freed
    cycle = []
    cycle += [cycle, scoped()]
    stream = next(cycle[1])
    del cycle
    gc.collect()
    assert stream.freed


def test_a_generator_without_a_scope_uses_its_callers():
    steps = (make() for _ in range(2))
    outside = next(steps)
    with ps.scope():
        inside = next(steps)
    assert inside.freed and not outside.freed


def test_keep_hands_to_the_scope_that_resumed_the_generator():
    def keeping():
        with ps.scope() as scope:
            while True:
                yield scope.keep(make())

    steps = keeping()
    with ps.scope():
        first = next(steps)
        with ps.scope():
            second = next(steps)
        assert second.freed and not first.freed
    third = next(steps)
    steps.close()
    assert first.freed and not third.freed


def test_async_generators():
    async def main():
        steps = async_scoped()
        first, ours, second = await anext(steps), make(), await anext(steps)
        del steps  # The event loop closes it later.
        later = make()
        for _ in range(3):
            await asyncio.sleep(0)
        return [s.freed for s in (first, ours, second, later)]

    assert asyncio.run(main()) == [True, False, True, False]


def test_a_generator_may_end_on_another_thread():
    steps = scoped()
    theirs, ours = next(steps), make()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(steps.close).result()
    with ps.scope():
        inside = make()
    assert theirs.freed and inside.freed and not ours.freed


def test_scopes_may_close_in_any_order():
    scopes = [ps.scope().__enter__()]
    streams = [make()]
    scopes.append(ps.scope().__enter__())
    streams.append(make())
    scopes[0].__exit__()
    streams.append(make())
    assert [s.freed for s in streams] == [True, False, False]
    scopes[1].__exit__()
    assert all(s.freed for s in streams) and not make().freed


def helper():
    with ps.scope():
        yield


@contextlib.contextmanager
def managed_by_delegate():
    yield from helper()


@contextlib.contextmanager
def managed_twice():
    with managed():
        yield


@pytest.mark.parametrize(
    "manager",
    [managed, managed_by_delegate, managed_twice, contextlib.contextmanager(ps.fuse(helper))],
)
def test_a_context_manager_lends_its_scope(manager):
    with manager():
        inside = make()
    with contextlib.ExitStack() as stack:
        stack.enter_context(manager())
        stacked = make()
    assert inside.freed and stacked.freed


def test_a_context_manager_does_not_lend_the_scope_of_a_generator_that_it_reads():
    @contextlib.contextmanager
    def first_of(steps):
        yield next(steps)
        steps.close()

    with first_of(scoped()) as theirs:
        ours = make()
    assert theirs.freed and not ours.freed


def test_async_context_managers_lend_their_scopes():
    @contextlib.asynccontextmanager
    async def decorated():
        with ps.scope():
            yield

    class Written(contextlib.AsyncExitStack):
        async def __aenter__(self):
            self.enter_context(ps.scope())

    async def made_in(manager):
        async with manager():
            await asyncio.sleep(0)
            return make()

    assert asyncio.run(made_in(decorated)).freed and asyncio.run(made_in(Written)).freed


@pytest.fixture
def made_in_fixture():
    streams = []
    with ps.scope():
        yield streams
    assert [s.freed for s in streams] == [True]


def test_a_fixture_lends_its_scope(made_in_fixture):
    made_in_fixture.append(make())


def test_devices(shim):
    script = """
        import asyncio, contextlib
        gpu, cpu = ps.devices()

        def on(device):
            with device:
                while True:
                    yield ps.device()

        steps = on(gpu)
        assert (next(steps), ps.device()) == (gpu, cpu)
        with cpu:
            assert (next(steps), ps.device()) == (gpu, cpu)
        with gpu:
            with cpu:
                del steps
                assert ps.device() is cpu
            assert ps.device() is gpu

        steps = on(gpu)
        next(steps)
        closer = threading.Thread(target=steps.close)
        closer.start()
        closer.join()
        assert ps.device() is cpu

        @contextlib.contextmanager
        def lend(device):
            with device:
                yield

        with lend(gpu):
            assert ps.device() is gpu

        async def current():
            return ps.device()

        async def async_on(device):
            with device:
                yield await asyncio.to_thread(ps.device)

        async def main():
            with gpu:
                heir = asyncio.create_task(current())
            assert (await heir, ps.device()) == (gpu, cpu)
            steps = async_on(gpu)
            assert (await anext(steps), ps.device()) == (gpu, cpu)
            assert await asyncio.create_task(current()) is cpu
            later = asyncio.create_task(current())
            await steps.aclose()
            assert await later is cpu

        asyncio.run(main())
        assert ps.device() is cpu
    """
    both = {"OCL_ICD_FILENAMES": shim["SHIM_DRIVER"], "PYSTREAM_DEVICE": "cpu"}
    run_python(script, SHIM_IS_GPU=1, **shim | both)
