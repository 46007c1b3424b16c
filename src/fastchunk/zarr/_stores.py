"""The two ways in which a store's bytes reach the core."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from zarr.abc.store import Store
from zarr.core.buffer import Buffer
from zarr.core.buffer.cpu import buffer_prototype
from zarr.storage import LocalStore

from fastchunk._errors import public_error
from fastchunk._plan import ABSENT, BLOB, CELL, Encoding, Extents, decode_grid, whole_blobs
from fastchunk._selection import Picks
from fastchunk.zarr._fetch import fetch
from fastchunk.zarr._requests import Request, check_reply, plan_requests
from fastchunk.zarr._threads import Caller
from fastchunk.zarr._versions import get_inner_chunks


def is_local(store: Store) -> TypeGuard[LocalStore]:
    """A subclass may decrypt, count or cache, so only the class itself is bypassed."""
    return type(store) is LocalStore


class Objects:
    """What a store holds under some keys. An extent's blob is the number of a key."""

    def __init__(
        self,
        store: Store,
        keys: list[str],
        config: Any,
        threads: int | None = None,
        caller: Caller | None = None,
    ) -> None:
        self.store, self.keys, self.config = store, keys, config
        self.threads, self.caller = threads, caller
        self.missing = np.zeros(len(keys), np.uint8)  # marks the keys that were not found

    def decode(
        self,
        encoding: Encoding,
        picks: Sequence[Picks],
        out: NDArray[Any],
        extents: Extents | None,
        *,
        inner: bool,
    ) -> None:
        """`inner` says that the extents came from a shard's index."""

        def decode_blobs(blobs: list[Any], keys: list[str], rows: Extents | None) -> None:
            decode_grid(
                encoding,
                picks,
                out,
                blobs,
                lambda failure, row: public_error(
                    failure, keys[row if rows is None else rows[row, BLOB]]
                ),
                threads=self.threads,
                extents=rows,
                missing=self.missing,
            )

        if is_local(self.store):  # the core's threads read the files themselves
            folder = os.fspath(self.store.root) + "/"
            decode_blobs([folder + key for key in self.keys], self.keys, extents)
            return
        extents = whole_blobs(len(self.keys)) if extents is None else extents
        absent = extents[:, BLOB] == ABSENT
        if absent.any():
            decode_blobs([], [], extents[absent])
        self._fetch(extents[~absent], encoding.chunk_size, inner, decode_blobs)

    def _fetch(
        self,
        extents: Extents,
        chunk_size: int,
        inner: bool,
        decode_blobs: Callable[[list[Any], list[str], Extents], None],
    ) -> None:
        """The store fetches on the event loop, while this thread decodes what has arrived."""

        async def get(request: Request) -> Buffer | None:
            if inner:
                return await get_inner_chunks(
                    self.store, request.key, request.byte_range, self.config
                )
            return await self.store.get(request.key, buffer_prototype, request.byte_range)

        wanted, requests = plan_requests(extents, self.keys, chunk_size, self.config)
        with fetch(get, requests, self.caller) as batches:
            for batch in batches:
                for request, data in batch:
                    check_reply(request, data)
                    if data is None:
                        self.missing[wanted[request.rows.start, BLOB]] = 1
                served = [wanted[request.rows] for request, _ in batch]
                rows = np.concatenate(served)
                rows[:, BLOB] = np.repeat(np.arange(len(batch)), list(map(len, served)))
                blobs, keys = [data for _, data in batch], [request.key for request, _ in batch]
                decode_blobs(blobs, keys, rows[rows[:, CELL].argsort()])
                del blobs, data  # they no longer count as in flight
