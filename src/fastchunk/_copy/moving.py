"""Moves the slabs of one pass."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk._cluster import on_cluster
from fastchunk._copy.destinations import ArrayDestination, Destination
from fastchunk._copy.plan import Pass
from fastchunk._copy.undecoded import around, copy_as_stored, whole_blobs_in
from fastchunk._core import Selection
from fastchunk._parts.part import Part
from fastchunk._parts.reads import Reads
from fastchunk._plan.boxes import Box, boxes_of, corner_of, lengths_of, shifted
from fastchunk._plan.encoding import Shape
from fastchunk._plan.queries import Indices


class Moved(NamedTuple):
    """An element counts once when it has been read, and once more when it has been written."""

    elements: int
    blobs: Indices | None = None  # those that the target must now hold


Report = Callable[[Moved], object]


@dataclass
class Move:
    """One pass of a copy. It pickles, so that other processes can move some of its slabs."""

    source: Part
    target: Destination
    plan: Pass
    room_for_indexes: int

    def move(self, boxes: Iterable[Box], report: Report) -> None:
        memory = np.empty(math.prod(self.plan.slab), self.source.dtype)
        room = self.room_for_indexes // self.plan.movers
        with closing(Reads(self.plan.threads, room_for_indexes=room)) as reads:
            for box in boxes:
                for rest in self._left_after_copying(box, memory, reads, report):
                    self._read_and_write(rest, _slab_in(memory, rest), reads, report)

    def _left_after_copying(
        self, box: Box, memory: NDArray[Any], reads: Reads, report: Report
    ) -> list[Box]:
        target = self.target
        if not isinstance(target, ArrayDestination) or not (inner := whole_blobs_in(box, target)):
            return [box]
        for step, values in _steps(inner, _slab_in(memory, inner), self.plan.write_step):
            if not copy_as_stored(self.source, target, step, values, reads):
                return [box]
            report(Moved(2 * values.size, target.blobs_needed_for(step, values)))
        return around(box, inner)

    def _read_and_write(self, box: Box, slab: NDArray[Any], reads: Reads, report: Report) -> None:
        for step, values in _steps(box, slab, self.plan.read_step):
            reads.read(self.source, Selection(step, self.source.shape), values)
            report(Moved(math.prod(lengths_of(step))))
        for step, values in _steps(box, slab, self.plan.write_step):
            self.target.write(step, values, self.plan.threads)
            report(Moved(math.prod(lengths_of(step)), self.target.blobs_needed_for(step, values)))


def _slab_in(memory: NDArray[Any], box: Box) -> NDArray[Any]:
    return memory[: math.prod(shape := lengths_of(box))].reshape(shape + memory.shape[1:])


def _steps(box: Box, slab: NDArray[Any], lengths: Shape) -> Iterator[tuple[Box, NDArray[Any]]]:
    for step in boxes_of(lengths_of(box), lengths):
        key: Any = (*step, ...)
        yield shifted(step, corner_of(box)), slab[key]


def move_on_cluster(client: Any, move: Move, slabs: Iterable[Box], report: Report) -> None:
    """A task writes whole blobs that no other writes, so it can safely be run again."""
    with closing(on_cluster(client, _moved, move, slabs)) as results:
        for reports in results:
            for moved in reports:
                report(moved)


def _moved(move: Move, box: Box) -> list[Moved]:
    reports: list[Moved] = []
    move.move([box], reports.append)
    return reports


def move_here(move: Move, slabs: Iterable[Box], report: Report) -> None:
    """Moves all the slabs in this process, with one thread for each mover of the plan.

    After an error or an interrupt, the other movers finish their current slab and stop.
    """
    boxes, lock = iter(slabs), Lock()
    errors: list[BaseException] = []

    def next_box() -> Box | None:
        with lock:
            return None if errors else next(boxes, None)

    def report_in_turn(moved: Moved) -> None:
        with lock:
            report(moved)

    def mover(busy: "Lock") -> None:
        with busy:
            try:
                move.move(iter(next_box, None), report_in_turn)
            except BaseException as error:
                errors.append(error)

    # Movers are awaited by their locks, because `Thread.join` cannot be repeated after Ctrl-C.
    # A mover that starts too late to be awaited finds no slab left to move.
    busy_locks = [Lock() for _ in range(move.plan.movers)]

    def wait_for_movers() -> None:
        for busy in busy_locks:
            with busy:
                pass

    try:
        for busy in busy_locks[1:]:
            with suppress(RuntimeError):  # If a thread cannot start, the others do its work.
                Thread(target=mover, args=(busy,), name="fastchunk", daemon=True).start()
        mover(busy_locks[0])
        wait_for_movers()
    except BaseException as interrupt:
        errors.append(interrupt)
        wait_for_movers()
        raise
    if errors:
        raise errors[0]
