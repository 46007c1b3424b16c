"""Moves the slabs of one pass."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._copy.parts import ArrayPart, Joined, SourcesInUse
from fastchunk._copy.plan import Pass
from fastchunk._copy.slabs import Box, boxes_of, lengths_of
from fastchunk._copy.undecoded import copy_undecoded
from fastchunk._core import Selection
from fastchunk._sources.writer import write

# A callback that is given the number of elements in each finished slab.
Report = Callable[[int], object]


def unreported(_: int) -> None:
    pass


@dataclass
class Move:
    """One pass of a copy. It pickles, so that other processes can move some of its slabs."""

    source: Joined
    target: ArrayPart
    plan: Pass
    room_for_indexes: int

    def boxes(self) -> Iterable[Box]:
        return boxes_of(self.source.shape, self.plan.slab)

    def move(self, boxes: Iterable[Box], report: Report = unreported) -> None:
        dtype, array = self.source.dtype, self.target.array
        memory = np.empty(math.prod(self.plan.slab), dtype)
        in_use = SourcesInUse(self.plan.threads, self.room_for_indexes // self.plan.movers)
        with closing(in_use):
            for box in boxes:
                count = math.prod(shape := lengths_of(box))
                if not copy_undecoded(self.source, array, box, in_use):
                    slab = memory[:count].reshape(shape + dtype.shape)
                    self.source.read(box, slab, in_use)
                    self._write(box, slab)
                report(count)

    def _write(self, box: Box, slab: NDArray[Any]) -> None:
        array = self.target.array
        # Two cases are reinterpreted rather than converted: scratch storage holds every dtype as
        # raw bytes, and netCDF stores booleans as int8.
        is_raw = array.dtype == f"V{slab.itemsize}" or (slab.dtype == "?" and array.dtype == "i1")
        values = slab.view(array.dtype) if is_raw else slab
        write(array, Selection(box, array.shape), values, self.plan.threads)


def move_here(move: Move, report: Report) -> None:
    """Moves all the slabs in this process, with one thread for each mover of the plan.

    After an error or an interrupt, the other movers finish their current slab and stop.
    """
    boxes, lock = iter(move.boxes()), Lock()
    errors: list[BaseException] = []

    def next_box() -> Box | None:
        with lock:
            return None if errors else next(boxes, None)

    def report_in_turn(count: int) -> None:
        with lock:
            report(count)

    def mover(busy: "Lock") -> None:
        with busy:
            try:
                move.move(iter(next_box, None), report_in_turn)
            except BaseException as error:
                errors.append(error)

    # Lanes are awaited by their locks, because `Thread.join` cannot be repeated after Ctrl-C.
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
