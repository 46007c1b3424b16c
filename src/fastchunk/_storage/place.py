"""Describes where blobs are in a Zarr store, and fetches them through the store's methods."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from zarr.abc.store import ByteRequest, Store
from zarr.buffer.cpu import buffer_prototype
from zarr.storage import FsspecStore, WrapperStore

from fastchunk import _core
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative, public_error
from fastchunk._storage.replies import Bytes
from fastchunk._storage.shard_indexes import ShardIndexes
from fastchunk._storage.zarr_internals import merging_limits, wrapped_store

_METHODS = frozenset(("get", "get_sync", "get_ranges", "set", "delete"))


@dataclass(slots=True)
class Place:
    """Where the blobs of one call are."""

    store: Any
    config: Any  # the array's
    shape: Shape  # the array's, or an upper bound if that is not known
    list_keys: Callable[[], list[str]]  # one for each blob
    pattern: tuple[str, str] | None = None  # the keys' prefix and separator, if they are regular
    shard_indexes: ShardIndexes | None = None

    def blame(self, failure: _core.Failure) -> Exception:
        return public_error(failure, self.list_keys()[failure.blob])


def is_stock(store: Store, kind: type[Store]) -> bool:
    """True if the store is exactly zarr's class `kind`, with its reads and writes not patched.

    Only such a store can be bypassed, because any other may decrypt, count or cache what it serves.
    """
    if type(store) is not kind or not _METHODS.isdisjoint(vars(store)):
        return False
    return _are_own_methods(kind.__module__, kind.get, kind.set, kind.delete)


@lru_cache(maxsize=16)
def _are_own_methods(module: str, *methods: Any) -> bool:
    home = vars(sys.modules[module])
    return all(getattr(method, "__globals__", None) is home for method in methods)


def unwrapped(store: Store) -> Any:
    """Returns the store inside any wrappers that add nothing to it."""
    with suppress(NotNative):
        while is_stock(store, WrapperStore):
            store = wrapped_store(store)
    return store


def file_system_of(store: Any) -> str:
    """Returns the module of a stock FsspecStore's file system, if that is not patched either."""
    if not is_stock(store, FsspecStore):
        return ""
    fs = getattr(store.fs, "sync_fs", store.fs)
    return "" if vars(fs).keys() & {"_cat_file", "_pipe_file"} else str(type(fs).__module__)


async def get(store: Store, key: str, byte_range: ByteRequest | None = None) -> Bytes | None:
    if byte_range is None:
        data = await store.get(key, prototype=buffer_prototype)
    else:
        data = await store.get(key, prototype=buffer_prototype, byte_range=byte_range)
    return None if data is None else data.as_numpy_array()


async def get_inner_chunks(place: Place, key: str, byte_range: ByteRequest) -> Bytes | None:
    """Fetches a byte range of a shard, through `get_ranges` if that is defined outside zarr.

    zarr fetches inner chunks with `get_ranges`, so a custom one must be called. Otherwise this uses
    `get`, because the `get_ranges` of zarr's wrappers would bypass a subclass's `get`.
    """
    method: Any = getattr(place.store, "get_ranges", None)
    if method is None or getattr(method, "__module__", "").startswith("zarr."):
        return await get(place.store, key, byte_range)
    gap, size = merging_limits(place.config)
    groups = method(
        key, [byte_range], prototype=buffer_prototype, max_gap_bytes=gap, max_coalesced_bytes=size
    )
    try:
        (data,) = [data async for group in groups for _, data in group]
    except BaseExceptionGroup as errors:
        if errors.split(FileNotFoundError)[1] is None:  # Every error is "not found".
            return None
        raise errors.exceptions[0] from None
    return None if data is None else data.as_numpy_array()
