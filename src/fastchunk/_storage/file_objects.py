"""Reads extents from a Python file object, in few requests."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._storage.ranges import Span, joined, merged

LARGEST_GAP = 256 * 1024
# Batches grow from the first size to the second, so that decoding starts early.
_FIRST_BATCH, _LARGEST_BATCH = 2 * 2**20, 32 * 2**20


def tables_from(
    file: Any, lock: AbstractContextManager[Any], extents: Extents, *, padded: bool
) -> Iterator[ChunkTable]:
    """Reads the extents in batches, and yields a table for each batch.

    If the file ends early, `padded` fills the rest with zeros. Otherwise the core reports an error.
    """
    spans = merged(extents, LARGEST_GAP, _FIRST_BATCH)
    batch: list[Span] = []
    size, wanted = 0, _FIRST_BATCH // 2
    for span in spans:
        batch.append(span)
        size += span.stop - span.start
        if size >= wanted or span is spans[-1]:
            with lock:
                blobs = [_read(file, span.start, span.stop, padded) for span in batch]
            yield ChunkTable(blobs, joined([span.extents for span in batch]))
            batch, size, wanted = [], 0, min(2 * wanted, _LARGEST_BATCH)


def _read(file: Any, start: int, stop: int, padded: bool) -> bytes | memoryview:
    parts = []
    file.seek(start)
    # Each read is capped, so that a corrupt size in the file cannot cause a huge allocation. The
    # loop also handles raw streams, which may return fewer bytes than were asked for.
    while start < stop and (part := _read_some(file, min(stop - start, _LARGEST_BATCH))):
        parts.append(part)
        start += len(part)
    if padded and start < stop:
        parts.append(bytes(stop - start))
    return parts[0] if len(parts) == 1 else b"".join(parts)


def _read_some(file: Any, most: int) -> bytes | memoryview:
    """Reads with the method that h5py would use, which may be the only one that is overridden."""
    if not hasattr(file, "readinto"):
        return bytes(file.read(most))
    room = np.empty(most, np.uint8).data
    return room[: file.readinto(room)]
