"""Runs coroutines on zarr's event loop, so that an error or Ctrl-C leaves none of them running."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from fastchunk._storage.threads import hand_over

Item = TypeVar("Item")
Result = TypeVar("Result")
Run = Callable[[Callable[[], Any]], Awaitable[Any]]  # runs a function on another thread


class _OnLoop(Generic[Result]):
    """Runs a coroutine on another thread's event loop, and calls `notify` when it has ended.

    This object is made before the coroutine starts, so it can be cancelled whenever Ctrl-C arrives.
    """

    def __init__(
        self, coroutine: Coroutine[Any, Any, Result], notify: Callable[[object], None]
    ) -> None:
        self._coroutine, self._notify = coroutine, notify
        self._task: asyncio.Task[Result] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._coroutine)
        self._task.add_done_callback(self._notify)

    def cancel(self) -> None:
        """Cancels the coroutine, and calls `notify` once it has ended.

        That may be a second notification, in case Ctrl-C made the waiting thread lose the first.
        """
        if self._task is None:
            self._coroutine.close()
            return self._notify(None)
        self._task.cancel()
        self._task.add_done_callback(self._notify)

    def result(self) -> Result:
        assert self._task is not None
        return self._task.result()


def _next_of(queue: SimpleQueue[Item]) -> Item:
    """Waits in short steps, because Windows acts on Ctrl-C only once a wait has ended."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.05)


def outcome_of(future: Future[Result]) -> Result:
    """Returns the future's result, with a wait that Ctrl-C can end on every system."""
    ended: SimpleQueue[Future[Result]] = SimpleQueue()
    future.add_done_callback(ended.put)
    return _next_of(ended).result()


def wait_for(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine on the loop. Ctrl-C cancels it, and is raised once it has ended."""
    ended: SimpleQueue[object] = SimpleQueue()
    task = _OnLoop(coroutine, ended.put)
    try:
        loop.call_soon_threadsafe(task.start)
        _next_of(ended)
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        _next_of(ended)
        raise
    return task.result()


async def uninterrupted(action: Awaitable[Result]) -> Result:
    """Awaits the action. A cancellation takes effect only after the action has finished."""
    task = asyncio.ensure_future(action)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.shield(task)
        raise


def serving(
    loop: asyncio.AbstractEventLoop, start: Callable[[Run], Coroutine[Any, Any, Result]]
) -> Result:
    """Runs the coroutine `start(run)` on the loop, and returns its result.

    While it waits, this thread calls each function that the coroutine passes to `run`.
    """
    work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
    task = _OnLoop(start(partial(hand_over, work.put)), lambda _: work.put(None))
    try:
        loop.call_soon_threadsafe(task.start)
        while (call := _next_of(work)) is not None:
            call()
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        raise
    return task.result()


class Batcher(Generic[Item, Result]):
    """Passes all the items that are waiting to one call, which can then use every core."""

    def __init__(self, run: Run, process: Callable[[list[Item]], list[Result]]) -> None:
        self._run, self._process = run, process
        self._turn = asyncio.Lock()
        self._waiting: list[Item] = []
        self._results: list[Result] = []

    async def result_of(self, item: Item) -> Result:
        batch, results, nth = self._waiting, self._results, len(self._waiting)
        batch.append(item)
        async with self._turn:
            if batch is self._waiting:
                await asyncio.sleep(0)  # lets replies that have already arrived join the batch
                self._waiting, self._results = [], []
                results += await self._run(partial(self._process, batch))
                batch.clear()
        if not results:  # The call failed, so wait here until its error cancels this task.
            await asyncio.Future()
        return results[nth]


async def for_each(
    items: Iterable[Item], action: Callable[[Item], Awaitable[None]], at_once: int
) -> None:
    """Awaits `action` for each item, with up to `at_once` of them running concurrently.

    The first error cancels the rest. Nothing is still running when this returns or raises.
    """
    waiting = iter(items)

    async def in_turn() -> None:
        for item in waiting:
            await action(item)

    if at_once <= 1:
        return await in_turn()
    tasks = [asyncio.create_task(in_turn()) for _ in range(at_once)]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
