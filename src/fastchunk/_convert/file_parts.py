"""Reads a large variable of one source file as a part of a copy. Files are opened on demand."""

import math
import os
import posixpath
from functools import partial
from typing import Any

import numpy as np
import xarray
import zarr
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._convert.files import AS_STORED, File
from fastchunk._copy.parts import ArrayPart, Part, SourcesInUse, chunking_of, encoding_of
from fastchunk._copy.plan import Chunking
from fastchunk._copy.slabs import Box
from fastchunk._plan.conversion import converting
from fastchunk._plan.encoding import count_of
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5.copied import CopiedDataset, netcdf_names, read_together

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
        self._first_look: Chunking | None = None

    def chunking(self) -> Chunking:
        if self._first_look is None:
            self._first_look = chunking_of(self._known(), self.shape, self.dtype, self._chunks)
        return self._first_look

    def source(self, in_use: SourcesInUse) -> CopiedDataset | None:
        if self not in in_use.known:
            entries = count_of(self.shape, self._chunks or self.shape)
            size = _SIZE_OF_STRUCTURE + _SIZE_OF_ENTRY * entries
            if in_use.size_of_known + size > in_use.room_for_indexes and len(in_use.known) > 1:
                _finish_reads(in_use)
                in_use.known, in_use.size_of_known = {}, 0
            in_use.known[self] = self._known()
            in_use.size_of_known += size
        known: CopiedDataset | None = in_use.known[self]
        return known

    def read(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        if (known := self.source(in_use)) is None:
            return self._read_through_xarray(box, out, in_use)
        conversion = converting(known.encoding().dtype, out.dtype, known.rule)
        query = _core.Selection(box, self.shape)
        reading = _core.Reading(known.open(), query, out, conversion, in_use.threads, None)
        in_use.finish_reads = partial(_finish_reads, in_use)
        return in_use.waiting.append((self, box, known, reading))

    def _known(self) -> CopiedDataset | None:
        """Returns None unless the core can read the variable straight from a local HDF5 file."""
        if (version := _core.settled_version_at(os.fsencode(self._location))) is None:
            return None
        stored, names = (
            np.dtype("i1") if self.dtype == bool else self.dtype,
            netcdf_names(self._path),
        )
        known = CopiedDataset(self._location, names, version, self.shape, stored)
        return known if encoding_of(known) else None

    def _read_through_xarray(self, box: Box, out: NDArray[Any], in_use: SourcesInUse) -> None:
        group, name = posixpath.split(self._path)
        if in_use.opened is None or in_use.opened[0] is not self:
            in_use.close()
            options: dict[str, Any] = AS_STORED | {"threads": in_use.threads}
            if group != "/":
                options["group"] = group
            in_use.opened = self, xarray.open_dataset(self._location, **options)
        if math.prod(out.shape):
            out[...] = in_use.opened[1].variables[name][box].values


def _finish_reads(in_use: SourcesInUse) -> None:
    waiting, in_use.waiting, in_use.finish_reads = in_use.waiting, [], None
    try:
        read_together([(known, reading) for _, _, known, reading in waiting])
    except NotNative as obstacle:  # A chunk needs the library, or the file has changed.
        for part, box, _, reading in waiting:
            in_use.known[part] = None
            try:
                part._read_through_xarray(box, reading.out, in_use)
            except RuntimeError as error:
                raise OSError(f"{obstacle}; {error}") from error
