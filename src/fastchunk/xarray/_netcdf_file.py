"""Checks that a path names the file that netCDF has open, and that it is not being written."""

import os
import uuid
import weakref
from contextlib import suppress
from typing import Any

from fastchunk import _core
from fastchunk._datasets.netcdfs_hdf5 import OpenedFile, opened_by_netcdf
from fastchunk._plan.errors import NotNative

_by_handle: weakref.WeakKeyDictionary[Any, "NetcdfFile"] = weakref.WeakKeyDictionary()


class NetcdfFile:
    """Identifies a file in the version from which a netCDF handle read its metadata.

    It keeps no descriptor. It can be pickled, and refers to the same version in another process.
    """

    def __init__(self, handle: Any, lock: Any) -> None:
        self.path, self.lock, self.identity = handle.filepath(), lock, uuid.uuid4().int
        if not handle.data_model.startswith("NETCDF4"):
            raise NotNative("netCDF-3 has no chunks")
        if not os.path.isfile(self.path):
            raise NotNative("netCDF does not read it from a local file")
        self.version = _core.version_at(os.fsencode(self.path)) or ()
        status = os.stat(self.path)
        opened = list(opened_by_netcdf(self.path))
        # xarray shares handles by path, so this one may be older than the file that is there now.
        named = {file: found for file, is_named, _, found in opened if is_named}
        if not named or not all(
            found and os.path.samestat(found, status) for found in named.values()
        ):
            raise NotNative("netCDF does not have the file open that is now at that path")
        _require_no_writer(opened, status)
        self.hdf5_id = max(named)  # the newest
        self._handle: weakref.ref[Any] | None = weakref.ref(handle)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_handle": None}

    def is_open(self) -> bool:
        """True while netCDF's read-only handle is open, and so `hdf5_id` may be valid."""
        return bool(self._handle and (handle := self._handle()) is not None and handle.isopen())

    def require_no_writer(self) -> None:
        # Writers are looked for only if the read-only handle is not open. While it is open, HDF5
        # lets nobody in this process open the file for writing.
        if not self.is_open():
            with self.lock, suppress(FileNotFoundError, NotADirectoryError):  # A read will notice.
                _require_no_writer(list(opened_by_netcdf(None)), os.stat(self.path))


def file_of(group: Any, lock: Any) -> NetcdfFile:
    """Returns the NetcdfFile that holds the group. The caller must hold netCDF's lock."""
    while group.parent is not None:
        group = group.parent
    if (file := _by_handle.get(group)) is None:
        file = _by_handle[group] = NetcdfFile(group, lock)
    return file


def _require_no_writer(opened: list[OpenedFile], status: os.stat_result) -> None:
    """Raises NotNative if netCDF's HDF5 library has the file open for writing in this process.

    netCDF's readers would then see changes that have not yet been flushed to disk.
    """
    if any(writes and found and os.path.samestat(found, status) for *_, writes, found in opened):
        raise NotNative("the file is open for writing")
