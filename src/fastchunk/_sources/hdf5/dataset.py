"""An h5py dataset as a source."""

import os
from copy import copy
from functools import cached_property, partial
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, DType, are_real, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, Shape, count_of
from fastchunk._plan.errors import NotNative, error_at_position
from fastchunk._plan.jobs import Destination, Empty, Origin, Reading
from fastchunk._plan.queries import Indices, Query, targets_of
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5 import through_h5py
from fastchunk._sources.hdf5.chunk_writes import store_chunks, write_chunks
from fastchunk._sources.hdf5.chunks import StoredChunks
from fastchunk._sources.hdf5.default_caches import default_cache_for, note_descriptor
from fastchunk._sources.hdf5.facts import facts_of
from fastchunk._sources.hdf5.file import FileAccess, require_open
from fastchunk._sources.hdf5.index import has_no_index, read_stored
from fastchunk._sources.hdf5.layout import encoding_of, require_filters_set_up
from fastchunk._sources.hdf5.pickling import recipe_for
from fastchunk._sources.hdf5.structure import Structure, copy_structure
from fastchunk._sources.hdf5.virtual import VirtualParts
from fastchunk._sources.source import Items, LibraryArray
from fastchunk._storage.identity import Storage

_ACCESSORS = ("__getitem__", "__setitem__", "__array__", "read_direct", "write_direct")

# The version of this storage is part of every dataset's version. A write to a virtual dataset
# changes it, because such a write may modify any other dataset.
_EVERY_DATASET = Storage()

# Copying the index of a virtual dataset's part takes about 10 ms for this many chunks.
_MOST_CHUNKS_TO_KEEP = 65536


