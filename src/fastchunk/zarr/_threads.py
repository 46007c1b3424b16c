"""Runs the pipeline's reads on threads, so that the event loop stays free."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from queue import SimpleQueue
from threading import Semaphore, Thread
from typing import NamedTuple, TypeVar

from fastchunk._info import info

Result = TypeVar("Result")


class Caller(NamedTuple):
    """The task that awaits a read."""

    loop: asyncio.AbstractEventLoop
    gave_up: Future[None]


class _Threads:
    """An executor would hold up the exit for a stalled read, and when it cannot start a thread it
    raises but leaves the work queued."""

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
def _threads(for_local_files: bool) -> _Threads:
    """Reads of files keep a core busy. Others mostly wait for their store."""
    return _Threads(max(info().threads, 2) if for_local_files else 64)


os.register_at_fork(after_in_child=_threads.cache_clear)


async def in_thread(read: Callable[[Caller], Result], *, for_local_files: bool) -> Result:
    """Even if this is cancelled, `read` has ended or will never start: it writes nothing later."""
    caller = Caller(asyncio.get_running_loop(), Future())
    reading: Future[Result] = Future()

    def work() -> None:
        if reading.set_running_or_notify_cancel():
            try:
                reading.set_result(read(caller))
            except BaseException as error:
                reading.set_exception(error)

    _threads(for_local_files).submit(work)
    try:
        return await asyncio.wrap_future(reading)
    except asyncio.CancelledError:
        caller.gave_up.set_result(None)
        await asyncio.gather(asyncio.wrap_future(reading), return_exceptions=True)
        raise
