"""An h5py data set as a source for `read`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._codecs import chain_of
from fastchunk._errors import public_error
from fastchunk._hdf5.filters import steps_of
from fastchunk._hdf5.index import find_chunks
from fastchunk._plan import ABSENT, BLOB, CELL, Encoding, Extents, decode_grid, position_of, touched
from fastchunk._selection import Picks


class Hdf5Source:
    most_lists = 1
    order: Literal["C", "F"] = "C"

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset = dataset
        self.shape: tuple[int, ...] = dataset.shape or ()
        self.dtype: np.dtype[Any] = dataset.dtype

    def describe(self) -> str:
        filters = " + ".join(step.format for step in steps_of(self.dataset)) or "unfiltered"
        return f"HDF5, {self.shape} {self.dtype}, chunks of {self.dataset.chunks}, {filters}"

    def native_reader(self) -> Callable[[list[Picks], NDArray[Any], int | None], None]:
        codecs = chain_of(*steps_of(self.dataset))
        return partial(self._read, Encoding(self.dataset.chunks, self.dtype, codecs))

    def read_through_library(self, items: tuple[slice | NDArray[np.int64], ...]) -> NDArray[Any]:
        if self.dataset.shape is None:
            raise ValueError(f"{self.dataset.name} has no dataspace, and so no values")
        shape = [
            len(range(n)[i] if isinstance(i, slice) else i)
            for i, n in zip(items, self.shape, strict=True)
        ]
        # h5py fails on some empty selections.
        return np.empty(shape, self.dtype) if 0 in shape else np.asarray(self.dataset[items or ...])

    def _read(
        self, encoding: Encoding, picks: list[Picks], out: NDArray[Any], threads: int | None
    ) -> None:
        coordinates = touched(picks, encoding.chunk_shape)

        def blame(extents: Extents, failure: _core.Failure, row: int) -> Exception:
            within = f"{self.dataset.name} in {self.dataset.file.filename}"
            return public_error(failure, position_of(extents[row, CELL], coordinates), within)

        for blobs, extents in find_chunks(self.dataset, coordinates):
            if len(unwritten := extents[extents[:, BLOB] == ABSENT, CELL]):
                # h5py knows what the fill value and the fill time make of an unwritten chunk.
                corner = np.multiply(position_of(unwritten[0], coordinates), encoding.chunk_shape)
                encoding = encoding._replace(fill_value=self.dataset[tuple(corner)])
            decode_grid(
                encoding,
                picks,
                out,
                blobs,
                partial(blame, extents),
                threads=threads,
                extents=extents,
            )
