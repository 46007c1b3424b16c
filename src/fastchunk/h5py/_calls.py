"""Decides which of h5py's calls are done natively, and does them by h5py's rules."""

import math
from contextlib import nullcontext
from typing import Any, cast

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._api.adapt import source_for
from fastchunk._core import Gate, Selection, is_basic_key
from fastchunk._plan.conversion import are_real
from fastchunk._plan.errors import DecodeError
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.dataset import Hdf5Source
from fastchunk._sources.hdf5.facts import facts_of
from fastchunk._sources.reader import Reader
from fastchunk._sources.writer import write_natively

# Reads of a dataset with fewer elements, and writes of fewer bytes, are left to h5py. It finishes
# them in the time that fastchunk needs just to inspect the call.
LEAST_ELEMENTS, LEAST_WRITE = 8192, 16 * 1024

# These name the attributes that cache a dataset object's gate and facts. The gate is cached only if
# it cannot change.
_GATE, _FACTS = "_fastchunk_gate", "_fastchunk_facts"
_SHUT = Gate((), (), 0, 0)  # This stands for a gate that stops everything.


class DamagedChunkError(DecodeError, OSError):
    """The error for a corrupt chunk. It is both h5py's OSError and fastchunk's DecodeError."""


def source_to_read(dataset: h5py.Dataset, key: Any) -> Hdf5Source | None:
    """Returns the source to read natively from, or None if h5py is to do the read.

    For a small read, this check is the only added cost.
    """
    gate = dataset.__dict__.get(_GATE) or _gate_of(dataset)
    return None if gate is _SHUT or gate.stops(key) else _source_for(dataset)


def read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None = None) -> Any:
    """Reads natively and returns the values, or returns None if h5py must do the read."""
    reader = Reader(source, cache=source.default_cache())
    if dtype is None and (values := reader.read_small(key)) is not None:
        return values
    try:
        wanted = source.dtype if dtype is None else np.dtype(dtype)
    except TypeError:
        return None
    if not (wanted == source.dtype or are_real(wanted, source.dtype)):
        return None
    selection, routing = _selection_for(key, source), source.routing
    if selection is None or (out is not None and out.shape != selection.shape):
        return None
    if routing.favours_h5py_to_read(selection, source.shape, trusts_plugins=True):
        return None
    return _read_natively(reader, selection, out, wanted)


def raise_if_damaged(dataset: h5py.Dataset, key: Any) -> None:
    """Repeats natively a read that failed in h5py, to raise an error that names a corrupt chunk.

    Returns normally if it finds no such chunk.
    """
    try:
        source = Hdf5Source(dataset)
        if source.routing.has_its_filters and (selection := _selection_for(key, source)):
            _read_natively(Reader(source), selection, None, source.dtype)
    except DamagedChunkError:
        raise
    except (ValueError, TypeError, OSError):  # The caller re-raises h5py's own error instead.
        return


def is_worth_writing(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.nbytes >= LEAST_WRITE


def write(dataset: h5py.Dataset, key: Any, values: NDArray[Any]) -> bool:
    """Writes natively, or returns False if h5py must do the write.

    It holds h5py's lock throughout, so other threads' calls wait, as they do for h5py's own writes.
    """
    with internals.lock:
        if _GATE in dataset.__dict__ or (source := _source_for(dataset)) is None:
            return False
        if not ((routing := source.routing).is_writable and routing.chunks):
            return False
        if (selection := _selection_for(key, source)) is None or not _fits(values, selection, key):
            return False
        if routing.favours_h5py_to_write(selection):
            return False
        if routing.is_kept_by_hdf5(source.shape) and _has_been_written(dataset):
            return False
        try:
            return write_natively(source, selection, values, None, strict=False)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None


def _has_been_written(dataset: h5py.Dataset) -> bool:
    """True if the dataset has a chunk index, which HDF5 creates at the first write.

    Asking for the stored size instead would flush HDF5's chunk cache.
    """
    return bool(h5py.h5o.get_info(dataset.id).meta_size.obj.index_size)


def _gate_of(dataset: h5py.Dataset) -> Gate:
    handle, kept = dataset.id, dataset.__dict__
    if not handle.valid:
        return _SHUT
    shape = internals.shape_of(handle)
    if not shape or math.prod(shape) < LEAST_ELEMENTS:
        return _SHUT
    try:
        facts = kept[_FACTS] = kept.get(_FACTS) or facts_of(handle)
    except TypeError:  # NumPy has no such type.
        return _SHUT
    if facts.routing.is_kept_by_hdf5(shape):
        return _SHUT
    gate = facts.routing.gate(shape) if facts.routing.can_gain else _SHUT
    if gate is _SHUT or not facts.routing.may_change:
        kept[_GATE] = gate
    return gate


def _source_for(dataset: h5py.Dataset) -> Hdf5Source | None:
    try:
        source = cast(Hdf5Source, source_for(dataset))
    except (TypeError, ValueError, RuntimeError):  # The type is odd, or the file is closed.
        return None
    is_fit = source.routing.can_gain and not (source.is_overridden or source.dtype.hasobject)
    return source if is_fit and dataset.id.valid else None


def _read_natively(reader: Reader[Hdf5Source], selection: Selection, out: Any, dtype: Any) -> Any:
    source = reader.source
    # In a writable file, hold h5py's lock so that no write happens during the read, as in h5py.
    with internals.lock if source.routing.is_writable else nullcontext():
        try:
            return reader.read_natively(selection, out, dtype)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None
        except ValueError:  # The file is closed, which h5py reports in its own way.
            return None


def _selection_for(key: Any, source: Hdf5Source) -> Selection | None:
    """Returns the key as a Selection, or None if the key is to be left to h5py.

    h5py allows at most one list, whose indices must increase. Empty selections, negative indices in
    a list, and Python lists of booleans are also left to h5py.
    """
    items = key if isinstance(key, tuple) else (key,)
    lists = [item for item in items if not is_basic_key((item,))]
    if len(lists) > 1 or not all(type(item) in (list, np.ndarray) for item in lists):
        return None
    try:
        for listed in map(np.asarray, lists):
            if listed.ndim != 1 or listed.dtype.kind not in "biu":
                return None
            if listed.dtype != bool and ((listed < 0).any() or (listed[1:] <= listed[:-1]).any()):
                return None
        if any(isinstance(item, list) and np.asarray(item).dtype == bool for item in lists):
            return None
        selection = Selection(items, source.shape)
    except (IndexError, TypeError, ValueError):
        return None
    return None if 0 in selection.shape else selection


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
