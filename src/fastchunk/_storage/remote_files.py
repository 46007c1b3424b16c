"""Fetches exact ranges of an fsspec file concurrently. Its own `read` would fetch whole blocks."""

import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any

from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._storage.file_objects import LARGEST_GAP
from fastchunk._storage.ranges import Span, joined, merged
from fastchunk._storage.threads import REQUESTS_AT_ONCE, requested

_LEAST_REQUEST, _LARGEST_REQUEST = 2**20, 4 * 2**20
_BYTES_IN_FLIGHT = 256 * 2**20
# These fsspec caches keep everything that has been read, or load all that is needed in advance.
_WHOLE_CACHES = ("all", "mmap", "parts")
# The keys under which file systems report a file's version, with the most reliable first.
_MARKS = ("ETag", "etag", "generation", "Last-Modified", "LastModified", "last_modified", "mtime")


def is_remote(file: Any) -> bool:
    """True for an fsspec file on a network, if it is larger than the blocks that it fetches."""
    kind = getattr(sys.modules.get("fsspec.spec"), "AbstractBufferedFile", ())
    return bool(
        isinstance(file, kind)
        # A subclass, or a method that is set on the file, may change what is read.
        and "_fetch_range" in vars(type(file))
        and not vars(file).keys() & {"read", "readinto"}
        # Only the asynchronous file systems let several threads make requests at once.
        and file.fs.async_impl
        and file.mode == "rb"
        and 0 < file.blocksize < (file.size or 0)
        and file.cache.name not in _WHOLE_CACHES
    )


def replaced(file: Any) -> OSError:
    return OSError(f"{file.path} has been replaced since it was opened; open it again")


class RemoteFile:
    """What is known about one open file. This does not hold the file itself."""

    def __init__(self) -> None:
        self._first_mark: Future[Any] | None = None
        # The most recently used ranges are cached here, because fsspec's block cache is bypassed.
        self._kept: OrderedDict[tuple[int, int], bytes] = OrderedDict()

    @staticmethod
    def fit_in_one_block(file: Any, extents: Extents) -> bool:
        """True if the extents span no more than the file's block size.

        The file's own `read` then needs at most two requests, and caches the replies.
        """
        reach = (extents["offset"] + extents["size"]).max() - extents["offset"].min()
        return bool(reach <= file.blocksize)

    def note_version(self, file: Any) -> Future[Any]:
        """Returns a future for the file's version. Only the first call starts a request for it.

        If that request has failed, a later call may start another.
        """
        if (mark := self._first_mark) is None:
            mark = self._first_mark = requested(partial(_first_mark_of, file))
        return mark

    def tables_from(self, file: Any, extents: Extents, *, padded: bool) -> Iterator[ChunkTable]:
        """Fetches the extents concurrently, and yields tables of them as they arrive.

        If the file has been replaced, this raises OSError before it yields any of the new bytes.
        """
        first_mark = self.note_version(file)
        share = int(extents["size"].sum()) // REQUESTS_AT_ONCE
        request_size = min(max(share, _LEAST_REQUEST), _LARGEST_REQUEST)
        waiting = deque(merged(extents, LARGEST_GAP, request_size))
        under_way: deque[tuple[Span, bytes | Future[bytes]]] = deque()
        try:
            while waiting or under_way:
                self._request(file, waiting, under_way)
                spans, blobs, is_any_new = _arrived(under_way)
                self._request(file, waiting, under_way)
                if is_any_new:
                    self._require_unchanged(file, first_mark)
                    self._keep(file, spans, blobs)
                if padded:
                    blobs = [
                        b.ljust(s.stop - s.start, b"\0") for b, s in zip(blobs, spans, strict=True)
                    ]
                yield ChunkTable(list(blobs), joined([span.extents for span in spans]))
        finally:
            for _, reply in under_way:
                if isinstance(reply, Future):
                    reply.cancel()

    def _request(self, file: Any, waiting: deque[Span], under_way: deque[Any]) -> None:
        size = sum(span.stop - span.start for span, _ in under_way)
        while waiting and size < _BYTES_IN_FLIGHT and len(under_way) < 4 * REQUESTS_AT_ONCE:
            span = waiting.popleft()
            size += span.stop - span.start
            if (kept := self._kept.pop(span[:2], None)) is not None:
                self._kept[span[:2]] = kept
            under_way.append((span, kept or requested(partial(fetch_range, file, *span[:2]))))

    def _require_unchanged(self, file: Any, first: Future[Any]) -> None:
        if getattr(file.fs, "version_aware", False):  # The file's requests name their version.
            return
        details = _details_now(file)
        if first.exception() is not None:
            self._first_mark = None
        if details["size"] not in (file.size, None) or _mark_in(details) != first.result():
            raise replaced(file)

    def _keep(self, file: Any, spans: list[Span], blobs: list[bytes]) -> None:
        self._kept.update((span[:2], blob) for span, blob in zip(spans, blobs, strict=True))
        size = sum(map(len, list(self._kept.values())))
        while self._kept and size > file.blocksize * getattr(file.cache, "maxblocks", 1):
            size -= len(self._kept.popitem(last=False)[1])


def _arrived(under_way: deque[Any]) -> tuple[list[Span], list[bytes], bool]:
    """Waits for the oldest request, and takes it and the finished ones that directly follow it.

    Returns their spans, their bytes, and whether any of them was fetched rather than cached.
    """
    spans: list[Span] = []
    blobs: list[bytes] = []
    is_any_new = False
    while under_way:
        span, reply = under_way[0]
        if isinstance(reply, Future):
            if spans and not reply.done():
                break
            reply, is_any_new = reply.result(), True
        under_way.popleft()
        spans.append(span)
        blobs.append(reply)
    return spans, blobs, is_any_new


def fetch_range(file: Any, start: int, stop: int) -> bytes:
    """Fetches a range with the file's own method, which sends the headers it was opened with."""
    parts, stop = [], min(stop, file.size)
    while start < stop:  # A server may send less than it was asked for.
        parts.append(part := file._fetch_range(start, stop))
        if not 0 < len(part) <= stop - start:
            raise OSError(f"{file.path} gave {len(part)} bytes, expected {stop - start} at {start}")
        start += len(part)
    return b"".join(parts)


def _details_now(file: Any) -> Any:
    file.fs.invalidate_cache(file.path)
    is_http = type(file).__module__ == "fsspec.implementations.http"
    return file.fs.info(file.path, **(file.kwargs if is_http else {}))


def _first_mark_of(file: Any) -> Any:
    """Returns the file's version as noted when it was opened, or else asks the server for it.

    Over HTTP, fsspec notes only the size when it opens a file.
    """
    return _mark_in(file.details) or _mark_in(_details_now(file))


def _mark_in(details: Any) -> Any:
    return next(filter(None, map(details.get, _MARKS)), None)
