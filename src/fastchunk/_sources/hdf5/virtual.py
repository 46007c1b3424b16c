"""Reads a virtual dataset as a mosaic of the datasets that its mappings name."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5s
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Query
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.copied import CopiedDataset, CopiedParts
from fastchunk._sources.hdf5.file import files_open_for_writing
from fastchunk._sources.hdf5.part_reads import Caches, NativeReads, ReadsByH5py, require_native
from fastchunk._sources.hdf5.parts import Locator, OpenParts
from fastchunk._sources.hdf5.stored import StoredDataset
from fastchunk._sources.mosaic.hyperslabs import Hyperslab, Stripes, whole
from fastchunk._sources.mosaic.mosaic import Mosaic, Tile
from fastchunk._sources.source import Source


class _Latest(NamedTuple):
    """The tile that held all of the last read. A loop is likely to stay in it."""

    tile: int
    part: CopiedDataset
    shifts: list[tuple[int, int, int]]


class VirtualParts:
    def __init__(
        self, dataset: h5py.Dataset, stored: StoredDataset, adapt: Callable[[h5py.Dataset], Source]
    ) -> None:
        assert stored.copied_parts is not None
        self._dataset, self._file, self._copied = dataset, stored.file, stored.copied_parts
        self._adapt, self._caches = adapt, Caches()
        self._latest: _Latest | None = None

    def require_reachable(self) -> None:
        """Raises NotNative unless fastchunk can follow the mappings to their files."""
        _ = self._locator, self._mappings

    def describe(self) -> str:
        names = self._mappings[1]
        with self._open_parts(None) as parts:
            for tile in sorted(range(len(names)), key=names.__getitem__):
                if part := parts.get(tile):
                    require_native(part, self._dataset.dtype)
                    self._mappings[0].require_fit(tile, part)
        return f"virtual, with {len(names)} mappings"

    def read(
        self,
        encoding: Encoding,
        query: Query,
        out: NDArray[Any] | DType,
        conversion: _core.Conversion | None,
        threads: int | None,
        cache: _core.Cache | None,
    ) -> NDArray[Any]:
        latest = self._latest
        if latest and (within := _within(latest, query)) is not None:
            part = latest.part
            if not files_open_for_writing()(part.version[0]):
                with suppress(NotNative):  # The part has been replaced.
                    return part.read(within, out, conversion, threads, self._caches.of(part, cache))
        result = out if isinstance(out, np.ndarray) else _core.new_result(query.shape, out)
        if result.size == 0:
            return result
        mosaic = self._mappings[0]
        with self._open_parts(self._copied) as parts:
            reads = NativeReads(parts, encoding, conversion, threads, self._caches, cache)
            mosaic.read(query, result, reads)
        if len(reads.used) == 1:
            tile, used = reads.used.popitem()
            if isinstance(used, CopiedDataset) and (shifts := mosaic.shifts_into(tile, used.shape)):
                self._latest = _Latest(tile, used, shifts)
        return result

    def read_part_by_part(self, query: Query) -> NDArray[Any]:
        """Has h5py read each part on its own.

        HDF5 would keep all of their files open. It would then miss that one has been replaced, and
        would return fill values once it ran out of descriptors.
        """
        if self._dataset.dtype.hasobject or self._dataset.dtype.shape:
            raise NotNative("the elements are not plain values")
        out = np.zeros(query.shape, self._dataset.dtype)
        with self._open_parts(None) as parts:
            self._mappings[0].read(query, out, ReadsByH5py(parts, self._dataset.fillvalue))
        return out

    def are_first_files(self, query: Query | None) -> bool:
        """True if the files that the query may need are those that the first call of this found.

        HDF5 keeps a part's file open once it has read from it, and so may hold another version of a
        file that has been replaced since. Raises FileNotFoundError if one has gone.
        """
        (mosaic, names), locator, latest = self._mappings, self._locator, self._latest
        if (inodes := self._copied.first_inodes) is None:
            self._copied.first_inodes = {file: locator.inode_of(file) for file, _ in set(names)}
            return True
        tiles: Any = range(len(names))
        if latest and _within(latest, query) is not None:
            tiles = [latest.tile]
        elif isinstance(query, _core.Selection) and 0 not in query.shape:
            tiles = [overlap.tile for overlap in mosaic.overlaps(query)]
        files = {names[tile][0] for tile in tiles}
        # A file that was replaced is forgotten, because a third one may get its inode.
        for file in files:
            if inodes.get(file) != locator.inode_of(file):
                inodes.pop(file, None)
        return files <= inodes.keys()

    @contextmanager
    def _open_parts(self, copied: CopiedParts | None) -> Iterator[OpenParts]:
        internals.require_open(self._dataset.id)
        # Hold h5py's lock if the master file is writable. HDF5 opens such a file's parts for
        # writing, which would fail while we have them open.
        lock = internals.lock if self._file.is_writable else nullcontext()
        copied, names = None if self._file.may_change else copied, self._mappings[1]
        with lock, OpenParts(self._dataset, names, self._locator, self._adapt, copied) as parts:
            yield parts

    @cached_property
    def _locator(self) -> Locator:
        dataset, file = self._dataset.id, self._file
        if dataset.get_access_plist().get_virtual_prefix() or "HDF5_VDS_PREFIX" in os.environ:
            raise NotNative("HDF5 is told where to look for the virtual dataset's files")
        file.require_known_driver(dataset)
        if file.is_file_object or not dataset.shape or (path := file.path(dataset)) is None:
            raise NotNative("the virtual dataset is a scalar, or its file is not at its path")
        return Locator(path)

    @cached_property
    def _mappings(self) -> tuple[Mosaic, list[tuple[str, str]]]:
        """The mosaic, and for each tile the names of its file and its dataset."""
        try:
            described = self._dataset.virtual_sources()
        except RuntimeError as error:  # h5py raises this for an empty mapping.
            raise NotNative(f"h5py cannot list the mappings: {error}") from error
        shape = self._dataset.shape
        tiles = [
            Tile(_hyperslab_of(virtual) or whole(shape), _hyperslab_of(in_part))
            for virtual, _, _, in_part in described
        ]
        names = [(_literal(file), _literal(name)) for _, file, name, _ in described]
        return Mosaic(shape, tiles), names


def _within(latest: _Latest, query: Query | None) -> _core.Selection | None:
    return query.shifted(latest.shifts) if type(query) is _core.Selection else None


def _hyperslab_of(space: h5s.SpaceID) -> Hyperslab | None:
    """Returns the selection as a hyperslab, or None if the whole dataset is selected."""
    if space.get_select_type() == h5s.SEL_ALL:
        return None
    if space.get_select_type() != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        raise NotNative("a mapping of the virtual dataset is irregular")
    axes = list(map(Stripes, *space.get_regular_hyperslab()))
    if any(h5s.UNLIMITED in stripes for stripes in axes):
        raise NotNative("a mapping of the virtual dataset is unlimited")
    return tuple(
        Stripes(stripes.start, stripes.length, 1, stripes.length)
        if stripes.count_ == 1 or stripes.stride == stripes.block
        else stripes
        for stripes in axes
    )


def _literal(name: str) -> str:
    """HDF5 takes a name as a pattern. Any other use of "%" needs an unlimited mapping."""
    return name.replace("%%", "%")
