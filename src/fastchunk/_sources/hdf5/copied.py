"""A dataset whose description and index have been copied, so that its reads need no HDF5.

It serves for the parts of a virtual dataset, for netCDF variables and for the sources of `convert`.
"""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from typing import Any, BinaryIO

import numpy as np
from h5py import h5d, h5f, h5fd, h5l, h5p

from fastchunk import _core
from fastchunk._plan.conversion import DType, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices, Points, targets_of
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import can_copy_index, copy_index
from fastchunk._sources.hdf5.layout import Description, describe, encoding_of
from fastchunk._sources.source import Source

Version = tuple[int, ...]

_CHANGED = "the file has changed since it was opened"


class CopiedDataset(Source):
    """It is valid for one version of its file, which is open only during a read."""

    hdf5_lock: AbstractContextManager[Any] = nullcontext()  # It is held besides h5py's own.

    def __init__(
        self, path: str, names: list[str], version: Version, shape: Shape, dtype: DType
    ) -> None:
        """The dataset is the first of `names` that exists. It must have this shape and dtype."""
        self.path, self._names, self.version = path, names, version
        self.shape, self.dtype = shape, dtype
        self._array: _core.Array | None = None

    def name(self) -> str:
        return f"{self._names[-1]} in {self.path}"

    def describe(self, encoding: Encoding) -> str:
        return encoding.codec_names

    def open(self) -> _core.Array:
        self.encoding()
        assert self._array is not None
        return self._array

    def supply(self, reading: _core.Reading) -> None:
        reading.locate(self._index())
        reading.run()

    def locate(self) -> tuple[_core.Array, _core.FileIndex]:
        index = self._index()
        return self.open(), index

    def stored_positions(self) -> Indices:
        return self._index().positions

    def error_for(self, failure: _core.Failure, targets: _core.Targets) -> Exception:
        is_stale = failure.errno == errno.ESTALE
        return NotNative(_CHANGED) if is_stale else super().error_for(failure, targets)

    def require_unchanged(self) -> None:
        if _core.version_at(os.fsencode(self.path)) != self.version:
            raise NotNative(_CHANGED)

    def copy_from(self, dataset: h5d.DatasetID) -> _core.FileIndex:
        """The version must have been taken before the dataset's file was opened."""
        description, encoding = self._examined(dataset)
        array = self._new_array(encoding)
        index = array.index = copy_index(dataset, description, encoding)
        self.require_unchanged()
        self._array, self._encoding = array, encoding
        return index

    def describe_from(self, dataset: h5d.DatasetID) -> None:
        """Works like `copy_from`, but leaves the index for the first read to copy."""
        encoding = self._examined(dataset)[1]
        self._array, self._encoding = self._new_array(encoding), encoding

    def forget_index(self) -> None:
        self._array = self._new_array(self.encoding())

    def _examined(self, dataset: h5d.DatasetID) -> tuple[Description, Encoding]:
        description, dtype = describe(dataset)
        encoding = encoding_of(dataset, description, dtype, divided=False)
        if description.shape != self.shape:
            raise NotNative(f"{description.shape} elements are stored of {self.shape}")
        if not differ_in_byte_order_at_most(dtype, self.dtype):
            raise NotNative(f"{dtype} is stored for {self.dtype}")
        *_, has_user_block = internals.ask("describe_file", dataset, h5fd.SEC2)
        if not can_copy_index(description, has_user_block=has_user_block):
            raise NotNative("HDF5 does not say where the chunks are")
        return description, encoding

    def _new_array(self, encoding: Encoding) -> _core.Array:
        array = _core.Array(encoding, self.shape, "C", hash(self.version))
        array.lies_in_file(os.fsencode(self.path), self.version)
        return array

    def _already_open(self, until: ExitStack) -> Any:
        """Returns the dataset if a library has its file open. Opening a file takes long."""
        return None

    def _translate(self) -> Encoding:
        self._index()
        return self.encoding()

    def _index(self) -> _core.FileIndex:
        """Copies the index unless it is kept.

        HDF5 gets the file as a stream, so that it neither locks it nor shares it with other
        handles.
        """
        internals.require_lock()
        with self.hdf5_lock, ExitStack() as opened:
            if self._array is not None and (index := self._array.index):
                return index
            self.require_unchanged()
            if (dataset := self._already_open(opened)) is not None:
                with suppress(NotNative):  # h5py knows more types, such as enums.
                    return self.copy_from(dataset)
            stream = opened.enter_context(local_stream(self.path))
            try:
                file = opened.enter_context(closing(open_stream(stream)))
                dataset = opened.enter_context(closing(_open_first(file, self._names)))
            except (OSError, KeyError, RuntimeError) as error:
                if isinstance(error, NotNative) or getattr(error, "errno", None):
                    raise
                raise NotNative(f"h5py cannot read its structure: {error}") from error
            return self.copy_from(dataset)

    def stored_blobs(self, positions: Indices) -> list[Any]:
        encoding = self.encoding()
        corners = tuple(np.ascontiguousarray(axis) for axis in (positions * encoding.chunk_shape).T)
        extents = self._index().find(targets_of(Points((len(positions),), corners), encoding, 1))
        if extents["skipped"].any() or (extents["size"] > 2 * encoding.chunk_size + 1024).any():
            raise NotNative("a chunk has skipped a filter, or has an odd size")
        stored: list[Any] = []
        with local_stream(self.path) as file:
            for _, blob, offset, size, _ in extents.tolist():
                file.seek(offset)
                is_absent = blob == _core.ABSENT
                stored.append(None if is_absent else np.frombuffer(file.read(size), np.uint8))
        self.require_unchanged()
        if any(
            blob is not None and len(blob) != size
            for blob, size in zip(stored, extents["size"], strict=True)
        ):
            raise NotNative("the file ends early, which a read will report")
        return stored


