"""The parts of writing a conversion's result that Zarr and netCDF share."""

import os
import posixpath
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from fastchunk._convert.files import is_url
from fastchunk._convert.options import Compression
from fastchunk._plan.encoding import Shape
from fastchunk._storage.forks import imported


class Layout(NamedTuple):
    chunks: Shape
    shards: Shape | None


class Contents(NamedTuple):
    """Groups and variables are named by their paths."""

    attributes: dict[str, dict[str, Any]]  # of each group
    unlimited: dict[str, set[str]]  # in each group
    variables: dict[str, Any]  # The large ones have no values.
    layouts: dict[str, Layout]
    fills: dict[str, Any]  # what the source of each large variable has where nothing is stored
    compression: Compression

    def groups(self, encoded: Callable[[str], Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Gives each group after those above it, with `encoded(path)` for each variable."""
        members: dict[str, dict[str, Any]] = {group: {} for group in sorted(self.attributes)}
        for path in self.variables:
            members[posixpath.dirname(path)][posixpath.basename(path)] = encoded(path)
        yield from members.items()


class SmallValuesWriter(NamedTuple):
    """xarray hands every variable's values to this writer, which leaves out the large variables."""

    is_large: Callable[[Any], bool]

    def add(self, values: Any, target: Any, region: Any = None) -> None:
        if not self.is_large(target) and values.size:
            target[...] = values


class Target(ABC):
    """A target is built under another name, or without its metadata, until it is complete."""

    usual_compression: str
    _system: Any  # fsspec's, or None for a local target
    _path: str

    def __init__(self, location: str) -> None:
        location = location.rstrip("/") if is_url(location) else os.path.realpath(location)
        self.location = location
        folder, name = posixpath.split(location)
        self.folder = None if is_url(location) else folder
        self._system, self._path = (
            imported("fsspec.core").url_to_fs(location) if is_url(location) else (None, location)
        )
        self._unfinished = f"{folder}/.{name[:200]}.{uuid.uuid4().hex[:8]}.partial"

    def require_free(self, sources: list[str], *, overwrite: bool) -> None:
        for source in sources:
            if _lies_in(source, self.location) or _lies_in(self.location, source):
                raise ValueError(f"the target {self.location} overlaps the source {source}")
        if self.folder is not None and not os.path.isdir(self.folder):
            raise FileNotFoundError(f"the target's folder {self.folder} does not exist")
        if self.exists():
            if not overwrite:
                raise FileExistsError(
                    f"the target {self.location} exists, and cannot be appended to; "
                    "ask for `overwrite` to replace it"
                )
            self._require_replaceable()

    def exists(self) -> bool:
        if self._system is None:
            return os.path.lexists(self.location)
        self._system.invalidate_cache()
        return bool(self._system.exists(self._path))

    def _keep_permissions(self, place: str) -> None:
        """A private target stays private when it is replaced."""
        if self._system is None and self.exists():
            shutil.copymode(self.location, place)

    @abstractmethod
    def require_fit(self, contents: Contents) -> None:
        """Raises ValueError if the format cannot hold one of the variables."""

    @abstractmethod
    def _require_replaceable(self) -> None: ...

    @abstractmethod
    def building(
        self, contents: Contents, check: Callable[[], None]
    ) -> AbstractContextManager[Callable[[str], Any]]:
        """Writes all but the large variables, and gives a function that opens one of those.

        If the block ends well, and so does `check`, the target takes its place. Otherwise nothing
        of it is left.
        """


def _lies_in(inner: str, outer: str) -> bool:
    """Local files are compared by identity, because links and letter case give them many names."""
    if is_url(inner) or is_url(outer):
        return f"{inner.rstrip('/')}/".startswith(f"{outer.rstrip('/')}/")
    path = Path(inner).resolve()
    places = filter(Path.exists, (path, *path.parents))
    return os.path.exists(outer) and any(place.samefile(outer) for place in places)
