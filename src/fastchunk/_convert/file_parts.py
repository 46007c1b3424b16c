"""Reads a large variable of one source file as a part of a copy. Files are opened on demand."""

import math
import os
import posixpath
from typing import Any

import numpy as np
import xarray
import zarr
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._convert.files import AS_STORED, File
from fastchunk._copy.parts import ArrayPart, Part, Visit, side_of
from fastchunk._copy.plan import Side
from fastchunk._copy.slabs import Box
from fastchunk._plan.conversion import differ_in_byte_order_at_most
from fastchunk._plan.encoding import count_of
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5.known_parts import KnownPart, read_together
from fastchunk._sources.hdf5.structure import netcdf_names, structure_of
from fastchunk._sources.reader import Reader

_SIZE_OF_ENTRY, _SIZE_OF_STRUCTURE = 128, 8192  # in memory


def part_of(file: File, path: str) -> Part:
    if file.is_zarr:
        return ArrayPart(zarr.open_array(file.location, path=path, mode="r"))
    return _FilePart(file.location, path, file.variables[path])


class _FilePart(Part):
    def __init__(self, location: str, path: str, variable: Any) -> None:
        self._location, self._path = location, path
        self.shape, self.dtype = variable.shape, variable.dtype
        self._chunks = variable.encoding.get("chunksizes")
        self._first_look: Side | None = None

    def side(self) -> Side:
        if self._first_look is None:
            self._first_look = side_of(self._known(), self.shape, self.dtype, self._chunks)
        return self._first_look

    def source(self, visit: Visit) -> KnownPart | None:
        if self not in visit.known:
            entries = count_of(self.shape, self._chunks or self.shape)
            size = _SIZE_OF_STRUCTURE + _SIZE_OF_ENTRY * entries
            if visit.size_of_known + size > visit.room_for_indexes and len(visit.known) > 1:
                self.finish(visit)
                visit.known, visit.size_of_known = {}, 0
            visit.known[self] = self._known()
            visit.size_of_known += size
        known: KnownPart | None = visit.known[self]
        return known

    def read(self, box: Box, out: NDArray[Any], visit: Visit) -> None:
        if (known := self.source(visit)) is None:
            return self._read_through_xarray(box, out, visit)
        query, reader = _core.Selection(box, self.shape), Reader(known, visit.threads)
        destination = reader.destination(known.encoding(), query, out, out.dtype)
        return visit.waiting.append((self, (known, query, destination)))

    def finish(self, visit: Visit) -> None:
        waiting, visit.waiting = visit.waiting, []
        try:
            read_together([read for _, read in waiting])
        except NotNative as obstacle:  # A chunk needs the library, or the file has changed.
            for part, (_, query, destination) in waiting:
                visit.known[part] = None
                try:
                    part._read_through_xarray(query.basic_key, destination.out, visit)
                except RuntimeError as error:
                    raise OSError(f"{obstacle}; {error}") from error

    def _known(self) -> KnownPart | None:
        """Returns None unless the core can read the variable straight from a local HDF5 file."""
        if (version := _core.version_at(os.fsencode(self._location))) is None:
            return None
        try:
            with open(self._location, "rb", buffering=0) as stream:
                found = structure_of(stream, netcdf_names(self._path))
        except NotNative:
            return None
        stored = np.dtype("i1") if self.dtype == bool else self.dtype
        is_same_type = differ_in_byte_order_at_most(found.encoding.dtype, stored)
        if found.shape != self.shape or not is_same_type:
            return None
        return KnownPart(self._location, self._path, version, found)

    def _read_through_xarray(self, box: Box, out: NDArray[Any], visit: Visit) -> None:
        group, name = posixpath.split(self._path)
        if visit.opened is None or visit.opened[0] is not self:
            visit.close()
            options: dict[str, Any] = AS_STORED | {"threads": visit.threads}
            if group != "/":
                options["group"] = group
            visit.opened = self, xarray.open_dataset(self._location, **options)
        if math.prod(out.shape):
            out[...] = visit.opened[1].variables[name][box].values
