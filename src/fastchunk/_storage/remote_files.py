"""Fetches exact ranges of an fsspec file side by side, and all from one version of the file."""

import asyncio
import os
import sys
import weakref
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from fastchunk._plan.jobs import ChunkTable, Extents
from fastchunk._storage.connections import OwnLoop, SharedLoop, own_loop
from fastchunk._storage.file_objects import LARGEST_GAP
from fastchunk._storage.ranges import Span, joined, merged
from fastchunk._storage.replies import (
    HTTP,
    S3,
    Bytes,
    Tagged,
    get_from_s3,
    get_over_http,
    range_header,
)
from fastchunk._storage.threads import REQUESTS_AT_ONCE, requested
from fastchunk._storage.throttle import Throttle

_LEAST_REQUEST, _LARGEST_REQUEST = 2**20, 4 * 2**20
_BYTES_IN_FLIGHT = 256 * 2**20
# The keys under which file systems report a file's version, with the most reliable first. On Google
# Cloud Storage, the ETag also changes with the metadata.
_MARKS = ("generation", "ETag", "etag", "Last-Modified", "LastModified", "last_modified", "mtime")
# The files of these modules read what their file system gives for their path. A file of any other
# class is read through its own `_fetch_range`.
_KNOWN = (HTTP, S3, "gcsfs.core", "adlfs.spec")


def is_remote(file: Any) -> bool:
    """True for an fsspec file on a network, unless its cache holds all of it."""
    kind: Any = getattr(sys.modules.get("fsspec.spec"), "AbstractBufferedFile", ())
    return bool(
        isinstance(file, kind)
        # A subclass, or a method that is set on the file, may change what is read.
        and "_fetch_range" in vars(type(file))
        and type(file).readinto is kind.readinto
        and (type(file).read is kind.read or type(file).__module__ in _KNOWN)
        and not vars(file).keys() & {"read", "readinto", "seek", "_fetch_range"}
        # Only the asynchronous file systems let several threads make requests at once.
        and file.fs.async_impl
        and file.mode == "rb"
        and file.size
        and file.cache.name not in ("all", "parts")
        and (file.size > file.blocksize or file.cache.name == "none")
    )


