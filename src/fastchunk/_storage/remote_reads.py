"""Reads through a store's `get`, with many requests under way while the cores decode."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest, RangeByteRequest, SuffixByteRequest

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import DecodeError, public_error
from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._storage import blosc_blocks
from fastchunk._storage.forked_stores import require_usable
from fastchunk._storage.loops import Batcher, Run, for_each
from fastchunk._storage.names import is_in_folder, names_of
from fastchunk._storage.place import Place, get, get_inner_chunks
from fastchunk._storage.ranges import Span, joined, merged
from fastchunk._storage.replies import Bytes, Tagged
from fastchunk._storage.tagged_gets import get_tagged
from fastchunk._storage.throttle import Throttle
from fastchunk._storage.zarr_internals import merging_limits

# This bounds what is requested and not yet decoded, counted at its decoded size. Two requests are
# always allowed.
BYTES_IN_FLIGHT = 1024 * 1024 * 1024
# This bounds the concurrent requests. A store that never yields blocks the event loop for this
# many.
REQUESTS_IN_FLIGHT = 256
# No codec's output is larger than twice its input plus this many bytes.
_MOST_OVERHEAD = 1024 * 1024
# A shard that changes after its index was read is tried this many times, and then fetched whole.
_TRIES_BY_INDEX = 3

# A shard's version is its tag. Without one, a function says whether the shard is still the same.
_Version = str | Callable[[], Awaitable[bool]]


class _Reply(NamedTuple):
    key: str
    data: Bytes | None
    extents: Extents
    shards_entered: int = 0


def _requests_at_once(size: int) -> int:
    return min(max(BYTES_IN_FLIGHT // max(size, 1), 2), REQUESTS_IN_FLIGHT)


def concurrency_limit() -> int:
    return zarr.config.get("async.concurrency") or REQUESTS_IN_FLIGHT


class RemoteRead:
    def __init__(self, place: Place, reading: _core.Reading, run: Run) -> None:
        self._place, self._reading, self._run = place, reading, run
        self._encoding: Encoding = reading.encoding
        self._keys = place.list_keys()
        self._throttle = Throttle(concurrency_limit())
        self._missing: set[int] = set()
        self._blob_size = self._encoding.blob_size
        self._chunks_held = _chunks_held(reading, place.shape)
        self._in_parts = blosc_blocks.is_worth_trying(place.store, reading)
        reading.is_zeroed = False  # a second try may write over the first

    async def read(self) -> Collection[int]:
        """Returns the blobs that are not in the store."""
        await require_usable(self._place.store)
        extents = self._reading.lacking()
        if len(extents) == 0:
            return ()
        extents = extents[np.argsort(extents["blob"], kind="stable")]
        edges = [0, *(np.flatnonzero(np.diff(extents["blob"])) + 1).tolist(), len(extents)]
        blobs = [extents[edges[i] : edges[i + 1]] for i in range(len(edges) - 1)]
        largest = self._blob_size
        if not any(map(self._is_mostly_wanted, blobs)):
            span = min(merging_limits(self._place.config)[1], self._blob_size)
            largest = max(span, self._entry_size())
        self._room = asyncio.Semaphore(_requests_at_once(largest))
        self._decoder = Batcher(self._run, self._decode)
        try:
            await for_each(blobs, self._read_blob, min(len(blobs), REQUESTS_IN_FLIGHT))
        finally:
            del self._decoder  # Its reference cycle would keep the result alive.
        return self._missing

    def _is_mostly_wanted(self, extents: Extents) -> bool:
        if not self._encoding.shards:
            return True
        is_most = 2 * len(extents) > self._chunks_held[extents["blob"][0]]
        return bool(is_most) and self._blob_size <= BYTES_IN_FLIGHT

    def _entry_size(self) -> int:
        return math.prod(self._encoding.shards[0].inner_shape) * self._encoding.dtype.itemsize

    async def _read_blob(self, extents: Extents) -> None:
        blob = int(extents["blob"][0])
        key = self._keys[blob]
        if not self._is_mostly_wanted(extents):
            if await self._read_by_kept_index(key, extents.copy()):
                return
            for _ in range(_TRIES_BY_INDEX):
                if await self._read_by_new_index(blob, extents.copy()):
                    return
        async with self._room:
            data = None
            if self._in_parts:
                chunk = int(extents["chunk"][0])
                data = await blosc_blocks.fetch(
                    self._place, key, self._reading, chunk, self._throttle
                )
            if data is None:
                data = await self._throttle.request(partial(get, self._place.store, key))
            if data is None:
                self._missing.add(blob)
            await self._decoder.result_of(_Reply(key, data, extents))

    async def _read_by_kept_index(self, key: str, extents: Extents) -> bool:
        """Reads from a shard with the index that an earlier call cached.

        Returns False if there is no such index, or if the replies do not show that it is still
        valid.
        """
        kept = self._place.shard_indexes
        if kept is None or not kept.fetched:
            return False
        if (index := kept.fetched.get(names_of(self._place.store, [key])[0])) is None:
            return False
        self._enter(key, extents, index.data)
        if (extents["blob"] == _core.ABSENT).all():  # No reply would show the shard's version.
            return False
        return index.tag is not None and await self._read_ranges(key, extents, index.tag)

    async def _read_by_new_index(self, blob: int, extents: Extents) -> bool:
        """Fetches a shard's index, then its chunks. Returns False if it changed in between."""
        store, kept = self._place.store, self._place.shard_indexes
        key, size = self._keys[blob], self._encoding.core.stored_index_size
        at_start = self._encoding.shards[0].at_start
        where = RangeByteRequest(0, size) if at_start else SuffixByteRequest(size)
        get_index = partial(self._throttle.request, partial(get_tagged, store, key, where))
        of_file = _version_of(store, key)
        index = await get_index()
        if index is None:
            self._missing.add(blob)
            await self._decoder.result_of(_Reply(key, None, extents))
            return True
        _require_size(key, index.data, size, where)
        self._enter(key, extents, index.data)
        if kept is not None and index.tag is not None:
            # The index is copied, so that it does not keep a larger receive buffer alive.
            kept.keep(names_of(store, [key])[0], Tagged(index.data.copy(), index.tag))

        async def is_same_shard() -> bool:
            if of_file is not None:
                return _version_of(store, key) == of_file
            again = await get_index()
            return again is not None and np.array_equal(again.data, index.data)

        return await self._read_ranges(key, extents, index.tag or is_same_shard)

    async def _read_ranges(self, key: str, extents: Extents, version: _Version) -> bool:
        """Fetches and decodes chunks of a shard. Returns False if it has another version now."""
        absent = extents["blob"] == _core.ABSENT
        spans = merged(extents[~absent], *merging_limits(self._place.config))
        has_changed = False

        async def read_span(span: Span) -> None:
            nonlocal has_changed
            where = RangeByteRequest(span.start, span.stop)
            async with self._room:
                if (data := await self._get_range(key, where, version)) is None:
                    has_changed = True
                else:
                    _require_size(key, data, span.stop - span.start, where)
                    await self._decoder.result_of(_Reply(key, data, span.extents, 1))

        await for_each(spans, read_span, min(len(spans), REQUESTS_IN_FLIGHT))
        if absent.any() and not has_changed:
            await self._decoder.result_of(_Reply(key, None, extents[absent], 1))
        return not has_changed

    async def _get_range(self, key: str, where: ByteRequest, version: _Version) -> Bytes | None:
        """Returns None if the shard is gone or has been replaced.

        A request may also fail for that reason, if the range lies past the end of the new shard.
        """
        request, store = self._throttle.request, self._place.store
        if not isinstance(version, str):
            try:
                data = await request(partial(get_inner_chunks, self._place, key, where))
            except Exception:
                if await version():
                    raise
                return None
            return data if data is not None and await version() else None
        try:
            reply = await request(partial(get_tagged, store, key, where))
        except Exception:
            now = await get_tagged(store, key, RangeByteRequest(0, 1))
            if now is not None and now.tag == version:
                raise
            return None
        return reply.data if reply is not None and reply.tag == version else None

    def _enter(self, key: str, extents: Extents, index: Bytes) -> None:
        try:
            _core.enter_shard(self._encoding.core, self._reading.targets, extents, index)
        except _core.Failure as failure:
            raise public_error(failure, key) from None
        # Reject an implausible size in the index. The limit is higher for filters, which may grow
        # data eightfold, and for nested shards, which hold indexes of their own.
        growth = 32 if self._encoding.filters or len(self._encoding.shards) > 1 else 2
        if (size := extents["size"].max()) > growth * self._entry_size() + _MOST_OVERHEAD:
            cause = f"the shard index states {size} stored bytes for {self._entry_size()} decoded"
            raise DecodeError(f"chunk {key}: {cause}", key)  # the store would allocate them

    def _decode(self, replies: list[_Reply]) -> list[None]:
        for entered in {reply.shards_entered for reply in replies}:
            alike = [reply for reply in replies if reply.shards_entered == entered]
            table = ChunkTable(
                [reply.data for reply in alike],
                joined([reply.extents for reply in alike]),
                shards_entered=entered,
            )
            try:
                self._reading.decode(table)
            except _core.Failure as failure:
                raise public_error(failure, alike[failure.blob].key) from None
        return [None] * len(replies)


def _version_of(store: Any, key: str) -> object:
    """Returns None unless the blob is a local file."""
    return _core.version_at(names_of(store, [key])[0]) if is_in_folder(store) else None


def _chunks_held(reading: _core.Reading, array_shape: Shape) -> NDArray[np.float64]:
    """Returns the number of chunks in each blob. A blob at the array's edge has fewer."""
    blob_shape = np.array(reading.encoding.blob_shape, float)
    within = np.minimum(blob_shape, array_shape - reading.targets.blobs * blob_shape)
    return np.asarray(np.ceil(within / reading.encoding.chunk_shape).prod(axis=1))


def _require_size(key: str, data: Bytes, size: int, where: ByteRequest) -> None:
    """Raises DecodeError unless the reply has exactly `size` bytes.

    A longer reply is an error too, because a server that ignores ranges sends the wrong bytes.
    """
    if len(data) != size:
        cause = f"the store gave {len(data)} bytes, expected {size} ({where})"
        raise DecodeError(f"chunk {key}: {cause}", key)
