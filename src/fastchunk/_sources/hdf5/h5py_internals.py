"""Gives access to h5py's lock, and to HDF5 functions that h5py lacks or wraps too slowly."""

import ctypes
from functools import lru_cache
from operator import attrgetter
from threading import RLock
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import h5py
from h5py import h5d, h5f, h5i, h5p

from fastchunk import _core
from fastchunk._plan.errors import NotNative
from fastchunk._storage.linked import library_behind

# This is held for every call into HDF5, and for every use of a file object that HDF5 shares.
_h5pys_lock = getattr(getattr(h5py, "_objects", None), "phil", None)
lock: Any = _h5pys_lock or RLock()

_HDF5 = library_behind(h5p.__file__, "H5open", ctypes.PyDLL)


def direct_calls_into(hdf5: ctypes.PyDLL) -> tuple[_core.Hdf5, bool]:
    """Also returns whether it can walk an index. Before 1.14, a walk gives wrong positions."""

    def address_of(name: str) -> int:
        return ctypes.cast(getattr(hdf5, name, 0), ctypes.c_void_p).value or 0

    version = [ctypes.c_uint() for _ in range(3)]
    hdf5.H5get_libversion(*map(ctypes.byref, version))
    is_new = [number.value for number in version] >= [1, 14]
    return _core.Hdf5(address_of), is_new and bool(address_of("H5Dchunk_iter"))


# The library's methods must be called with the lock held.
library, CAN_WALK = direct_calls_into(_HDF5)

USUAL_DRIVERS = "sec2", "windows"  # two names of one driver
_ACCESSORS = ("__getitem__", "__setitem__", "__array__", "read_direct", "write_direct")
# This maps each of the switch's replacements to the method that it has replaced.
replaced: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
accessors_of = attrgetter(*_ACCESSORS)


class ForeignDataset(NamedTuple):
    """A dataset of numbers that another copy of HDF5 has open, such as netCDF's."""

    library: _core.Hdf5
    id: int
    valid: bool = True


def require_lock() -> None:
    if _h5pys_lock is None:
        raise NotNative("this version of h5py has no `_objects.phil`")


def holds_lock() -> bool:
    """True if this thread holds h5py's lock, or may hold it."""
    is_owned = getattr(lock, "_is_owned", None)
    return is_owned is None or bool(is_owned())


@lru_cache(maxsize=16)
def are_h5pys_own(methods: tuple[Any, ...]) -> bool:
    return all(map(_is_h5pys_own, methods))


def _is_h5pys_own(method: Any) -> bool:
    """False for a method of a subclass, and for a patch even if it has copied h5py's names."""
    home = getattr(method, "__globals__", {}).get("__name__")
    if isinstance(method, FunctionType) and method in replaced:
        return _is_h5pys_own(replaced[method])
    if home == "h5py._objects":  # This is h5py's decorator that takes the lock.
        return _is_h5pys_own(getattr(method, "__wrapped__", None))
    return bool(home == h5py.Dataset.__module__ and isinstance(method, FunctionType))


def ask(question: str, dataset: h5d.DatasetID | ForeignDataset, *arguments: Any) -> Any:
    """Calls a method of `_core.Hdf5`. Unless the system causes a failure, it is NotNative."""
    asked = dataset.library if type(dataset) is ForeignDataset else library
    try:
        with lock:
            return getattr(asked, question)(dataset.id, *arguments)
    except _core.Failure as failure:
        require_open(dataset)
        error = OSError(failure.errno, str(failure)) if failure.errno else NotNative(str(failure))
        raise error from None


def require_open(dataset: h5d.DatasetID) -> None:
    if not dataset.valid:
        raise ValueError("the dataset's file is closed")


def shape_of(dataset: h5d.DatasetID) -> Any:
    """Returns the same as `dataset.shape`, in a fraction of the time."""
    return ask("shape", dataset) or dataset.shape


def open_objects(kinds: int, most: int) -> tuple[int, ...]:
    """Returns the IDs of up to `most` open HDF5 objects. HDF5 never reuses an ID."""
    found, all_files = (ctypes.c_int64 * most)(), ctypes.c_int64(h5f.OBJ_ALL)
    with lock:
        count = _HDF5.H5Fget_obj_ids(all_files, kinds, ctypes.c_size_t(most), found)
    return tuple(found[:count])


def file_object_of(dataset: h5d.DatasetID) -> Any:
    """Returns the Python file object that a dataset's file was opened from.

    h5py's driver for file objects stores that object as its only setting.
    """
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)
    with lock:
        properties = h5i.get_file_id(dataset).get_access_plist()
        address = signature(("H5Pget_driver_info", _HDF5))(properties.id)
        if not address:
            raise NotNative("h5py does not give the file object")
        return ctypes.cast(address, ctypes.py_object).value
