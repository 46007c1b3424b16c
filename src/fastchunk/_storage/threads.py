"""Runs blocking calls on worker threads, so that an event loop stays free to wait for I/O."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import TypeVar

from fastchunk import _core
from fastchunk._storage.forks import at_fork

Result = TypeVar("Result")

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


at_fork(after_in_child=_threads.cache_clear)
at_fork(after_in_child=_requesters.cache_clear)


def requested(request: Callable[[], Result]) -> Future[Result]:
    """Runs a blocking request on a worker thread, and returns its future."""
    outcome: Future[Result] = Future()
    _requesters().submit(partial(settle, outcome, request))
    return outcome


def settle(outcome: Future[Result], function: Callable[[], Result]) -> None:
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
    return await hand_over(_threads(for_files).submit, function, stop)


async def hand_over(
    submit: Callable[[Callable[[], None]], None],
    function: Callable[[], Result],
    stop: Callable[[], None] | None = None,
) -> Result:
    """Passes `function` to another thread through `submit`, and awaits its result.

    If this is cancelled, it raises only once `function` has ended or is certain never to start.
    """
    outcome: Future[Result] = Future()
    submit(partial(settle, outcome, function))
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        if stop is not None:
            stop()
        while not outcome.cancel() and not outcome.done():
            with suppress(Exception, asyncio.CancelledError):
                await asyncio.wrap_future(outcome)
        raise