class Hdf5Source(LibraryArray):
    rule = staticmethod(Conversion.saturated)
    convert = staticmethod(through_h5py.convert)
    _empty = Empty.NONE

    def __init__(self, dataset: h5py.Dataset, *, is_part: bool = False) -> None:
        require_open(dataset.id)
        self._id = dataset.id
        self.is_overridden = type(dataset) is not h5py.Dataset and any(
            getattr(type(dataset), name) is not getattr(h5py.Dataset, name) for name in _ACCESSORS
        )
        if self.is_overridden:
            self._dataset = dataset
        self._stated_shape = self._shape_of(dataset)
        self.shape = self._stated_shape or ()
        self._facts = facts = facts_of(self._id, linger=not is_part)
        self.routing, self.dtype = facts.routing, facts.dtype

    @cached_property
    def _dataset(self) -> h5py.Dataset:
        """Returns a second `h5py.Dataset` object for the same dataset.

        The source is cached for as long as the user's object lives, so it must not refer to that
        object, which would then never be freed. Only a source for a subclass that overrides
        indexing, which is not cached, uses the user's object.
        """
        return h5py.Dataset(self._id, readonly=not self.routing.may_change)

    @cached_property
    def _default_cache(self) -> _core.Cache | None:
        return default_cache_for(self._facts)

    @cached_property
    def _parts(self) -> VirtualParts:
        return VirtualParts(
            self._dataset, partial(Hdf5Source, is_part=True), self._facts.known_parts
        )

    def _shape_of(self, dataset: h5py.Dataset) -> Any:
        return dataset.shape if self.is_overridden else internals.shape_of(self._id)

    def updated_for(self, array: h5py.Dataset) -> Self | None:
        if not self.routing.may_change or (shape := self._shape_of(array)) == self._stated_shape:
            return self
        if self.routing.chunks is None:
            return None
        resized = copy(self)
        resized.shape = resized._stated_shape = shape
        return resized

    @property
    def chunks(self) -> Shape | None:
        return self.routing.chunks

    def name(self) -> str:
        return f"{self._dataset.name} in {self._dataset.file.filename}"

    def describe(self, encoding: Encoding) -> str:
        if self.routing.is_virtual:
            storage = self._parts.describe()
        elif self.chunks is None:
            storage = "contiguous"
        else:
            storage = f"chunks of {self.chunks}, {encoding.codec_names}"
        return f"HDF5, {self.shape} {self.dtype}, {storage}{self.routing.describe(self.shape)}"

    def recipe(self) -> Any:
        return recipe_for(self._dataset, self.name(), is_overridden=self.is_overridden)

    def _translate(self) -> Encoding:
        if self.is_overridden:
            raise NotNative("the dataset's class overrides how it is indexed")
        if self._stated_shape is None:
            raise NotNative("the dataset has no dataspace, and so no values")
        require_open(self._id)
        if (stored := self._facts.stored) is None:
            file = FileAccess(self._id)
            if file.hdf5_descriptor is not None:
                note_descriptor(self._facts, file.hdf5_descriptor)
            divided = file.may_change or not file.has_descriptor
            encoding = encoding_of(self._id, self.shape, divided=divided)
            stored = StoredChunks(encoding, file, is_chunked=self.chunks is not None)
            self._facts.stored = stored
        if self.routing.is_virtual:
            self._parts.require_reachable()
        self._stored = stored
        return stored.encoding

    def is_read_faster_by_library(self, query: Query) -> bool:
        return (
            type(query) is _core.Selection
            and not self.is_overridden
            and self.routing.favours_h5py_to_read(query, self.shape)
        )

    def default_cache(self) -> _core.Cache | None:
        return self._default_cache

    def read_small(
        self, key: Any, cache: _core.Cache | None, threads: int | None
    ) -> NDArray[Any] | None:
        if (stored := self._facts.stored) is None or self.is_overridden or not self._id.valid:
            return None
        if self.routing.is_virtual:
            return self._parts.read_small(key, cache, threads)
        return None if stored.shortcut is None else stored.shortcut.read(key, cache, threads)

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        if self.routing.is_virtual:
            return self._parts.read(encoding, query, destination)
        targets = targets_of(query, encoding, destination.threads)
        written = self._facts.storage.version, _EVERY_DATASET.version
        try:
            self._stored.read(self._id, Reading(encoding, targets, destination), written)
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def structure_at(self, path: str) -> Structure:
        """Returns a copy of the dataset's shape, encoding and index, for reading without HDF5.

        Raises NotNative if the dataset is not in the file at `path`, if that file may change, or if
        the index is too large or cannot be copied.
        """
        file = FileAccess(self._id)
        chunks = count_of(self.shape, self.chunks or self.shape)
        if file.may_change or chunks > _MOST_CHUNKS_TO_KEEP:
            raise NotNative("its index may change, or is too long to copy")
        own = file.duplicate(self._id)
        if not os.path.samefile(path, own.descriptor):
            raise NotNative("it lies in another file")
        return copy_structure(self._id)

    def read_through_library(self, items: Items) -> NDArray[Any]:
        if self._stated_shape is None:
            raise ValueError(f"{self.name()} has no dataspace, and so no values")
        require_open(self._id)
        if self._has_too_many_files_for_hdf5():
            try:
                return self._parts.read_part_by_part(_core.Selection(items, self.shape))
            except NotNative:
                pass  # Only HDF5 can follow these mappings.
        return np.asarray(self._dataset[items or ...])

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        require_open(self._id)
        if self.is_overridden or self._has_too_many_files_for_hdf5():
            return False
        return through_h5py.read_into(self._id, self.dtype, query, out)

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]:
        points = np.stack(indices, axis=1)
        if self.is_overridden or self.routing.is_virtual:
            # Read point by point. HDF5 cannot select points in a virtual dataset's unmapped
            # regions, and a subclass's own indexing must not be bypassed.
            singles = [self.read_through_library(tuple(point))[()] for point in points.tolist()]
            return np.array(singles, None if self.is_overridden else self.dtype.base)
        return through_h5py.read_points(self._id, self.dtype, points)

    def _has_too_many_files_for_hdf5(self) -> bool:
        return self.routing.is_virtual and not self.is_overridden and self._parts.has_many_files

    def is_write_faster_by_library(self, selection: _core.Selection) -> bool:
        return not self.is_overridden and self.routing.favours_h5py_to_write(selection)

    def require_writable(self) -> None:
        if not self.routing.is_writable:
            raise ValueError(f"{self.name()} is read-only")

    def require_native_write(self, given: DType) -> None:
        if self.chunks is None:
            raise NotNative("the storage is not chunked")
        if not (are_real(given, self.dtype) or differ_in_byte_order_at_most(given, self.dtype)):
            raise NotNative(f"HDF5 must convert {given} to {self.dtype}")
        if not self._facts.are_filters_set_up:
            require_filters_set_up(self._id.get_create_plist())
            self._facts.are_filters_set_up = True

    def assignable(self, values: Any) -> NDArray[Any]:
        return through_h5py.assignable(values, self.dtype)

    def write(
        self,
        encoding: Encoding,
        query: Query,
        values: NDArray[Any],
        conversion: _core.Conversion,
        threads: int | None,
    ) -> None:
        targets = targets_of(query, encoding, threads)
        origin = Origin(values, self.shape, conversion, threads, self._empty)
        try:
            with self._facts.storage.changing():
                write_chunks(self._id, encoding, targets, origin)
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def is_in_local_files(self, to_write: bool) -> bool:
        return not (to_write or self.routing.may_change) and self._dataset.file.driver == "sec2"

    def omit_empty_chunks(self) -> None:
        """Lets later writes skip empty chunks, but only if the dataset has no chunks yet.

        HDF5 cannot remove a chunk that is already stored. Nothing is skipped either if HDF5 would
        not supply the fill value for a missing chunk.
        """
        is_filled = not through_h5py.may_leave_gaps(self._id.get_create_plist())
        if self.chunks is not None and is_filled and has_no_index(self._id):
            self._empty = Empty.SAME_BYTES

    def stored_blobs(self, positions: Indices) -> list[Any]:
        if self.chunks is None:
            raise NotNative("the storage is not chunked")
        if has_no_index(self._id):
            return [None] * len(positions)
        found = [read_stored(self._id, corner) for corner in (positions * self.chunks).tolist()]
        if any(mask for mask, _ in found):
            raise NotNative("a chunk has skipped a filter")
        return [stored and np.frombuffer(stored, np.uint8) for _, stored in found]

    def store_blobs(self, positions: Indices, stored: list[Any]) -> None:
        self.require_native_write(self.dtype)
        if self._empty is Empty.NONE and any(blob is None for blob in stored):
            raise NotNative("HDF5 cannot remove a chunk")
        encoding = self.encoding()
        with self._facts.storage.changing():
            corners = positions * encoding.chunk_shape
            store_chunks(self._id, encoding, corners, stored, has_no_index(self._id))

    def write_through_library(self, items: Items, values: NDArray[Any]) -> None:
        with self._changing():
            if self.is_overridden or not through_h5py.write_box(
                self._id, self.dtype, items, values
            ):
                through_h5py.assign(self._dataset, self.dtype, items, values)

    def write_points_through_library(
        self, indices: tuple[Indices, ...], values: NDArray[Any]
    ) -> None:
        points = np.stack(indices, axis=1)
        if self.is_overridden or not are_real(self.dtype, values.dtype):
            for nth, point in enumerate(points.tolist()):
                self.write_through_library(tuple(point), values[nth, ...])
            return
        with self._changing():
            through_h5py.write_points(self._id, points, values)

    def _changing(self) -> Storage:
        return (_EVERY_DATASET if self.routing.is_virtual else self._facts.storage).changing()
