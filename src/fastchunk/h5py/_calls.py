"""Decides which of h5py's calls are done natively, and does them by h5py's rules."""

from collections.abc import Callable
from typing import Any, cast

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._api.adapt import source_for
from fastchunk._core import Gate, Selection, is_basic_key
from fastchunk._plan.conversion import are_real
from fastchunk._plan.errors import DecodeError, NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.dataset import Hdf5Source
from fastchunk._sources.hdf5.facts import facts_of
from fastchunk._sources.hdf5.index import has_been_written
from fastchunk._sources.reader import Reader
from fastchunk._sources.writer import write_natively
from fastchunk.h5py._closing import ReadUnderWay
from fastchunk.h5py._keys import query_around, selection_for

# Writes of fewer bytes are left to h5py. It finishes them in the time that fastchunk needs just to
# inspect the call.
LEAST_WRITE = 16 * 1024

# These name the attributes that cache a dataset object's gate and facts. The gate is cached only if
# it cannot change.
_GATE, _FACTS = "_fastchunk_gate", "_fastchunk_facts"
# These stand for gates that stop everything and nothing.
_SHUT, _OPEN = Gate((), (), 0, 0), Gate((), (), 0, 0)


class DamagedChunkError(DecodeError, OSError):
    """The error for a corrupt chunk. It is both h5py's OSError and fastchunk's DecodeError."""


def source_to_read(dataset: h5py.Dataset, key: Any) -> Hdf5Source | None:
    """Returns the source for a read, or None if h5py is to do the read unwatched.

    For a small read, this check is the only added cost.
    """
    gate = dataset.__dict__.get(_GATE) or _gate_of(dataset)
    is_stopped = gate is _SHUT or (gate is not _OPEN and gate.stops(key))
    return None if is_stopped else _source_for(dataset)


def read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None = None) -> Any:
    """Reads natively and returns the values, or returns None if h5py must do the read."""
    if not _can_gain(source):
        return None
    try:
        if source.routing.is_writable:
            with source.lock:
                return _read(source.refreshed(), key, dtype, out)
        with ReadUnderWay(source.file_number):
            return _read(source, key, dtype, out)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None
    except (ValueError, NotNative):  # h5py reports a closed file in its own way.
        return None


def _read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None) -> Any:
    routing, reader = source.routing, Reader(source, cache=source.default_cache())
    shape = source.shape
    if routing.may_change and (routing.is_kept_by_hdf5(shape) or routing.gate(shape).stops(key)):
        return None
    is_plain = dtype is None and (not routing.is_virtual or source.parts.is_latest_first_file())
    if is_plain and (values := reader.read_small(key)) is not None:
        return values
    try:
        wanted = source.dtype if dtype is None else np.dtype(dtype)
    except TypeError:
        return None
    if not (wanted == source.dtype or are_real(wanted, source.dtype)):
        return None
    selection = selection_for(key, source.shape)
    if selection is None or (out is not None and out.shape != selection.shape):
        return None
    if routing.favours_h5py_to_read(selection, source.shape, trusts_plugins=True):
        return None
    if routing.is_virtual and not source.parts.are_first_files(selection):
        return None
    return reader.read_natively(selection, out, wanted)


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


def _require_sound(dataset: h5py.Dataset, source: Hdf5Source, key: Any) -> None:
    routing = source.routing
    try:
        query = query_around(key, dataset.id, source.shape)
        is_checked = routing.needs_plugin and _can_gain(source)
        if routing.is_virtual:
            is_checked = source.parts.are_first_files(query) and not routing.may_change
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
            Reader(source).read_natively(selection, None, source.dtype)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None
    except (ValueError, TypeError, OSError):
        return


def is_worth_writing(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.nbytes >= LEAST_WRITE


def write(dataset: h5py.Dataset, key: Any, values: NDArray[Any]) -> bool:
    """Writes natively, or returns False if h5py must do the write.

    It holds h5py's lock throughout, so other threads' calls wait, as they do for h5py's own writes.
    """
    with internals.lock:
        if (source := _source_for(dataset)) is None or not _can_gain(source):
            return False
        if not ((routing := source.routing).is_writable and routing.chunks):
            return False
        selection = selection_for(key, source.shape)
        if selection is None or not _fits(values, selection, key):
            return False
        if routing.favours_h5py_to_write(selection):
            return False
        if routing.is_kept_by_hdf5(source.shape) and has_been_written(dataset.id):
            return False
        try:
            return write_natively(source, selection, values, None, strict=False)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None


def require_sound_to_change(dataset: h5py.Dataset, key: Any) -> None:
    """Raises if h5py's write would store the wrong values that a plugin finds in a chunk."""
    try:
        # Facts that are out of date will do, because a dataset that is new since then is sound.
        facts = dataset.__dict__.get(_FACTS) or facts_of(dataset.id, may_be_outdated=True)
    except (TypeError, ValueError, RuntimeError):  # The type is odd, or the file is closed.
        return
    if not facts.may_hide_damage:
        return
    try:
        with internals.lock:
            source = _source_for(dataset)
            if source and (query := query_around(key, dataset.id, source.shape)):
                source.require_sound_to_change(query)
    except DecodeError as error:
        raise DamagedChunkError(str(error), error.chunk) from None


def _gate_of(dataset: h5py.Dataset) -> Gate:
    handle, kept = dataset.id, dataset.__dict__
    if not handle.valid:
        return _SHUT
    try:
        routing = (facts := kept.get(_FACTS) or facts_of(handle)).routing
    except (TypeError, ValueError):  # NumPy has no such type.
        return _SHUT
    kept[_FACTS], shape = facts, internals.shape_of(handle)
    if routing.needs_watching:
        gate = _OPEN
    elif not (shape and routing.can_gain):
        gate = _SHUT
    else:  # In a file that may change, the gate depends on the present shape.
        gate = _SHUT if routing.is_kept_by_hdf5(shape) else routing.gate(shape)
        if routing.may_change:
            return gate
    kept[_GATE] = gate
    return gate


def _source_for(dataset: h5py.Dataset) -> Hdf5Source | None:
    try:
        source = cast(Hdf5Source, source_for(dataset))
    except (TypeError, ValueError, RuntimeError):  # The type is odd, or the file is closed.
        return None
    return source if dataset.id.valid else None


def _can_gain(source: Hdf5Source) -> bool:
    is_plain = source.shape and not (source.is_overridden or source.dtype.hasobject)
    return bool(is_plain) and source.routing.can_gain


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
