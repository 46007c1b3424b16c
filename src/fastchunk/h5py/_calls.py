"""Decides which of h5py's calls are done natively, and does them by h5py's rules."""

import math
from contextlib import nullcontext
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._core import Gate, Selection, is_plain
from fastchunk._plan.conversion import are_real
from fastchunk._plan.errors import DecodeError
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.dataset import Hdf5Source
from fastchunk._sources.reader import Reader
from fastchunk._sources.writer import write_natively

# h5py is done with a dataset of fewer elements, or a write of fewer bytes, before we have looked.
LEAST_ELEMENTS, LEAST_WRITE = 8192, 16 * 1024

_ATTRIBUTE = "_fastchunk"


class DamagedChunkError(DecodeError, OSError):
    """h5py raises OSError for a damaged chunk, and fastchunk raises DecodeError."""


class _Known(NamedTuple):
    """This is kept on a dataset. What other handles can share lies behind the source."""

    source: Hdf5Source
    gate: Gate | None  # None stops every read.
    may_change: bool


def source_to_read(dataset: h5py.Dataset, key: Any) -> Hdf5Source | None:
    """Returns None if h5py is to do the read. This is all that a small read pays."""
    known: _Known | None = dataset.__dict__.get(_ATTRIBUTE)
    if known is None or (known.may_change and known.gate is not None):
        known = _present(dataset, known)
    if known is None or known.gate is None or known.gate.stops(key):
        return None
    return known.source


def read(source: Hdf5Source, key: Any, dtype: Any, out: NDArray[Any] | None = None) -> Any:
    """Returns None if h5py must do the read."""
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
    """Reads again what h5py has failed to read, in order to name the chunk."""
    try:
        source = Hdf5Source(dataset)
        if source.routing.has_its_filters and (selection := _selection_for(key, source)):
            _read_natively(Reader(source), selection, None, source.dtype)
    except DamagedChunkError:
        raise
    except (ValueError, TypeError, OSError):  # h5py's own error says as much.
        return


def is_worth_writing(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.nbytes >= LEAST_WRITE


def write(dataset: h5py.Dataset, key: Any, values: NDArray[Any]) -> bool:
    """Returns False if h5py must do the write. As in h5py, no other call comes in between."""
    with internals.lock:
        if (known := _present(dataset, dataset.__dict__.get(_ATTRIBUTE))) is None:
            return False
        source, routing = known.source, known.source.routing
        if not (known.gate and routing.is_writable and routing.chunks):
            return False
        if (selection := _selection_for(key, source)) is None or not _fits(values, selection, key):
            return False
        if routing.favours_h5py_to_write(selection):
            return False
        try:
            return write_natively(source, selection, values, None, strict=False)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None


def _present(dataset: h5py.Dataset, known: _Known | None) -> _Known | None:
    """Returns what is known of the dataset in its present shape, or None if that is too small."""
    if not dataset.id.valid:
        return None
    shape = dataset.shape
    if known is not None and shape == known.source.shape:
        return known
    if not shape or math.prod(shape) < LEAST_ELEMENTS:
        return None
    try:
        source = (known and known.source.updated_for(dataset)) or Hdf5Source(dataset)
    except TypeError:  # NumPy has no such type.
        return None
    routing = source.routing
    can_gain = routing.can_gain and not (source.dtype.hasobject or source.is_overridden)
    known = _Known(source, routing.gate(shape) if can_gain else None, routing.may_change)
    if not source.is_overridden:  # Such a source refers to its dataset, and would keep it open.
        dataset.__dict__[_ATTRIBUTE] = known
    return known


def _read_natively(reader: Reader[Hdf5Source], selection: Selection, out: Any, dtype: Any) -> Any:
    source = reader.source
    # As in h5py, no write comes in between.
    with internals.lock if source.routing.is_writable else nullcontext():
        try:
            return reader.read_natively(selection, out, dtype)
        except DecodeError as error:
            raise DamagedChunkError(str(error), error.chunk) from None
        except ValueError:  # The file is closed, which h5py reports in its own way.
            return None


def _selection_for(key: Any, source: Hdf5Source) -> Selection | None:
    """Returns None unless h5py takes the key too: it allows one list, whose indices must rise."""
    items = key if isinstance(key, tuple) else (key,)
    lists = [item for item in items if not is_plain((item,))]
    if len(lists) > 1 or not all(isinstance(item, list | np.ndarray) for item in lists):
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
    """h5py broadcasts as NumPy does, but not beside a list."""
    if values.shape == selection.shape:
        return True
    pairs = zip(values.shape[::-1], selection.shape[::-1], strict=False)
    is_short_enough = values.ndim <= len(selection.shape)
    return is_plain(key) and is_short_enough and all(ours in (1, theirs) for ours, theirs in pairs)
