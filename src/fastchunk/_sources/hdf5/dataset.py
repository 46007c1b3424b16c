"""An h5py data set as a source."""

from functools import cached_property
from typing import Any, cast

import h5py
import numpy as np
from h5py import h5d, h5s, h5t
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, DType, are_real, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import Unsupported, error_at_position
from fastchunk._plan.jobs import Destination, Origin, Reading
from fastchunk._plan.queries import Indices, Query
from fastchunk._sources.hdf5.assigning import assign, assignable
from fastchunk._sources.hdf5.chunks import StoredChunks
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.layout import encoding_of
from fastchunk._sources.hdf5.pickling import recipe_for
from fastchunk._sources.hdf5.small_calls import SmallCalls
from fastchunk._sources.hdf5.virtual import VirtualParts
from fastchunk._sources.source import Items, Source
from fastchunk._storage.generations import changing

_ACCESSORS = ("__getitem__", "__setitem__", "__array__", "read_direct", "write_direct")


class Hdf5Source(Source):
    rule = staticmethod(Conversion.saturated)

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._id = dataset.id
        self.is_overridden = type(dataset) is not h5py.Dataset and any(
            getattr(type(dataset), name) is not getattr(h5py.Dataset, name) for name in _ACCESSORS
        )
        if self.is_overridden:
            self._dataset = dataset
        self._stated_shape = dataset.shape
        self.shape = self._stated_shape or ()
        self.may_be_faster_by_library = not self.is_overridden
        self._small_calls = SmallCalls(self._id)
        self._stored: StoredChunks | VirtualParts

    @cached_property
    def dtype(self) -> DType:  # type: ignore[override]
        return cast(DType, self._id.dtype)

    @cached_property
    def _dataset(self) -> h5py.Dataset:
        """An equal data set, so that a source which is kept for one does not keep it alive."""
        return h5py.Dataset(self._id)

    def is_current_for(self, dataset: h5py.Dataset) -> bool:
        return bool(dataset.shape == self._stated_shape)

    @property
    def chunks(self) -> Shape | None:
        chunks: Shape | None = self._dataset.chunks
        return chunks

    def name(self) -> str:
        return f"{self._dataset.name} in {self._dataset.file.filename}"

    def describe(self, encoding: Encoding) -> str:
        if isinstance(self._stored, VirtualParts):
            storage = self._stored.describe()
        elif self.chunks is None:
            storage = "contiguous"
        else:
            storage = f"chunks of {self.chunks}, {encoding.codec_names}"
        return f"HDF5, {self.shape} {self.dtype}, {storage}"

    def recipe(self) -> Any:
        return recipe_for(self._dataset, self.name(), is_overridden=self.is_overridden)

    def _translate(self) -> Encoding:
        if self.is_overridden:
            raise Unsupported("the data set's class overrides how it is indexed")
        if self._stated_shape is None:
            raise Unsupported("the data set has no dataspace, and so no values")
        file = FileAccess(self._id)
        is_virtual = self._id.get_create_plist().get_layout() == h5d.VIRTUAL
        in_pieces = file.is_writable or not file.has_descriptor
        encoding = encoding_of(self._id, self.shape, in_pieces=in_pieces)
        if is_virtual:
            self._stored = VirtualParts(self._dataset, file, encoding, Hdf5Source)
        else:
            self._stored = StoredChunks(self._id, self.shape, encoding, file)
        return encoding

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        if isinstance(self._stored, VirtualParts):
            return self._stored.read(query, destination)
        targets = query.targets(encoding.core)
        try:
            self._stored.read(Reading(encoding, targets, destination))
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def shape_if_faster_by_library(self, selection: Any) -> Shape | None:
        return self._small_calls.shape_if_favoured(self, selection)

    def distrust_library(self) -> None:
        self._small_calls.give_up()

    def read_through_library(self, items: Items) -> NDArray[Any]:
        if self._stated_shape is None:
            raise ValueError(f"{self.name()} has no dataspace, and so no values")
        return np.asarray(self._dataset[items or ...])

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        is_alike = out.dtype == self.dtype or are_real(out.dtype, self.dtype)
        if self.is_overridden or not (self.shape and is_alike and out.flags.carray):
            return False
        if self.dtype.hasobject or not (isinstance(query, _core.Selection) and query.is_basic):
            return False
        ranges = [range(i, i + 1) if isinstance(i, int) else i for i in query.items]
        start, count, step = zip(
            *((r[0], len(r), getattr(r, "step", 1)) for r in ranges), strict=True
        )
        space = self._id.get_space()
        space.select_hyperslab(start, count, step)
        if self._small_calls.leaves_gaps_unfilled:
            out[...] = np.zeros((), out.dtype)
        self._id.read(h5s.create_simple(count), space, out)
        return True

    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]:
        points = np.stack(indices, axis=1)
        if self.is_overridden or self._dataset.is_virtual:  # HDF5 cannot select points in a gap
            singles = [self._dataset[tuple(point)] for point in points.tolist()]
            return np.array(singles, None if self.is_overridden else self.dtype.base)
        space, values = self._id.get_space(), np.zeros(len(points), self.dtype)
        space.select_elements(points.astype(np.uint64))
        self._id.read(h5s.create_simple((len(points),)), space, values, h5t.py_create(self.dtype))
        return values

    def convert(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        if values.dtype == out.dtype or not are_real(values.dtype, out.dtype):
            return super().convert(values, out)
        room = np.empty(values.size * max(values.itemsize, out.itemsize), np.uint8)
        room[: values.nbytes].view(values.dtype).reshape(values.shape)[...] = values
        h5t.convert(h5t.py_create(values.dtype), h5t.py_create(out.dtype), values.size, room)
        out[...] = room[: out.nbytes].view(out.dtype).reshape(out.shape)

    def obstacle_to_writing(self, encoding: Encoding, given: DType) -> str | None:
        if self.chunks is None:
            return "the storage is not chunked"
        if not (are_real(given, self.dtype) or differ_in_byte_order_at_most(given, self.dtype)):
            return f"HDF5 must convert {given} to {self.dtype}"
        return encoding.obstacle_to_writing

    def writes_faster_by_library(self, encoding: Encoding, selection: _core.Selection) -> bool:
        return self._small_calls.favour_h5py_to_write(encoding, selection)

    def require_writable(self) -> None:
        if self._dataset.file.mode == "r":
            raise ValueError(f"{self.name()} is read-only")

    def assignable(self, values: Any) -> NDArray[Any]:
        return assignable(values, self.dtype)

    def write(
        self,
        encoding: Encoding,
        selection: _core.Selection,
        values: NDArray[Any],
        conversion: _core.Conversion | None,
        threads: int | None,
    ) -> None:
        assert isinstance(self._stored, StoredChunks)
        targets = selection.targets(encoding.core)
        origin = Origin(values, self.shape, conversion, threads)
        try:
            with changing(hash(self._id)):
                self._stored.write(targets, _core.Writing(encoding.core, targets, origin), threads)
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def write_through_library(self, items: Items, values: NDArray[Any]) -> None:
        with changing(hash(self._id)):
            assign(self._dataset, items, values)
