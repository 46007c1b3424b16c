"""Hands tasks to the workers of a dask.distributed cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar
from uuid import uuid4

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 2


def on_cluster(
    client: Any, function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """Yields `function(shared, task)` for the tasks in order. The caller must close the iterator.

    dask runs a task again if its worker dies, so that must be harmless.
    """
    if not hasattr(client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
    # `shared` is sent once, as a task's result. Unlike scattered data, that survives a worker's
    # loss.
    sent = client.submit(_same, shared, key=f"fastchunk-plan-{uuid4().hex}")
    most = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 4)
    running: deque[Any] = deque()
    try:
        for task in tasks:
            running.append(client.submit(function, sent, task, key=f"fastchunk-{uuid4().hex}"))
            if len(running) == most:
                yield running[0].result()
                running.popleft()
        while running:
            yield running[0].result()
            running.popleft()
    finally:
        # dask cannot stop a task that has started, and none may write after its target is removed.
        for future in running:
            with suppress(Exception):
                future.exception()


def _same(shared: Shared) -> Shared:
    return shared
