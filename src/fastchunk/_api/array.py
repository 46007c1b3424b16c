"""Defines `open` and `Array`, which keeps metadata and cached chunks between reads."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fastchunk import _core
from fastchunk._api.array_reductions import Reducible
from fastchunk._api.numpy_keys import assign_as_numpy, index_as_numpy
from fastchunk._api.padding import read_padded
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import as_shape, boxes_in, points_in, ranges_in
from fastchunk._plan.sizes import bytes_in
from fastchunk._sources.adapt import checked_threads, new_source
from fastchunk._sources.reader import Reader, destination_of
from fastchunk._sources.source import LibraryArray
from fastchunk._sources.writer import evaluated
from fastchunk._storage.threads import requested


class Array(Reducible):
    """A Zarr array or an HDF5 dataset, opened by `fastchunk.open` for many reads.

    It serves many threads at once, survives `fork`, and pickles without its cache. Every method
    that reads takes `out` and `dtype` as `fastchunk.read` does. Within one call, a chunk is
    fetched and decoded once, however many boxes or points lie in it.

    Attributes:
        shape: The present one.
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
        self._budget = None if cache is None else bytes_in("cache", cache)
        self._threads, self._strict = checked_threads(threads), strict
        adapted = new_source(source)
        self._opened: Reader[LibraryArray] | None = self._reader_of(
            adapted if adapted.is_remote else adapted.refreshed()
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self._described()[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._described()[1]

    @property
    def chunks(self) -> tuple[int, ...] | None:
        return self._described()[2]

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
        shape, dtype, _ = self._last
        return f"<fastchunk.Array {shape} {dtype}{'' if self._opened else ', closed'}>"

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
        return self._read(index_as_numpy, key)

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        """Writes as `fastchunk.write` does, to the elements that indexing would read."""
        values = evaluated(values)
        with self._reader.source.lock:
            assign_as_numpy(self._refreshed(), key, values)

    def read(
        self, selection: Any = ..., *, out: Any = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Reads integers, slices, `...`, and lists or masks, applied to each axis on its own."""
        return self._read(_read_selection, selection, out, dtype)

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
            return self._read(
                read_padded, starts, as_shape("shape", shape, least=0), pad, out, dtype
            )
        return self._read(_read_boxes, starts, as_shape("shape", shape, least=0), out, dtype)

    def ranges(
        self,
        starts: ArrayLike,
        stops: ArrayLike,
        *,
        out: Any = None,
        dtype: DTypeLike | None = None,
    ) -> NDArray[Any]:
        """Reads the ranges `starts[i]:stops[i]` of axis 0, and concatenates them."""
        return self._read(_read_ranges, starts, stops, out, dtype)

    def points(
        self, indices: Iterable[ArrayLike], *, out: Any = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Reads single elements.

        Args:
            indices: An integer array for each axis. They broadcast as in NumPy, and give the
                result its shape.
        """
        return self._read(_read_points, list(indices), out, dtype)

    def clear_cache(self) -> None:
        """Forgets all decoded data. Only a `cache` on a remote store needs this to see changes."""
        if (reader := self._opened) is not None and reader.cache:
            reader.cache.clear()
            if reader.source.is_remote:
                self._refreshed()

    def close(self) -> None:
        """Releases the cache and the source. A file that you have opened stays open."""
        if (reader := self._opened) is not None and reader.cache:
            reader.cache.clear()
        self._opened = None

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

    def _reader_of(self, source: LibraryArray) -> Reader[LibraryArray]:
        try:
            chunk_size = source.encoding().chunk_size
        except NotNative:
            if self._strict:
                raise
            chunk_size = 0
        cache = source.default_cache() if self._budget is None and chunk_size else None
        cache = _core.Cache(self._budget, chunk_size) if self._budget else cache
        self._last = source.shape, source.dtype, source.chunks
        return Reader(source, self._threads, self._strict, cache)

    def _refreshed(self, source: LibraryArray | None = None) -> Reader[LibraryArray]:
        reader = self._reader
        if (source := source or reader.source.refreshed()) is not reader.source:
            reader = self._opened = self._reader_of(source)
        return reader

    def _described(self) -> tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...] | None]:
        if (reader := self._opened) is not None and not (reader.source.is_remote and reader.cache):
            with suppress(FileNotFoundError):  # A read reports that the array has been removed.
                self._refreshed()
        return self._last

    def _read(self, read: Callable[..., NDArray[Any]], *arguments: Any) -> NDArray[Any]:
        """Returns `read(reader, *arguments)`, for a reader of the array as it is stored now."""
        source = (reader := self._reader).source
        if source.lock is not LibraryArray.lock:
            with source.lock:
                return read(self._refreshed(), *arguments)
        if not source.is_remote:
            present = source.refreshed()
            return read(reader if present is source else self._refreshed(present), *arguments)
        if reader.cache:
            return read(reader, *arguments)
        # The metadata is fetched beside the chunks, so that checking it adds no wait.
        asked = requested(source.refreshed)
        try:
            result = read(reader, *arguments)
        except Exception:
            if asked.exception() or asked.result() is source:
                raise
        if asked.result() is source:
            return result
        return read(self._refreshed(asked.result()), *arguments)


def _read_selection(reader: Reader[LibraryArray], key: Any, out: Any, dtype: Any) -> Any:
    return reader.read(_core.Selection(key, reader.source.shape), out, dtype)


def _read_boxes(reader: Reader[LibraryArray], starts: Any, shape: Any, out: Any, dtype: Any) -> Any:
    return reader.read(boxes_in(reader.source.shape, starts, shape), out, dtype)


def _read_ranges(
    reader: Reader[LibraryArray], starts: Any, stops: Any, out: Any, dtype: Any
) -> Any:
    return reader.read(ranges_in(reader.source.shape, starts, stops), out, dtype)


def _read_points(reader: Reader[LibraryArray], indices: Any, out: Any, dtype: Any) -> Any:
    source = reader.source
    points, shape = points_in(source.shape, indices, reader.threads)
    view, wanted = destination_of(source, shape, out, dtype)
    if view is None:
        return reader.read(points, None, wanted).reshape(shape + source.dtype.shape)
    flat = view.reshape(points.shape + source.dtype.shape)
    reader.read(points, flat)
    if not np.may_share_memory(flat, view):  # Its strides allow no flat view.
        view[...] = flat.reshape(view.shape)
    return out


def open(
    source: Any, *, cache: int | str | None = None, threads: int | None = None, strict: bool = False
) -> Array:
    """Opens an array for many reads. It follows any change to the values or the shape.

    Args:
        source: What `read` takes.
        cache: A budget for decoded chunks, in bytes or as text such as "1 GB". The least recently
            used go first. By default, a dataset in a read-only HDF5 file keeps about as much as
            HDF5 would, and other arrays keep nothing.
        threads: The most threads for one call, the caller's included.
        strict: Raise `NotImplementedError` rather than leave reads to the source's library.
    """
    return Array(source, cache, threads, strict)
