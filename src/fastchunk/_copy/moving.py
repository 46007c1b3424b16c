"""Moves the slabs of one pass."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._copy.parts import ArrayPart, Joined, Visit
from fastchunk._copy.plan import Pass
from fastchunk._copy.slabs import Box, boxes_of, lengths_of
from fastchunk._copy.undecoded import copy_undecoded
from fastchunk._core import Selection
from fastchunk._sources import libraries
from fastchunk._sources.writer import write_natively

# A callback that is given the number of elements in each finished slab.
Report = Callable[[int], object]


@dataclass
class Move:
    """One pass of a copy. It pickles, so that other processes can move some of its slabs."""

    source: Joined
    target: ArrayPart
    plan: Pass
    room_for_indexes: int

    def boxes(self) -> Iterable[Box]:
        return boxes_of(self.source.shape, self.plan.slab)

    def move(self, boxes: Iterable[Box], report: Report = int) -> None:
        dtype, array = self.source.dtype, self.target.array
        memory = np.empty(math.prod(self.plan.slab), dtype)
        visit = Visit(self.plan.threads, self.room_for_indexes // self.plan.lanes)
        with closing(visit):
            for box in boxes:
                count = math.prod(shape := lengths_of(box))
                if not copy_undecoded(self.source, array, box, visit):
                    slab = memory[:count].reshape(shape + dtype.shape)
                    self.source.read(box, slab, visit)
                    self._write(box, slab)
                report(count)

    def _write(self, box: Box, slab: NDArray[Any]) -> None:
        array = self.target.array
        # Two cases are reinterpreted rather than converted: scratch storage holds every dtype as
        # raw bytes, and netCDF stores booleans as int8.
        is_raw = array.dtype == f"V{slab.itemsize}" or (slab.dtype == "?" and array.dtype == "i1")
        values = slab.view(array.dtype) if is_raw else slab
        selection = Selection(box, array.shape)
        if not write_natively(array, selection, values, self.plan.threads, strict=False):
            libraries.write(array, selection, array.assignable(values))


def move_here(move: Move, report: Report) -> None:
    """Moves all the slabs in this process, with one thread for each lane of the plan.

    After an error or an interrupt, the other lanes finish their current slab and stop.
    """
    boxes, lock = iter(move.boxes()), Lock()
    errors: list[BaseException] = []

    def next_box() -> Box | None:
        with lock:
            return None if errors else next(boxes, None)

    def report_in_turn(count: int) -> None:
        with lock:
            report(count)

    def lane(busy: "Lock") -> None:
        with busy:
            try:
                move.move(iter(next_box, None), report_in_turn)
            except BaseException as error:
                errors.append(error)

    # Lanes are awaited by their locks, because `Thread.join` cannot be repeated after Ctrl-C.
    # A lane that starts too late to be awaited finds no slab left to move.
    busy_locks = [Lock() for _ in range(move.plan.lanes)]

    def wait_for_lanes() -> None:
        for busy in busy_locks:
            with busy:
                pass

    try:
        for busy in busy_locks[1:]:
            with suppress(RuntimeError):  # If a thread cannot start, the others do its work.
                Thread(target=lane, args=(busy,), name="fastchunk", daemon=True).start()
        lane(busy_locks[0])
        wait_for_lanes()
    except BaseException as interrupt:
        errors.append(interrupt)
        wait_for_lanes()
        raise
    if errors:
        raise errors[0]
