"""Writes through a store's `set`, storing some blobs while the cores encode others."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager, nullcontext
from os import register_at_fork

import zarr
from zarr.buffer.cpu import buffer_prototype

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import OldBlob
from fastchunk._storage.place import Bytes, Place, array_of, get
from fastchunk._storage.remote_reads import REQUESTS_IN_FLIGHT, concurrency_limit
from fastchunk._storage.threads import Batcher, Run, for_each

# Encoded and not yet stored, counted at the decoded size. One blob for each thread is allowed.
BYTES_IN_FLIGHT = 128 * 1024 * 1024

_owners: dict[Hashable, Future[None]] = {}
register_at_fork(after_in_child=_owners.clear)


async def write_remote(place: Place, encoding: Encoding, writing: _core.Writing, run: Run) -> None:
    store, keys, needs_old = place.store, place.list_keys(), writing.needs_old
    requests = concurrency_limit()

    def encode(olds: list[OldBlob]) -> list[Bytes | None]:
        try:
            return writing.to_memory(olds)
        except _core.Failure as failure:
            raise place.blame(failure) from None

    encoder = Batcher(run, encode)

    async def write_blob(blob: int) -> None:
        key, old = keys[blob], None
        try:
            # Stores of any name may lead to one place, so only a blob's own name tells it apart.
            name = encoding.blob_shape, key[len(array_of(key)) :].lstrip("/")
            async with _owning(name) if needs_old[blob] else nullcontext():
                if needs_old[blob]:
                    async with requests:
                        old = await get(store, key)
                new = await encoder.result_of(OldBlob(blob, old))
                async with requests:
                    if new is None:
                        await store.delete(key)
                    else:
                        await store.set(key, buffer_prototype.buffer.from_array_like(new))
        except Exception as error:
            if key not in str(error):
                error.add_note(f"while writing chunk {key}")
            raise

    threads = _core.describe()["threads"]
    useful = (zarr.config.get("async.concurrency") or REQUESTS_IN_FLIGHT) + 8 * threads
    at_once = min(max(BYTES_IN_FLIGHT // encoding.blob_size, threads, 2), useful, len(keys))
    await for_each(range(len(keys)), write_blob, at_once)


@asynccontextmanager
async def _owning(name: Hashable) -> AsyncIterator[None]:
    """A lock for one blob, among all the event loops of this process."""
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()  # so that a waiter who gives up cannot cancel it
    while (owner := _owners.setdefault(name, mine)) is not mine:
        await asyncio.wrap_future(owner)
    try:
        yield
    finally:
        del _owners[name]
        mine.set_result(None)
