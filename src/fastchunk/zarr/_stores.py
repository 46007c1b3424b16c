"""The two ways in which a store's bytes reach the core."""

import os
from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray
from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.storage import LocalStore

from fastchunk._errors import DecodeError, public_error
from fastchunk._plan import (
    ABSENT,
    BLOB,
    CELL,
    OFFSET,
    SIZE,
    TO_THE_END,
    Encoding,
    Extents,
    decode_grid,
    whole_blobs,
)
from fastchunk._selection import Picks
from fastchunk.zarr._fetch import Request, fetch

# Skipping less than this is not worth a request, and longer requests would delay decoding.
LARGEST_GAP = 64 * 1024
LARGEST_MERGED = 8 * 1024 * 1024


class Objects(ABC):
    """What a store holds under some keys. An extent's blob is the number of a key."""

    def __init__(self, keys: list[str], threads: int | None) -> None:
        self.keys, self.threads = keys, threads

    @abstractmethod
    def decode(
        self,
        encoding: Encoding,
        picks: Sequence[Picks],
        out: NDArray[Any],
        extents: Extents | None,
        missing: NDArray[np.uint8] | None,
    ) -> None:
        """A key that is not found is marked in `missing`, or is an error without that."""


def is_local(store: Store) -> TypeGuard[LocalStore]:
    """A subclass may decrypt, count or cache, so only the class itself is bypassed."""
    return type(store) is LocalStore


def objects_in(
    store: Store, keys: list[str], threads: int | None, loop: AbstractEventLoop | None
) -> Objects:
    if is_local(store):
        return _Files(store, keys, threads)
    return _Fetched(store, keys, threads, loop)


class _Files(Objects):
    """The core's threads read the files themselves."""

    def __init__(self, store: LocalStore, keys: list[str], threads: int | None) -> None:
        super().__init__(keys, threads)
        folder = os.fspath(store.root) + "/"
        self.paths = [folder + key for key in keys]

    def decode(
        self,
        encoding: Encoding,
        picks: Sequence[Picks],
        out: NDArray[Any],
        extents: Extents | None,
        missing: NDArray[np.uint8] | None,
    ) -> None:
        decode_grid(
            encoding,
            picks,
            out,
            self.paths,
            lambda failure, row: public_error(
                failure, self.keys[row if extents is None else extents[row, BLOB]]
            ),
            threads=self.threads,
            extents=extents,
            missing=missing,
        )


class _Fetched(Objects):
    """The store fetches on the event loop, while this thread decodes what has arrived."""

    def __init__(
        self, store: Store, keys: list[str], threads: int | None, loop: AbstractEventLoop | None
    ) -> None:
        super().__init__(keys, threads)
        self.store, self.loop = store, loop

    def decode(
        self,
        encoding: Encoding,
        picks: Sequence[Picks],
        out: NDArray[Any],
        extents: Extents | None,
        missing: NDArray[np.uint8] | None,
    ) -> None:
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

        extents = whole_blobs(len(self.keys)) if extents is None else extents
        absent = extents[:, BLOB] == ABSENT
        if absent.any():
            decode_rows(extents[absent], [], [])
        wanted, requests = _merge(extents[~absent], self.keys, encoding.chunk_size)

        with fetch(self.store, requests, self.loop) as batches:
            for batch in batches:
                rows = np.concatenate([wanted[request.rows] for request, _ in batch])
                counts = [request.rows.stop - request.rows.start for request, _ in batch]
                for request, data in batch:
                    _check_reply(request, data, missing is not None)
                    if data is None and missing is not None:
                        missing[wanted[request.rows.start, BLOB]] = 1
                rows[:, BLOB] = np.repeat(np.arange(len(batch)), counts)
                decode_rows(
                    rows, [data for _, data in batch], [request.key for request, _ in batch]
                )


def _merge(extents: Extents, keys: list[str], chunk_size: int) -> tuple[Extents, list[Request]]:
    """Requests for runs of neighbours, and the extents with offsets into their request's reply."""
    extents = extents[np.lexsort((extents[:, OFFSET], extents[:, BLOB]))]
    runs: list[list[int]] = []  # blob, first byte, end, first row
    for row, (blob, offset, size) in enumerate(extents[:, BLOB : SIZE + 1].tolist()):
        if (
            runs
            and (last := runs[-1])[0] == blob
            and offset - last[2] <= LARGEST_GAP
            and offset + size - last[1] <= LARGEST_MERGED
        ):
            last[2] = max(last[2], offset + size)
        else:
            runs.append([blob, offset, offset + size, row])

    requests = []
    ends = [run[3] for run in runs[1:]] + [len(extents)]
    for (blob, start, end, row), end_row in zip(runs, ends, strict=False):
        byte_range: ByteRequest | None = None
        if end != TO_THE_END:
            byte_range = SuffixByteRequest(-start) if start < 0 else RangeByteRequest(start, end)
            extents[row:end_row, OFFSET] -= start
        size = chunk_size if byte_range is None else end - start
        if size > 2 * chunk_size + LARGEST_MERGED:  # the store would allocate that much
            cause = f"the shard index states {size} stored bytes for {chunk_size} decoded"
            raise DecodeError(f"chunk {keys[blob]}: {cause}", keys[blob])
        requests.append(Request(keys[blob], byte_range, size, slice(row, end_row)))
    return extents, requests


def _check_reply(request: Request, data: NDArray[np.uint8] | None, may_be_missing: bool) -> None:
    key = request.key
    if data is None:
        if not may_be_missing:
            raise FileNotFoundError(f"chunk {key}: the shard vanished after its index was read")
    elif request.byte_range is not None and len(data) != request.size:
        # More bytes are as bad as fewer: a server that ignores ranges sends the wrong ones.
        cause = f"the store gave {len(data)} bytes, expected {request.size} ({request.byte_range})"
        raise DecodeError(f"chunk {key}: {cause}", key)
