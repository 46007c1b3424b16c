"""Reads extents from a Python file object, in few requests."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

from fastchunk import _core
from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._storage.ranges import Span, joined, merged

BYTES_IN_BATCH = 32 * 1024 * 1024
_LARGEST_GAP = 256 * 1024


def tables_from(
    file: Any, lock: AbstractContextManager[Any], extents: Extents, *, padded: bool
) -> Iterator[ChunkTable]:
    """`padded` adds zeros where the file ends early. Otherwise the core reports that."""
    absent = extents["blob"] == _core.ABSENT
    if absent.any():
        yield ChunkTable([], extents[absent])
    spans = merged(extents[~absent], _LARGEST_GAP, BYTES_IN_BATCH)
    batch: list[Span] = []
    size = 0
    for span in spans:
        batch.append(span)
        size += span.stop - span.start
        if size >= BYTES_IN_BATCH or span is spans[-1]:
            with lock:
                blobs = [_read(file, span.start, span.stop, padded) for span in batch]
            yield ChunkTable(blobs, joined([span.extents for span in batch]))
            batch, size = [], 0


def _read(file: Any, start: int, stop: int, padded: bool) -> bytes:
    parts = []
    file.seek(start)
    # A damaged size must not be allocated, and a raw stream may give less than it is asked for.
    while start < stop and (part := file.read(min(stop - start, BYTES_IN_BATCH))):
        parts.append(part)
        start += len(part)
    return b"".join([*parts, bytes(stop - start)] if padded and start < stop else parts)
