"""Runs blocking calls on worker threads, so that an event loop stays free to wait for I/O."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import Any, Generic, TypeVar

from fastchunk import _core

Item = TypeVar("Item")
Result = TypeVar("Result")
Run = Callable[[Callable[[], Any]], Awaitable[Any]]  # runs a function on another thread

REQUESTS_AT_ONCE = 32


class _Threads:
    """A pool of daemon threads, which are started on demand.

    ThreadPoolExecutor is not used, because a stalled read would keep the interpreter from exiting.
    Also, when it cannot start a thread, it raises an error but leaves the work queued.
    """

    def __init__(self, most: int) -> None:
        self._unstarted = most
        self._idle = Semaphore(0)
        self._work: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def submit(self, work: Callable[[], None]) -> None:
        if not self._idle.acquire(blocking=False) and self._unstarted > 0:
            Thread(target=self._serve, name="fastchunk", daemon=True).start()
            self._unstarted -= 1
        self._work.put(work)

    def _serve(self) -> None:
        while True:
            self._work.get()()
            self._idle.release()


@cache
def _threads(for_files: bool) -> _Threads:
    """Returns the thread pool for work on files, or the one for other work.

    They are separate, so that blocking file I/O cannot delay the decoding of other stores' replies.
    """
    return _Threads(_core.describe()["threads"] + (16 if for_files else 0))


@cache
def _requesters() -> _Threads:
    return _Threads(REQUESTS_AT_ONCE)


os.register_at_fork(after_in_child=_threads.cache_clear)
os.register_at_fork(after_in_child=_requesters.cache_clear)


def requested(request: Callable[[], Result]) -> Future[Result]:
    """Runs a blocking request on a worker thread, and returns its future."""
    outcome: Future[Result] = Future()
    _requesters().submit(partial(_settle, outcome, request))
    return outcome


def _settle(outcome: Future[Result], function: Callable[[], Result]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)
        except BaseException:
            # Ctrl-C is raised only on this thread, because it would stop the loop that awaits
            # `outcome`.
            outcome.set_exception(InterruptedError())
            raise


async def in_thread(
    function: Callable[[], Result],
    *,
    for_files: bool = False,
    stop: Callable[[], None] | None = None,
) -> Result:
    """Runs `function` on a worker thread, and returns its result.

    If this is cancelled, it calls `stop`, which should make `function` end early.
    """
    return await _hand_over(_threads(for_files).submit, function, stop)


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


def wait_for(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Runs a coroutine on the loop. Ctrl-C cancels it, and is raised once it has ended."""
    ended: SimpleQueue[object] = SimpleQueue()
    task = _OnLoop(coroutine, ended.put)
    try:
        loop.call_soon_threadsafe(task.start)
        ended.get()
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        ended.get()
        raise
    return task.result()


async def uninterrupted(action: Awaitable[None]) -> None:
    """Awaits the action. A cancellation takes effect only after the action has finished."""
    task = asyncio.ensure_future(action)
    try:
        await asyncio.shield(task)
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
    task = _OnLoop(start(partial(_hand_over, work.put)), lambda _: work.put(None))
    try:
        loop.call_soon_threadsafe(task.start)
        while (call := work.get()) is not None:
            call()
    except BaseException:
        loop.call_soon_threadsafe(task.cancel)
        raise
    return task.result()


async def _hand_over(
    submit: Callable[[Callable[[], None]], None],
    function: Callable[[], Result],
    stop: Callable[[], None] | None = None,
) -> Result:
    """Passes `function` to another thread through `submit`, and awaits its result.

    If this is cancelled, it raises only once `function` has ended or is certain never to start.
    """
    outcome: Future[Result] = Future()
    submit(partial(_settle, outcome, function))
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        if stop is not None:
            stop()
        while not outcome.cancel() and not outcome.done():
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.wrap_future(outcome)
        raise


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

    if at_once == 1:
        return await in_turn()
    tasks = [asyncio.create_task(in_turn()) for _ in range(at_once)]
    try:
        await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
