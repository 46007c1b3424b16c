"""One writer's turn at one blob of a store, from reading the old blob to storing the new one.

A lock excludes this process's other writers and, for a local file, other processes. Where storage
can tell that some other writer has replaced the blob all the same, it refuses the new one.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.buffer.cpu import buffer_prototype
from zarr.storage import LocalStore, ObjectStore

from fastchunk import _core
from fastchunk._storage.forks import at_fork, imported
from fastchunk._storage.names import is_in_folder
from fastchunk._storage.place import file_system_of, is_stock, unwrapped
from fastchunk._storage.replies import S3, get_from_s3
from fastchunk._storage.tagged_gets import path_in
from fastchunk._storage.threads import in_thread

# A writer polls for a lock at random intervals of up to this, because its holder cannot wake it.
_SECONDS_BETWEEN_TRIES = 0.002

_turns_at_files: set["Turn"] = set()
at_fork(after_in_child=_turns_at_files.clear)


def most_turns_at_files() -> int:
    """Returns the limit for all calls together. Each turn keeps up to four descriptors open."""
    return min(max(_core.most_descriptors() // 16, 1), 32)


class Turn:
    """A turn in any store, through the store's own methods."""

    # If this is false, a blob that has been read must be stored again even if it is now empty.
    can_remove_if_unchanged = True

    def __init__(self, store: Any, key: str, name: bytes, is_path: bool) -> None:
        self._store, self._key, self._is_path = store, key, is_path
        self._lock, self._has_read = _core.BlobLock(name, is_path), False

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        try:
            while not await self._try_to_take():
                await asyncio.sleep(random.random() * _SECONDS_BETWEEN_TRIES)
            yield
        finally:
            self._lock.unlock()
            _turns_at_files.discard(self)

    async def _try_to_take(self) -> bool:
        if self._is_path and self not in _turns_at_files:
            if len(_turns_at_files) >= most_turns_at_files():
                return False
            _turns_at_files.add(self)
        return await self._run(self._lock.try_lock)

    async def get(self, prototype: BufferPrototype) -> Buffer | None:
        self._has_read = True
        old: Buffer | None = await self._store.get(self._key, prototype=prototype)
        return old

    async def put(self, new: Buffer | None) -> bool:
        """Stores or removes the blob. Returns False instead if it has changed since `get`."""
        if self._has_read and not await self._run(self._lock.is_unchanged):
            return False
        await (self._store.delete(self._key) if new is None else self._store.set(self._key, new))
        return True

    async def _run(self, function: Callable[[], bool]) -> bool:
        return await in_thread(function, for_files=True) if self._is_path else function()


class _TurnAtFile(Turn):
    """The core replaces the file, because the store would not wait for the disk."""

    async def put(self, new: Buffer | None) -> bool:
        contents = None if new is None else new.as_numpy_array()
        return await self._run(partial(self._lock.replace_file, contents, self._has_read))


class _ConditionalTurn(Turn):
    """A turn in an object store, which itself compares the version of the blob."""

    can_remove_if_unchanged = False
    _version: Any = None  # None if the blob was absent

    async def get(self, prototype: BufferPrototype) -> Buffer | None:
        self._has_read = True
        try:
            data, self._version = await self._get_with_version()
        except FileNotFoundError:
            self._version = None
            return None
        return prototype.buffer.from_bytes(data)

    async def put(self, new: Buffer | None) -> bool:
        if not self._has_read:
            return await super().put(new)
        try:
            return new is None or await self._put_if_unchanged(new)
        except Exception as error:
            if not any(words in repr(error) for words in ("NotImplemented", "Not Implemented")):
                raise
        # This server has no conditional writes, so the next best is to look just before.
        seen = self._version
        await self.get(buffer_prototype)
        return self._version == seen and await super().put(new)

    async def _get_with_version(self) -> tuple[Any, Any]:
        raise NotImplementedError

    async def _put_if_unchanged(self, new: Buffer) -> bool:
        raise NotImplementedError


class _TurnInObstore(_ConditionalTurn):
    async def _get_with_version(self) -> tuple[Any, Any]:
        reply = await self._store.store.get_async(self._key)
        version = {name: reply.meta[name] for name in ("e_tag", "version") if reply.meta[name]}
        return await reply.bytes_async(), version

    async def _put_if_unchanged(self, new: Buffer) -> bool:
        errors, mode = imported("obstore.exceptions"), self._version or "create"
        try:
            await self._store.store.put_async(self._key, new.as_buffer_like(), mode=mode)
        except (errors.PreconditionError, errors.AlreadyExistsError, FileNotFoundError):
            return False
        return True


class _TurnInS3fs(_ConditionalTurn):
    # With the last, the blob has been removed. With the one before, another write is under way.
    _CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")

    async def _get_with_version(self) -> tuple[Any, Any]:
        reply = await get_from_s3(self._store.fs, path_in(self._store, self._key), None, None)
        return reply.data.data, reply.weak_tag

    async def _put_if_unchanged(self, new: Buffer) -> bool:
        condition = {"IfMatch": self._version} if self._version else {"IfNoneMatch": "*"}
        path = path_in(self._store, self._key)
        try:
            # Only a single request takes the condition, so the blob is not cut into parts.
            await self._store.fs._pipe_file(path, new.to_bytes(), chunksize=2**32, **condition)
        except OSError as error:
            response = getattr(error.__cause__, "response", {})
            if response.get("Error", {}).get("Code") in self._CONFLICTS:
                return False
            raise
        return True


def turns_in(store: Any) -> Callable[[str, bytes], Turn]:
    """Returns a function that makes a turn at the blob with a given key and name."""
    inner, kind = unwrapped(store), Turn
    backend = type(inner.store).__name__ if is_stock(inner, ObjectStore) else file_system_of(inner)
    is_path = is_in_folder(store)
    if is_stock(inner, LocalStore) or backend in ("LocalStore", "fsspec.implementations.local"):
        kind = _TurnAtFile if is_path else Turn
    elif backend in ("S3Store", "GCSStore", "AzureStore"):
        kind = _TurnInObstore
    elif backend == S3:
        kind = _TurnInS3fs
    return lambda key, name: kind(inner, key, name, is_path)


@contextmanager
def turn_at_whole(name: bytes, is_path: bool) -> Iterator[None]:
    """Locks a whole array, for a writer whose chunks fastchunk never sees."""
    lock = _core.BlobLock(name, is_path)
    try:
        while not lock.try_lock():
            time.sleep(random.random() * _SECONDS_BETWEEN_TRIES)
        yield
    finally:
        lock.unlock()
