"""The records that are passed to the core for a read or a write."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape

Extents = NDArray[np.void]  # of `_core.EXTENT`: chunk, blob, offset, size, skipped


@dataclass(slots=True)
class ChunkTable:
    """Where the chunks are."""

    # Each blob is a buffer, a path, a file, or None if it is absent. If `blobs` itself is None,
    # chunks are read only from the cache.
    blobs: list[Any] | _core.Folder | None
    extents: Extents | None = None  # without these, each chunk lies in the whole of its blob
    # This stands for the version of blobs that are not paths. With None, a cached chunk is used
    # only if the stored bytes are still the same.
    generation: int | None = 0
    paths_may_be_missing: bool = False
    shard_indexes: _core.Cache | None = None
    shards_entered: int = 0  # levels of shard indexes already resolved to give the extents
    end_to_end: bool = False


@dataclass(slots=True)
class Destination:
    """Where the values go, and how they get there."""

    out: NDArray[Any]
    conversion: _core.Conversion | None = None
    threads: int | None = None
    cache: _core.Cache | None = None
    is_zeroed: bool = False  # so that zeros need not be written


@dataclass(slots=True)
class Reading:
    encoding: Encoding
    targets: _core.Targets
    destination: Destination

    def __post_init__(self) -> None:
        cache = self.destination.cache
        if cache is not None and not cache.is_of_use(self.encoding.core, self.targets):
            self.destination = replace(self.destination, cache=None)

    def decode(
        self, table: ChunkTable, meanwhile: Callable[[], object] | None = None
    ) -> NDArray[np.int64] | None:
        """Decodes the table's chunks into the destination, and returns the numbers of any missing.

        A chunk is missing if its file does not exist, or if a cache-only read does not find it. The
        result is None if no chunk is missing.
        """
        return _core.read(self.encoding.core, self.targets, table, self.destination, meanwhile)

    def decode_each(self, tables: Iterator[ChunkTable], rows: int, generation: int | None) -> None:
        """Decodes the tables in turn. This thread fetches the next while other threads decode."""
        fetched: list[ChunkTable] = []

        def fetch() -> None:
            fetched.append(next(tables))

        fetch()
        while fetched:
            table = fetched.pop()
            table.generation = generation
            rows -= len(self.targets if table.extents is None else table.extents)
            self.decode(table, fetch if rows else None)

    def uncached(self, generation: int | None) -> Extents:
        """Copies cached chunks to the destination, and returns the extents still to be fetched."""
        extents = self.targets.whole_blobs()
        if self.destination.cache is None or generation is None:
            return extents
        missed = self.decode(ChunkTable(None, generation=generation))
        return extents[:0] if missed is None else extents[missed]


class Empty(IntEnum):
    """Says how to recognise a chunk that holds only the fill value, and so is not stored."""

    NONE = 0
    SAME_BYTES = 1
    NAN = 2
    BIG_ENDIAN_NAN = 3


class Origin(NamedTuple):
    """Where the values of a write come from."""

    values: NDArray[Any]
    shape: Shape  # of the array that is written to
    conversion: _core.Conversion | None = None
    threads: int | None = None
    empty: Empty = Empty.NONE


class OldBlob(NamedTuple):
    """What a blob holds before a write, if any of that is to be kept."""

    blob: int
    stored: Any = None
