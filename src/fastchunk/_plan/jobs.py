"""The records that are passed to the core for a read or a write."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.encoding import Shape

Extents = NDArray[np.void]  # of `_core.EXTENT`: chunk, blob, offset, size, skipped


@dataclass(slots=True)
class ChunkTable:
    """Where the chunks are."""

    # Each blob is a buffer, a path, or None if it is absent.
    blobs: list[Any] | _core.Folder
    extents: Extents | None = None  # without these, each chunk lies in the whole of its blob
    paths_may_be_missing: bool = False
    shard_indexes: _core.Cache | None = None
    shards_entered: int = 0  # levels of shard indexes already resolved to give the extents
    end_to_end: bool = False


def decode_each(reading: _core.Reading, tables: Iterator[ChunkTable], rows: int) -> None:
    """Decodes the tables in turn. This thread fetches the next while other threads decode."""
    fetched: list[ChunkTable] = []

    def fetch() -> None:
        fetched.append(next(tables))

    fetch()
    while fetched:
        table = fetched.pop()
        rows -= len(reading.targets if table.extents is None else table.extents)
        reading.decode(table, fetch if rows else None)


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
