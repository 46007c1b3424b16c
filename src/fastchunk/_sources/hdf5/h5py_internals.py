"""Gives access to h5py's lock, and to HDF5 functions that h5py lacks or wraps too slowly."""

import ctypes
from operator import attrgetter
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import h5py
from h5py import h5d, h5f, h5p, h5t

from fastchunk import _core
from fastchunk._plan.errors import NotNative

# This is held for every call into HDF5, and for every use of a file object that HDF5 shares.
lock: Any = getattr(getattr(h5py, "_objects", None), "phil", None)

# Looking functions up through one of h5py's extensions finds the library that h5py is using.
_HDF5 = ctypes.PyDLL(h5p.__file__)


def _address_of(function: str) -> int:
    """Returns 0 if HDF5 lacks the function."""
    return ctypes.cast(getattr(_HDF5, function, 0), ctypes.c_void_p).value or 0


HAS_CHUNK_ITER = bool(_address_of("H5Dchunk_iter"))
# Its methods must be called with the lock held.
library = _core.Hdf5(_address_of)

_ACCESSORS = ("__getitem__", "__setitem__", "__array__", "read_direct", "write_direct")
# This maps each of the switch's replacements to the method that it has replaced.
replaced: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
accessors_of = attrgetter(*_ACCESSORS)


def require_lock() -> None:
    if lock is None:
        raise NotNative("this version of h5py has no `_objects.phil`")


def holds_lock() -> bool:
    """True if this thread holds h5py's lock, or may hold it."""
    is_owned = getattr(lock, "_is_owned", None)
    return is_owned is None or bool(is_owned())


def is_h5pys_own(method: Any) -> bool:
    """False for a method of a subclass, and for a patch even if it has copied h5py's names."""
    home = getattr(method, "__globals__", {}).get("__name__")
    if isinstance(method, FunctionType) and method in replaced:
        return is_h5pys_own(replaced[method])
    if home == "h5py._objects":  # This is h5py's decorator that takes the lock.
        return is_h5pys_own(getattr(method, "__wrapped__", None))
    return bool(home == h5py.Dataset.__module__ and isinstance(method, FunctionType))


def _call(function: str, subject: Any, *arguments: Any) -> bool:
    """Returns True if HDF5 has the function and the call succeeds."""
    if (found := getattr(_HDF5, function, None)) is None:
        return False
    with lock:
        return bool(found(ctypes.c_int64(subject.id), *arguments) >= 0)


def leaves_edge_chunks_unfiltered(properties: h5p.PropDCID) -> bool:
    """True if edge chunks are stored unfiltered, or if HDF5 cannot tell.

    The chunks' filter masks do not record this.
    """
    options = ctypes.c_uint()
    return not _call("H5Pget_chunk_opts", properties, ctypes.byref(options)) or options.value != 0


def may_be_indexed_by_extensible_array(dataset: h5d.DatasetID) -> bool:
    kind, extensible_array = ctypes.c_int(), 4
    answered = _call("H5Dget_chunk_index_type", dataset, ctypes.byref(kind))
    return not answered or kind.value == extensible_array


def stored_fill_value(properties: h5p.PropDCID, stored_type: h5t.TypeID) -> bytes | None:
    value = ctypes.create_string_buffer(stored_type.get_size())
    answered = _call("H5Pget_fill_value", properties, ctypes.c_int64(stored_type.id), value)
    return value.raw if answered else None


def shape_of(dataset: h5d.DatasetID) -> Any:
    """Returns the same as `dataset.shape`, in a fraction of the time."""
    if lock is None:
        return dataset.shape
    with lock:
        try:
            return library.shape(dataset.id) or dataset.shape
        except _core.Failure:
            return dataset.shape


def open_objects(kinds: int, most: int) -> tuple[int, ...]:
    """Returns the IDs of up to `most` open HDF5 objects. HDF5 never reuses an ID."""
    found, all_files = (ctypes.c_int64 * most)(), ctypes.c_int64(h5f.OBJ_ALL)
    with lock:
        count = _HDF5.H5Fget_obj_ids(all_files, kinds, ctypes.c_size_t(most), found)
    return tuple(found[:count])


def file_object_of(file: h5f.FileID) -> Any:
    """Returns the Python file object that an HDF5 file was opened from.

    h5py's driver for file objects stores that object as its only setting.
    """
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)
    with lock:
        properties = file.get_access_plist()
        address = signature(("H5Pget_driver_info", _HDF5))(properties.id)
        if not address:
            raise NotNative("h5py does not give the file object")
        return ctypes.cast(address, ctypes.py_object).value
