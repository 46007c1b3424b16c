"""The replacements for h5py's methods that `enable()` installs.

Each tries to do the call natively, and otherwise calls the original method. Invalid calls also go
to the original, so that h5py raises its own error.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from fastchunk._core import is_basic_key
from fastchunk._plan.conversion import are_real
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import has_been_written
from fastchunk._storage.remote_streams import remote_behind
from fastchunk.h5py import _calls as calls
from fastchunk.h5py._closing import wait_for_reads

Method = Callable[..., Any]


def _getitem(original: Method) -> Method:
    @wraps(original)
    def __getitem__(self: h5py.Dataset, args: Any, new_dtype: Any = None) -> Any:
        source = calls.source_of(self)
        if source is not None and (values := calls.read(source, args, new_dtype)) is not None:
            return values if values.ndim else values[()]
        return calls.read_by_h5py(self, source, args, partial(original, self, args, new_dtype))

    return __getitem__


def _array(original: Method) -> Method:
    @wraps(original)
    def __array__(self: h5py.Dataset, dtype: Any = None, copy: Any = None) -> Any:
        source = None if copy is False else calls.source_of(self)
        if source is not None and (values := calls.read(source, ..., dtype)) is not None:
            return values
        # h5py 3.11 has no `copy`.
        return original(self, dtype) if copy is None else original(self, dtype, copy)

    return __array__


def _read_direct(original: Method) -> Method:
    @wraps(original)
    def read_direct(
        self: h5py.Dataset, dest: Any, source_sel: Any = None, dest_sel: Any = None
    ) -> None:
        key = ... if source_sel is None else source_sel
        source = calls.source_of(self)
        out = None if source is None else _part_of(dest, dest_sel)
        if source is not None and out is not None and out.flags.writeable:
            leaves_gaps = source.stored.description.may_leave_gaps
            if not leaves_gaps and calls.read(source, key, out.dtype, out) is not None:
                return
        calls.read_by_h5py(self, source, key, partial(original, self, dest, source_sel, dest_sel))

    return read_direct


def _setitem(original: Method) -> Method:
    @wraps(original)
    def __setitem__(self: h5py.Dataset, args: Any, val: Any) -> None:
        if not (calls.is_worth_writing(val) and calls.write(self, args, np.asarray(val))):
            calls.require_sound_to_change(self, args)
            original(self, args, val)

    return __setitem__


def _write_direct(original: Method) -> Method:
    @wraps(original)
    def write_direct(
        self: h5py.Dataset, source: Any, source_sel: Any = None, dest_sel: Any = None
    ) -> None:
        values, key = _part_of(source, source_sel), ... if dest_sel is None else dest_sel
        if not (calls.is_worth_writing(values) and calls.write(self, key, np.asarray(values))):
            calls.require_sound_to_change(self, key)
            original(self, source, source_sel, dest_sel)

    return write_direct


def _create_dataset(original: Method) -> Method:
    @wraps(original)
    def create_dataset(
        self: h5py.Group,
        name: Any,
        shape: Any = None,
        dtype: Any = None,
        data: Any = None,
        **kwds: Any,
    ) -> Any:
        may_compress = kwds.get("compression") is not None or kwds.get("dcpl") is not None
        if not (may_compress and calls.is_worth_writing(data) and _is_as_given(data, shape, dtype)):
            return original(self, name, shape, dtype, data, **kwds)
        with internals.lock:  # No other thread sees the dataset without its values.
            dataset = original(
                self, name, data.shape, data.dtype if dtype is None else dtype, **kwds
            )
            _fill(dataset, np.asarray(data))
        return dataset

    return create_dataset


def _fill(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    """Writes all values of a new dataset, even if a signal handler raises an exception."""

    def write_through_h5py() -> None:
        dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values))

    try:
        if not calls.write(dataset, ..., values):
            write_through_h5py()
    except BaseException:
        # A handler runs either before the write has begun, or after it has ended.
        is_early = dataset.id.get_create_plist().get_alloc_time() == h5py.h5d.ALLOC_TIME_EARLY
        if is_early or not has_been_written(dataset.id):
            write_through_h5py()
        raise


def _open(original: Method) -> Method:
    @wraps(original)
    def __init__(self: h5py.File, name: Any, *arguments: Any, **options: Any) -> None:
        if (remote := remote_behind(name)) is not None:
            remote.note_version(holds_lock=internals.holds_lock())
        original(self, name, *arguments, **options)

    return __init__


def _close(original: Method) -> Method:
    @wraps(original)
    def close(self: h5py.File) -> None:
        wait_for_reads(self)
        original(self)

    return close


def _is_as_given(data: Any, shape: Any, dtype: Any) -> bool:
    """True if h5py would pass the data on to HDF5 with no reshaping or conversion of its own."""
    if data.dtype.kind not in "biufc" or not (shape is None or np.array_equal(shape, data.shape)):
        return False
    try:
        stored = data.dtype if dtype is None else np.dtype(dtype)
    except TypeError:
        return False
    return bool(stored == data.dtype or (are_real(stored, data.dtype) and stored.char != "e"))


def _part_of(array: Any, key: Any) -> Any:
    """Returns the view `array[key]`, or the whole array if `key` is None.

    Returns None unless the array is C-contiguous, as h5py requires, and the key is a basic one that
    gives a view.
    """
    if not (isinstance(array, np.ndarray) and array.flags.c_contiguous):
        return None
    try:
        part = np.asarray(array) if key is None else is_basic_key(key) and np.asarray(array)[key]
    except (IndexError, TypeError):
        return None
    return part if isinstance(part, np.ndarray) else None


REPLACEMENTS: dict[tuple[type, str], Callable[[Method], Method]] = {
    (h5py.Dataset, "__getitem__"): _getitem,
    (h5py.Dataset, "__array__"): _array,
    (h5py.Dataset, "read_direct"): _read_direct,
    (h5py.Dataset, "__setitem__"): _setitem,
    (h5py.Dataset, "write_direct"): _write_direct,
    (h5py.Group, "create_dataset"): _create_dataset,
    (h5py.File, "__init__"): _open,
    (h5py.File, "close"): _close,
}
