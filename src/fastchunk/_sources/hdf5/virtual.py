"""A virtual data set, read as the data sets that it is made of."""

import itertools
import operator
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import h5py
import numpy as np

from fastchunk._core import Selection
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import Unsupported, UnsupportedChunk
from fastchunk._plan.jobs import ChunkTable, Destination, Reading
from fastchunk._plan.queries import Boxes, Points, Query
from fastchunk._sources.hdf5 import mappings
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.mappings import Comb, Hyperslab, as_index
from fastchunk._sources.source import Source

_SINGLE = Comb(0, 1, 1, 1)
_Opened = dict[tuple[str, str], Source | None]  # by file and name


class _Mapping(NamedTuple):
    virtual: Hyperslab
    file: str
    name: str
    hyperslab: Hyperslab | None


class _Part(NamedTuple):
    """A mapping whose data set is open."""

    virtual: Hyperslab
    source: Source
    encoding: Encoding
    hyperslab: Hyperslab
    axes: dict[int, int]

    def comb_for(self, axis: int) -> Comb:
        return self.hyperslab[self.axes[axis]] if axis in self.axes else _SINGLE

    def in_source(self, items: list[Any], single: Callable[[int], Any]) -> tuple[Any, ...]:
        """`items` has one for each virtual axis."""
        known = {theirs: items[ours] for ours, theirs in self.axes.items()}
        return tuple(known.get(n, single(comb.start)) for n, comb in enumerate(self.hyperslab))


