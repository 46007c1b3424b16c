"""Checks that a path names the file that netCDF has open, and that it is not being written."""

import ctypes
import os
import uuid
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from fastchunk import _core
from fastchunk._plan.errors import NotNative
from fastchunk._storage.forks import imported

_ALL_FILES, _FILE_OBJECTS, _WRITABLE = 0x1F, 0x1, 0x1  # HDF5's constants
_LONGEST_PATH = 4096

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
        opened = list(_opened_by_netcdf(self.path))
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
                _require_no_writer(list(_opened_by_netcdf(None)), os.stat(self.path))


def file_of(group: Any, lock: Any) -> NetcdfFile:
    """Returns the NetcdfFile that holds the group. The caller must hold netCDF's lock."""
    while group.parent is not None:
        group = group.parent
    if (file := _by_handle.get(group)) is None:
        file = _by_handle[group] = NetcdfFile(group, lock)
    return file


_Opened = tuple[int, bool, bool, os.stat_result | None]


def _require_no_writer(opened: list[_Opened], status: os.stat_result) -> None:
    """Raises NotNative if netCDF's HDF5 library has the file open for writing in this process.

    netCDF's readers would then see changes that have not yet been flushed to disk.
    """
    if any(writes and found and os.path.samestat(found, status) for *_, writes, found in opened):
        raise NotNative("the file is open for writing")


def _opened_by_netcdf(path: str | None) -> Iterator[_Opened]:
    """Yields `(ID, has this path, is writable, status)` for files that netCDF's HDF5 has open.

    Files that neither have this path nor are writable are skipped.
    """
    hdf5, every_file = netcdfs_hdf5(), ctypes.c_int64(_ALL_FILES)
    files = (ctypes.c_int64 * max(hdf5.H5Fget_obj_count(every_file, _FILE_OBJECTS), 0))()
    count = hdf5.H5Fget_obj_ids(every_file, _FILE_OBJECTS, ctypes.c_size_t(len(files)), files)
    name, intent = ctypes.create_string_buffer(_LONGEST_PATH), ctypes.c_uint()
    wanted, room = path and os.fsencode(path), ctypes.c_size_t(_LONGEST_PATH)
    for file in map(ctypes.c_int64, files[: max(count, 0)]):
        writes = hdf5.H5Fget_intent(file, ctypes.byref(intent)) < 0 or intent.value & _WRITABLE
        is_named = wanted and hdf5.H5Fget_name(file, name, room) > 0 and name.value == wanted
        if writes or is_named:
            yield file.value, bool(is_named), bool(writes), _status_of(file)


def _status_of(file: ctypes.c_int64) -> os.stat_result | None:
    """Returns `fstat` of an HDF5 file, or None if its driver has no descriptor, as in memory."""
    descriptor, default = ctypes.POINTER(ctypes.c_int)(), ctypes.c_int64(0)
    if netcdfs_hdf5().H5Fget_vfd_handle(file, default, ctypes.byref(descriptor)) < 0:
        return None
    try:
        return os.fstat(descriptor[0]) if descriptor else None
    except OSError:
        return None


@cache
def netcdfs_hdf5() -> ctypes.PyDLL:
    """Returns the HDF5 library that netCDF4 uses, by looking symbols up through its extension."""
    return ctypes.PyDLL(imported("netCDF4._netCDF4", "xarray").__file__)
