"""The stored values behind a variable of each of xarray's engines."""

import fcntl
import io
import math
import os
from abc import ABC, abstractmethod
from typing import Any

from xarray import Variable
from xarray.backends import CachingFileManager

from fastchunk import _core
from fastchunk._api.adapt import new_source, source_for
from fastchunk._plan.queries import Query
from fastchunk._sources.source import Readable
from fastchunk._storage.forks import imported
from fastchunk.xarray import _internals as internals

# What netCDF does in the time that it takes to note where one chunk is: decode this many bytes.
_BYTES_PER_VISIT = 1024
# A call through netCDF takes as long as noting this many.
_VISITS_PER_CALL = 1000
# A dimension's coordinates are read once, at opening, and below this size netCDF is done sooner.
_SMALL_INDEX = 256 * 1024


class Values(ABC):
    """This pickles, so it holds nothing of the core's."""

    def __init__(self, array: Any) -> None:
        self._array, self.dtype = array, array.dtype

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def source_for(self, query: Query) -> Readable | None:
        """None if xarray's own engine had better answer this query."""


class ZarrValues(Values):
    def name(self) -> str:
        return str(self._array.get_array().store_path)

    def source_for(self, query: Query) -> Readable:
        return source_for(self._array.get_array())


class H5netcdfValues(Values):
    _known: tuple[Any, Readable] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": None}

    def name(self) -> str:
        return str(self._array.variable_name)

    def source_for(self, query: Query) -> Readable:
        file, name = internals.h5py_place(self._array)
        if (known := self._known) is None or known[0] is not file:  # xarray may have reopened it
            known = self._known = file, new_source(file[name])
        return known[1]


class NetcdfFile:
    """A second descriptor of a file that netCDF has open, and what is known of its variables."""

    def __init__(self, path: str, mode: str) -> None:
        with open(path, mode) as file:
            self.file = _core.File(file.fileno())
        self.path, self.has_writer = path, _has_writer(self.file.descriptor)
        self._known: tuple[tuple[int, int], dict[str, Readable]] = (0, 0), {}

    def snapshots(self) -> dict[str, Readable]:
        """By name. They are dropped if the file has been changed in place."""
        status = os.fstat(self.file.descriptor)
        if self._known[0] != (version := (status.st_size, status.st_mtime_ns)):
            self._known = version, {}
        return self._known[1]

    def close(self) -> None:
        """The descriptor closes once the last read has let go of it."""


def _has_writer(descriptor: int) -> bool:
    """One in this process shares with netCDF what it has not stored yet. HDF5 locks its file."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class _Stream(io.RawIOBase):
    """Keeps its own position: that of a descriptor is shared with forked processes."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = 0, self._position, os.fstat(self._descriptor).st_size
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count


class NetcdfValues(Values):
    def __init__(
        self, array: Any, file: "CachingFileManager[NetcdfFile]", variable: "Variable[Any, Any]"
    ) -> None:
        super().__init__(array)
        self._file, self._group = file, internals.netcdf_group(array)
        name, size = array.variable_name, array.size * array.dtype.itemsize
        self._is_small_index = variable.dims == (name,) and size < _SMALL_INDEX
        chunk_shape = variable.encoding.get("chunksizes") or array.shape
        self._chunk_size = math.prod(chunk_shape) * array.dtype.itemsize
        self._unpaid_visits = size // max(self._chunk_size, 1)

    def name(self) -> str:
        return f"{self._path(self._array.variable_name)} in {self._file.acquire().path}"

    def source_for(self, query: Query) -> Readable | None:
        """A long index is walked only once the reads through netCDF would have paid for that."""
        if self._is_small_index:
            return None
        file, name = self._file.acquire(), self._array.variable_name
        if file.has_writer:
            return None
        known_by_name = file.snapshots()
        if (known := known_by_name.get(self._path(name))) is not None:
            return known
        size = max(math.prod(query.shape) * self.dtype.itemsize, self._chunk_size)
        self._unpaid_visits -= _VISITS_PER_CALL + size // _BYTES_PER_VISIT
        if self._unpaid_visits > 0:
            return None
        snapshots = imported("fastchunk._sources.hdf5.snapshot", "xarray")
        # netCDF and h5py may share one HDF5 library, which only xarray's lock keeps to one thread.
        with self._array.datastore.lock:
            if self._path(name) not in known_by_name:
                # A variable with a dimension's name but not its shape is stored under another.
                names = [self._path(f"_nc4_non_coord_{name}"), self._path(name)]
                with _Stream(file.file.descriptor) as stream:
                    found = snapshots.Snapshot(stream, file.file, names, self.dtype, file.path)
                known_by_name[self._path(name)] = found
        return known_by_name[self._path(name)]

    def _path(self, name: str) -> str:
        return f"/{self._group}/{name}" if self._group else f"/{name}"
