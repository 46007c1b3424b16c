"""Publishes a target on a disk.

| Step                                       | What a kill or a power cut leaves after it       |
|--------------------------------------------|--------------------------------------------------|
| Build it under a hidden name, and sync it  | The old target, and a hidden `.partial`          |
| Exchange it with the old one, or rename it | The new target, and the old one as `.partial`    |
| Sync the folder that holds them            | The same                                         |
| Remove the old one, its metadata first     | The new target, and what cannot be opened        |

Where folders cannot be exchanged, as on NFS, the old one is first renamed to a hidden `.old`. If a
kill leaves it there, the next conversion to that target puts it back.
"""

import logging
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from zarr.storage import LocalStore

from fastchunk import _core
from fastchunk._convert.publishing.publisher import ROOTS, Publisher, hidden_beside
from fastchunk._storage.folders import files_under, remove_file, remove_folder

# The disk can then store many files with one flush.
_SYNCS_AT_ONCE = 32


class LocalPublisher(Publisher):
    folder: str

    def __init__(self, location: str, is_zarr: bool) -> None:
        super().__init__(location, is_zarr)
        self.folder, self._synced_at = os.path.dirname(location), time.time()
        self._set_aside = hidden_beside(location, "old", is_unique=False)
        if not os.path.isdir(self.folder):
            raise FileNotFoundError(f"the target's folder {self.folder} does not exist")

    def exists(self) -> bool:
        return os.path.lexists(self.location)

    @contextmanager
    def publishing(self, *, overwrite: bool) -> Iterator[str]:
        place, old = hidden_beside(self.location, "partial"), _identity(self.location)
        new = None
        try:
            if self.is_zarr:
                os.mkdir(place)
            else:
                open(place, "xb").close()
            new = _identity(place)
            if old is not None:  # What was private stays so, and is never anything else.
                os.chmod(place, os.stat(self.location).st_mode | 0o600)
                _core.copy_access_list(os.fsencode(self.location), os.fsencode(place))
            yield place
            _sync_tree(place)
            if _identity(place) != new:
                raise OSError(f"the unfinished target {place} has been moved or replaced")
            self._swap_in(place, old, overwrite)
        finally:
            self._tidy(place, old, new)

    def zarr_store(self, location: str) -> Any:
        return LocalStore(location)

    def put(self, location: str, documents: dict[str, bytes], *, is_live: bool = False) -> None:
        if is_live:
            _sync_tree(location, changed_after=self._synced_at)
            self._synced_at = time.time()
        for key, document in documents.items():
            path = os.path.join(location, *key.split("/"))
            with open(first := f"{path}.partial" if is_live else path, "wb") as file:
                file.write(document)
            if is_live:
                _sync(first)
                os.replace(first, path)
                _sync(os.path.dirname(path))

    def _swap_in(self, place: str, old: object, overwrite: bool) -> None:
        self.require_free(overwrite=overwrite)
        if _identity(self.location) != old:
            raise FileExistsError(f"{self.location} has been made or replaced by another program")
        if old is not None:
            shutil.copymode(self.location, place)
        names = os.fsencode(place), os.fsencode(self.location)
        if not _core.rename_atomically(*names, exchanges=old is not None):
            try:
                if old is not None and self.is_zarr:
                    os.rename(self.location, self._set_aside)
                os.replace(place, self.location)
            except PermissionError as error:
                raise PermissionError(
                    f"{self.location} cannot be replaced; it may be open in another program"
                ) from error
        elif _identity(place) != old:
            _core.rename_atomically(*names, exchanges=True)
            raise FileExistsError(f"{self.location} has been replaced by another program")

    def _tidy(self, place: str, old: object, new: object) -> None:
        """Goes by what is where, so that it is right wherever an error or Ctrl-C has come."""
        self._put_back()
        is_published = new is not None and _identity(self.location) == new
        if is_published:
            _sync(self.folder)
        if is_published and old is not None and _identity(self._set_aside) == old:
            os.rename(self._set_aside, place)
        # A writer makes the folders that it lacks, so an unfinished target may be a new one.
        is_unfinished = _identity(place) == new or _identity(self.location) == old
        if _identity(place) == old if is_published else is_unfinished:
            _remove(place)

    def _put_back(self) -> None:
        if os.path.isdir(self._set_aside) and not self.exists():
            os.rename(self._set_aside, self.location)

    @contextmanager
    def _claimed_further(self) -> Iterator[None]:
        self._put_back()
        if os.path.isdir(self._set_aside):  # Its name must be free for the next one.
            os.rename(self._set_aside, hidden_beside(self.location, "partial"))
        yield

    def _keys(self) -> Iterable[str]:
        if not os.path.isdir(self.location):
            return [""]
        # A folder that holds only folders is no store either.
        names = os.listdir(self.location)
        return files_under(self.location) if set(names) & set(ROOTS) else names

    @contextmanager
    def _old_file(self) -> Iterator[Any]:
        if not os.path.isfile(self.location):
            yield None
            return
        with open(self.location, "rb") as file:
            yield file


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def _remove(path: str) -> None:
    """A store whose metadata must stay also keeps its chunks, which would read as fill values."""
    with suppress(PermissionError):
        for file in [os.path.join(path, name) for name in ROOTS] if os.path.isdir(path) else [path]:
            with suppress(FileNotFoundError):
                remove_file(file)
        remove_folder(path)
    if os.path.lexists(path):
        logging.getLogger("fastchunk").warning("%s is not needed, but could not be removed", path)


def _sync(path: str) -> None:
    _core.sync_path(os.fsencode(path))


def _changed_at(path: str) -> float:
    status = os.stat(path)
    return max(status.st_ctime, status.st_mtime)  # On Windows, the first is the time of creation.


def _sync_tree(top: str, changed_after: float | None = None) -> None:
    def paths() -> Iterator[str]:
        for folder, _, names in os.walk(top, topdown=False):
            for path in (os.path.join(folder, name) for name in names):
                if path.endswith(".partial"):  # A killed worker has left it.
                    os.remove(path)
                else:
                    yield path
            yield folder

    left = paths() if os.path.isdir(top) else iter([top])
    if changed_after is not None:  # The margin is for a file server's clock.
        left = (path for path in left if _changed_at(path) > changed_after - 600)
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        while batch := list(islice(left, 32 * _SYNCS_AT_ONCE)):
            list(pool.map(_sync, batch))
