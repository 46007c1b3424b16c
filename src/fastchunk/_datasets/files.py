"""One version of a netCDF or HDF5 file, which is opened for each use."""

import errno
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import ModuleType
from typing import Any, BinaryIO, cast

import h5py

from fastchunk import _core
from fastchunk._datasets.locations import file_system_at
from fastchunk._datasets.xarray_internals import NETCDF_LOCK
from fastchunk._sources.hdf5.copied import local_stream
from fastchunk._storage.forks import imported
from fastchunk._storage.remote_files import is_remote, mark_in
from fastchunk._storage.remote_streams import RemoteStream, open_uncached

# A second change within this time of the first might get the same timestamp.
_SECONDS_TO_SETTLE = 0.025
_REMOTE_BLOCK = 2**19


def netcdf_root(netcdf4: ModuleType, path: str, mode: str = "r", *, diskless: bool = False) -> Any:
    """Opens a file with netCDF4. The caller must hold xarray's lock."""
    # On Windows, netCDF takes a path in the system's code page, though netCDF4 would give it UTF-8.
    encoding = "mbcs" if os.name == "nt" else None
    try:
        return netcdf4.Dataset(path, mode, diskless=diskless, encoding=encoding)
    except UnicodeEncodeError as error:
        raise OSError(
            f"netCDF cannot open {path}, which has a character outside the system's encoding"
        ) from error


class File:
    """This is an address that only netCDF can open, as with OPeNDAP. It has no version."""

    def __init__(self, location: str) -> None:
        self.location = location

    def require_unchanged(self) -> None:
        pass

    def path_for_netcdf(self) -> str:
        return self.location

    @contextmanager
    def in_netcdf(self) -> Iterator[Any]:
        """Holds xarray's lock, because netCDF is not thread-safe."""
        path, netcdf4 = self.path_for_netcdf(), imported("netCDF4", "xarray")
        with NETCDF_LOCK, closing(netcdf_root(netcdf4, path)) as root:
            yield root

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        raise OSError(f"{self.location} is not a file")
        yield

    @contextmanager
    def in_h5py(self) -> Iterator[h5py.File]:
        with self.stream() as stream, h5py.File(stream, rdcc_nbytes=0) as root:
            yield root

    def changed(self) -> OSError:
        return OSError(f"{self.location} has been changed, replaced or moved since it was opened")


class LocalFile(File):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        if (version := _core.settled_version_at(path := os.fsencode(location))) is None:
            time.sleep(_SECONDS_TO_SETTLE)
            version = _core.version_at(path)
        if version is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
        self.version = version

    def require_unchanged(self) -> None:
        if _core.version_at(os.fsencode(self.location)) != self.version:
            raise self.changed()

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        with local_stream(self.location) as stream:
            yield stream


class UrlFile(File):
    def __init__(self, location: str, options: dict[str, Any] | None) -> None:
        super().__init__(location)
        self._options, self._copy = options, ""
        self._version = self._present_version()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copy": ""}

    def require_unchanged(self) -> None:
        if not self._copy and self._present_version() != self._version:
            raise self.changed()

    def path_for_netcdf(self) -> str:
        """netCDF cannot read through fsspec, so it gets a temporary copy."""
        if not self._copy:
            descriptor, path = tempfile.mkstemp(prefix="fastchunk-", suffix=".nc")
            weakref.finalize(self, _remove_copy, path, os.getpid())
            with open(descriptor, "wb") as copy, self.stream() as stream:
                shutil.copyfileobj(stream, copy, 8 * _REMOTE_BLOCK)
            self.require_unchanged()
            self._copy = path
        return self._copy

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        system, path = file_system_at(self.location, self._options)
        uncached = system.async_impl
        with (
            open_uncached(system, path, block_size=_REMOTE_BLOCK)
            if uncached
            else system.open(path) as file
        ):
            if is_remote(file):
                yield cast(BinaryIO, RemoteStream(file, self._version[1], 8 * _REMOTE_BLOCK))
            else:
                yield file

    def _present_version(self) -> tuple[Any, str | None, Any]:
        system, path = file_system_at(self.location, self._options)
        system.invalidate_cache(path)
        if (details := system.info(path))["type"] != "file":
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), self.location)
        return details["size"], mark_in(details), details.get("created")


def _remove_copy(path: str, owner: int) -> None:
    if os.getpid() == owner:
        os.remove(path)
