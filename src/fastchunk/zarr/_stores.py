"""The two ways in which a store's bytes reach the core."""

import os
from asyncio import AbstractEventLoop
from collections.abc import Sequence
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
        loop: AbstractEventLoop | None = None,
    ) -> None:
        self.store, self.keys, self.config = store, keys, config
        self.threads, self.loop = threads, loop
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
        if not is_local(self.store):
            self._fetch_and_decode(encoding, picks, out, extents, inner)
            return
        # The core's threads read the files themselves.
        folder, keys = os.fspath(self.store.root) + "/", self.keys
        decode_grid(
            encoding,
            picks,
            out,
            [folder + key for key in keys],
            lambda failure, row: public_error(
                failure, keys[row if extents is None else extents[row, BLOB]]
            ),
            threads=self.threads,
            extents=extents,
            missing=self.missing,
        )

    def _fetch_and_decode(
        self,
        encoding: Encoding,
        picks: Sequence[Picks],
        out: NDArray[Any],
        extents: Extents | None,
        inner: bool,
    ) -> None:
        """The store fetches on the event loop, while this thread decodes what has arrived."""

        def decode_rows(rows: Extents, blobs: list[Any], keys: list[str]) -> None:
            rows = rows[rows[:, CELL].argsort()]
            decode_grid(
                encoding,
                picks,
                out,
                blobs,
                lambda failure, row: public_error(failure, keys[rows[row, BLOB]]),
                threads=self.threads,
                extents=rows,
            )

        async def get(request: Request) -> Buffer | None:
            if inner:
                return await get_inner_chunks(
                    self.store, request.key, request.byte_range, self.config
                )
            return await self.store.get(request.key, buffer_prototype, request.byte_range)

        extents = whole_blobs(len(self.keys)) if extents is None else extents
        absent = extents[:, BLOB] == ABSENT
        if absent.any():
            decode_rows(extents[absent], [], [])
        wanted, requests = plan_requests(
            extents[~absent], self.keys, encoding.chunk_size, self.config
        )

        with fetch(get, requests, self.loop) as batches:
            for batch in batches:
                for request, data in batch:
                    check_reply(request, data)
                    if data is None:
                        self.missing[wanted[request.rows.start, BLOB]] = 1
                served = [wanted[request.rows] for request, _ in batch]
                rows = np.concatenate(served)
                rows[:, BLOB] = np.repeat(np.arange(len(batch)), list(map(len, served)))
                decode_rows(
                    rows, [data for _, data in batch], [request.key for request, _ in batch]
                )
