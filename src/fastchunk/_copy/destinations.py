"""What a copy writes to."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._copy.chunking import COPIES_OF_LIBRARY, chunking_of
from fastchunk._copy.plan import Chunking
from fastchunk._core import Selection
from fastchunk._parts.arrays import ArrayPart, MemoryPart
from fastchunk._plan.boxes import Box, corner_of, divide_up, shifted
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices
from fastchunk._sources.writer import write


class Destination(ABC):
    shape: Shape
    dtype: DType

    @abstractmethod
    def write(self, box: Box, values: NDArray[Any], threads: int | None) -> None: ...

    def blobs_needed_for(self, box: Box, values: NDArray[Any]) -> Indices | None:
        """Returns the positions of the blobs that hold these values, if they are to be checked."""
        return None

    def require_stored(self, blobs: list[Indices]) -> None:  # noqa: B027
        """Raises OSError if one of the blobs that were written is no longer there."""


class MemoryDestination(Destination):
    def __init__(self, values: NDArray[Any]) -> None:
        if not values.flags.writeable:
            raise ValueError("the target is read-only")
        self._values, self.shape, self.dtype = values, values.shape, values.dtype

    def chunking(self) -> Chunking:
        return chunking_of(MemoryPart(self._values))

    def convert(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        np.copyto(out, values, casting="unsafe")

    def write(self, box: Box, values: NDArray[Any], threads: int | None) -> None:
        self._values[box] = values


class ArrayDestination(Destination):
    """A Zarr array or an HDF5 dataset, from the corner `start` on. That lies between blobs."""

    def __init__(self, given: Any, start: Shape | None = None, is_checked: bool = False) -> None:
        self.part = ArrayPart(given)
        self.array, self.dtype, self.is_checked = self.part.array, self.part.dtype, is_checked
        self.convert = self.array.convert
        self.array.require_writable()
        self.start = start or (0,) * len(self.array.shape)
        self.shape = tuple(n - at for n, at in zip(self.array.shape, self.start, strict=True))

    def __reduce__(self) -> Any:
        return ArrayDestination, (self.array.recipe(), self.start, self.is_checked)

    def chunking(self) -> Chunking:
        array, chunking = self.array, chunking_of(self.part)
        try:
            array.encoding().require_encodable()
            array.require_native_write(self.dtype)
            copies = int(not array.is_in_local_files(to_write=True) or bool(array.shards))
        except NotNative:
            copies = COPIES_OF_LIBRARY
        return chunking._replace(unit=array.shards or chunking.chunk, copies=copies)

    def write(self, box: Box, values: NDArray[Any], threads: int | None) -> None:
        if self.dtype == f"V{values.itemsize}":  # Scratch storage holds every dtype as raw bytes.
            values = values.view(self.dtype)
        selection = Selection(shifted(box, self.start), self.array.shape)
        # Even where the library would be faster, it would store the chunks that are empty.
        with suppress(NotNative):
            if write(self.array, selection, values, threads, strict=True):
                return
        write(self.array, selection, values, threads)

    def blobs_needed_for(self, box: Box, values: NDArray[Any]) -> Indices | None:
        """A blob that holds only the fill value need not be stored."""
        if not (self.is_checked and box):
            return None
        unit = self.array.shards or self.array.chunks or self.shape
        fill = self.array.recipe().fill_value
        if self.dtype.kind == "V" and not self.dtype.names:
            values = values.view(self.dtype)
        if fill is None:
            fill = np.zeros((), self.dtype)
        is_needed = _differs(values[tuple(slice(None, None, n) for n in unit)], fill)
        # The first element of a blob nearly always decides, so few blobs are looked at whole.
        for position in np.argwhere(~is_needed):
            blob = tuple(map(slice, position * unit, (position + 1) * unit))
            is_needed[tuple(position)] = _differs(values[blob], fill).any()
        first = np.array(corner_of(shifted(box, self.start))) // unit
        positions: Indices = np.argwhere(is_needed) + first
        return positions

    def require_stored(self, blobs: list[Indices]) -> None:
        if not blobs:
            return
        unit = self.array.shards or self.array.chunks or self.shape
        grid = tuple(map(divide_up, self.array.shape, unit))
        stored = self.array.stored_positions()
        stored = np.ravel_multi_index(tuple(stored[(stored < grid).all(axis=1)].T), grid)
        written = np.concatenate(blobs)
        if len(lost := written[~np.isin(np.ravel_multi_index(tuple(written.T), grid), stored)]):
            raise OSError(
                f"chunk {tuple(lost[0].tolist())} of {self.array.name()} has gone since it was "
                f"written, as have {len(lost) - 1} more"
            )


def _differs(values: NDArray[Any], fill: Any) -> NDArray[np.bool_]:
    differs: NDArray[np.bool_] = values != fill
    return differs & (values == values) if fill != fill else differs
