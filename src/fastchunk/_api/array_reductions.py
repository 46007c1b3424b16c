"""NumPy's reducing methods, for an opened array. `np.mean(array)` and its like call them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastchunk._parts.arrays import ArrayPart
from fastchunk._reduce.measures import dtype_of
from fastchunk._reduce.request import request_for
from fastchunk._reduce.running import Runner
from fastchunk._sources.reader import Reader
from fastchunk._sources.source import LibraryArray


class Reducible(ABC):
    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        """Works as `fastchunk.reduce` does, as do `mean`, `min`, `max`, `std` and `var`.

        They take NumPy's arguments. For `where`, `initial`, or values that are not real numbers,
        the whole array is read and NumPy does the work.
        """
        return self._reduced("sum", axis, out, options | {"dtype": dtype})

    def mean(self, axis: Any = None, dtype: Any = None, out: Any = None, **options: Any) -> Any:
        return self._reduced("mean", axis, out, options | {"dtype": dtype})

    def std(
        self, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, **options: Any
    ) -> Any:
        return self._reduced("std", axis, out, options | {"dtype": dtype, "ddof": ddof})

    def var(
        self, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, **options: Any
    ) -> Any:
        return self._reduced("var", axis, out, options | {"dtype": dtype, "ddof": ddof})

    def min(self, axis: Any = None, out: Any = None, **options: Any) -> Any:
        return self._reduced("min", axis, out, options)

    def max(self, axis: Any = None, out: Any = None, **options: Any) -> Any:
        return self._reduced("max", axis, out, options)

    @abstractmethod
    def _read(self, read: Callable[..., Any], *arguments: Any) -> Any: ...

    def _reduced(self, how: str, axis: Any, out: Any, options: dict[str, Any]) -> Any:
        result = self._read(_natively, how, axis, options) if out is None else None
        return (
            getattr(np.asarray(self), how)(axis, out=out, **options) if result is None else result
        )


def _natively(reader: Reader[LibraryArray], how: str, axis: Any, options: dict[str, Any]) -> Any:
    """Returns None if only NumPy can do as it is asked."""
    stored, wanted = reader.source.dtype, options.get("dtype")
    known = {"dtype", "keepdims"} | ({"ddof"} if how in ("std", "var") else set())
    if options.keys() - known or stored.kind not in "biuf" or stored.itemsize > 8:
        return None
    request = request_for(ArrayPart(reader.source), [how], axis, ddof=options.get("ddof", 0))
    if wanted is not None and np.dtype(wanted) != dtype_of(how, request):
        if np.dtype(wanted) != "f8" or stored.kind != "f":
            return None
        request = replace(request, dtype=np.dtype("f8"))  # Floats are added in that anyway.
    (result,) = Runner(reader.threads, reader.strict).answers(request)
    return np.reshape(result, request.slots_shape) if options.get("keepdims") else result