class CopiedParts(dict[tuple[str, str], CopiedDataset]):
    """The parts of a virtual dataset, by path and name. All handles on the dataset share them."""

    # For each file name in the mappings, this has the inode that the switch first found there.
    first_inodes: dict[str, int | None] | None = None


def netcdf_names(path: str) -> list[str]:
    """Returns the HDF5 paths to try in turn for the netCDF variable at `path`.

    A variable that has a dimension's name but not its shape is stored under another name.
    """
    group, name = posixpath.split(path)
    return [posixpath.join(group, f"_nc4_non_coord_{name}"), path]


@contextmanager
def local_stream(path: str) -> Iterator[BinaryIO]:
    """Opens a file to read. Closing it does not drop the locks that the program holds on it."""
    local = _core.File(os.fsencode(path))
    # On Windows no lock is dropped, and Python cannot read through the core's descriptor.
    own = path if os.name == "nt" else local.descriptor
    with open(own, "rb", 0, closefd=own is path) as stream:
        yield stream


def open_stream(stream: Any) -> h5f.FileID:
    """This uses h5py's low-level API, because its File and Group classes would double the time."""
    properties = h5p.create(h5p.FILE_ACCESS)
    properties.set_fileobj_driver(h5fd.fileobj_driver, stream)
    return h5f.open(b"stream", h5f.ACC_RDONLY, properties)


def _open_first(file: h5f.FileID, names: list[str]) -> h5d.DatasetID:
    """Raises NotNative if the path goes through a soft or external link.

    In a file opened from a stream, HDF5 would look for an external link's target in that same
    stream.
    """
    paths = [name.encode() for name in names]
    steps = (path := next(filter(file.links.exists, paths[:-1]), paths[-1])).strip(b"/").split(b"/")
    for depth in range(1, len(steps) + 1):
        if file.links.get_info(b"/".join(steps[:depth])).type != h5l.TYPE_HARD:
            raise NotNative("it is reached through a link")
    return h5d.open(file, path)
