"""Asks netCDF's own HDF5 about the files that it has open. The caller must hold xarray's lock."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from typing import Any

from fastchunk._storage.forks import imported
from fastchunk._storage.linked import library_behind

_ALL_FILES, _FILE_OBJECTS, _WRITABLE = 0x1F, 0x1, 0x1  # HDF5's constants
_LONGEST_PATH = 4096

OpenedFile = tuple[int, bool, bool, os.stat_result | None]


def open_dataset(file_id: int, names: list[str], until: ExitStack) -> Any:
    """Returns the first of these datasets that exists, or None if its index cannot be walked."""
    internals = imported("fastchunk._sources.hdf5.h5py_internals", "xarray")
    hdf5, (library, can_walk) = netcdfs_hdf5(), _direct_calls()
    file, default = ctypes.c_int64(file_id), ctypes.c_int64(0)
    for name in map(str.encode, names if can_walk else ()):
        if hdf5.H5Lexists(file, name, default) > 0:
            if (opened := hdf5.H5Dopen2(file, name, default)) < 0:
                break
            until.callback(hdf5.H5Dclose, ctypes.c_int64(opened))
            # A link may lead to another file.
            is_here = library.identity(opened)[0] == library.identity(file_id)[0]
            return internals.ForeignDataset(library, opened) if is_here else None
    return None


def is_open_in_netcdf(path: str) -> bool:
    own = os.stat(path)
    return any(
        (status := _status_of(one)) and os.path.samestat(status, own) for one in _open_files()
    )


def can_walk_indexes() -> bool:
    return bool(_direct_calls()[1])


def count_links(file_id: int, group: str) -> int:
    info = (ctypes.c_uint64 * 4)()  # The count is the second field.
    ask = netcdfs_hdf5().H5Gget_info_by_name
    return (
        int(info[1])
        if ask(ctypes.c_int64(file_id), group.encode(), info, ctypes.c_int64(0)) >= 0
        else -1
    )


@cache
def _direct_calls() -> Any:
    netcdfs_hdf5().H5Dopen2.restype = ctypes.c_int64
    return imported("fastchunk._sources.hdf5.h5py_internals").direct_calls_into(netcdfs_hdf5())


def opened_by_netcdf(path: str | None) -> Iterator[OpenedFile]:
    """Yields `(ID, has this path, is writable, status)` for files that netCDF's HDF5 has open.

    Files that neither have this path nor are writable are skipped.
    """
    hdf5 = netcdfs_hdf5()
    name, intent = ctypes.create_string_buffer(_LONGEST_PATH), ctypes.c_uint()
    wanted, room = path and os.fsencode(path), ctypes.c_size_t(_LONGEST_PATH)
    for file in _open_files():
        writes = hdf5.H5Fget_intent(file, ctypes.byref(intent)) < 0 or intent.value & _WRITABLE
        is_named = wanted and hdf5.H5Fget_name(file, name, room) > 0 and name.value == wanted
        if writes or is_named:
            yield file.value, bool(is_named), bool(writes), _status_of(file)


def _open_files() -> list[ctypes.c_int64]:
    hdf5, every_file = netcdfs_hdf5(), ctypes.c_int64(_ALL_FILES)
    files = (ctypes.c_int64 * max(hdf5.H5Fget_obj_count(every_file, _FILE_OBJECTS), 0))()
    count = hdf5.H5Fget_obj_ids(every_file, _FILE_OBJECTS, ctypes.c_size_t(len(files)), files)
    return list(map(ctypes.c_int64, files[: max(count, 0)]))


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
    return library_behind(imported("netCDF4._netCDF4", "xarray").__file__, "H5open", ctypes.PyDLL)
