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
    """Describes what a target will hold. Groups and variables are named by their paths."""

    attributes: dict[str, dict[str, Any]]  # of each group
    unlimited: dict[str, set[str]]  # in each group
    variables: dict[str, Any]  # The large ones have no values.
    layouts: dict[str, Layout]
    fills: dict[str, Any]  # the fill value of each large variable's source, or None
    compression: Compression

    def groups(self, encoded: Callable[[str], Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields each group and its variables, parents first. Each variable is `encoded(path)`."""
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
    """The output of a conversion. Until it is complete, it has a temporary name or no metadata."""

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
        """Copies an existing local target's permissions to `place`, so that it stays private."""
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
        """Writes all but the large variables, and yields a function that opens one of those.

        If neither the block nor `check` raises an error, the finished target is moved to its
        location. Otherwise the unfinished one is removed.
        """


def _lies_in(inner: str, outer: str) -> bool:
    """True if `inner` is `outer`, or lies inside it.

    Local paths are compared by inode, because links and letter case can give one file many names.
    """
    if is_url(inner) or is_url(outer):
        return f"{inner.rstrip('/')}/".startswith(f"{outer.rstrip('/')}/")
    path = Path(inner).resolve()
    places = filter(Path.exists, (path, *path.parents))
    return os.path.exists(outer) and any(place.samefile(outer) for place in places)
