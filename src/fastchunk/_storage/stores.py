"""Reads and writes a Zarr store, and bypasses the store where that gives the same result."""

import os
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

from zarr.abc.store import Store
from zarr.buffer.cpu import buffer_prototype
from zarr.storage import LocalStore, MemoryStore

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.jobs import ChunkTable, Origin
from fastchunk._storage.folders import files_under
from fastchunk._storage.forked_stores import require_usable
from fastchunk._storage.loops import for_each, serving, wait_for
from fastchunk._storage.place import Place, get, is_stock
from fastchunk._storage.remote_reads import RemoteRead, concurrency_limit
from fastchunk._storage.remote_writes import store_each, write_remote
from fastchunk._storage.replies import Bytes
from fastchunk._storage.throttle import Throttle
from fastchunk._storage.zarr_internals import event_loop


def is_local(store: Store) -> bool:
    return is_stock(store, LocalStore)


def can_read_without_loop(store: Store) -> bool:
    """True if the store can be read without an event loop."""
    return is_local(store) or _is_in_memory(store)


def read(place: Place, reading: _core.Reading) -> Collection[int]:
    """Does the read, and returns the numbers of the missing blobs, which read as the fill value."""
    try:
        if is_local(place.store):
            return _read_files(place, reading)
        if _is_in_memory(place.store):
            return _read_memory(place, reading)
    except _core.Failure as failure:
        raise place.blame(failure) from None
    return serving(event_loop(), lambda run: RemoteRead(place, reading, run).read())


def write(place: Place, encoding: Encoding, targets: _core.Targets, origin: Origin) -> None:
    if is_local(place.store):
        return write_files(place, _core.Writing(encoding.core, targets, origin))
    return wait_for(event_loop(), write_remote(place, encoding, targets, origin))


def write_files(place: Place, writing: _core.Writing) -> None:
    try:
        # The root is resolved once, so that a change of directory cannot split the write.
        writing.to_files(ChunkTable(_files(place, os.path.realpath(place.store.root))))
    except _core.Failure as failure:
        raise place.blame(failure) from None


def get_blobs(store: Store, keys: list[str]) -> list[Bytes | None]:
    if _is_in_memory(store):
        buffers = [store.get_sync(key, prototype=buffer_prototype) for key in keys]  # type: ignore[attr-defined]
        return [None if buffer is None else buffer.as_numpy_array() for buffer in buffers]
    stored: dict[str, Bytes | None] = dict.fromkeys(keys)
    throttle = Throttle(concurrency_limit())

    async def fetch(key: str) -> None:
        await require_usable(store)
        stored[key] = await throttle.request(partial(get, store, key))

    wait_for(event_loop(), for_each(keys, fetch, min(len(keys), concurrency_limit())))
    return list(stored.values())


def keys_under(store: Any, prefix: str) -> Iterable[str]:
    """Lists the keys that start with a prefix, which is left out of them."""
    if is_local(store):
        return files_under(str(store.root / prefix))

    async def listed() -> list[str]:
        return [key.removeprefix(prefix) async for key in store.list_prefix(prefix)]

    return wait_for(event_loop(), listed())


def set_blobs(place: Place, stored: list[Bytes | None]) -> None:
    wait_for(event_loop(), store_each(place, stored))


def _is_in_memory(store: Store) -> bool:
    return is_stock(store, MemoryStore) and hasattr(store, "get_sync")


def _files(place: Place, root: str) -> list[str] | _core.Folder:
    if place.pattern is None:
        return [f"{root}/{key}" for key in place.list_keys()]
    return folder_of(root, *place.pattern)


def folder_of(root: str, prefix: str, separator: str) -> _core.Folder:
    return _core.Folder(os.fsencode(f"{root}/{prefix}"), separator)


def _read_files(place: Place, reading: _core.Reading) -> Collection[int]:
    files = _files(place, str(place.store.root))
    indexes = place.shard_indexes.of_files if place.shard_indexes else None
    table = ChunkTable(files, paths_may_be_missing=True, shard_indexes=indexes)
    return set(reading.decode(table))


def _read_memory(place: Place, reading: _core.Reading) -> Collection[int]:
    blobs = get_blobs(place.store, place.list_keys())
    reading.decode(ChunkTable(blobs))
    return [nth for nth, blob in enumerate(blobs) if blob is None]
