"""write: the engine run backwards."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastchunk._api.adapt import source_for
from fastchunk._api.read import checked_threads
from fastchunk._core import Selection
from fastchunk._plan.conversion import converting
from fastchunk._plan.errors import UnsupportedChunk, log_fallback
from fastchunk._sources import libraries


def write(
    target: Any,
    values: ArrayLike,
    selection: Any = ...,
    *,
    threads: int | None = None,
    strict: bool = False,
) -> None:
    """Writes values to a selection of a Zarr array or an HDF5 data set.

    Args:
        target: A `zarr.Array` or an `h5py.Dataset`.
        values: They broadcast and convert as in the library's own assignment.
        selection: Integers, slices, `...`, and lists or masks, applied to each axis on its own.
            Of two values for one element, the later is kept.
        threads: The most threads to use, this one included.
        strict: Raise `NotImplementedError` rather than leave the write to the target's library.

    Raises:
        TypeError, ValueError, IndexError: An argument is wrong, or the target is read-only.
            Nothing has been written.
        DecodeError: A chunk that is only partly overwritten is damaged.
        OSError: Storage failed. Every Zarr chunk is whole, old or new.
    """
    if isinstance(target, str | os.PathLike):
        raise TypeError("expected a zarr.Array or an h5py.Dataset, not a path")
    source = source_for(target)
    chosen = Selection(selection, source.shape)
    threads = checked_threads(threads)
    source.require_writable()
    given = source.assignable(values)
    shape = chosen.shape + source.dtype.shape
    while given.ndim > len(shape) and len(given) == 1:  # as NumPy allows
        given = given[0, ...]
    spread = np.broadcast_to(given, shape)

    encoding = source.encoding()
    if isinstance(encoding, str):
        obstacle = encoding
    elif found := source.obstacle_to_writing(encoding, given.dtype):
        obstacle = found
    elif spread.size == 0:
        return
    elif not strict and source.writes_faster_by_library(encoding, chosen):
        return libraries.write(source, chosen, spread)
    else:
        conversion = converting(given.dtype, encoding.dtype, source.rule)
        if conversion is None:
            source.convert(given, converted := np.empty_like(given, encoding.dtype))
            spread = np.broadcast_to(converted, shape)
        try:
            return source.write(encoding, chosen, spread, conversion, threads)
        except UnsupportedChunk as error:
            obstacle = str(error)
    if strict:
        raise NotImplementedError(obstacle)
    log_fallback(source.name, obstacle)
    if spread.size:
        libraries.write(source, chosen, spread)
