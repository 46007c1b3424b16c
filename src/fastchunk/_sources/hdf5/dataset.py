"""An h5py dataset as a source."""

import errno
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property, partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.batches import batch_lengths
from fastchunk._plan.conversion import Conversion, DType, are_real, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, Shape, count_of
from fastchunk._plan.errors import NotNative, error_at_position, public_error
from fastchunk._plan.jobs import Empty, Origin
from fastchunk._plan.queries import Indices, Points, Query, chunks_covered, points_in, targets_of
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5 import through_h5py
from fastchunk._sources.hdf5.copied import CopiedDataset, Version
from fastchunk._sources.hdf5.h5py_internals import require_open
from fastchunk._sources.hdf5.index import copy_index, has_no_index, read_stored
from fastchunk._sources.hdf5.layout import require_filters_set_up
from fastchunk._sources.hdf5.pickling import recipe_for
from fastchunk._sources.hdf5.stored import stored_behind
from fastchunk._sources.hdf5.virtual import VirtualParts
from fastchunk._sources.source import Items, LibraryArray

# Copying the index of a virtual dataset's part takes about 10 ms for this many chunks.
_MOST_CHUNKS_TO_KEEP = 65536
_MOST_SOUND_CHUNKS = 16384


class Hdf5Source(LibraryArray):
    rule = staticmethod(Conversion.saturated)
    convert = staticmethod(through_h5py.convert)
    reads_only_sized_frames = True
    _empty = Empty.NONE

    def __init__(self, dataset: h5py.Dataset, *, is_part: bool = False) -> None:
        self._id = dataset.id
        self._kind, self._accessors = type(dataset), internals.accessors_of(type(dataset))
        self.is_overridden = not internals.are_h5pys_own(self._accessors)
        self.stored = stored = stored_behind(self._id, linger=not is_part)
        self.file, self.routing, self.dtype = stored.file, stored.routing, stored.dtype
        if self.is_overridden:
            self._dataset = dataset
        # A virtual dataset may grow with its parts, even if its own file does not change.
        is_asked = self.is_overridden or self.routing.is_virtual
        self._stated_shape = self._shape_of(dataset) if is_asked else stored.description.shape
        self.shape = self._stated_shape or ()
        self.may_favour_library = self.routing.may_favour_h5py and not self.is_overridden
        self._default_cache = None if is_part else stored.default_cache()
        if self.file.is_writable:
            self.lock = internals.lock

    @cached_property
    def _dataset(self) -> h5py.Dataset:
        """Returns a second `h5py.Dataset` object for the same dataset.

        The source is cached for as long as the user's object lives, so it must not refer to that
        object, which would then never be freed. Only a source for a subclass that overrides
        indexing, which is not cached, uses the user's object.
        """
        return h5py.Dataset(self._id, readonly=not self.file.may_change)

    @cached_property
    def parts(self) -> VirtualParts:
        return VirtualParts(self._dataset, self.stored, partial(Hdf5Source, is_part=True))

    def _shape_of(self, dataset: Any) -> Any:
        return dataset.shape if self.is_overridden else internals.shape_of(self._id)

    def is_current_for(self, array: h5py.Dataset | None) -> bool:
        # The accessors differ if h5py has been patched since.
        return internals.accessors_of(self._kind) == self._accessors and (
            not self.file.may_change or self._shape_of(array) == self._stated_shape
        )

    def refreshed(self) -> "Hdf5Source":
        if self.file.may_change and not self._id.valid:
            return self  # The read will report that the file is closed.
        is_current = self.is_current_for(self._dataset if self.is_overridden else None)
        return self if is_current else Hdf5Source(self._dataset)

    @property
    def chunks(self) -> Shape | None:
        return self.routing.chunks

    def name(self) -> str:
        return f"{self._dataset.name} in {self._dataset.file.filename}"

    def describe(self, encoding: Encoding) -> str:
        if self.routing.is_virtual:
            storage = self.parts.describe()
        elif self.chunks is None:
            storage = "contiguous"
        else:
            storage = f"chunks of {self.chunks}, {encoding.codec_names}"
        return f"HDF5, {self.shape} {self.dtype}, {storage}{self.routing.describe()}"

    def recipe(self) -> Any:
        return recipe_for(self._dataset, self.name(), is_overridden=self.is_overridden)

    def _translate(self) -> Encoding:
        if self.is_overridden:
            raise NotNative("the dataset's class overrides how it is indexed")
        encoding = self.stored.encoding(self._id)
        if self.routing.is_virtual:
            self.parts.require_reachable()
        return encoding

    def is_read_faster_by_library(self, query: Query) -> bool:
        return type(query) is _core.Selection and self.routing.favours_h5py_to_read(query)

    def default_cache(self) -> _core.Cache | None:
        return self._default_cache

    def open(self) -> _core.Array:
        return self.stored.array or self.stored.open(self._id)

    def supply(self, reading: _core.Reading) -> None:
        self.stored.supply(self._id, reading)

    def read(
        self,
        query: Query,
        out: NDArray[Any] | DType,
        conversion: _core.Conversion | None,
        threads: int | None,
        cache: _core.Cache | None,
    ) -> NDArray[Any]:
        try:
            if self.routing.is_virtual:
                return self.parts.read(self.encoding(), query, out, conversion, threads, cache)
            try:
                return super().read(query, out, conversion, threads, cache)
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
            self.stored.open(self._id)  # Another program has changed the file.
            return super().read(query, out, conversion, threads, cache)
        finally:
            # This raises if the file is closed. Its descriptor may then have been another file's.
            self.file.descriptor(self._id)

    def locate(self) -> tuple[_core.Array, _core.FileIndex] | None:
        file, routing = self.file, self.routing
        if routing.is_virtual or file.may_change or not file.has_descriptor:
            return None
        if not routing.can_copy_index:
            return None
        if not (array := self.open()).is_current():  # Another program has changed the file.
            array = self.stored.open(self._id)
        index = array.index or copy_index(self._id, self.stored.description, self.encoding())
        array.index = index
        return array, index

    def require_still_open(self) -> None:
        self.file.descriptor(self._id)

    def require_sound(self, query: Query) -> None:
        """Raises DecodeError if a chunk of the query is damaged. Each is decoded only once."""
        if self.routing.is_virtual:
            self.read(query, self.dtype, None, None, None)
        else:
            self._check_chunks(self._unchecked_chunks(query))

    def require_sound_to_change(self, query: Query) -> None:
        """Raises DecodeError if a chunk that the query covers only partly is damaged."""
        if self.stored.may_hide_damage:
            with suppress(NotNative):
                chunks = self._unchecked_chunks(query)
                if chunks and isinstance(query, _core.Selection):
                    chunks -= chunks_covered(query, self.encoding().chunk_shape, self.shape)
                self._check_chunks(chunks)

    def _unchecked_chunks(self, query: Query) -> set[Shape]:
        chunks = targets_of(query, self.encoding(), None).chunks.tolist()
        return set(map(tuple, chunks)) - self.stored.sound_chunks

    def _check_chunks(self, chunks: set[Shape]) -> None:
        encoding, sound = self.encoding(), self.stored.sound_chunks
        if not chunks:
            return None
        corners = np.array(sorted(chunks)) * encoding.chunk_shape
        points = Points((len(chunks),), tuple(np.ascontiguousarray(corners.T)))
        # A chunk is decoded whole if it goes through a cache.
        cache = _core.Cache(2 * encoding.chunk_size + 1024)
        self.read(points, self.dtype, None, None, cache)
        if len(sound) + len(chunks) > _MOST_SOUND_CHUNKS:
            sound.clear()
        return sound.update(chunks if len(chunks) <= _MOST_SOUND_CHUNKS else ())

    def read_by_library(self) -> AbstractContextManager[None]:
        """Returns a context manager that checks the version of what h5py reads from a server."""
        remote = self.file.remote
        return (
            remote.read_by_library(holds_lock=internals.holds_lock()) if remote else nullcontext()
        )

    def copied(self, path: str, name: str, version: Version) -> CopiedDataset:
        """Raises NotNative unless the dataset can be read from the file at `path` without HDF5."""
        chunks = count_of(self.shape, self.chunks or self.shape)
        if self.file.may_change or chunks > _MOST_CHUNKS_TO_KEEP:
            raise NotNative("its index may change, or is too long to copy")
        if not self.file.is_at(self._id, path):
            raise NotNative("it lies in another file")
        copied = CopiedDataset(path, [name], version, self.shape, self.dtype)
        copied.copy_from(self._id)
        return copied

    def read_through_library(self, items: Items) -> NDArray[Any]:
        if self._stated_shape is None:
            raise ValueError(f"{self.name()} has no dataspace, and so no values")
        require_open(self._id)
        if self.routing.is_virtual and not self.is_overridden:
            with suppress(NotNative):  # Only HDF5 can follow some mappings.
                return self.parts.read_part_by_part(_core.Selection(items, self.shape))
        with self.read_by_library():
            return np.asarray(self._dataset[items or ...])

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        require_open(self._id)
        if self.is_overridden or self.routing.is_virtual:
            return False
        with self.read_by_library():
            gaps = self.stored.description.may_leave_gaps
            return through_h5py.read_into(self._id, self.dtype, query, out, may_leave_gaps=gaps)

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]:
        points = np.stack(indices, axis=1)
        if self.routing.is_virtual and not self.is_overridden:
            with suppress(NotNative):
                return self.parts.read_part_by_part(Points((len(points),), indices))
        if self.is_overridden or self.routing.is_virtual:
            # Read point by point. HDF5 cannot select points in a virtual dataset's unmapped
            # regions, and a subclass's own indexing must not be bypassed.
            singles = [self.read_through_library(tuple(point))[()] for point in points.tolist()]
            return np.array(singles, None if self.is_overridden else self.dtype.base)
        with self.read_by_library():
            return through_h5py.read_points(self._id, self.dtype, points)

    def is_write_faster_by_library(self, selection: _core.Selection) -> bool:
        return not self.is_overridden and self.routing.favours_h5py_to_write(selection)

    def require_writable(self) -> None:
        if not self.file.is_writable:
            raise ValueError(f"{self.name()} is read-only")

    def require_native_write(self, given: DType) -> None:
        if self.chunks is None:
            raise NotNative("the storage is not chunked")
        if not (are_real(given, self.dtype) or differ_in_byte_order_at_most(given, self.dtype)):
            raise NotNative(f"HDF5 must convert {given} to {self.dtype}")
        require_filters_set_up(self.stored.description.filters)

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
        # The short batches go last, because no encoding overlaps with storing the last batch.
        batches = batch_lengths(len(targets), encoding.chunk_size, threads)[::-1]
        try:
            with internals.lock:
                internals.library.write(self._id.id, encoding.core, targets, origin, batches)
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def is_in_local_files(self, to_write: bool) -> bool:
        return (
            not (to_write or self.file.may_change)
            and self._dataset.file.driver in internals.USUAL_DRIVERS
        )

    def omit_empty_chunks(self) -> None:
        """Lets later writes skip empty chunks, but only if the dataset has no chunks yet.

        HDF5 cannot remove a chunk that is already stored. Nothing is skipped either if HDF5 would
        not supply the fill value for a missing chunk.
        """
        is_filled = not self.stored.description.may_leave_gaps
        if self.chunks is not None and is_filled and has_no_index(self._id):
            self._empty = Empty.SAME_BYTES

    def stored_blobs(self, positions: Indices) -> list[Any]:
        if self.chunks is None or self.file.remote:
            raise NotNative("the storage is not chunked, or is on a server")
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
        kept = [nth for nth, blob in enumerate(stored) if blob is not None]
        arguments = self.encoding().core, positions[kept], [stored[nth] for nth in kept]
        try:
            with internals.lock:
                internals.library.store_chunks(self._id.id, *arguments)
        except _core.Failure as failure:
            position = tuple(positions[kept[failure.chunk]].tolist())
            raise public_error(failure, position, self.name()) from None

    def write_through_library(self, items: Items, values: NDArray[Any]) -> None:
        if self.stored.may_hide_damage:
            self.require_sound_to_change(_core.Selection(items, self.shape))
        if self.is_overridden or not through_h5py.write_box(self._id, self.dtype, items, values):
            through_h5py.assign(self._dataset, self.dtype, items, values)

    def write_points_through_library(
        self, indices: tuple[Indices, ...], values: NDArray[Any]
    ) -> None:
        points = np.stack(indices, axis=1)
        self.require_sound_to_change(points_in(self.shape, indices, None)[0])
        if self.is_overridden or not are_real(self.dtype, values.dtype):
            for nth, point in enumerate(points.tolist()):
                self.write_through_library(tuple(point), values[nth, ...])
            return
        through_h5py.write_points(self._id, points, values)
