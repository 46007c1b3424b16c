"""Runs the reads that one call makes on a virtual dataset's parts, natively or through h5py."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import ChunkTable
from fastchunk._plan.queries import Query, for_core
from fastchunk._sources import libraries
from fastchunk._sources.hdf5.copied import CopiedDataset
from fastchunk._sources.hdf5.parts import OpenParts
from fastchunk._sources.mosaic.mosaic import Afterwards
from fastchunk._sources.reader import read_together
from fastchunk._sources.source import Source

# Only this many of the most recently read parts keep a chunk cache. In HDF5, every part has one.
_MOST_CACHES = 16
# Queued reads are run once there are this many, or their temporary arrays take this many bytes.
_MOST_WAITING, _MOST_WAITING_BYTES = 4096, 64 * 2**20


class Caches(OrderedDict[CopiedDataset, _core.Cache]):
    def of(self, part: CopiedDataset, whole: _core.Cache | None) -> _core.Cache | None:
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


class NativeReads:
    def __init__(
        self,
        parts: OpenParts,
        encoding: Encoding,
        conversion: _core.Conversion | None,
        threads: int | None,
        caches: Caches,
        cache: _core.Cache | None,
    ) -> None:
        self._parts, self._encoding, self._caches, self._cache = parts, encoding, caches, cache
        self._how = conversion, threads
        self.used: dict[int, Source | None] = {}  # the parts of the first two tiles
        self._waiting: list[tuple[CopiedDataset, Query, NDArray[Any]]] = []
        self._afterwards: list[Callable[[], object]] = []
        self._temporary_bytes = 0

    def part(self, tile: int) -> Source | None:
        part = self._parts.get(tile)
        if len(self.used) < 2:
            self.used[tile] = part
        return part

    def read(self, part: Source, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        require_native(part, self._encoding.dtype)
        if isinstance(part, CopiedDataset):
            self._waiting.append((part, query, out))
        else:
            part.read(query, out, *self._how, None)
        if then is not None:
            self._afterwards.append(then)
            self._temporary_bytes += out.nbytes
        if len(self._waiting) >= _MOST_WAITING or self._temporary_bytes >= _MOST_WAITING_BYTES:
            self.finish()

    def fill(self, query: Query, out: NDArray[Any]) -> None:
        nothing = _core.Array(self._encoding, self._encoding.chunk_shape, "C", None)
        wanted = for_core(query, self._encoding, self._how[1])
        reading = _core.Reading(nothing, wanted, out, *self._how, None)
        reading.decode(ChunkTable([None] * len(reading.targets)))

    def finish(self) -> None:
        waiting, self._waiting = self._waiting, []
        is_small = sum(out.nbytes for _, _, out in waiting) < 2 * _core.LARGE_RESULT
        whole = self._cache if is_small and len(waiting) <= _MOST_CACHES else None
        together = []
        for part, query, out in waiting:
            cache = self._caches.of(part, whole)
            if len(waiting) == 1:  # Only a read on its own reads ahead.
                part.read(query, out, *self._how, cache)
                continue
            wanted = for_core(query, part.encoding(), self._how[1])
            together.append((part, _core.Reading(part.open(), wanted, out, *self._how, cache)))
        read_together(together)
        for then in self._afterwards:
            then()
        self._afterwards, self._temporary_bytes = [], 0


class ReadsByH5py:
    def __init__(self, parts: OpenParts, fill_value: Any) -> None:
        self._parts, self._fill_value = parts, fill_value

    def part(self, tile: int) -> Source | None:
        return self._parts.get(tile)

    def read(self, part: Any, query: Query, out: NDArray[Any], then: Afterwards) -> None:
        libraries.read(part, query, out, out.dtype)
        if then is not None:
            then()

    def fill(self, query: Query, out: NDArray[Any]) -> None:
        out.fill(self._fill_value)

    def finish(self) -> None:
        pass


def require_native(part: Source, dtype: DType) -> None:
    try:
        part.encoding()
    except NotNative as obstacle:
        reason = f"is not native: {obstacle}"
    else:
        reason = "" if part.dtype == dtype else "has another dtype than its place"
    if reason:
        raise NotNative(f"{part.name()}, a part of the virtual dataset, {reason}")
