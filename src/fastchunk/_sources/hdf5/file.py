"""How the bytes of a data set's file can be reached."""

import io
import os
from typing import Any

import h5py
from h5py import h5d, h5f, h5fd, h5i

from fastchunk import _core
from fastchunk._plan.errors import Unsupported
from fastchunk._sources.hdf5 import h5py_internals as internals


class FileAccess:
    """Through a descriptor if there is one, or else through a Python file object."""

    def __init__(self, dataset: h5d.DatasetID) -> None:
        self._dataset = dataset
        self.file_object: Any = None
        self._descriptor: int | None = None
        with internals.lock:
            file = h5i.get_file_id(dataset)
            intent, driver = file.get_intent(), file.get_access_plist().get_driver()
            self._name = file.name
            self.is_writable = bool(intent & h5f.ACC_RDWR)
            self.may_change = self.is_writable or bool(intent & h5f.ACC_SWMR_READ)
            self.has_user_block = file.get_create_plist().get_userblock() != 0
            if driver == h5fd.SEC2:
                self._descriptor = file.get_vfd_handle()
            elif driver != h5fd.fileobj_driver:
                raise Unsupported(f"the file is open with the driver {h5py.File(file).driver!r}")
            elif (given := internals.file_object_of(file)) is None:
                raise Unsupported("h5py does not give the file object")
            else:
                self.file_object = given

    @property
    def has_descriptor(self) -> bool:
        return self._descriptor is not None or (
            _is_plain(self.file_object) and not self.is_writable
        )

    def duplicate(self) -> _core.File:
        """Once the file is closed its descriptor may name another, so each call takes its own."""
        with internals.lock:
            self.require_open()
            own = self._descriptor
            return _core.File(self.file_object.fileno() if own is None else own)

    def path(self) -> str | None:
        """Of a file that has a descriptor, unless its name has come to mean another or none."""
        name = self._name if self.file_object is None else self.file_object.name
        if isinstance(name, int) or not os.path.exists(name):
            return None
        own = self.duplicate()
        return (
            os.path.abspath(os.fsdecode(name)) if os.path.samefile(name, own.descriptor) else None
        )

    def require_open(self) -> None:
        if not self._dataset.valid:
            raise ValueError("the data set's file is closed")


def _is_plain(file: Any) -> bool:
    """`gzip.open` and the like have a descriptor too, but of other bytes."""
    raw = file.raw if type(file) is io.BufferedReader else file
    return type(raw) is io.FileIO and not vars(file).keys() & {"read", "readinto", "seek"}
