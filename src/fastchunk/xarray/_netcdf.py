"""A variable of a local netCDF-4 file as a source."""

import math
from contextlib import ExitStack
from typing import Any

from fastchunk import _core
from fastchunk._datasets.netcdfs_hdf5 import open_dataset
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, count_of
from fastchunk._plan.queries import Query
from fastchunk._sources.hdf5.copied import CopiedDataset, netcdf_names
from fastchunk.xarray._netcdf_file import NetcdfFile

# A chunk index of up to this many entries is always copied, however small the read.
_SHORT_INDEX = 32768
# netCDF decodes this many bytes in the time that it takes to copy one entry of a longer index.
_BYTES_PER_ENTRY = 32


class NetcdfVariable(CopiedDataset):
    """netCDF does not say where the chunks are, so the chunk index is copied from HDF5 once."""

    def __init__(
        self, file: NetcdfFile, name: str, shape: Shape, dtype: DType, chunks: Shape, budget: int
    ) -> None:
        super().__init__(file.path, netcdf_names(name), file.version, shape, dtype)
        # netCDF's lock is held, because h5py may share its HDF5 library, which is not thread-safe.
        self.hdf5_lock, self._file = file.lock, file
        self._chunks, self._chunk_size = chunks, math.prod(chunks) * dtype.itemsize
        self._entries = count_of(shape, chunks)
        self.may_favour_library = self._entries > _SHORT_INDEX
        self._cache = _core.Cache(budget, self._chunk_size, True) if budget else None

    def default_cache(self) -> _core.Cache | None:
        return self._cache

    def describe(self, encoding: Encoding) -> str:
        self.require_unchanged()
        storage = f"chunks of {encoding.chunk_shape}, {encoding.codec_names}"
        rule = "; netCDF does small reads" if self.may_favour_library else ""
        return f"netCDF-4, {self.shape} {self.dtype}, {storage}{rule}"

    def is_read_faster_by_library(self, query: Query) -> bool:
        """True if the read is too small to justify copying a long chunk index."""
        if not isinstance(query, _core.Selection):
            return False
        touched = query.chunks_touched(self._chunks) * self._chunk_size
        return touched < (self._entries - _SHORT_INDEX) * _BYTES_PER_ENTRY

    def _already_open(self, until: ExitStack) -> Any:
        return (
            open_dataset(self._file.hdf5_id, self._names, until) if self._file.is_open() else None
        )
