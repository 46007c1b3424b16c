"""Fetches ranges together with the ETag of their blob, which zarr's stores do not pass on."""

from importlib.util import find_spec
from typing import Any

import numpy as np
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.storage import FsspecStore, ObjectStore

from fastchunk._storage.forks import imported
from fastchunk._storage.place import file_system_of, get, is_stock
from fastchunk._storage.replies import (
    HTTP,
    S3,
    Bytes,
    Tagged,
    get_from_s3,
    get_over_http,
    range_header,
    strong,
)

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
        if where is None:
            return untagged(await get(self._through_fsspec, key))
        return await get_tagged(self._through_fsspec, key, where)


def has_tags(store: Store) -> bool:
    return (
        type(store) is UrlStore
        or is_stock(store, ObjectStore)
        or file_system_of(store) in (HTTP, S3)
    )


def untagged(data: Bytes | None) -> Tagged | None:
    return None if data is None else Tagged(data)


async def get_tagged(store: Any, key: str, where: ByteRequest) -> Tagged | None:
    """Returns None if the blob is not in the store."""
    if type(store) is UrlStore:
        return await store.get_tagged(key, where)
    if not has_tags(store):
        return untagged(await get(store, key, where))
    if not is_stock(store, ObjectStore):
        return await _get_through_fsspec(store, key, where)
    try:
        return await _received(await store.store.get_async(key, options=_options_for(where)))
    except _NOT_FOUND:
        return None
    except imported("obstore.exceptions").NotSupportedError:  # Azure has no suffix requests.
        return untagged(await get(store, key, where))


async def _get_through_fsspec(store: Any, key: str, where: Any) -> Tagged | None:
    is_range = isinstance(where, RangeByteRequest)
    wanted = range_header(where.start, where.end) if is_range else range_header(-where.suffix, None)
    fs, path = store.fs, path_in(store, key)
    try:
        if file_system_of(store) == HTTP:
            return await get_over_http(fs, path, wanted, fs.kwargs)
        return await get_from_s3(fs, path, wanted, None)
    except store.allowed_exceptions:
        return None


def path_in(store: FsspecStore, key: str) -> str:
    return f"{store.path.rstrip('/')}/{key}" if store.path else key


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
    tag = strong(reply.meta["e_tag"])
    return Tagged(np.frombuffer(await reply.bytes_async(), np.uint8), tag)