class RemoteFile:
    """One version of an open file, and the ranges of it that were used last.

    It does not keep the file alive.
    """

    def __init__(self, file: Any, room: int | None = None) -> None:
        """With `room`, which bounds what is kept, this replaces the file's own methods."""
        self._file, self.path, self.size = weakref.ref(file), file.path, int(file.size)
        self._process = getattr(file.fs, "_pid", os.getpid())  # the one that fsspec serves
        self.mark = mark_in(file.details)
        # Over HTTP, fsspec notes only the size. The bytes that it has cached then stand for the
        # version that was opened, until they have been compared with the server's.
        self._is_compared = self.mark is not None
        self._checked_at: object = None
        self._settled_at: str | None = None
        self._is_only_reader = room is not None
        has_cache = file.cache.name != "none" or room
        self.block_size: int = min(file.blocksize, _LARGEST_REQUEST) if has_cache else 0
        self._room = room or 2 * self.block_size * getattr(file.cache, "maxblocks", 1)
        self._kept: OrderedDict[tuple[int, int], Bytes] = OrderedDict()

    @contextmanager
    def requests(self, *, holds_lock: bool) -> Iterator["Requests"]:
        """`holds_lock` says that this thread holds h5py's lock while it waits for replies."""
        if (file := self._file()) is None or file.closed:
            raise ValueError(f"{self.path} is closed")
        fs = file.fs if type(file).__module__ in _KNOWN else None
        if fs is None:
            self.require_same_process()
        is_shared = fs is not None and not holds_lock and self._process == os.getpid() and fs.loop
        with nullcontext(SharedLoop(fs)) if is_shared else own_loop(fs) as loop:
            requests = Requests(self, file, loop, holds_lock)
            if not self._is_compared:
                self._compare_cache(file.cache, requests)
            yield requests

    @contextmanager
    def read_by_library(self, *, holds_lock: bool) -> Iterator[None]:
        """Checks the version of whatever the block reads through the file's own methods."""
        if self._is_only_reader:
            yield
            return
        self.require_same_process()
        if not self._is_compared:
            with self.requests(holds_lock=holds_lock):
                pass
        try:
            yield
        except OSError:
            self._check_new_fetches(holds_lock)
            raise
        self._check_new_fetches(holds_lock)

    def require_same_process(self) -> None:
        if self._process != os.getpid():
            raise OSError(f"{self.path} was opened before this process was forked; open it again")

    def require_same_version(self, reply: Tagged) -> None:
        self.mark = self.mark or reply.weak_tag
        if reply.weak_tag in (None, self.mark):
            self._settled_at = self._settled_at or reply.settled_at
        # Mirrors behind one URL may give the same file different tags.
        elif reply.settled_at is None or reply.settled_at != self._settled_at:
            raise self.replaced()
        if reply.size not in (None, self.size):
            raise self.replaced()

    def note_version(self, *, holds_lock: bool) -> None:
        """Asks the server for the version, unless fsspec has noted it."""
        if self.mark is None:
            with self.requests(holds_lock=holds_lock) as requests:
                requests.result(requests.start(0, 1))

    def replaced(self) -> OSError:
        return OSError(f"{self.path} has been replaced since it was opened; open it again")

    def find(self, start: int, stop: int) -> Bytes | None:
        for (first, end), data in reversed(self._kept.copy().items()):
            if first <= start and stop <= end:
                with suppress(KeyError):  # Another thread has just dropped it.
                    self._kept.move_to_end((first, end))
                return data[start - first : stop - first]
        return None

    def keep(self, start: int, data: Bytes) -> None:
        self._kept[start, start + len(data)] = data
        size = sum(map(len, self._kept.copy().values()))
        with suppress(KeyError):
            while size > self._room or len(self._kept) > 8 * REQUESTS_AT_ONCE:
                size -= len(self._kept.popitem(last=False)[1])

    def _compare_cache(self, cache: Any, requests: "Requests") -> None:
        start, cached = getattr(cache, "start", None) or 0, getattr(cache, "cache", None)
        if hasattr(cache, "cache_info") and 0 < cache.cache_info().currsize < cache.maxblocks:
            cached = cache._fetch(0, cache.blocksize)  # No block has been evicted yet.
        if isinstance(cached, bytes) and cached:
            now = requests.read(start, start + len(cached))
            # Another thread may have moved the cache's window between the two lookups above.
            if now.tobytes() != cached and (getattr(cache, "start", None) or 0) == start:
                raise self.replaced()
        self._is_compared = True

    def _check_new_fetches(self, holds_lock: bool) -> None:
        cache = getattr(self._file(), "cache", None)
        fetched = getattr(cache, "total_requested_bytes", 0)  # Some caches do not count.
        if cache is not None and (not fetched or fetched != self._checked_at):
            with self.requests(holds_lock=holds_lock) as requests:
                requests.result(requests.start(0, 1))
            self._checked_at = fetched


