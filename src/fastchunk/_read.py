"""read and explain: arrays that another library has opened, or can open."""

import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from fastchunk._elements import Zeroed, differ_in_byte_order_at_most, require_destination
from fastchunk._selection import Picks, Selection, as_array, with_every_axis

# An allocation of this size is new memory from the system, which clears it whether asked or not.
_COMES_ZEROED = 32 * 1024 * 1024


class Source(Protocol):
    """What an adapter provides. Its native side raises NotImplementedError with the reason."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]  # of a new result
    most_lists: int  # how many axes its library can select by list at once

    def describe(self) -> str:
        """How the array is stored, if it can be read natively."""

    def native_reader(self) -> Callable[[list[Picks], NDArray[Any], int | None], None]:
        """A function of the picks, the destination with an axis for each, and the threads."""

    def read_through_library(self, items: tuple[slice | NDArray[np.int64], ...]) -> NDArray[Any]:
        """`items` rise strictly along each axis."""


@dataclass(frozen=True)
class Explanation:
    native: bool
    reason: str

    def __str__(self) -> str:
        verdict = "decodes this array itself" if self.native else "leaves this array to its library"
        return f"fastchunk {verdict}:\n  {self.reason}"


def explain(source: Any) -> Explanation:
    """Whether `read` decodes `source` with fastchunk's kernel, and if not, why not."""
    try:
        return Explanation(True, _adapt(source).describe())
    except NotImplementedError as obstacle:
        return Explanation(False, str(obstacle))


def read(
    source: Any,
    selection: Any = ...,
    *,
    out: NDArray[Any] | None = None,
    threads: int | None = None,
    strict: bool = False,
) -> NDArray[Any]:
    """Reads a selection of a Zarr array or an HDF5 data set.

    Args:
        source: A `zarr.Array`, the path or URL of one, or an `h5py.Dataset`.
        selection: Integers, slices, `...`, and lists or masks, applied to each axis on its own.
        out: A writable array of the selection's shape. Values are cast if its dtype differs.
        threads: The most threads to use, this one included.
        strict: Raise NotImplementedError rather than leave the read to the source's library.

    Raises:
        DecodeError: A chunk is damaged. `out` may be partly written.
    """
    adapter = _adapt(source)
    chosen = Selection(selection, adapter.shape)
    if threads is not None and threads < 1:
        raise ValueError("threads must be at least 1")
    if out is not None:
        require_destination(out)
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        if adapter.dtype.subdtype is None:
            chosen.require_shape_of(out)

    try:
        read_natively = adapter.native_reader()
        zeroed = False
        if out is not None and differ_in_byte_order_at_most(adapter.dtype, out.dtype):
            result = out
        else:
            zeroed = math.prod(chosen.shape) * adapter.dtype.itemsize >= _COMES_ZEROED
            result = (np.zeros if zeroed else np.empty)(chosen.shape, adapter.dtype, adapter.order)
        if result.size:
            target = with_every_axis(result, chosen.picks)
            read_natively(chosen.picks, target.view(Zeroed) if zeroed else target, threads)
    except NotImplementedError:
        if strict:
            raise
        result = _read_through_library(adapter, chosen)
    if out is None or out is result:
        return result
    out[...] = result
    return out


def _adapt(source: Any) -> Source:
    h5py, zarr = sys.modules.get("h5py"), sys.modules.get("zarr")
    if h5py is not None and isinstance(source, h5py.Dataset):
        from fastchunk._hdf5.dataset import Hdf5Source

        return Hdf5Source(source)
    if (zarr is not None and isinstance(source, zarr.Array)) or isinstance(
        source, str | os.PathLike
    ):
        from fastchunk.zarr._array import ZarrSource

        return ZarrSource(source)
    raise TypeError(
        f"expected a zarr.Array, its path or URL, or an h5py.Dataset, not {type(source).__name__}"
    )


def _read_through_library(source: Source, chosen: Selection) -> NDArray[Any]:
    """Libraries want rising indices, so repeats, reversals and shuffles are done afterwards."""
    items: list[slice | NDArray[np.int64]] = []
    takes: dict[int, NDArray[np.int64]] = {}
    lists = 0
    for axis, (indices, positions) in enumerate(chosen.picks):
        if isinstance(indices, range):
            items.append(slice(indices[0], indices[-1] + 1, indices.step) if indices else slice(0))
            if isinstance(positions, range) and positions == range(len(indices)):
                continue
            found = np.arange(len(indices))
        elif (lists := lists + 1) <= source.most_lists:
            distinct, found = np.unique(indices, return_inverse=True)
            items.append(distinct)
        else:
            items.append(slice(int(indices[0]), int(indices[-1]) + 1))
            found = indices - indices[0]
        takes[axis] = found[np.argsort(as_array(positions))]
    result = source.read_through_library(tuple(items))
    for axis, take in takes.items():
        result = result.take(take, axis)
    return result.reshape(chosen.shape + result.shape[len(items) :])
