"""Runs the reads that one call makes on a virtual dataset's parts, natively or through h5py."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import ChunkTable, Destination, Reading
from fastchunk._plan.queries import Query, targets_of
from fastchunk._plan.results import LARGE_RESULT
from fastchunk._sources import libraries
from fastchunk._sources.hdf5.known_parts import KnownPart, read_together
from fastchunk._sources.reader import read_ahead
from fastchunk._sources.source import Source

# Only this many of the most recently read parts keep a chunk cache. In HDF5, every part has one.
_MOST_CACHES = 16
# Queued reads are run once there are this many, or their temporary arrays take this many bytes.
_MOST_WAITING, _MOST_WAITING_BYTES = 4096, 64 * 2**20

Afterwards = Callable[[], object] | None


class Caches(OrderedDict[KnownPart, _core.Cache]):
    def of(self, part: KnownPart, whole: _core.Cache | None) -> _core.Cache | None:
        """Returns the part's own cache, or None unless `whole` is a default cache.

        `whole` is the virtual dataset's cache.
        """
        if whole is None or not whole.is_default:
            return None
        kept = self.pop(part, None)
        cache = self[part] = kept or _core.Cache(whole.budget, is_default=True)
        if len(self) > _MOST_CACHES:
            self.popitem(last=False)
        return cache


class PartReads(Protocol):
    def read(self, part: Source, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        """Reads from `part` into `out`, either now or as late as `finish`.

        If `out` is a temporary array, `then` is called afterwards to copy its values to the result.
        """

    def fill(self, query: Query, out: NDArray[Any]) -> None: ...

    def finish(self) -> None: ...


class NativeReads:
    def __init__(self, encoding: Encoding, destination: Destination, caches: Caches) -> None:
        self._encoding, self._caches, self._given = encoding, caches, destination
        self._waiting: list[tuple[KnownPart, Query, Destination]] = []
        self._afterwards: list[Callable[[], object]] = []
        self._temporary_bytes = 0

    def read(self, part: Source, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        encoding = encoding_for(part, self._encoding.dtype)
        if isinstance(part, KnownPart):
            self._waiting.append((part, query, self._into(out)))
        else:
            part.read(encoding, query, self._into(out))
        if then is not None:
            self._afterwards.append(then)
            self._temporary_bytes += out.nbytes
        if len(self._waiting) >= _MOST_WAITING or self._temporary_bytes >= _MOST_WAITING_BYTES:
            self.finish()

    def fill(self, query: Query, out: NDArray[Any]) -> None:
        targets = targets_of(query, self._encoding, self._given.threads)
        Reading(self._encoding, targets, self._into(out)).decode(ChunkTable([None] * len(targets)))

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        if self._given.out.nbytes < 2 * LARGE_RESULT and len(waiting) <= _MOST_CACHES:
            for part, query, destination in waiting:
                destination.cache = self._caches.of(part, self._given.cache)
                if len(waiting) == 1:
                    read_ahead(part, part.encoding(), query, destination)
        read_together(waiting)
        for then in self._afterwards:
            then()
        self._afterwards, self._temporary_bytes = [], 0

    def _into(self, out: NDArray[Any]) -> Destination:
        return replace(self._given, out=out, cache=None, is_zeroed=False)


class ReadsByH5py:
    def __init__(self, fill_value: Any) -> None:
        self._fill_value = fill_value

    def read(self, part: Any, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        libraries.read(part, query, out, out.dtype)
        if then is not None:
            then()

    def fill(self, query: Query, out: NDArray[Any]) -> None:
        out.fill(self._fill_value)

    def finish(self) -> None:
        pass


def encoding_for(part: Source, dtype: Any) -> Encoding:
    if part.dtype != dtype:
        raise obstacle_in(part, "has another dtype than its place")
    try:
        return part.encoding()
    except NotNative as obstacle:
        raise obstacle_in(part, f"is not native: {obstacle}") from None


def obstacle_in(part: Source, reason: str) -> NotNative:
    return NotNative(f"{part.name()}, a part of the virtual dataset, {reason}")