class VirtualParts:
    """Files are opened for one call only, as one that is kept open cannot be rewritten."""

    def __init__(
        self,
        dataset: h5py.Dataset,
        file: FileAccess,
        encoding: Encoding,
        adapt: Callable[[h5py.Dataset], Source],
    ) -> None:
        self._dataset, self._encoding, self._adapt = dataset, encoding, adapt
        self._shape = dataset.shape
        if dataset.id.get_access_plist().get_virtual_prefix() or "HDF5_VDS_PREFIX" in os.environ:
            raise Unsupported("HDF5 is told where to look for the virtual data set's files")
        if file.file_object is not None or not self._shape or (path := file.path()) is None:
            raise Unsupported("the virtual data set is a scalar, or its file is not at its path")
        self._folders = os.path.dirname(path), os.curdir, os.path.dirname(os.path.realpath(path))
        try:
            described = dataset.virtual_sources()
        except RuntimeError as error:  # as for an empty mapping
            raise Unsupported(f"h5py cannot list the mappings: {error}") from error
        self._mappings = [
            _Mapping(
                mappings.hyperslab_of(virtual) or mappings.whole(self._shape),
                file_name,
                name,
                mappings.hyperslab_of(space),
            )
            for virtual, file_name, name, space in described
        ]
        bounds = [[(comb.start, comb.stop) for comb in m.virtual] for m in self._mappings]
        self._bounds = np.array(bounds).reshape(-1, len(self._shape), 2)

    def describe(self) -> str:
        data_set = operator.attrgetter("file", "name")
        for _, alike in itertools.groupby(sorted(self._mappings, key=data_set), data_set):
            opened: _Opened = {}
            for mapping in alike:
                self._open(mapping, opened)
        return f"virtual, with {len(self._mappings)} mappings"

    def read(self, query: Query, destination: Destination) -> None:
        destination = replace(destination, cache=None, is_zeroed=False)
        opened: _Opened = {}
        if isinstance(query, Points):
            self._read_points(query, destination, opened)
        elif isinstance(query, Boxes):
            for box, place in query.one_by_one():
                if (out := destination.out[place]).size:
                    self._select(Selection(box, self._shape), replace(destination, out=out), opened)
        else:
            self._select(query, destination, opened)

    def _select(self, selection: Selection, destination: Destination, opened: _Opened) -> None:
        items = [range(i, i + 1) if isinstance(i, int) else i for i in selection.items]
        out = destination.out.reshape([len(item) for item in items])
        shares = []
        for part in self._parts_near(items, opened):
            along = [
                mappings.share_of(item, comb, part.comb_for(axis))
                for axis, (item, comb) in enumerate(zip(items, part.virtual, strict=True))
            ]
            if all(len(places) for places, _ in along):
                shares.append((part, [pair[0] for pair in along], [pair[1] for pair in along]))
        if not mappings.covers([places for _, places, _ in shares], out.shape):
            self._fill(selection, destination)
        for part, places, indices in shares:  # of two that overlap, HDF5 gives the later
            chosen = Selection(part.in_source(list(map(as_index, indices)), int), part.source.shape)
            if all(isinstance(place, range) for place in places):
                view = out[tuple(map(as_index, places))].reshape(chosen.shape)
                part.source.read(part.encoding, chosen, replace(destination, out=view))
                continue
            values = np.empty(chosen.shape, out.dtype)
            part.source.read(part.encoding, chosen, replace(destination, out=values))
            shape = [len(place) if axis in part.axes else 1 for axis, place in enumerate(places)]
            out[np.ix_(*map(np.asarray, places))] = values.reshape(shape)

    def _read_points(self, points: Points, destination: Destination, opened: _Opened) -> None:
        self._fill(points, destination)
        for part in self._parts_near(list(points.indices), opened):
            located = list(map(Comb.locate, part.virtual, points.indices))
            held = np.flatnonzero(np.logical_and.reduce([is_held for is_held, _ in located]))
            if count := len(held):
                indices = [part.comb_for(n).at(nths[held]) for n, (_, nths) in enumerate(located)]
                theirs = Points((count,), part.in_source(indices, np.ones(count, np.int64).__mul__))
                values = np.empty(count, destination.out.dtype)
                part.source.read(part.encoding, theirs, replace(destination, out=values))
                destination.out[held] = values

    def _fill(self, query: Query, destination: Destination) -> None:
        targets = query.targets(self._encoding.core)
        Reading(self._encoding, targets, destination).decode(ChunkTable([None] * len(targets)))

    def _parts_near(self, items: list[Any], opened: _Opened) -> list[_Part]:
        ends = [(i[0], i[-1]) if isinstance(i, range) else (i.min(), i.max()) for i in items]
        least, most = np.sort(ends).T
        is_near = ((self._bounds[..., 0] <= most) & (self._bounds[..., 1] > least)).all(axis=1)
        parts = [self._open(self._mappings[nth], opened) for nth in np.flatnonzero(is_near)]
        return [part for part in parts if part is not None]

    def _open(self, mapping: _Mapping, opened: _Opened) -> _Part | None:
        """None if the file is missing, which leaves the fill value."""
        subject = f"{mapping.name} in {mapping.file}, a part of the virtual data set,"
        if (key := (mapping.file, mapping.name)) not in opened:
            try:
                file = self._file_named(mapping.file)
                opened[key] = None if file is None else self._adapt(file[mapping.name])
            except (OSError, KeyError) as error:
                raise UnsupportedChunk(f"{subject} cannot be opened: {error}") from error
        if (source := opened[key]) is None:
            return None
        if isinstance(encoding := source.encoding(), str):
            raise UnsupportedChunk(f"{subject} is not native: {encoding}")
        hyperslab = mapping.hyperslab or mappings.whole(source.shape)
        axes = mappings.paired_axes(mapping.virtual, hyperslab)
        fits = len(hyperslab) == len(source.shape) > 0 and all(
            comb.stop <= length for comb, length in zip(hyperslab, source.shape, strict=True)
        )
        if axes is None or not fits or source.dtype != self._encoding.dtype:
            raise UnsupportedChunk(f"{subject} has another shape or dtype than its place")
        return _Part(mapping.virtual, source, encoding, hyperslab, axes)

    def _file_named(self, name: str) -> h5py.File | None:
        """HDF5 looks in these places, in this order."""
        if name == ".":
            return self._dataset.file
        if "%" in name:
            raise OSError("its name is a pattern")
        short = os.path.basename(name) if os.path.isabs(name) else name
        paths = [name] * os.path.isabs(name) + [
            os.path.join(folder, short) for folder in self._folders
        ]
        return next((h5py.File(path, "r") for path in paths if os.path.exists(path)), None)
