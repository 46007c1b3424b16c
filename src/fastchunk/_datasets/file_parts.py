"""The values of a variable in a netCDF or HDF5 file."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets import netcdf_calls
from fastchunk._datasets.files import File, LocalFile, UrlFile
from fastchunk._datasets.xarray_internals import NETCDF_LOCK
from fastchunk._parts.calculated import SlicedLeaf
from fastchunk._parts.part import OpenFile
from fastchunk._plan.boxes import Box, boxes_of, grown
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, count_of
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Query
from fastchunk._sources.adapt import new_source
from fastchunk._sources.hdf5.copied import CopiedDataset, netcdf_names
from fastchunk._sources.source import Source

_SIZE_OF_ENTRY, _LEAST_STORED_ENTRY = 128, 8  # of a chunk index, in memory and in its file
# HDF5 takes several KiB for each chunk that one read touches.
_MOST_CHUNKS_PER_READ = 1024


class FilePart(SlicedLeaf):
    """It is read natively if it can be, and otherwise by netCDF."""

    def __init__(
        self, file: File, path: str, shape: Shape, dtype: DType, chunks: Shape | None
    ) -> None:
        self.file, self.path = file, path
        self.shape, self.dtype, self.chunks = shape, dtype, chunks
        self._native: CopiedDataset | str = "it is not an array of numbers in an HDF5 file"

    def __str__(self) -> str:
        return f"{self.path[1:]} in {self.file.location}"

    def __getstate__(self) -> dict[str, Any]:
        native = self._native
        return vars(self) | {"_native": native if isinstance(native, str) else self._copied()}

    def look_at(self, dataset: Any, *, with_index: bool) -> None:
        """Finds out how the values are stored, while the local file is open."""
        assert isinstance(self.file, LocalFile)
        most = os.path.getsize(self.file.location) // _LEAST_STORED_ENTRY
        entries = min(count_of(self.shape, self.chunks or self.shape), most)
        copied = self._copied()
        try:
            if dataset is None:
                raise NotNative("it is reached through a link")
            (copied.copy_from if with_index else copied.describe_from)(dataset)
            self._native, self.index_size = copied, _SIZE_OF_ENTRY * entries
        except NotNative as obstacle:
            self._native = str(obstacle)

    def encoding(self) -> Encoding | None:
        return None if isinstance(self._native, str) else self._native.encoding()

    def source(self, open_file: OpenFile) -> Source | None:
        if isinstance(self._native, str):
            raise NotNative(self._native)
        return self._native

    def forget_index(self) -> None:
        if not isinstance(self._native, str):
            self._native.forget_index()

    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        self.file.require_unchanged()
        try:
            return super().by_library(query, open_file, threads)
        except (OSError, RuntimeError, UnicodeError) as error:
            raise OSError(f"{self} cannot be read: {error}") from error
        finally:
            self.file.require_unchanged()

    def read_slices(self, box: Box) -> NDArray[Any]:
        axes = [range(axis.start, axis.stop, axis.step) for axis in box]
        values = np.empty(shape := tuple(map(len, axes)), self.dtype)
        most = _MOST_CHUNKS_PER_READ * math.prod(self.chunks or self.shape)
        with self.opened() as root:
            for place in boxes_of(shape, grown(self.chunks, shape, most)):
                own = map(range.__getitem__, axes, place)
                values[place] = self.read_from(root, tuple(map(_as_slice, own)))
        return values

    def opened(self) -> Any:
        return self.file.in_netcdf()

    def read_from(self, root: Any, box: Box) -> NDArray[Any]:
        variable = root[self.path]
        if self.chunks:  # Each chunk is read once, so netCDF's large cache would be of no use.
            variable.set_var_chunk_cache(2**20)
        return netcdf_calls.read_box(variable, box, self.dtype)

    def _copied(self) -> CopiedDataset:
        assert isinstance(self.file, LocalFile)
        names, version = netcdf_names(self.path), self.file.version
        copied = CopiedDataset(self.file.location, names, version, self.shape, self.dtype)
        copied.hdf5_lock = NETCDF_LOCK  # h5py may share netCDF's HDF5.
        return copied


class H5pyPart(FilePart):
    """It lies at a URL, or in a file that netCDF cannot safely open. Its dataset may be shorter."""

    fill: Any = None
    remote_encoding: Encoding | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"remote_encoding": None}

    def encoding(self) -> Encoding | None:
        return self.remote_encoding or super().encoding()

    def source(self, open_file: OpenFile) -> Source | None:
        if not isinstance(self.file, UrlFile):
            return super().source(open_file)
        dataset = dataset_in(open_file.of(self.file, self._checked_and_opened), self.path)
        if dataset.shape != self.shape:
            raise NotNative(f"{dataset.shape} elements are stored of {self.shape}")
        return new_source(dataset)

    def opened(self) -> Any:
        return self.file.in_h5py()

    def read_from(self, root: Any, box: Box) -> NDArray[Any]:
        dataset = dataset_in(root, self.path)
        stored = (dataset.asstr("utf-8") if self.dtype.kind == "T" else dataset)[box]
        values = np.zeros([len(range(a.start, a.stop, a.step or 1)) for a in box], self.dtype)
        if self.fill is not None:
            values[...] = self.fill
        values[tuple(map(slice, np.shape(stored)))] = stored
        return values

    def _checked_and_opened(self) -> Any:
        self.file.require_unchanged()
        return self.opened()


def dataset_in(root: Any, path: str) -> Any:
    return root[next((name for name in netcdf_names(path) if name in root), path)]


def _as_slice(axis: range) -> slice:
    return slice(axis.start, axis[-1] + 1, axis.step)
