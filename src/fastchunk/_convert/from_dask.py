"""Stores a dask array in one computation, because its chunks may share costly tasks."""

import math
import os
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._copy.destinations import Destination
from fastchunk._copy.plan import Chunking
from fastchunk._copy.running import Copier
from fastchunk._parts.calculated import SlicedLeaf
from fastchunk._parts.composed import Window
from fastchunk._parts.part import Part
from fastchunk._plan.boxes import Box, divide_up
from fastchunk._plan.encoding import Shape, contiguous_chunk
from fastchunk._plan.queries import Indices
from fastchunk._sources.mosaic.hyperslabs import as_index
from fastchunk._storage.forks import imported

_LARGEST_DEFAULT_CHUNK, _COPIES_PER_TASK = 16 * 2**20, 4


class DaskPart(SlicedLeaf):
    def __init__(self, lazy: Any) -> None:
        self.lazy, self.shape, self.dtype = lazy, lazy.shape, lazy.dtype
        # By default the target gets dask's chunks, or equal shares of those that are large.
        blocks = tuple(max(n, 1) for n in lazy.chunksize)
        most = contiguous_chunk(blocks, lazy.dtype.itemsize, _LARGEST_DEFAULT_CHUNK)
        self.chunks = tuple(map(_divisor_near, blocks, most))

    def read_slices(self, box: Box) -> NDArray[Any]:
        return np.asarray(self.lazy[box].compute())

    @staticmethod
    def behind(part: Part) -> Any:
        """Returns the dask array that has a part's values, or None."""
        if not isinstance(part, Window):
            return part.lazy if isinstance(part, DaskPart) else None
        if (lazy := DaskPart.behind(part.part)) is not None:
            for nth, axis in enumerate(part.axes):
                lazy = lazy[(slice(None),) * nth + (as_index(axis),)]
        return lazy


def can_be_stored(part: Part) -> bool:
    """False if dask's default scheduler runs tasks in other processes, which lack the target."""
    if DaskPart.behind(part) is None or not math.prod(part.shape) or not part.shape:
        return False
    scheduler = imported("dask.base").get_scheduler()
    return scheduler is None or scheduler.__module__ in ("dask.threaded", "dask.local")


def store(copier: Copier, part: Part, target: Destination, chunking: Chunking) -> list[Indices]:
    """Each task writes whole blobs. If dask would need much memory for that, scratch is used."""
    lazy = DaskPart.behind(part)
    blocks = tuple(
        max(round(length / unit), 1) * unit
        for length, unit in zip(lazy.chunksize, chunking.unit, strict=True)
    )
    is_near = all(
        n <= 2 * length
        for n, length in zip(map(min, blocks, part.shape), lazy.chunksize, strict=True)
    )
    if (
        is_near
        or copier.scratch is None
        or _COPIES_PER_TASK * part.nbytes <= copier.budget.for_values
    ):
        return _store(copier, lazy.rechunk(blocks), target)
    chunk: Shape = part.chunks or part.shape
    with copier.scratch_array(part.shape, part.dtype, chunk) as (between, held):
        copier.progress.total += part.nbytes
        written = _store(copier, lazy.rechunk(lazy.chunksize), between)
        blobs = copier.run(copier.plan(held, chunking), held, target)
        between.require_stored(written)
    return blobs


def _store(copier: Copier, lazy: Any, target: Destination) -> list[Indices]:
    for_task = _COPIES_PER_TASK * math.prod(lazy.chunksize) * lazy.dtype.itemsize
    cores = copier.budget.threads or os.cpu_count() or 1
    workers = max(min(cores, copier.budget.for_values // for_task), 1)
    writer = _Writer(copier, target, copier.budget.threads and divide_up(cores, workers))
    imported("dask.array").store(lazy, writer, lock=False, num_workers=workers)
    return writer.blobs


class _Writer:
    def __init__(self, copier: Copier, target: Destination, threads: int | None) -> None:
        self._progress, self._target, self._threads = copier.progress, target, threads
        self._lock, self.blobs = Lock(), list[Indices]()

    def __dask_tokenize__(self) -> int:
        return id(self)

    def __setitem__(self, box: Box, values: NDArray[Any]) -> None:
        values = np.asarray(values, self._target.dtype if self._target.dtype.kind != "V" else None)
        self._target.write(box, values, self._threads)
        blobs = self._target.blobs_needed_for(box, values)
        with self._lock:
            self._progress.advance(values.nbytes)
            self.blobs += [] if blobs is None else [blobs]


def _divisor_near(whole: int, most: int) -> int:
    """Returns a length that divides `whole` if one is over half of `most`, and otherwise `most`."""
    return next((n for n in range(most, most // 2, -1) if whole % n == 0), most)
