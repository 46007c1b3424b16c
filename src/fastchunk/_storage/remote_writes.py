"""Writes through a store's `set`, storing some blobs while the cores encode others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import zarr
from zarr.buffer.cpu import buffer_prototype

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import OldBlob
from fastchunk._storage.loops import Batcher, for_each, uninterrupted
from fastchunk._storage.names import names_of
from fastchunk._storage.place import Bytes, Place, get
from fastchunk._storage.remote_reads import REQUESTS_IN_FLIGHT, concurrency_limit
from fastchunk._storage.threads import in_thread

# This bounds the old and new blobs that are held at once, counted at their decoded size. One blob
# for each thread is always allowed.
BYTES_IN_FLIGHT = 128 * 1024 * 1024
# A coroutine polls for a lock at this interval, because the core's threads cannot wake it.
_SECONDS_BETWEEN_TRIES = 0.002


async def write_remote(place: Place, encoding: Encoding, writing: _core.Writing) -> None:
    """Locks, encodes and stores each blob, first fetching the old one if a part of it is kept.

    No work is given to the caller's thread, because a signal handler on that thread may be waiting
    for one of these locks.
    """
    store, keys, needs_old = place.store, place.list_keys(), writing.needs_old
    names = names_of(store, keys)
    requests = asyncio.Semaphore(concurrency_limit())

    def encode(olds: list[OldBlob]) -> list[Bytes | None]:
        try:
            return writing.to_memory(olds)
        except _core.Failure as failure:
            raise place.blame(failure) from None

    encoder = Batcher(partial(in_thread, stop=writing.cancel), encode)

    async def write_blob(blob: int) -> None:
        key, old = keys[blob], None
        try:
            # Even a blob that is written whole is locked, or another thread's partial write could
            # put the old values back.
            async with _locked(names[blob]):
                if needs_old[blob]:
                    async with requests:
                        old = await get(store, key)
                new = await encoder.result_of(OldBlob(blob, old))
                async with requests:
                    # The request is shielded from cancellation. A store might otherwise carry on
                    # with it after the lock is released, and overwrite the next writer's blob.
                    await uninterrupted(_store(place, key, new))
        except Exception as error:
            if key not in str(error):
                error.add_note(f"while writing chunk {key}")
            raise

    threads = _core.describe()["threads"]
    useful = (zarr.config.get("async.concurrency") or REQUESTS_IN_FLIGHT) + 8 * threads
    held = encoding.blob_size * (2 if any(needs_old) else 1)
    at_once = min(max(BYTES_IN_FLIGHT // held, threads, 2), useful, len(keys))
    await for_each(range(len(keys)), write_blob, at_once)


async def store_each(place: Place, blobs: list[Bytes | None]) -> None:
    """Stores blobs that are already encoded."""
    keys = place.list_keys()
    names = names_of(place.store, keys)

    async def store(nth: int) -> None:
        async with _locked(names[nth]):
            await uninterrupted(_store(place, keys[nth], blobs[nth]))

    await for_each(range(len(keys)), store, min(len(keys), concurrency_limit()))


async def _store(place: Place, key: str, blob: Bytes | None) -> None:
    if blob is None:
        await place.store.delete(key)
    else:
        await place.store.set(key, buffer_prototype.buffer.from_array_like(blob))


@asynccontextmanager
async def _locked(name: bytes) -> AsyncIterator[None]:
    """Locks a blob against all event loops of this process, and against the core's threads."""
    while not _core.try_lock_blob(name):
        await asyncio.sleep(_SECONDS_BETWEEN_TRIES)
    try:
        yield
    finally:
        _core.unlock_blob(name)
