"""Hands the slabs of a pass to the workers of a dask.distributed cluster."""

import math
from contextlib import suppress
from itertools import islice
from typing import Any
from uuid import uuid4

from fastchunk._copy.moving import Move, Report
from fastchunk._copy.slabs import Box, lengths_of
from fastchunk._storage.forks import imported

_TASKS_PER_THREAD = 2


def move_on_cluster(client: Any, move: Move, report: Report) -> None:
    """Runs each slab as a dask task, and waits for all of them.

    dask may safely retry a task, because it writes whole chunks or shards that no other task
    writes, and replaces each in one step.
    """
    # `move` is sent once, as a task's result. Unlike scattered data, that survives a worker's loss.
    shared = client.submit(_same, move, key=f"fastchunk-plan-{uuid4().hex}")
    boxes, running = iter(move.boxes()), set[Any]()
    most = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 4)
    try:
        while True:
            for box in islice(boxes, most - len(running)):
                running.add(client.submit(_move, shared, box, key=f"fastchunk-slab-{uuid4().hex}"))
            if not running:
                return
            done, running = imported("distributed").wait(running, return_when="FIRST_COMPLETED")
            for task in done:
                report(task.result())
    except BaseException:
        # Wait for the submitted tasks, so that none writes after the target has been removed. dask
        # cannot stop a task that has started.
        with suppress(Exception):
            imported("distributed").wait(running)
        raise


def _same(move: Move) -> Move:
    return move


def _move(move: Move, box: Box) -> int:
    move.move([box])
    return math.prod(lengths_of(box))
