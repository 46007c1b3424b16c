"""Publishes a target at a URL, where nothing can be renamed.

| Step                                          | What a kill leaves after it                     |
|-----------------------------------------------|-------------------------------------------------|
| Store the whole new target as a hidden `.new` | The old target, and the new one beside it       |
| Zarr: remove the old one, its metadata first  | The new one beside it                           |
| Copy the new one, its root's metadata last    | The new target, twice                           |
| Compare the two listings, and remove `.new`   | The new target                                  |

If there is no old target, Zarr is built in place, and opens only once its metadata is there. Every
call to fsspec here is one that takes a name literally: `rm` and `copy` would take it for a pattern.
"""

import glob
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from zarr.storage import FsspecStore

from fastchunk._convert.publishing.claims import SECONDS_TO_LAPSE, Claim
from fastchunk._convert.publishing.publisher import ROOTS, Publisher, hidden_beside
from fastchunk._datasets.locations import file_system_at

Result = TypeVar("Result")

_ATTEMPTS, _REQUESTS_AT_ONCE, _CLAIM = 3, 16, ".fastchunk.claim"


class UrlPublisher(Publisher):
    def __init__(self, location: str, is_zarr: bool) -> None:
        super().__init__(location.rstrip("/"), is_zarr)
        self._system, self._path = file_system_at(self.location)
        beside = hidden_beside(self._path, "claim", is_unique=False)
        self._claim = Claim(self._system, f"{self._path}/{_CLAIM}" if is_zarr else beside)
        self._is_unfinished = False  # True while the target holds chunks without their metadata.

    def exists(self) -> bool:
        return not self._is_unfinished and bool(self._listed(self._path))

    @contextmanager
    def publishing(self, *, overwrite: bool) -> Iterator[str]:
        try:
            if not self.is_zarr:
                with tempfile.TemporaryDirectory(prefix="fastchunk-") as folder:
                    yield (built := os.path.join(folder, "target.nc"))
                    with self._staged(overwrite) as place:
                        self._upload(built, self._path_of(place))
            elif self.exists():
                with self._staged(overwrite) as place:
                    yield place
            else:
                with self._in_place():
                    yield self.location
        finally:
            self._forget_listings()

    def zarr_store(self, location: str) -> Any:
        return (_LiteralStore if glob.has_magic(location) else FsspecStore).from_url(location)

    def put(self, location: str, documents: dict[str, bytes], *, is_live: bool = False) -> None:
        def store(key: str) -> None:
            self._system.pipe_file(f"{self._path_of(location)}/{key}", documents[key])

        self._require_claim()
        try:
            *others, last = documents
            _for_each(store, others)
            _for_each(store, [last])
        finally:
            self._forget_listings()

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        self._is_unfinished = True
        self._remove(self._path)  # what a killed conversion has left
        try:
            yield
        except BaseException:
            with suppress(Exception):
                self._require_claim()
                self._remove(self._path)
                self._is_unfinished = False
            raise
        self._is_unfinished = False

    @contextmanager
    def _staged(self, overwrite: bool) -> Iterator[str]:
        place = hidden_beside(self.location, "new")
        staged, must_stay = self._path_of(place), False
        try:
            yield place
            self._require_claim()
            self.require_free(overwrite=overwrite)
            sizes, must_stay = self._listed(staged), True
            self._replace_with(staged, sizes)
            must_stay = False
        except BaseException as error:
            if not must_stay:
                raise
            advice = (
                f"{self.location} may not have been replaced; the new target is whole at {place}"
            )
            if not isinstance(error, Exception):
                error.add_note(advice)
                raise
            raise OSError(f"{advice} ({error})") from error
        finally:
            if not must_stay:
                with suppress(Exception):  # The target is as it should be, whatever is left here.
                    self._remove(staged)

    def _replace_with(self, staged: str, sizes: dict[str, int]) -> None:
        def copy(key: str) -> None:
            self._system.cp_file(_join(staged, key), _join(self._path, key))

        if self.is_zarr:
            self._is_unfinished = True
            self._remove(self._path)
        roots = [key for key in sizes if key in ("", *ROOTS)]
        _for_each(copy, sizes.keys() - roots)
        if self.is_zarr:
            self._require_sizes({key: sizes[key] for key in sizes.keys() - roots})
        _for_each(copy, roots)
        self._is_unfinished = False
        self._require_sizes(sizes)

    def _require_sizes(self, sizes: dict[str, int]) -> None:
        if (found := self._listed(self._path)) != sizes:
            key = min(found.items() ^ sizes.items())[0]
            raise OSError(f"{_join(self.location, key)} is not as it was written")

    def _upload(self, built: str, path: str) -> None:
        _retried(lambda: self._system.put_file(built, path))
        if self._listed(path) != {"": os.path.getsize(built)}:
            raise OSError(f"{path} was not stored whole")

    def _remove(self, path: str) -> None:
        """A server may report success for a key that it has not removed, so this looks again."""

        def remove(key: str) -> None:
            with suppress(FileNotFoundError):
                self._system.rm_file(_join(path, key))

        for _ in range(_ATTEMPTS + 2):
            if not (keys := self._listed(path).keys()):
                return
            _for_each(remove, keys & set(ROOTS) or keys)
        raise OSError(f"{_join(path, min(keys))} cannot be removed")

    def _listed(self, path: str) -> dict[str, int]:
        """Returns the size under each key, without the claim."""
        self._system.invalidate_cache()
        found = _retried(lambda: self._system.find(path, detail=True))
        sizes = {
            name[len(path) + 1 :]: details["size"]
            for name, details in found.items()
            if f"{name}/".startswith(f"{path}/") and not name.endswith("/")
        }
        return {key: size for key, size in sizes.items() if key != _CLAIM}

    def _path_of(self, location: str) -> str:
        return f"{os.path.dirname(self._path).rstrip('/')}/{os.path.basename(location)}"

    def _forget_listings(self) -> None:
        """zarr has file systems of its own, whose listings would hide the new chunks."""
        for system in [self._system, *getattr(type(self._system), "_cache", {}).copy().values()]:
            system.invalidate_cache()

    @contextmanager
    def _claimed_further(self) -> Iterator[None]:
        was_claimed = _retried(self._claim.exists)
        if not _retried(self._claim.take):
            raise self._busy(f"; if it has been killed, try again in {SECONDS_TO_LAPSE} seconds")
        try:
            self._claim.keep()
            keys = self._listed(self._path).keys() if was_claimed and self.is_zarr else None
            self._is_unfinished = bool(keys and keys.isdisjoint(ROOTS))
            yield
        finally:
            with suppress(Exception):  # It lapses anyway.
                _retried(lambda: self._claim.release(leaves_mark=self._is_unfinished))

    def _require_claim(self) -> None:
        if not _retried(self._claim.is_held):
            raise self._busy()

    def _keys(self) -> Iterable[str]:
        return self._listed(self._path)

    @contextmanager
    def _old_file(self) -> Iterator[Any]:
        if self._listed(self._path).keys() != {""}:
            yield None
            return
        with self._system.open(self._path, block_size=4096) as file:
            yield file


class _LiteralStore(FsspecStore):
    """zarr's own store would take a key that it deletes for a pattern."""

    async def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            await self.fs._rm_file(f"{self.path}/{key}")


def _join(path: str, key: str) -> str:
    return f"{path}/{key}" if key else path


def _retried(request: Callable[[], Result]) -> Result:
    for attempt in range(1, _ATTEMPTS):
        with suppress(Exception):  # Each file system has its own errors.
            return request()
        time.sleep(0.1 * attempt**2)
    return request()


def _for_each(request: Callable[[str], None], keys: Iterable[str]) -> None:
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        list(pool.map(lambda key: _retried(lambda: request(key)), keys))
    finally:
        pool.shutdown(cancel_futures=True)
