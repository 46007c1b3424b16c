"""Runs requests to an asynchronous fsspec file system, from code that is not asynchronous.

A thread that holds h5py's lock must not wait for fsspec's own loop. The garbage collector may run
on that loop's thread, and freeing an h5py object takes the lock. Such a thread therefore runs a
loop itself, with a copy of the file system.
"""

import asyncio
import atexit
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from fastchunk._storage.forks import at_fork
from fastchunk._storage.loops import outcome_of
from fastchunk._storage.threads import settle

_MOST_IDLE = 8


class SharedLoop:
    """The file system as the user made it, on the loop that fsspec runs for it."""

    def __init__(self, fs: Any) -> None:
        self.fs = fs

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self.fs.loop)

    def result(self, started: Any) -> Any:
        return outcome_of(started)


class _OnCallingThread(ThreadPoolExecutor):
    """Keeps a loop from waiting for another thread when it looks up the name of a host."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        outcome: Future[Any] = Future()
        settle(outcome, lambda: function(*arguments, **options))
        return outcome


class OwnLoop:
    """A loop that runs only while its user waits for a result, and on that user's thread."""

    def __init__(self, original: Any) -> None:
        self.original = self.fs = original
        if original is not None:
            options = {"asynchronous": True, "loop": None, "skip_instance_cache": True}
            self.fs = type(original)(*original.storage_args, **original.storage_options | options)
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_OnCallingThread())

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        task = self._loop.create_task(coroutine)
        # asyncio would log the error of a request that turns out not to be needed.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    def result(self, started: Any) -> Any:
        # This thread may be running another loop already, as in a notebook. That one is set aside.
        outer = asyncio._get_running_loop()
        task = outer and asyncio.current_task(outer)
        if outer and task:
            asyncio._leave_task(outer, task)
        asyncio._set_running_loop(None)
        try:
            return self._loop.run_until_complete(started)
        finally:
            asyncio._set_running_loop(outer)
            if outer and task:
                asyncio._enter_task(outer, task)

    def cancel_all(self) -> None:
        if tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self.result(asyncio.gather(*tasks, return_exceptions=True))

    def close(self) -> None:
        for name in ("_session", "_s3"):  # fsspec has no public way to close a file system.
            if (session := getattr(self.fs, name, None)) is not None:
                with suppress(Exception):
                    self.result(session.close())
        self._loop.close()


_idle: list[OwnLoop] = []
# A forked child neither uses nor frees its parent's loops, because it shares their sockets.
_inherited: list[OwnLoop] = []


@contextmanager
def own_loop(fs: Any) -> Iterator[OwnLoop]:
    """Lends a loop with a copy of `fs`, which may be None. Its connections are kept for reuse."""
    loop = _take_idle(fs) or OwnLoop(fs)
    try:
        yield loop
    finally:
        loop.cancel_all()
        _idle.append(loop)
        _close_idle(_MOST_IDLE)


def _take_idle(fs: Any) -> OwnLoop | None:
    for loop in _idle[::-1]:
        if loop.original is fs:
            with suppress(ValueError):  # Another thread has just taken it.
                _idle.remove(loop)
                return loop
    return None


@atexit.register
def _close_idle(kept: int = 0) -> None:
    with suppress(IndexError):
        while len(_idle) > kept:
            _idle.pop(0).close()


def _set_aside_in_child() -> None:
    _inherited.extend(_idle)
    _idle.clear()


at_fork(after_in_child=_set_aside_in_child)
