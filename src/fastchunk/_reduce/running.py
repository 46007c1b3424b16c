"""Runs a reduction, here or on a cluster, and puts its answers together."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._cluster import on_cluster
from fastchunk._plan.boxes import Box, divide_up
from fastchunk._progress import Progress
from fastchunk._reduce.adding import filled_tile
from fastchunk._reduce.measures import answer, dtype_of
from fastchunk._reduce.packed import on_stored_integers
from fastchunk._reduce.request import Request
from fastchunk._reduce.tiles import Tile, boxes_of_tiles

# The tasks of a cluster depend on the data alone, as the cells of the core do.
_FEWEST_TASKS, _LARGEST_TASK = 16, 2**30

_Stretch = tuple[int, range] | None


@dataclass
class Runner:
    threads: int | None = None
    strict: bool = False
    client: Any = None
    progress: Progress = field(default_factory=Progress)

    def answers(self, request: Request) -> list[Any]:
        """Returns one for each of the request's `hows`. As in NumPy, it may be a scalar."""
        _require_values_for_extremes(request)
        request = on_stored_integers(request)
        self.progress.stage = "reducing"
        self.progress.total += request.part.nbytes
        shape, dtypes = request.slots_shape, [dtype_of(how, request) for how in request.hows]
        if not math.prod(shape):
            return [np.empty(request.result_shape, dtype) for dtype in dtypes]
        results: list[Any] = [None] * len(dtypes)
        for box, tile in self.tiles(request):
            for nth, how in enumerate(request.hows):
                found = answer(how, request, tile.by_name, tile.counts, self.threads)
                if (
                    found.shape == shape
                    and found.dtype == dtypes[nth]
                    and how not in request.hows[:nth]
                ):
                    results[nth] = found
                    continue
                if results[nth] is None:
                    results[nth] = _core.new_result(shape, dtypes[nth])
                with np.errstate(over="ignore"):
                    results[nth][box] = found
            del tile, found
        return [result.reshape(request.result_shape)[()] for result in results]

    def counts(self, request: Request) -> NDArray[np.intp]:
        """Returns the counts of a histogram."""
        self.progress.stage = "counting"
        self.progress.total += request.part.nbytes
        ((_, tile),) = self.tiles(request)
        return tile.measures[0].totals.reshape(-1).astype(np.intp)

    def tiles(self, request: Request) -> Iterator[tuple[Box, Tile]]:
        if self.client is not None:
            yield from self._from_cluster(request)
            return
        for box in boxes_of_tiles(request):
            yield box, filled_tile(request, box, None, self.threads, self.strict, self.progress)

    def _from_cluster(self, request: Request) -> Iterator[tuple[Box, Tile]]:
        wanted = max(_FEWEST_TASKS, request.part.nbytes // _LARGEST_TASK)
        stretches = _stretches(request, wanted)
        boxes = list(boxes_of_tiles(request, divide_up(wanted, len(stretches))))
        tasks = ((box, stretch) for box in boxes for stretch in stretches)
        shared = request, self.threads, self.strict
        with closing(on_cluster(self.client, _totals_of, shared, tasks)) as results:
            for box in boxes:
                reduction = _core.Reduction(tile := Tile(request, box))
                for _ in stretches:
                    reduction.join(next(results))
                    self.progress.advance(tile.part.nbytes // len(stretches))
                yield box, tile


def _totals_of(shared: tuple[Request, int | None, bool], task: tuple[Box, _Stretch]) -> list[Any]:
    request, threads, strict = shared
    tile = filled_tile(request, *task, threads, strict, Progress())
    return [measure.totals for measure in tile.measures]


def _stretches(request: Request, most: int) -> list[_Stretch]:
    """Cuts the reduced axis that has the most chunks."""
    shape = request.part.shape
    if not (request.reduced and math.prod(shape)):
        return [None]
    chunks = request.part.chunks or (1,) * len(shape)
    axis = max(sorted(request.reduced), key=lambda axis: shape[axis] / chunks[axis])
    length = divide_up(divide_up(shape[axis], chunks[axis]), most) * chunks[axis]
    return [
        (axis, range(at, min(at + length, shape[axis]))) for at in range(0, shape[axis], length)
    ]


def _require_values_for_extremes(request: Request) -> None:
    if (how := next((how for how in request.hows if how in ("min", "max")), None)) is None:
        return
    if not all(request.part.shape[axis] for axis in request.reduced - {request.group_axis}):
        raise ValueError(f"there is no {how} of a zero-size array")
    if request.groups is not None and request.dtype.kind != "f":
        members = np.bincount(request.groups[request.groups >= 0])
        if not members.all():
            raise ValueError(
                f"group {members.argmin()} is empty, and integers have no NaN for its {how}"
            )