class Requests:
    """The requests that one call makes. A reply from another version raises OSError."""

    def __init__(
        self, remote: RemoteFile, file: Any, loop: SharedLoop | OwnLoop, holds_lock: bool
    ) -> None:
        self._remote, self._file, self._loop, self._holds_lock = remote, file, loop, holds_lock
        self._throttle = Throttle(REQUESTS_AT_ONCE)

    def start(self, start: int, stop: int) -> Any:
        """Starts to fetch a range, which ends early if the file does."""
        return self._loop.start(self._outcome_of(start, min(stop, self._remote.size)))

    def result(self, started: Any) -> Bytes:
        outcome: Bytes | BaseException = self._loop.result(started)
        if isinstance(outcome, BaseException):
            raise _new_error(outcome, self._remote.path) from outcome
        return outcome

    def read(self, start: int, stop: int, page: int = 0) -> Bytes:
        """Returns a range. Unless it has been kept, the whole pages that hold it are fetched."""
        stop = min(stop, self._remote.size)
        if (data := self._remote.find(start, stop)) is not None:
            return data
        first, end = (start - start % page, stop + -stop % page) if page else (start, stop)
        self._remote.keep(first, data := self.result(self.start(first, end)))
        return data[start - first : stop - first]

    def tables(self, extents: Extents, *, padded: bool) -> Iterator[ChunkTable]:
        """Yields tables of the extents as they arrive."""
        share = int(extents["size"].sum()) // REQUESTS_AT_ONCE
        spans = merged(extents, LARGEST_GAP, min(max(share, _LEAST_REQUEST), _LARGEST_REQUEST))
        if spans[-1].stop - spans[0].start <= (block := self._remote.block_size):
            # A small read fetches whole blocks, as the file would, since more such reads may
            # follow.
            yield _table([(span, self.read(*span[:2], block)) for span in spans], padded)
            return
        waiting = deque(spans)
        under_way: deque[tuple[Span, Any]] = deque()
        try:
            while waiting or under_way:
                self._start_more(waiting, under_way)
                arrived = self._arrived(under_way)
                self._start_more(waiting, under_way)
                yield _table(arrived, padded)
        finally:
            for _, reply in under_way:
                if not isinstance(reply, np.ndarray):
                    reply.cancel()

    def _start_more(self, waiting: deque[Span], under_way: deque[tuple[Span, Any]]) -> None:
        size = sum(span.stop - span.start for span, _ in under_way)
        while waiting and size < _BYTES_IN_FLIGHT and len(under_way) < 4 * REQUESTS_AT_ONCE:
            span = waiting.popleft()
            size += span.stop - span.start
            kept = self._remote.find(*span[:2])
            under_way.append((span, self.start(*span[:2]) if kept is None else kept))

    def _arrived(self, under_way: deque[tuple[Span, Any]]) -> list[tuple[Span, Bytes]]:
        """Waits for the oldest request, and takes it and the finished ones that follow it."""
        arrived: list[tuple[Span, Bytes]] = []
        while under_way:
            span, reply = under_way[0]
            if not isinstance(reply, np.ndarray):
                if arrived and not reply.done():
                    break
                self._remote.keep(span.start, reply := self.result(reply))
            under_way.popleft()
            arrived.append((span, reply))
        return arrived

    async def _outcome_of(self, start: int, stop: int) -> Bytes | BaseException:
        """Returns the bytes, or an error without its traceback.

        A task that kept a traceback would form a cycle with the caller's frames. The collector
        might then free their h5py objects on fsspec's thread, which would wait for h5py's lock.
        """
        try:
            return await self._fetch(start, stop)
        except (Exception, asyncio.CancelledError) as error:
            error.__cause__ = error.__context__ = None
            return error.with_traceback(None)

    async def _fetch(self, start: int, stop: int) -> Bytes:
        parts = []
        while start < stop:  # A server may send less than it was asked for.
            reply = await self._throttle.request(partial(self._get, start, stop))
            self._remote.require_same_version(reply)
            # A server that knows no ranges sends the whole file.
            part = reply.data[start:stop] if len(reply.data) == self._remote.size else reply.data
            if not 0 < len(part) <= stop - start:
                expected = f"expected {stop - start} at {start}"
                raise OSError(f"{self._remote.path} gave {len(part)} bytes, {expected}")
            parts.append(part)
            start += len(part)
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.uint8), *parts])

    async def _get(self, start: int, stop: int) -> Tagged:
        file, fs = self._file, self._loop.fs
        if type(file).__module__ == HTTP:
            return await get_over_http(fs, file.url, range_header(start, stop), file.kwargs)
        if type(file).__module__ == S3:
            return await get_from_s3(fs, file.path, range_header(start, stop), file.version_id)
        if fs is not None:
            data = await fs._cat_file(file.path, start=start, end=stop)
            fs.invalidate_cache(file.path)
            return _tagged(data, await fs._info(file.path))
        get = partial(_get_by_own_method, file, start, stop)
        return get() if self._holds_lock else await asyncio.wrap_future(requested(get))


def _new_error(error: BaseException, path: str) -> OSError:
    """Returns an error to raise in place of one that a connection may still refer to."""
    message = str(error) if path in str(error) else f"{path}: {str(error) or repr(error)}"
    if number := getattr(error, "errno", None):
        return OSError(number, message)
    kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return kind(message) if issubclass(kind, OSError) else OSError(message)


def _get_by_own_method(file: Any, start: int, stop: int) -> Tagged:
    data = file._fetch_range(start, stop)
    file.fs.invalidate_cache(file.path)
    return _tagged(data, file.fs.info(file.path))


def _tagged(data: bytes, details_afterwards: Any) -> Tagged:
    mark, size = mark_in(details_afterwards), details_afterwards["size"]
    return Tagged(np.frombuffer(data, np.uint8), None, mark, size)


def mark_in(details: Any) -> str | None:
    return next(map(str, filter(None, map(details.get, _MARKS))), None)


def _table(arrived: list[tuple[Span, Bytes]], padded: bool) -> ChunkTable:
    blobs = [data for _, data in arrived]
    if padded and (lacking := arrived[-1][0].stop - arrived[-1][0].start - len(blobs[-1])):
        blobs[-1] = np.pad(blobs[-1], (0, lacking))
    return ChunkTable(blobs, joined([span.extents for span, _ in arrived]))
