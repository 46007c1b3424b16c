"""Fetches only the selected blocks of a large Blosc chunk."""

import struct
from functools import partial
from typing import Any

import numpy as np
from zarr.abc.store import RangeByteRequest
from zarr.storage import FsspecStore

from fastchunk import _core
from fastchunk._core import Reading
from fastchunk._storage.loops import for_each
from fastchunk._storage.place import Place, is_stock
from fastchunk._storage.ranges import Span, merged
from fastchunk._storage.replies import Bytes, Tagged
from fastchunk._storage.tagged_gets import get_tagged, has_tags
from fastchunk._storage.throttle import Throttle

# A chunk whose decoded size is below this is fetched whole. Fetching only some of its blocks would
# need an extra request, which would take longer than downloading the whole chunk.
LEAST_CHUNK = 8_000_000
_HEAD = 256 * 1024  # holds the offsets of 65,000 blocks
_HEADER = struct.Struct("<BxBxiii")  # version, flags, decoded size, block size, stored size
_UNCOMPRESSED = 0x02
_LEAST_BLOCK = 8 * 1024  # the core may decode across shorter gaps
_LARGEST_GAP = 512 * 1024
_LARGEST_REQUEST = 4 * 1024 * 1024


class _Unusable(Exception):
    """Raised when the chunk cannot be fetched in parts, so that it is fetched whole instead.

    The chunk may be missing, have an unusual layout, or have been replaced between requests. The
    store may also refuse ranges, or the selected blocks may be more than half of the chunk.
    """


def is_worth_trying(store: Any, reading: Reading) -> bool:
    encoding = reading.encoding
    return (
        encoding.chunk_size >= LEAST_CHUNK
        and [step.format for step in encoding.steps] == ["blosc"]
        and not (encoding.shards or encoding.filters or reading.cache)
        and 4 * reading.out.size * encoding.dtype.itemsize
        < len(reading.targets) * encoding.chunk_size
        and (
            has_tags(store)
            # fsspec's caches and archives are excluded, because they already have the whole file or
            # must unpack all of it.
            or (is_stock(store, FsspecStore) and not hasattr(store.fs, "sync_fs"))
        )
    )


async def fetch(
    place: Place, key: str, reading: Reading, chunk: int, throttle: Throttle
) -> Bytes | None:
    """Returns the stored chunk, or None if the caller must fetch it whole.

    Blocks that are not selected may be left as zeros.
    """

    async def part(start: int, stop: int) -> Tagged:
        try:
            where = RangeByteRequest(start, stop)
            reply = await throttle.request(partial(get_tagged, place.store, key, where))
        except Exception as error:
            # A server may refuse ranges. Any other error will recur when the chunk is fetched
            # whole.
            raise _Unusable from error
        if reply is None:
            raise _Unusable
        return reply

    async def fill(span: Span) -> None:
        data, tag, *_ = await part(span.start, span.stop)
        if tag != head.tag or len(data) != span.stop - span.start:
            raise _Unusable
        stored[span.start : span.stop] = data

    async def compare(span: tuple[int, int]) -> None:
        if not np.array_equal((await part(*span)).data, stored[slice(*span)]):
            raise _Unusable

    try:
        head = await part(0, _HEAD)
        size, spans = _plan(head, reading, chunk)
        stored = np.zeros(size, np.uint8)  # pages that stay blank take no memory
        stored[: len(head.data)] = head.data
        await for_each(spans, fill, len(spans))
        # Without an ETag, the only way to detect a change is to read the ranges again and compare.
        if spans and head.tag is None:
            again = [(0, _HEAD), *((span.start, span.stop) for span in spans if len(spans) > 1)]
            await for_each(again, compare, len(again))
    except _Unusable:
        return None
    return stored


def _plan(head: Tagged, reading: Reading, chunk: int) -> tuple[int, list[Span]]:
    """Returns the chunk's stored size, and the byte ranges to fetch in addition to `head`."""
    if len(head.data) < _HEADER.size:
        raise _Unusable
    version, flags, size, block_size, stored_size = _HEADER.unpack_from(head.data.data)
    if len(head.data) == stored_size:
        return stored_size, []
    element_size = reading.encoding.dtype.itemsize
    if not (
        (version, size, len(head.data)) == (2, reading.encoding.chunk_size, _HEAD)
        and _HEAD < stored_size <= size + _HEADER.size
        and block_size >= _LEAST_BLOCK
        and block_size % element_size == 0
        and _HEADER.size + 4 * (count := -(-size // block_size)) <= _HEAD
    ):
        raise _Unusable
    if flags & _UNCOMPRESSED:
        starts = _HEADER.size + np.arange(count) * block_size
    else:
        starts = np.frombuffer(head.data, "<i4", count, _HEADER.size)
    if starts.min() < _HEADER.size or starts.max() >= stored_size:
        raise _Unusable
    # A block ends at the next higher offset, which need not be that of the next block, because
    # multithreaded writers store blocks in any order.
    edges = np.union1d(starts, [stored_size])
    wanted = starts[np.unique(reading.targets.wanted_blocks(chunk, element_size, block_size))]
    blocks = np.zeros(len(wanted), _core.EXTENT)
    blocks["offset"] = np.maximum(wanted, _HEAD)
    blocks["size"] = edges[edges.searchsorted(wanted, "right")] - blocks["offset"]
    spans = merged(blocks[blocks["size"] > 0], _LARGEST_GAP, _LARGEST_REQUEST)
    if 2 * sum(span.stop - span.start for span in spans) > stored_size:
        raise _Unusable
    return stored_size, spans
