"""Writes through a store's `set`, storing some blobs while the cores encode others."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.buffer.cpu import buffer_prototype

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import Empty, OldBlob, Origin
from fastchunk._storage.forked_stores import require_usable
from fastchunk._storage.loops import Batcher, for_each, uninterrupted
from fastchunk._storage.names import is_in_folder, names_of
from fastchunk._storage.place import Place
from fastchunk._storage.remote_reads import concurrency_limit
from fastchunk._storage.replies import Bytes
from fastchunk._storage.threads import in_thread
from fastchunk._storage.throttle import Throttle
from fastchunk._storage.turns import Turn, most_turns_at_files, turns_in

# This bounds the old and new blobs that are held at once, counted at their decoded size. One blob
# for each thread is always allowed.
BYTES_IN_FLIGHT = 128 * 1024 * 1024
# A write gives up once other writers have replaced a blob this many times in a row.
_MOST_ATTEMPTS, _LONGEST_PAUSE = 200, 1.0

# This takes a blob's number, its old contents, and whether to store it even if it is empty.
Encode = Callable[[int, Buffer | None, bool], Awaitable[Buffer | None]]


async def write_remote(
    place: Place, encoding: Encoding, targets: _core.Targets, origin: Origin
) -> None:
    """No work is given to the caller's thread, whose signal handler may be waiting for a turn."""
    writing = _core.Writing(encoding.core, targets, origin)

    def to_memory(writing: _core.Writing, olds: list[OldBlob]) -> list[Bytes | None]:
        try:
            return writing.to_memory(olds)
        except _core.Failure as failure:
            raise place.blame(failure) from None

    encoder = Batcher(partial(in_thread, stop=writing.cancel), partial(to_memory, writing))

    async def encode(blob: int, old: Buffer | None, keeps_empty: bool) -> Buffer | None:
        given = OldBlob(blob, None if old is None else old.as_numpy_array())
        if not keeps_empty:
            return _buffer_of(await encoder.result_of(given))
        keeping = _core.Writing(encoding.core, targets, origin._replace(empty=Empty.NONE))
        return _buffer_of((await in_thread(partial(to_memory, keeping, [given])))[0])

    await update_each(place.store, place.list_keys(), writing.needs_old, encoding.blob_size, encode)


async def store_each(place: Place, blobs: list[Bytes | None]) -> None:
    """Stores blobs that are already encoded."""

    async def encoded(blob: int, *_: object) -> Buffer | None:
        return _buffer_of(blobs[blob])

    await update_each(place.store, place.list_keys(), [False] * len(blobs), 1, encoded)


async def update_each(
    store: Any,
    keys: list[str],
    needs_old: list[bool],
    blob_size: int,
    encode: Encode,
    prototype: BufferPrototype = buffer_prototype,
) -> None:
    """Encodes and stores each blob in its turn, first fetching the old one if a part is kept."""
    await require_usable(store)
    names, turn_at, throttle = names_of(store, keys), turns_in(store), Throttle(concurrency_limit())
    in_folder = is_in_folder(store)

    async def try_to_update(blob: int, turn: Turn) -> bool:
        new = None if needs_old[blob] else await encode(blob, None, False)
        if in_folder and new is None and not needs_old[blob] and not await store.exists(keys[blob]):
            return True  # Taking the turn would make the blob's folder.
        # Even a blob that is written whole takes its turn, or another writer's merge could undo it.
        async with turn.taken():
            if needs_old[blob]:
                old = await throttle.request(partial(turn.get, prototype))
                new = await encode(blob, old, False)
                if new is None and old is not None and not turn.can_remove_if_unchanged:
                    new = await encode(blob, old, True)
            # The request is shielded from cancellation. A store might otherwise carry on with it
            # after the turn has ended, and overwrite the next writer's blob.
            return await throttle.request(lambda: uninterrupted(turn.put(new)))

    async def update(blob: int) -> None:
        try:
            for attempt in range(_MOST_ATTEMPTS):
                if await try_to_update(blob, turn_at(keys[blob], names[blob])):
                    return
                await asyncio.sleep(random.random() * min(0.005 * 2**attempt, _LONGEST_PAUSE))
            raise OSError(f"chunk {keys[blob]}: other writers keep replacing it")
        except Exception as error:
            if keys[blob] not in str(error):
                error.add_note(f"while writing chunk {keys[blob]}")
            raise

    threads = _core.describe()["threads"]
    useful = most_turns_at_files() if in_folder else concurrency_limit() + 8 * threads
    held = max(blob_size, 1) * (2 if any(needs_old) else 1)
    at_once = min(max(BYTES_IN_FLIGHT // held, threads, 2), useful, len(keys))
    await for_each(range(len(keys)), update, at_once)


def _buffer_of(data: Bytes | None) -> Buffer | None:
    return None if data is None else buffer_prototype.buffer.from_array_like(data)
