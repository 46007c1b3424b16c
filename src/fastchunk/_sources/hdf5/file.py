"""Says how the bytes of a dataset's file can be reached."""

import io
import os
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import h5py
from h5py import h5d, h5f, h5fd, h5i

from fastchunk import _core
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._storage.forks import imported
from fastchunk._storage.identity import ByIdentity

# Asking this many open objects for their files takes as long as opening one file anew.
_MOST_OBJECTS_TO_ASK = 100
_KINDS = h5f.OBJ_FILE | h5f.OBJ_GROUP | h5f.OBJ_DATASET

_remote_files: ByIdentity[Any] = ByIdentity()


class FileAccess:
    """This holds no handle, so it does not keep the file open. Each method is given one."""

    def __init__(self, dataset: h5d.DatasetID) -> None:
        internals.require_lock()
        self._descriptor: int | None = None
        with internals.lock:
            file = h5i.get_file_id(dataset)
            intent, driver = file.get_intent(), file.get_access_plist().get_driver()
            self.is_writable = bool(intent & h5f.ACC_RDWR)
            # If the file may change, only HDF5 knows where the present values are, so it is never
            # bypassed.
            self.may_change = self.is_writable or bool(intent & h5f.ACC_SWMR_READ)
            self.is_file_object = driver == h5fd.fileobj_driver
            if driver == h5fd.SEC2:
                self._descriptor = file.get_vfd_handle()
            elif not self.is_file_object:
                raise NotNative(f"the file is open with the driver {h5py.File(file).driver!r}")
            self.has_descriptor = not self.is_file_object or _is_raw_file(self.file_object(dataset))
            self.remote = None if self.has_descriptor else _remote_file(file)

    def file_object(self, dataset: h5d.DatasetID) -> Any:
        return internals.file_object_of(h5i.get_file_id(dataset))

    def duplicate(self, dataset: h5d.DatasetID) -> _core.File:
        """A closed file's descriptor may be reused for another file, so each call takes its own.

        A duplicate must not outlive the call, because it would keep HDF5's lock on the file.
        """
        with internals.lock:
            return _core.File(self.descriptor(dataset))

    def version(self, dataset: h5d.DatasetID) -> tuple[int, ...] | None:
        """Returns a value that changes when another program or library changes the file."""
        with internals.lock:
            if self.is_writable or not self.has_descriptor:
                require_open(dataset)
                return None
            return _core.stamp_of(self.descriptor(dataset))

    def path(self, dataset: h5d.DatasetID) -> str | None:
        """Returns None if the file's name has come to mean another file, or none."""
        named = self.file_object(dataset) if self.is_file_object else h5i.get_file_id(dataset)
        if isinstance(name := named.name, int) or not os.path.exists(name):
            return None
        own, path = self.duplicate(dataset), os.fsdecode(name)
        if not os.path.samefile(path, own.descriptor):
            return None
        # `abspath` would remove `link/..`, which changes the meaning of the path.
        return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)

    def descriptor(self, dataset: h5d.DatasetID) -> int:
        require_open(dataset)
        return self.file_object(dataset).fileno() if self._descriptor is None else self._descriptor


def require_open(dataset: h5d.DatasetID) -> None:
    if not dataset.valid:
        raise ValueError("the dataset's file is closed")


def _remote_file(file: h5f.FileID) -> Any:
    """Returns what all the datasets of a remote file share, or None for any other file."""
    if "fsspec" not in sys.modules:
        return None
    remote_files = imported("fastchunk._storage.remote_files")
    is_remote = remote_files.is_remote(internals.file_object_of(file))
    return _remote_files.get(file.fileno, remote_files.RemoteFile) if is_remote else None


def _is_raw_file(file: Any) -> bool:
    """False for `gzip.open` and the like, whose descriptor gives other bytes than they do."""
    raw = file.raw if type(file) is io.BufferedReader else file
    return type(raw) is io.FileIO and not vars(file).keys() & {"read", "readinto", "seek"}


def files_open_for_writing() -> Callable[[int], bool]:
    """Returns a function that says whether this process has an inode open for writing.

    That matters because HDF5 shares with its readers what a writer has not stored yet.
    """
    with internals.lock:
        objects = internals.open_objects(_KINDS, _MOST_OBJECTS_TO_ASK)
        return _written_by(objects) if len(objects) < _MOST_OBJECTS_TO_ASK else lambda _: True


@lru_cache(maxsize=1)
def _written_by(objects: tuple[int, ...]) -> Callable[[int], bool]:
    """The answer is the same for as long as the same objects are open."""
    inodes = set()
    for file in map(h5i.get_file_id, h5f.get_obj_ids(types=_KINDS)):
        is_writable = file.get_intent() & h5f.ACC_RDWR
        if is_writable and file.get_access_plist().get_driver() == h5fd.SEC2:
            inodes.add(os.fstat(file.get_vfd_handle()).st_ino)
    return inodes.__contains__
