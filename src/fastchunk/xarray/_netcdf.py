"""A variable of a local netCDF-4 file as a source."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fastchunk import _core
from fastchunk._plan.conversion import differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, count_of
from fastchunk._plan.errors import NotNative, error_at_position
from fastchunk._plan.jobs import ChunkTable, Destination, Reading
from fastchunk._plan.queries import Query, targets_of
from fastchunk._sources.source import Source
from fastchunk._storage.forks import imported
from fastchunk._storage.identity import ByIdentity
from fastchunk.xarray._netcdf_file import file_of

if TYPE_CHECKING:
    from fastchunk._sources.hdf5.structure import Structure

# A chunk index of up to this many entries is always copied, however small the read.
_SHORT_INDEX = 32768
# netCDF decodes this many bytes in the time that it takes to copy one entry of a longer index.
_BYTES_PER_ENTRY = 32


class _Learnt:
    """A variable's chunk cache and structure, which all its copies in this process share.

    dask makes such copies when it unpickles tasks.
    """

    def __init__(self, cache: _core.Cache | None) -> None:
        self.cache = cache
        # This is the encoding and the index, or else the reason why the variable is not native.
        self.structure: tuple[Encoding, _core.KeptIndex] | str | None = None


_learnt: ByIdentity[_Learnt] = ByIdentity(newest=8)


class NetcdfVariable(Source):
    """A netCDF-4 variable whose chunks are read straight from the file.

    netCDF does not say where the chunks are, so h5py reads the chunk index once. Later reads need
    no HDF5 to find or decode the chunks.
    """

    def __init__(self, array: Any, encoding: dict[str, Any]) -> None:
        """`array` is the lazy array of xarray's netcdf4 engine."""
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self._chunk_shape = tuple(encoding.get("chunksizes") or array.shape)
        self._chunk_size: int = math.prod(self._chunk_shape) * self.dtype.itemsize
        self._entries = count_of(self.shape, self._chunk_shape)
        with (lock := array.datastore.lock):
            variable = array.get_array(needs_lock=False)
            group = variable.group()
            self._file, self._group = file_of(group, lock), group.path.rstrip("/")
            self._budget = variable.get_var_chunk_cache()[0] if encoding.get("chunksizes") else 0
        self._is_copy = False

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_is_copy": True}
        state.pop("_learnt", None)
        return state

    @cached_property
    def _learnt(self) -> _Learnt:
        def make() -> _Learnt:
            cache = _core.Cache(self._budget, self._chunk_size, is_default=True)
            return _Learnt(cache if self._budget else None)

        identity = self._file.identity, self._group, self._array.variable_name
        return _learnt.get(identity, make, linger=self._is_copy)

    def default_cache(self) -> _core.Cache | None:
        return self._learnt.cache

    def describe(self, encoding: Encoding) -> str:
        storage = f"chunks of {encoding.chunk_shape}, {encoding.codec_names}"
        rule = "; netCDF does small reads" if self._entries > _SHORT_INDEX else ""
        return f"netCDF-4, {self.shape} {self.dtype}, {storage}{rule}"

    def name(self) -> str:
        return f"{self._group}/{self._array.variable_name} in {self._file.path}"

    def is_read_faster_by_library(self, query: Query) -> bool:
        """True if the read is too small to justify copying a long chunk index."""
        if self._entries <= _SHORT_INDEX or not isinstance(query, _core.Selection):
            return False
        touched = query.chunks_touched(self._chunk_shape) * self._chunk_size
        return touched < (self._entries - _SHORT_INDEX) * _BYTES_PER_ENTRY

    def encoding(self) -> Encoding:
        self._file.require_unchanged()
        return self._translate()

    def _translate(self) -> Encoding:
        known = self._learnt.structure
        return known[0] if isinstance(known, tuple) else self._structure()[0]

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        targets = targets_of(query, encoding, destination.threads)
        reading = Reading(encoding, targets, destination)
        if len(wanted := reading.uncached(0)) == 0:  # The file has only one version.
            return
        extents = self._structure()[1].find(targets)[wanted["chunk"]]
        try:
            reading.decode(ChunkTable([self._file.open()], extents))
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self.name()) from None

    def _structure(self) -> tuple[Encoding, _core.FileIndex]:
        if (found := self._known_structure()) is not None:
            return found
        # netCDF's lock is held, because h5py may share its HDF5 library, which is not thread-safe.
        with self._file.lock:
            if (found := self._known_structure()) is not None:
                return found
            if isinstance(copied := self._copy_structure(), str):
                self._learnt.structure = copied
                raise NotNative(copied)
            self._learnt.structure = copied.encoding, _core.KeptIndex(copied.places)
            return copied.encoding, copied.places

    def _known_structure(self) -> tuple[Encoding, _core.FileIndex] | None:
        if isinstance(known := self._learnt.structure, str):
            raise NotNative(known)
        return (known[0], index) if known and (index := known[1].get()) else None

    def _copy_structure(self) -> "Structure | str":
        """Returns the structure, or the reason why the variable is not native."""
        structure = imported("fastchunk._sources.hdf5.structure", "xarray")
        names = structure.netcdf_names(f"{self._group}/{self._array.variable_name}")
        file = self._file.open()
        with open(file.descriptor, "rb", buffering=0, closefd=False) as stream:
            try:
                found: Structure = structure.structure_of(stream, names)
            except NotNative as obstacle:
                return str(obstacle)
        if found.shape != self.shape:
            return f"{found.shape} elements are stored of {self.shape}"
        if not differ_in_byte_order_at_most(found.encoding.dtype, self.dtype):
            return f"{found.encoding.dtype} is stored for {self.dtype}"
        return found
