"""Refuses values that xarray would decode by the attributes of another version of their file.

xarray closes files when too many are open, and opens whatever is at the path when it next needs
one. The dataset keeps the attributes that it was opened with.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from xarray.backends import BackendArray

from fastchunk._datasets import xarray_internals as internals

Result = TypeVar("Result")

_MEANING = {
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
    *("units", "calendar"),
}


class CheckedArray(BackendArray):
    """Wraps the lazy array of one of xarray's netCDF engines."""

    def __init__(self, name: str, array: Any) -> None:
        self.shape, self.dtype, self.inner, self._name = array.shape, array.dtype, array, name
        with array.datastore.lock:
            self._handle: weakref.ref[Any] | None = weakref.ref(internals.handle_of(array))
            self._meaning = _meaning_of(internals.stored_variable(array))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"shape": self.shape, "dtype": self.dtype, "_handle": None}

    def __getitem__(self, key: Any) -> Any:
        return self.checked(partial(self.inner.__getitem__, key))

    def checked(self, read: Callable[[], Result]) -> Result:
        """Checks before and after `read()`, as another thread may make xarray reopen the file."""
        self._require_same_meaning()
        values = read()
        self._require_same_meaning()
        return values

    def _require_same_meaning(self) -> None:
        with self.inner.datastore.lock:
            handle = internals.handle_of(self.inner)
            if self._handle is not None and self._handle() is handle:
                return
            if _meaning_of(internals.stored_variable(self.inner)) != self._meaning:
                raise OSError(
                    f"{self._name} has been replaced with another packing or other units; "
                    "open it again"
                )
            self._handle = weakref.ref(handle)


def _meaning_of(variable: Any) -> dict[str, Any]:
    """Returns the attributes that decoding depends on, in a form in which NaNs are equal."""
    attributes = internals.attributes_of(variable, _MEANING)
    return {name: repr(np.asarray(value).tolist()) for name, value in attributes.items()}
