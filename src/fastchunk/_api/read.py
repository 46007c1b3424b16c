"""Defines `read`, which reads a Zarr array or an HDF5 dataset, and `explain`, which says how."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

from numpy.typing import DTypeLike, NDArray

from fastchunk._core import Selection
from fastchunk._plan.errors import NotNative
from fastchunk._sources.adapt import checked_threads, source_for, with_source
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray


@dataclass(frozen=True)
class Explanation:
    native: bool
    reason: str

    def __str__(self) -> str:
        verdict = "decodes this array itself" if self.native else "leaves this array to its library"
        return f"fastchunk {verdict}:\n  {self.reason}"


@singledispatch
def description_of(source: Any) -> str:
    """Says how an array is stored, or raises NotNative. The xarray engine adds its own types."""
    adapted = source_for(source)
    return adapted.describe(adapted.encoding())


def explain(source: Any) -> Explanation:
    """Says whether fastchunk decodes an array itself.

    Args:
        source: What `read` takes, or a variable that the xarray engine has opened.

    Returns:
        An object with `.native`, and `.reason`: how the array is stored, or why it is left to its
            library.
    """
    try:
        return Explanation(True, description_of(source))
    except NotNative as obstacle:
        return Explanation(False, str(obstacle))


def read(
    source: Any,
    selection: Any = ...,
    *,
    out: Any = None,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    strict: bool = False,
) -> NDArray[Any]:
    """Reads a selection of a Zarr array or an HDF5 dataset.

    Args:
        source: A `zarr.Array`, the path or URL of one, or an `h5py.Dataset`.
        selection: Integers, slices, `...`, and lists or masks, applied to each axis on its own.
        out: Writable memory of the selection's shape: an array of any strides, or anything that
            lends its memory by the buffer protocol or DLPack. Values are converted to its dtype.
        dtype: Converts as the source's library would: by `astype` for Zarr, and by HDF5's rules,
            which saturate, for h5py.
        threads: The most threads to use, this one included.
        strict: Raise `NotImplementedError` rather than leave the read to the source's library.

    Returns:
        `out`, or a new array. A single element comes as an array without axes.

    Raises:
        DecodeError: A chunk is damaged. `out` may be partly written.
        IndexError: The selection is out of range.
        ValueError: Another argument is wrong, or the dataset is an `h5py.Empty`, without values.
    """
    threads = checked_threads(threads)
    values: NDArray[Any] = with_source(source, _read, selection, out, dtype, threads, strict)
    return values


def _read(
    source: LibraryArray, selection: Any, out: Any, dtype: Any, threads: int | None, strict: bool
) -> Any:
    reader = Reader(source, threads, strict, source.default_cache())
    return reader.read(Selection(selection, source.shape), out, dtype)
