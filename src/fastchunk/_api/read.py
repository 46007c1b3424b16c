"""read and explain: arrays that another library has opened, or can open."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk._api.adapt import source_for
from fastchunk._core import Selection
from fastchunk._plan.errors import UnsupportedChunk
from fastchunk._sources.reader import Reader, destination_of
from fastchunk._sources.source import Source

# Up to this size, copying a result takes less time than asking HDF5 to read into `out`.
_CHEAP_COPY = 512 * 1024


@dataclass(frozen=True)
class Explanation:
    native: bool
    reason: str

    def __str__(self) -> str:
        verdict = "decodes this array itself" if self.native else "leaves this array to its library"
        return f"fastchunk {verdict}:\n  {self.reason}"


def explain(source: Any) -> Explanation:
    """Says whether fastchunk decodes an array itself.

    Args:
        source: What `read` takes.

    Returns:
        An object with `.native`, and `.reason`: how the array is stored, or why it is left to its
            library.
    """
    adapted = source_for(source)
    if isinstance(encoding := adapted.encoding(), str):
        return Explanation(False, encoding)
    try:
        return Explanation(True, adapted.describe(encoding))
    except UnsupportedChunk as obstacle:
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
    """Reads a selection of a Zarr array or an HDF5 data set.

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
        ValueError: Another argument is wrong, or the data set is an `h5py.Empty`, without values.
    """
    threads = checked_threads(threads)
    adapted = source_for(source, may_be_stale=True)  # good enough to choose who does the read
    if not strict and adapted.may_be_faster_by_library:
        result = _read_by_library_if_faster(adapted, source, selection, out, dtype)
        if result is not None:
            return result
    adapted = adapted if adapted.is_current_for(source) else source_for(source)
    return Reader(adapted, threads, strict).read(Selection(selection, adapted.shape), out, dtype)


def _read_by_library_if_faster(
    adapted: Source, given: Any, selection: Any, out: Any, dtype: DTypeLike | None
) -> NDArray[Any] | None:
    try:
        if (shape := adapted.shape_if_faster_by_library(selection)) is None:
            return None
        is_plain = dtype is None and shape != ()  # a scalar would lose its dtype
        if is_plain and out is None:
            return np.asarray(given[selection])
        if is_plain and type(out) is np.ndarray and out.nbytes <= _CHEAP_COPY and out.flags.carray:
            values = given[selection]
            if (values.shape, values.dtype) == (out.shape, out.dtype):
                out[...] = values
                return out
        if adapted.is_current_for(given):
            view, wanted = destination_of(adapted, shape, out, dtype)
            result = Reader(adapted).through_library(
                Selection(selection, adapted.shape), view, wanted
            )
            return result if out is None else out
    except (IndexError, TypeError):  # the shape has changed, or the library is stricter
        pass
    except OSError:  # a plugin is missing, or there is damage, which the core will name
        adapted.distrust_library()
    return None


def checked_threads(threads: int | None) -> int | None:
    if threads is None:
        return None
    if (count := operator.index(threads)) < 1:
        raise ValueError("threads must be at least 1")
    return count
