"""Decides which of h5py's calls are done natively, and does them by h5py's rules."""

from _thread import get_ident
from collections.abc import Callable
from typing import Any, Self, cast

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Selection, is_basic_key
from fastchunk._plan.conversion import are_real
from fastchunk._plan.errors import DecodeError, NotNative
from fastchunk._sources import writer
from fastchunk._sources.adapt import source_for
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.dataset import Hdf5Source
from fastchunk._sources.hdf5.index import has_been_written
from fastchunk._sources.hdf5.stored import stored_behind
from fastchunk._sources.reader import Reader, left_to_caller
from fastchunk.h5py._closing import reads_under_way
from fastchunk.h5py._keys import query_around, selection_for

# Writes of fewer bytes are left to h5py. It finishes them in the time that fastchunk needs just to
# inspect the call.
LEAST_WRITE = 16 * 1024

# This names the attribute in which a dataset object keeps what is known about it.
_STORED = "_fastchunk_stored"


class DamagedChunkError(DecodeError, OSError):
    """The error for a corrupt chunk. It is both h5py's OSError and fastchunk's DecodeError."""

    def __new__(cls, *_: object) -> Self:
        """dask calls this to unpickle an error, and Python refuses the inherited one."""
        return OSError.__new__(cls)


def source_of(dataset: h5py.Dataset) -> Hdf5Source | None:
    try:
        return cast(Hdf5Source, source_for(dataset))
    except (TypeError, ValueError, RuntimeError):  # The type is odd, or the file is closed.
        return None


def read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None = None) -> Any:
    """Reads natively and returns the values, or returns None if h5py must do the read."""
    if not _can_take_over(source):
        return None
    this_read = object()
    try:
        if source.file.is_writable:
            with source.lock:
                source = source.refreshed()
                is_kept = source.routing.is_kept_by_hdf5(source.shape)
                return None if is_kept else _read(source, key, dtype, out)
        reads_under_way[this_read] = source.file.number, get_ident()
        return _read(source, key, dtype, out)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None
    except (ValueError, NotNative):  # h5py reports a closed file in its own way.
        return None
    finally:
        reads_under_way.pop(this_read, None)


def _read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None) -> Any:
    try:
        wanted = None if dtype is None else np.dtype(dtype)
    except TypeError:
        return None
    if not (wanted is None or wanted == source.dtype or are_real(wanted, source.dtype)):
        return None
    routing, selection = source.routing, selection_for(key, source.shape)
    if selection is None or (out is not None and out.shape != selection.shape):
        return None
    if source.file.may_change and routing.favours_h5py_to_read(selection, trusts_plugins=True):
        return None
    if routing.is_virtual and not source.parts.are_first_files(selection):
        return None
    reader = Reader(source, None, False, source.default_cache(), left_to_caller)
    return reader.read(selection, out, wanted)


def read_by_h5py(
    dataset: h5py.Dataset, source: Hdf5Source | None, key: Any, call: Callable[[], Any]
) -> Any:
    """Returns `call()`, unless it would give values of a damaged chunk or of two versions."""
    try:
        if source is None or not source.routing.needs_watching:
            return call()
        _require_sound(dataset, source, key)
        with source.read_by_library():
            return call()
    except DamagedChunkError:
        raise
    except OSError:
        raise_if_damaged(dataset, key)
        raise
    except RuntimeError as error:
        # h5py reports a closed dataset with an OSError once it has read from it.
        has_read = source and source.stored.array and not source.file.is_writable
        if has_read and not dataset.id.valid:
            raise OSError(str(error)) from error
        raise


def _require_sound(dataset: h5py.Dataset, source: Hdf5Source, key: Any) -> None:
    routing = source.routing
    try:
        query = query_around(key, dataset.id, source.shape)
        is_checked = routing.needs_plugin and _can_take_over(source)
        if routing.is_virtual:
            is_checked = source.parts.are_first_files(query) and not source.file.may_change
        if is_checked and query is not None:
            source.require_sound(query)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None
    except (ValueError, NotNative):
        pass


def raise_if_damaged(dataset: h5py.Dataset, key: Any) -> None:
    """Repeats natively a read that failed in h5py, to raise an error that names a corrupt chunk.

    Returns normally if it finds no such chunk. The caller then raises h5py's own error.
    """
    try:
        source = Hdf5Source(dataset)
        if source.routing.has_its_filters and (selection := selection_for(key, source.shape)):
            Reader(source, strict=True).read(selection)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None
    except (ValueError, TypeError, OSError, NotNative):
        return


def is_worth_writing(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.nbytes >= LEAST_WRITE


def write(dataset: h5py.Dataset, key: Any, values: NDArray[Any]) -> bool:
    """Writes natively, or returns False if h5py must do the write.

    It holds h5py's lock throughout, so other threads' calls wait, as they do for h5py's own writes.
    """
    with internals.lock:
        if (source := source_of(dataset)) is None or not _can_take_over(source):
            return False
        if not (source.file.is_writable and source.chunks):
            return False
        selection = selection_for(key, source.shape)
        if selection is None or not _fits(values, selection, key):
            return False
        if source.routing.is_kept_by_hdf5(source.shape) and has_been_written(dataset.id):
            return False
        try:
            return writer.write(source, selection, values, by_library=None)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None


def require_sound_to_change(dataset: h5py.Dataset, key: Any) -> None:
    """Raises if h5py's write would store the wrong values that a plugin finds in a chunk."""
    try:
        # What is known may be out of date, because a dataset that is new since then is sound.
        if (stored := vars(dataset).get(_STORED)) is None:
            stored = vars(dataset)[_STORED] = stored_behind(dataset.id, may_be_outdated=True)
    except (TypeError, ValueError, RuntimeError):  # The type is odd, or the file is closed.
        return
    if not stored.may_hide_damage:
        return
    try:
        with internals.lock:
            source = source_of(dataset)
            if source and (query := query_around(key, dataset.id, source.shape)):
                source.require_sound_to_change(query)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None


def _can_take_over(source: Hdf5Source) -> bool:
    """False if h5py lacks a filter, because its calls must then fail as they would without us."""
    is_plain = source.shape and not (source.is_overridden or source.dtype.hasobject)
    return bool(is_plain) and source.routing.has_its_filters


def _fits(values: NDArray[Any], selection: Selection, key: Any) -> bool:
    """True if the values have the selection's shape, or h5py would broadcast them to it.

    h5py broadcasts as NumPy does, but not if the key contains a list.
    """
    if values.shape == selection.shape:
        return True
    pairs = zip(values.shape[::-1], selection.shape[::-1], strict=False)
    is_short_enough = values.ndim <= len(selection.shape)
    return (
        is_basic_key(key) and is_short_enough and all(ours in (1, theirs) for ours, theirs in pairs)
    )
