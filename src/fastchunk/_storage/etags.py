"""Fetches ranges together with the ETag of their blob, which zarr's stores do not pass on."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.storage import FsspecStore, ObjectStore

from fastchunk._storage.forks import imported
from fastchunk._storage.place import Bytes, get, is_stock
from fastchunk._storage.shard_indexes import Tagged

_NOT_FOUND = (FileNotFoundError, IsADirectoryError, NotADirectoryError)  # as in zarr's ObjectStore


class UrlStore(ObjectStore):  # type: ignore[type-arg]
    """Reads the same bytes from a URL as zarr would, but through obstore where possible.

    obstore is faster than fsspec, but it does not decode a Content-Encoding, and it rejects a reply
    that does not state its length. Such requests, and any others that fail, are retried through
    fsspec, which raises the error if there is a real one.
    """

    _through_fsspec: Store | None = None

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        reply = await self.get_tagged(key, byte_range)
        return None if reply is None else prototype.buffer.from_array_like(reply.data)

    async def get_tagged(self, key: str, where: ByteRequest | None) -> Tagged | None:
        try:
            reply = await self.store.get_async(key, options=_options_for(where))
            if reply.attributes.get("Content-Encoding", "identity") == "identity":
                return await _received(reply)
        except _NOT_FOUND:
            return None
        except Exception:
            if not _has_fsspec():
                raise
        if self._through_fsspec is None:
            self._through_fsspec = FsspecStore.from_url(self.store.url.rstrip("/"), read_only=True)
        return untagged(await get(self._through_fsspec, key, where))


def has_tags(store: Store) -> bool:
    return type(store) is UrlStore or is_stock(store, ObjectStore)


def untagged(data: Bytes | None) -> Tagged | None:
    return None if data is None else Tagged(data)


async def get_tagged(store: Any, key: str, where: ByteRequest) -> Tagged | None:
    """Returns None if the blob is not in the store."""
    if type(store) is UrlStore:
        return await store.get_tagged(key, where)
    if not has_tags(store):
        return untagged(await get(store, key, where))
    try:
        return await _received(await store.store.get_async(key, options=_options_for(where)))
    except _NOT_FOUND:
        return None
    except imported("obstore.exceptions").NotSupportedError:  # Azure has no suffix requests.
        return untagged(await get(store, key, where))


def _has_fsspec() -> bool:
    return all(map(find_spec, ("fsspec", "aiohttp", "requests")))


def _options_for(where: ByteRequest | None) -> dict[str, Any]:
    if where is None:
        return {}
    if isinstance(where, RangeByteRequest):
        return {"range": (where.start, where.end)}
    if isinstance(where, OffsetByteRequest):
        return {"range": {"offset": where.offset}}
    return {"range": {"suffix": where.suffix}}


async def _received(reply: Any) -> Tagged:
    tag = reply.meta["e_tag"]
    is_strong = tag and not tag.startswith("W/")  # A weak tag does not vouch for the bytes.
    return Tagged(np.frombuffer(await reply.bytes_async(), np.uint8), tag if is_strong else None)
