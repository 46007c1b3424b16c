"""Says how the bytes of a dataset's file can be reached."""

import io
import os
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import h5py
from h5py import h5d, h5f, h5fd, h5i

from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._storage.remote_files import RemoteFile
from fastchunk._storage.remote_streams import remote_behind

# Finding the files of this many open HDF5 objects takes as long as opening one file.
_MOST_OBJECTS_TO_ASK = 100
_KINDS = h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET


class Hdf5File:
    """Gives access to an open file, through a descriptor or a Python file object.

    It holds no HDF5 handle, so it does not keep the file open.
    """

    def __init__(self, dataset: h5d.DatasetID, number: int) -> None:
        described = internals.ask("describe_file", dataset, h5fd.SEC2)
        intent, driver, self.hdf5_descriptor, self.has_user_block = described
        self.number = number
        self.is_writable = bool(intent & h5f.ACC_RDWR)
        # HDF5 is never bypassed if the file may change, because only HDF5 then knows where the
        # current values are.
        self.may_change = bool(intent & (h5f.ACC_RDWR | h5f.ACC_SWMR_READ))
        self.is_file_object = driver == h5fd.fileobj_driver
        self.has_descriptor = driver == h5fd.SEC2
        self.remote: RemoteFile | None = None
        self._raw_file: Callable[[], Any] | None = None
        if self.is_file_object and _is_raw_file(stream := internals.file_object_of(dataset)):
            self.has_descriptor, self._raw_file = True, weakref.ref(stream)
        elif self.is_file_object:
            self.remote = remote_behind(stream)

    def require_known_driver(self, dataset: h5d.DatasetID) -> None:
        if not (self.has_descriptor or self.is_file_object):
            driver = h5py.File(h5i.get_file_id(dataset)).driver
            raise NotNative(f"the file is open with the driver {driver!r}")

    def descriptor(self, dataset: h5d.DatasetID) -> int:
        """Returns the file's own descriptor, or raises ValueError if the file has been closed.

        A duplicate would keep HDF5's lock on a closed file, and closing the duplicate would drop
        the program's own locks.
        """
        internals.require_open(dataset)
        found: int = self.hdf5_descriptor if self._raw_file is None else self._raw_file().fileno()
        return found

    def path(self, dataset: h5d.DatasetID) -> str | None:
        """Returns the file's absolute path, or None if its name no longer refers to this file."""
        named = h5i.get_file_id(dataset) if self._raw_file is None else self._raw_file()
        if isinstance(name := named.name, int) or not os.path.exists(name):
            return None
        if not self.is_at(dataset, path := os.fsdecode(name)):
            return None
        # Avoid `abspath`, which would collapse `symlink/..` and so change the path's meaning.
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)

    def is_at(self, dataset: h5d.DatasetID, path: str) -> bool:
        with internals.lock:
            return self.has_descriptor and os.path.samefile(path, self.descriptor(dataset))


def _is_raw_file(file: Any) -> bool:
    """True if reading the file object gives the same bytes as reading its descriptor.

    Only plain binary files qualify, not wrappers such as the result of `gzip.open`.
    """
    raw = file.raw if type(file) is io.BufferedReader else file
    patched = {"read", "readinto", "seek"}
    return type(raw) is io.FileIO and patched.isdisjoint([*vars(file), *vars(raw)])


def files_open_for_writing() -> Callable[[int], bool]:
    """Returns a function that says whether HDF5 may have an inode open for writing.

    Within one process, HDF5's readers see changes that a writer has not yet flushed to disk. Only
    files that this process opened with the default (sec2) driver are checked. If too many HDF5
    objects are open to check, the function returns True for every inode.
    """
    with internals.lock:
        objects = internals.open_objects(_KINDS, _MOST_OBJECTS_TO_ASK)
        return _written_by(objects) if len(objects) < _MOST_OBJECTS_TO_ASK else lambda _: True


@lru_cache(maxsize=1)
def _written_by(objects: tuple[int, ...]) -> Callable[[int], bool]:
    """Returns a function that says whether an inode is open for writing with the sec2 driver.

    `objects` is only the cache key: the answer stays the same while the same objects are open.
    """
    inodes = set()
    for file in map(h5i.get_file_id, h5f.get_obj_ids(types=_KINDS)):
        is_writable = file.get_intent() & h5f.ACC_RDWR
        if is_writable and file.get_access_plist().get_driver() == h5fd.SEC2:
            inodes.add(os.fstat(file.get_vfd_handle()).st_ino)
    return inodes.__contains__
