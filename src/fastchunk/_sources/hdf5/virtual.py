"""Reads a virtual dataset from the datasets that it is made of."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import ChunkTable, Destination, Reading
from fastchunk._plan.queries import Boxes, Points, Query, targets_of
from fastchunk._sources import libraries
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5 import mappings
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.mappings import Comb, Hyperslab, as_index
from fastchunk._sources.hdf5.parts import MOST_OPEN_FILES, OpenParts
from fastchunk._sources.source import LibraryArray

_SINGLE = Comb(0, 1, 1, 1)


class _Mapping(NamedTuple):
    virtual: Hyperslab
    file: str
    name: str
    hyperslab: Hyperslab | None


class _Part(NamedTuple):
    """A mapping whose dataset is open."""

    source: LibraryArray
    hyperslab: Hyperslab
    axes: dict[int, int]

    def comb_for(self, axis: int) -> Comb:
        return self.hyperslab[self.axes[axis]] if axis in self.axes else _SINGLE

    def in_source(self, items: list[Any], single: Callable[[int], Any]) -> tuple[Any, ...]:
        """Turns an item for each virtual axis into an item for each axis of the source."""
        known = {theirs: items[ours] for ours, theirs in self.axes.items()}
        return tuple(known.get(n, single(comb.start)) for n, comb in enumerate(self.hyperslab))


class _Call(NamedTuple):
    """The open files of one call, and its ways to read a part and to write the fill value."""

    files: OpenParts
    read: Callable[[LibraryArray, Query, NDArray[Any]], object]
    fill: Callable[[Query, NDArray[Any]], object]


class VirtualParts:
    def __init__(
        self, dataset: h5py.Dataset, adapt: Callable[[h5py.Dataset], LibraryArray]
    ) -> None:
        self._dataset, self._adapt, self._shape = dataset, adapt, dataset.shape

    @cached_property
    def has_many_files(self) -> bool:
        """HDF5 keeps all of them open, and gives fill values once it runs out of descriptors."""
        properties = self._dataset.id.get_create_plist()
        names = map(properties.get_virtual_filename, range(properties.get_virtual_count()))
        return len(set(names)) > MOST_OPEN_FILES

    def require_reachable(self) -> None:
        """Raises NotNative unless fastchunk can follow the mappings to their files."""
        _ = self._path, self._mappings

    def describe(self) -> str:
        with self._open_parts() as files:
            for mapping in sorted(self._mappings, key=lambda mapping: mapping.file):
                if part := self._part(mapping, files):
                    self._encoding_of(part.source)
        return f"virtual, with {len(self._mappings)} mappings"

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        into = partial(replace, destination, cache=None, is_zeroed=False)

        def read(source: LibraryArray, query: Query, out: NDArray[Any]) -> None:
            source.read(self._encoding_of(source), query, into(out=out))

        def fill(query: Query, out: NDArray[Any]) -> None:
            targets = targets_of(query, encoding, destination.threads)
            Reading(encoding, targets, into(out=out)).decode(ChunkTable([None] * len(targets)))

        with self._open_parts() as files:
            call = _Call(files, read, fill)
            if isinstance(query, Points):
                self._read_points(query, destination.out, call)
            elif isinstance(query, Boxes):
                for box, place in query.one_by_one():
                    if (out := destination.out[place]).size:
                        self._select(Selection(box, self._shape), out, call)
            else:
                self._select(query, destination.out, call)

    def read_part_by_part(self, selection: Selection) -> NDArray[Any]:
        """Has h5py read each part on its own, so that few files are open at once."""
        if self._dataset.dtype.hasobject or self._dataset.dtype.shape:
            raise NotNative("the elements are not plain values")
        out = np.zeros(selection.shape, self._dataset.dtype)
        with self._open_parts() as files:
            call = _Call(
                files,
                lambda source, query, out: libraries.read(source, query, out, out.dtype),
                lambda _, out: out.fill(self._dataset.fillvalue),
            )
            self._select(selection, out, call)
        return out

    def _select(
        self, selection: Selection, result: NDArray[Any], call: _Call, *, must_fill: bool = False
    ) -> None:
        items = [range(i, i + 1) if isinstance(i, int) else i for i in selection.items]
        out = result.reshape([len(item) for item in items])
        shares = []
        for mapping in self._mappings_near(items):
            along = map(mappings.share_of, items, mapping.virtual, mapping.virtual)
            if all(map(len, places := [place for place, _ in along])):
                shares.append((mapping, places))
        if must_fill := must_fill or not mappings.covers([at for _, at in shares], out.shape):
            call.fill(selection, result)
        for mapping, places in shares:  # Of two mappings that overlap, HDF5 gives the later.
            if (part := self._part(mapping, call.files)) is None:
                if must_fill:
                    continue
                return self._select(selection, result, call, must_fill=True)
            combs = map(part.comb_for, range(len(items)))
            along = map(mappings.share_of, items, mapping.virtual, combs)
            key = part.in_source([as_index(indices) for _, indices in along], int)
            chosen = Selection(key, part.source.shape)
            if all(isinstance(place, range) for place in places):
                view = out[tuple(map(as_index, places))].reshape(chosen.shape)
                call.read(part.source, chosen, view)
                continue
            call.read(part.source, chosen, values := np.empty(chosen.shape, out.dtype))
            shape = [len(place) if axis in part.axes else 1 for axis, place in enumerate(places)]
            out[np.ix_(*map(np.asarray, places))] = values.reshape(shape)

    def _read_points(self, points: Points, out: NDArray[Any], call: _Call) -> None:
        call.fill(points, out)
        for mapping in self._mappings_near(list(points.indices)):
            located = list(map(Comb.locate, mapping.virtual, points.indices))
            held = np.flatnonzero(np.logical_and.reduce([is_held for is_held, _ in located]))
            if (count := len(held)) and (part := self._part(mapping, call.files)):
                indices = [part.comb_for(n).at(nths[held]) for n, (_, nths) in enumerate(located)]
                theirs = Points((count,), part.in_source(indices, np.ones(count, np.int64).__mul__))
                call.read(part.source, theirs, values := np.empty(count, out.dtype))
                out[held] = values

    @contextmanager
    def _open_parts(self) -> Iterator[OpenParts]:
        master, path = self._dataset.file, self._path
        # HDF5 opens a writable master's parts for writing, which fails while we have them open.
        lock = nullcontext() if master.mode == "r" else internals.lock
        with lock, OpenParts(master, path, self._adapt) as files:
            yield files

    @cached_property
    def _path(self) -> str:
        dataset = self._dataset.id
        if dataset.get_access_plist().get_virtual_prefix() or "HDF5_VDS_PREFIX" in os.environ:
            raise NotNative("HDF5 is told where to look for the virtual dataset's files")
        file = FileAccess(dataset)
        if file.is_file_object or not self._shape or (path := file.path(dataset)) is None:
            raise NotNative("the virtual dataset is a scalar, or its file is not at its path")
        return path

    @cached_property
    def _mappings(self) -> list[_Mapping]:
        try:
            described = self._dataset.virtual_sources()
        except RuntimeError as error:  # h5py raises this for an empty mapping.
            raise NotNative(f"h5py cannot list the mappings: {error}") from error
        whole = mappings.whole(self._shape)
        return [
            _Mapping(mappings.hyperslab_of(virtual) or whole, file, name, mappings.hyperslab_of(at))
            for virtual, file, name, at in described
        ]

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        bounds = [[(comb.start, comb.stop) for comb in m.virtual] for m in self._mappings]
        return np.array(bounds).reshape(-1, len(self._shape), 2)

    def _mappings_near(self, items: list[Any]) -> list[_Mapping]:
        ends = [(i[0], i[-1]) if isinstance(i, range) else (i.min(), i.max()) for i in items]
        least, most = np.sort(ends).T
        is_near = ((self._bounds[..., 0] <= most) & (self._bounds[..., 1] > least)).all(axis=1)
        return [self._mappings[nth] for nth in np.flatnonzero(is_near)]

    def _part(self, mapping: _Mapping, files: OpenParts) -> _Part | None:
        if (source := files.get(mapping.file, mapping.name)) is None:
            return None
        hyperslab = mapping.hyperslab or mappings.whole(source.shape)
        axes = mappings.paired_axes(mapping.virtual, hyperslab)
        fits = len(hyperslab) == len(source.shape) > 0 and all(
            comb.stop <= length for comb, length in zip(hyperslab, source.shape, strict=True)
        )
        if axes is None or not fits:
            raise _obstacle(source, "has another shape than its place")
        return _Part(source, hyperslab, axes)

    def _encoding_of(self, source: LibraryArray) -> Encoding:
        if source.dtype != self._dataset.dtype:
            raise _obstacle(source, "has another dtype than its place")
        try:
            return source.encoding()
        except NotNative as obstacle:
            raise _obstacle(source, f"is not native: {obstacle}") from None


def _obstacle(source: LibraryArray, reason: str) -> NotNative:
    return NotNative(f"{source.name()}, a part of the virtual dataset, {reason}")
