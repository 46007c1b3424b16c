"""Defines `open` and `Array`, which keeps metadata and cached chunks between reads."""

import math
import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastchunk import _core
from fastchunk._api.adapt import checked_threads, new_source, source_for
from fastchunk._api.numpy_keys import assign_as_numpy, index_as_numpy
from fastchunk._api.padding import read_padded
from fastchunk._core import Selection
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import boxes_in, points_in, ranges_in
from fastchunk._plan.sizes import bytes_in
from fastchunk._sources.reader import Reader, destination_of
from fastchunk._sources.source import LibraryArray


class Array:
    """A Zarr array or an HDF5 dataset, opened by `fastchunk.open` for many reads.

    It serves many threads at once, survives `fork`, and pickles without its cache. Every method
    that reads takes `out` and `dtype` as `fastchunk.read` does. Within one call, a chunk is
    fetched and decoded once, however many boxes or points lie in it.

    Attributes:
        shape: As it was at `open`.
        dtype: The source's.
        chunks: The shape of a chunk (the inner one, in shards), or None if there is no one shape.
    """

    __module__ = "fastchunk"

    def __init__(
        self,
        source: Any,
        cache: int | str | None = None,
        threads: int | None = None,
        strict: bool = False,
    ) -> None:
        self._budget = budget = None if cache is None else bytes_in("cache", cache)
        threads = checked_threads(threads)
        adapted = new_source(source)
        try:
            chunk_size = adapted.encoding().chunk_size
        except NotNative:
            if strict:
                raise
            chunk_size = 0
        self.shape: tuple[int, ...] = adapted.shape
        self.dtype: np.dtype[Any] = adapted.dtype
        self.chunks: tuple[int, ...] | None = adapted.chunks
        kept = adapted.default_cache() if budget is None and chunk_size else None
        kept = _core.Cache(budget, chunk_size) if budget else kept
        self._given = None if isinstance(source, str | os.PathLike) else source
        self._opened: Reader[LibraryArray] | None = Reader(adapted, threads, strict, kept)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of the decoded values in bytes."""
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<fastchunk.Array {self.shape} {self.dtype}{'' if self._opened else ', closed'}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("stored values cannot be had without a copy")
        return self.read(dtype=dtype)

    def __getitem__(self, key: Any) -> Any:
        """Indexes the array by NumPy's rules. One NumPy integer array for each axis selects points.

        Raises:
            IndexError: The key has two lists, or an integer that is not next to its list. Such a
                key is ambiguous: NumPy takes it as points, but `read` selects along each axis on
                its own. To select points, pass NumPy arrays for all axes, as `np.nonzero` gives.
        """
        return index_as_numpy(self._reader, key)

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        """Writes as `fastchunk.write` does, to the elements that indexing would read."""
        reader = self._reader
        target = reader.source if self._given is None else source_for(self._given)
        assign_as_numpy(target, self.shape, key, values, reader.threads, reader.strict)

    def read(
        self, selection: Any = ..., *, out: Any = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Reads integers, slices, `...`, and lists or masks, applied to each axis on its own."""
        reader = self._reader
        if out is None and dtype is None and (result := reader.read_small(selection)) is not None:
            return result
        return reader.read(Selection(selection, self.shape), out, dtype)

    def boxes(
        self,
        starts: ArrayLike,
        shape: Iterable[int],
        *,
        pad: Any = None,
        out: Any = None,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """Reads boxes of one shape, in any order, into an array of `(len(starts), *shape)`.

        Args:
            starts: The first corner of each box. Boxes may overlap.
            shape: A length for every axis.
            pad: The value for the parts of a box that lie outside the array. With None, such a box
                raises `IndexError`.
        """
        if pad is not None:
            return read_padded(self._reader, starts, shape, pad, out, dtype)
        return self._reader.read(boxes_in(self.shape, starts, shape), out, dtype)

    def ranges(
        self,
        starts: ArrayLike,
        stops: ArrayLike,
        *,
        out: Any = None,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """Reads the ranges `starts[i]:stops[i]` of axis 0, and concatenates them."""
        return self._reader.read(ranges_in(self.shape, starts, stops), out, dtype)

    def points(
        self, indices: Iterable[ArrayLike], *, out: Any = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Reads single elements.

        Args:
            indices: An integer array for each axis. They broadcast as in NumPy, and give the
                result its shape.
        """
        reader = self._reader
        points, shape = points_in(self.shape, indices, reader.threads)
        view, wanted = destination_of(reader.source, shape, out, dtype)
        if view is None:
            return reader.read(points, None, wanted).reshape(shape + self.dtype.shape)
        flat = view.reshape(points.shape + self.dtype.shape)
        reader.read(points, flat)
        if not np.may_share_memory(flat, view):  # Its strides allow no flat view.
            view[...] = flat.reshape(view.shape)
        return out  # type: ignore[no-any-return]

    def clear_cache(self) -> None:
        """Forgets all decoded data."""
        if self._opened and self._opened.cache:
            self._opened.cache.clear()

    def close(self) -> None:
        """Releases the cache and the source. A file that you have opened stays open."""
        self.clear_cache()
        self._opened = self._given = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> Any:
        reader = self._reader
        return Array, (reader.source.recipe(), self._budget, reader.threads, reader.strict)

    @property
    def _reader(self) -> Reader[LibraryArray]:
        if (reader := self._opened) is None:
            raise ValueError("the array is closed")
        return reader


def open(
    source: Any, *, cache: int | str | None = None, threads: int | None = None, strict: bool = False
) -> Array:
    """Opens an array for many reads. Its metadata is read once, so a later resize is not seen.

    Args:
        source: What `read` takes.
        cache: A budget for decoded chunks, in bytes or as text such as "1 GB". The least recently
            used go first. By default, a dataset in a read-only HDF5 file keeps about as much as
            HDF5 would, and other arrays keep nothing.
        threads: The most threads for one call, the caller's included.
        strict: Raise `NotImplementedError` rather than leave reads to the source's library.
    """
    return Array(source, cache, threads, strict)
