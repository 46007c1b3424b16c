"""What may be replaced, wherever it lies."""

import os
import posixpath
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from fastchunk import _core
from fastchunk._datasets.hdf5_survey import is_hdf5
from fastchunk._datasets.locations import file_system_at, is_url

ROOTS = ("zarr.json", ".zmetadata", ".zgroup", ".zarray")
# The last name in the key of a chunk, of metadata, or of what a killed writer or a file browser
# has left.
_OF_ZARR = re.compile(
    r"c|(c\.)?\d+(\.\d+)*|zarr\.json|\.z(group|array|attrs|metadata)|.*\.(partial|claim)"
    r"|\.DS_Store|Thumbs\.db|desktop\.ini"
)


class Publisher(ABC):
    folder: str | None = None  # the one that holds a local target

    def __init__(self, location: str, is_zarr: bool) -> None:
        self.location, self.is_zarr = location, is_zarr

    def require_apart_from(self, sources: Iterable[str]) -> None:
        own = canonical_name(self.location)
        for source in sources:
            if _lies_in(other := canonical_name(source), own) or _lies_in(own, other):
                raise ValueError(f"the target {self.location} overlaps the source {source}")

    def require_free(self, *, overwrite: bool) -> None:
        if not self.exists():
            return
        if not overwrite:
            raise FileExistsError(
                f"the target {self.location} exists; ask for `overwrite` to replace it"
                + (", or for `append` to add to it" if self.is_zarr else "")
            )
        if self.is_zarr:
            self._require_zarr(self._keys())
            return
        with self._old_file() as old:
            if old is None or not (old.read(3) in (b"", b"CDF") or is_hdf5(old)):
                raise FileExistsError(f"{self.location} is not netCDF, so it is not replaced")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuses other conversions to this target until the block ends."""
        name = os.fsencode(hidden_beside(canonical_name(self.location), "lock", is_unique=False))
        lock = _core.BlobLock(name, self.folder is not None)
        if not lock.try_lock():
            raise self._busy()
        try:
            with self._claimed_further():
                yield
        finally:
            lock.unlock()

    def _busy(self, advice: str = "") -> OSError:
        return FileExistsError(f"another conversion is writing to {self.location}{advice}")

    def _require_zarr(self, keys: Iterable[str]) -> None:
        has_root = is_filled = False
        foreign = None
        for key in keys:
            is_filled, has_root = True, has_root or key in ROOTS
            foreign = foreign or (None if _OF_ZARR.fullmatch(posixpath.basename(key)) else key)
        if is_filled and not has_root:
            raise FileExistsError(f"{self.location} is not a Zarr store, so it is not replaced")
        if foreign:
            raise FileExistsError(
                f"{self.location} is not replaced, because {foreign} in it is no part of the store"
            )

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def publishing(self, *, overwrite: bool) -> AbstractContextManager[str]:
        """Yields the location at which to build the target, and then publishes that.

        The caller must hold the claim. If the block raises an error, what it has built is removed.
        """

    @abstractmethod
    def zarr_store(self, location: str) -> Any: ...

    @abstractmethod
    def put(self, location: str, documents: dict[str, bytes], *, is_live: bool = False) -> None:
        """Stores metadata under its keys, in order.

        With `is_live`, each replaces the old one in one step, after all that was written before.
        """

    @abstractmethod
    def _claimed_further(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _keys(self) -> Iterable[str]:
        """Lists the old target. If that is a file, its key is empty."""

    @abstractmethod
    def _old_file(self) -> AbstractContextManager[Any]:
        """Opens the old target. It gives None for a folder."""


def hidden_beside(location: str, suffix: str, *, is_unique: bool = True) -> str:
    name = os.path.basename(location)
    short = os.fsencode(name)[:200].decode(errors="ignore")
    token = f".{uuid.uuid4().hex[:8]}" if is_unique else ""
    return f"{location.removesuffix(name)}.{short}{token}.{suffix}"


def canonical_name(location: str) -> str:
    """Returns one name for all the spellings of a location, or of the archive that holds it."""
    if not is_url(location := location.rpartition("::")[2] if is_url(location) else location):
        return os.path.realpath(location)
    system, path = file_system_at(location)
    protocol = system.protocol if isinstance(system.protocol, str) else system.protocol[0]
    if protocol == "file":
        return os.path.realpath(path)
    return f"{protocol}://{posixpath.normpath(path.rpartition('://')[2]).strip('/')}"


def _lies_in(inner: str, outer: str) -> bool:
    """Local paths are compared by inode, because links and letter case give a file many names."""
    if is_url(inner) or is_url(outer):
        return f"{inner}/".startswith(f"{outer}/")
    places = filter(Path.exists, (Path(inner), *Path(inner).parents))
    return os.path.exists(outer) and any(place.samefile(outer) for place in places)
