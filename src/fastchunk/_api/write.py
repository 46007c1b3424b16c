"""Defines `write`, which stores values in a Zarr array or an HDF5 dataset."""

import os
from typing import Any

from numpy.typing import ArrayLike

from fastchunk._core import Selection
from fastchunk._sources.adapt import checked_threads, with_source
from fastchunk._sources.source import LibraryArray
from fastchunk._sources.writer import evaluated
from fastchunk._sources.writer import write as write_to


def write(
    target: Any,
    values: ArrayLike,
    selection: Any = ...,
    *,
    threads: int | None = None,
    strict: bool = False,
) -> None:
    """Writes values to a selection of a Zarr array or an HDF5 dataset.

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
    values = evaluated(values)
    with_source(target, _write, values, selection, checked_threads(threads), strict)


def _write(
    array: LibraryArray, values: ArrayLike, selection: Any, threads: int | None, strict: bool
) -> None:
    write_to(array, Selection(selection, array.shape), values, threads, strict)
