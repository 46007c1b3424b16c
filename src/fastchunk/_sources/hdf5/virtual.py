"""Reads a virtual dataset from the datasets that it is made of."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from itertools import takewhile
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Cache, Selection, Shortcut
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Boxes, Points, Query
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5 import mappings
from fastchunk._sources.hdf5.file import FileAccess, files_open_for_writing, require_open
from fastchunk._sources.hdf5.known_parts import KnownPart, KnownParts
from fastchunk._sources.hdf5.mappings import Comb, Hyperslab, as_index
from fastchunk._sources.hdf5.part_reads import (
    Caches,
    NativeReads,
    PartReads,
    ReadsByH5py,
    encoding_for,
    obstacle_in,
)
from fastchunk._sources.hdf5.parts import Locator, OpenParts
from fastchunk._sources.source import Source

# Up to this many mappings, trying each is no slower than filtering them by bounds with NumPy.
_FEW_MAPPINGS = 16


class _Mapping(NamedTuple):
    virtual: Hyperslab
    file: str
    name: str
    hyperslab: Hyperslab | None


class _Part(NamedTuple):
    """A mapping whose dataset has been found."""

    source: Source
    hyperslab: Hyperslab
    folds: dict[int, list[int]]  # maps each source axis longer than 1 to its virtual axes


class VirtualParts:
    def __init__(
        self, dataset: h5py.Dataset, adapt: Callable[[h5py.Dataset], Source], known: KnownParts
    ) -> None:
        self._dataset, self._adapt, self._shape = dataset, adapt, dataset.shape
        self._known, self._caches = known, Caches()
        self._latest: tuple[_Mapping, KnownPart, Shortcut] | None = None

    def require_reachable(self) -> None:
        """Raises NotNative unless fastchunk can follow the mappings to their files."""
        _ = self._place, self._mappings

    def describe(self) -> str:
        with self._open_parts(None) as files:
            for mapping in sorted(self._mappings, key=lambda mapping: mapping.file):
                if part := self._part(mapping, files):
                    encoding_for(part.source, self._dataset.dtype)
        return f"virtual, with {len(self._mappings)} mappings"

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        reads = NativeReads(encoding, destination, self._caches)
        self._read(query, destination.out, self._known, reads)

    def read_part_by_part(self, query: Query) -> NDArray[Any]:
        """Has h5py read each part on its own.

        HDF5 would keep all of their files open. It would then miss that one has been replaced, and
        would return fill values once it ran out of descriptors.
        """
        if self._dataset.dtype.hasobject or self._dataset.dtype.shape:
            raise NotNative("the elements are not plain values")
        out = np.zeros(query.shape, self._dataset.dtype)
        self._read(query, out, None, ReadsByH5py(self._dataset.fillvalue))
        return out

    def are_first_files(self, query: Query | None) -> bool:
        """True if the files that the query may need are those that the first call of this found.

        HDF5 keeps a part's file open once it has read from it, and so may hold another version of a
        file that has been replaced since. Raises FileNotFoundError if one has gone.
        """
        locator, known = self._place[0], self._known
        if (inodes := known.first_inodes) is None:
            names = {mapping.file for mapping in self._mappings}
            known.first_inodes = {name: locator.inode_of(name) for name in names}
            return True
        near = self._mappings
        if isinstance(query, Selection) and 0 not in query.shape:
            near = self._mappings_near(_ranges_of(query), few=1)
        names = {mapping.file for mapping in near}
        # A file that was replaced is forgotten, because a third one may get its inode.
        for name in names:
            if inodes.get(name) != locator.inode_of(name):
                inodes.pop(name, None)
        return names <= inodes.keys()

    def _read(
        self, query: Query, out: NDArray[Any], known: KnownParts | None, reads: PartReads
    ) -> None:
        with self._open_parts(known) as files:
            if isinstance(query, Points):
                self._read_points(query, out, files, reads)
            elif isinstance(query, Boxes):
                for box, place in query.one_by_one():
                    if out[place].size:
                        self._select(Selection(box, self._shape), out[place], files, reads)
            else:
                self._select(query, out, files, reads)
            reads.finish()

    def is_latest_first_file(self) -> bool:
        """True if `read_small` can read only from a file that `are_first_files` would accept."""
        latest, inodes = self._latest, self._known.first_inodes
        return bool(latest and inodes and inodes.get(latest[0].file) == latest[1].version[0])

    def read_small(self, key: Any, cache: Cache | None, threads: int | None) -> NDArray[Any] | None:
        """Does a small read in one call to the core, or returns None if that is not possible.

        The key must lie within the mapping that `_note_latest` last made a shortcut for.
        """
        if (latest := self._latest) is None:
            return None
        _, part, shortcut = latest
        if files_open_for_writing()(part.version[0]):
            return None
        return shortcut.read(key, self._caches.of(part, cache), threads)

    def _note_latest(self, mapping: _Mapping, part: _Part) -> None:
        source, latest = part.source, self._latest
        if not isinstance(source, KnownPart) or (latest and latest[:2] == (mapping, source)):
            return
        pairs = list(zip(mapping.virtual, part.hyperslab, strict=False))
        is_shifted = len(mapping.virtual) == len(part.hyperslab) and all(
            ours.count_ == theirs.count_ == 1 and ours.block == theirs.block
            for ours, theirs in pairs
        )
        if is_shifted and self._are_disjoint:
            axes = [(ours.start, ours.stop, theirs.start - ours.start) for ours, theirs in pairs]
            self._latest = mapping, source, source.shortcut_for(self._shape, axes)

    def _select(
        self,
        selection: Selection,
        result: NDArray[Any],
        files: OpenParts,
        reads: PartReads,
        *,
        must_fill: bool = False,
    ) -> None:
        items = _ranges_of(selection)
        out = result.reshape([len(item) for item in items])
        shares = []
        for mapping in self._mappings_near(items):
            along = map(mappings.share_of, items, mapping.virtual)
            if len(found := list(takewhile(lambda share: len(share[0]), along))) == len(items):
                places, ranks = zip(*found, strict=True)
                shares.append((mapping, places, ranks))
        if must_fill := must_fill or not mappings.covers([at for _, at, _ in shares], out.shape):
            reads.fill(selection, result)
        for mapping, places, ranks in shares:
            if (part := self._part(mapping, files)) is not None:
                _read_share(mapping, part, places, ranks, out, reads)
                if len(shares) == 1:
                    self._note_latest(mapping, part)
                if not self._are_disjoint:
                    # Finish each read before the next, because in HDF5 the later of two overlapping
                    # mappings wins.
                    reads.finish()
            elif not must_fill:
                reads.finish()
                return self._select(selection, result, files, reads, must_fill=True)

    def _read_points(
        self, points: Points, out: NDArray[Any], files: OpenParts, reads: PartReads
    ) -> None:
        reads.fill(points, out)
        for mapping in self._mappings_near(list(points.indices)):
            located = list(map(Comb.locate, mapping.virtual, points.indices))
            held = np.flatnonzero(np.logical_and.reduce([is_held for is_held, _ in located]))
            if (count := len(held)) and (part := self._part(mapping, files)):
                indices = []
                for axis, comb in enumerate(part.hyperslab):
                    ranks = np.zeros(count, np.int64)
                    for ours in part.folds.get(axis, ()):
                        ranks = ranks * mapping.virtual[ours].length + located[ours][1][held]
                    indices.append(comb.at(ranks))
                values = np.empty(count, out.dtype)
                then = partial(out.__setitem__, held, values)
                reads.read(part.source, Points((count,), tuple(indices)), values, then)

    @contextmanager
    def _open_parts(self, known: KnownParts | None) -> Iterator[OpenParts]:
        require_open(self._dataset.id)
        locator, file = self._place
        # Hold h5py's lock if the master file is writable. HDF5 opens such a file's parts for
        # writing, which would fail while we have them open.
        lock = internals.lock if file.is_writable else nullcontext()
        files = OpenParts(self._dataset, locator, self._adapt, None if file.may_change else known)
        with lock, files:
            yield files

    @cached_property
    def _place(self) -> tuple[Locator, FileAccess]:
        dataset = self._dataset.id
        if dataset.get_access_plist().get_virtual_prefix() or "HDF5_VDS_PREFIX" in os.environ:
            raise NotNative("HDF5 is told where to look for the virtual dataset's files")
        file = FileAccess(dataset)
        if file.is_file_object or not self._shape or (path := file.path(dataset)) is None:
            raise NotNative("the virtual dataset is a scalar, or its file is not at its path")
        return Locator(path), file

    @cached_property
    def _mappings(self) -> list[_Mapping]:
        try:
            described = self._dataset.virtual_sources()
        except RuntimeError as error:  # h5py raises this for an empty mapping.
            raise NotNative(f"h5py cannot list the mappings: {error}") from error
        whole = mappings.whole(self._shape)
        return [
            _Mapping(
                mappings.hyperslab_of(virtual) or whole,
                _literal(file),
                _literal(name),
                mappings.hyperslab_of(at),
            )
            for virtual, file, name, at in described
        ]

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        bounds = [[(comb.start, comb.stop) for comb in m.virtual] for m in self._mappings]
        return np.array(bounds).reshape(-1, len(self._shape), 2)

    @cached_property
    def _are_disjoint(self) -> bool:
        return mappings.are_disjoint(self._bounds)

    def _mappings_near(self, items: list[Any], few: int = _FEW_MAPPINGS) -> list[_Mapping]:
        if len(self._mappings) <= few:
            return self._mappings
        ends = [(i[0], i[-1]) if isinstance(i, range) else (i.min(), i.max()) for i in items]
        least, most = np.sort(ends).T
        is_near = ((self._bounds[..., 0] <= most) & (self._bounds[..., 1] > least)).all(axis=1)
        return [self._mappings[nth] for nth in np.flatnonzero(is_near)]

    def _part(self, mapping: _Mapping, files: OpenParts) -> _Part | None:
        if (source := files.get(mapping.file, mapping.name)) is None:
            return None
        hyperslab = mapping.hyperslab or mappings.whole(source.shape)
        folds = mappings.paired_axes(mapping.virtual, hyperslab)
        fits = len(hyperslab) == len(source.shape) > 0 and all(
            comb.stop <= length for comb, length in zip(hyperslab, source.shape, strict=True)
        )
        if folds is None or not fits:
            raise obstacle_in(source, "has another shape than its place")
        return _Part(source, hyperslab, folds)


def _ranges_of(selection: Selection) -> list[Any]:
    return [range(i, i + 1) if isinstance(i, int) else i for i in selection.items]


def _literal(name: str) -> str:
    """HDF5 takes a name as a pattern. Any other use of "%" needs an unlimited mapping."""
    return name.replace("%%", "%")


def _read_share(
    mapping: _Mapping, part: _Part, places: Any, ranks: Any, out: NDArray[Any], reads: PartReads
) -> None:
    """Reads the part of a selection that lies in one mapping.

    For each axis, `places` has that part's indices in the result, and `ranks` has its positions
    within the mapping.
    """
    key: list[Any] = [comb.start for comb in part.hyperslab]
    for axis, ours in part.folds.items():
        lengths = [mapping.virtual[n].length for n in ours]
        key[axis] = as_index(
            mappings.taken_from(part.hyperslab[axis], [ranks[n] for n in ours], lengths)
        )
    chosen = Selection(tuple(key), part.source.shape)
    if all(isinstance(place, range) for place in places):
        place = tuple(map(as_index, places))
        # Read straight into the result if the reshape gives a view. It gives a copy if the axes
        # that it merges are not evenly spaced in the result.
        if np.may_share_memory(view := out[place].reshape(chosen.shape), out):
            return reads.read(part.source, chosen, view, None)
    else:
        place = np.ix_(*map(np.asarray, places))
    values = np.empty(chosen.shape, out.dtype)
    paired = {axis for ours in part.folds.values() for axis in ours}
    spread = values.reshape([len(at) if n in paired else 1 for n, at in enumerate(places)])
    return reads.read(part.source, chosen, values, partial(out.__setitem__, place, spread))
