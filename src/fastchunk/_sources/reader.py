"""Answers a query from a source: with the core if it can, or else with the source's library."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType, are_real, converting
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import UnsupportedChunk, log_fallback
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Query
from fastchunk._plan.results import lent_by, new_result, require_shape
from fastchunk._sources import libraries
from fastchunk._sources.source import Source


@dataclass(slots=True)
class Reader:
    source: Source
    threads: int | None = None
    strict: bool = False
    cache: _core.Cache | None = None

    def read(self, query: Query, out: Any = None, dtype: DTypeLike | None = None) -> NDArray[Any]:
        source = self.source
        view, wanted = None, source.dtype
        if out is not None or dtype is not None:
            view, wanted = destination_of(source, query.shape, out, dtype)
        if isinstance(encoding := source.encoding(), str):
            result = self._fall_back(encoding, query, view, wanted)
        else:
            try:
                result = self._natively(encoding, query, view, wanted)
            except UnsupportedChunk as obstacle:
                result = self._fall_back(str(obstacle), query, view, wanted)
        return result if out is None else out

    def through_library(self, query: Query, out: NDArray[Any] | None, dtype: DType) -> NDArray[Any]:
        source = self.source
        if out is None and dtype == source.dtype:
            return libraries.read(source, query)
        if out is None and are_real(dtype, source.dtype):
            out = np.empty(query.shape, dtype, source.order)
        if out is not None and source.read_into_through_library(query, out):
            return out
        return self._converted(libraries.read(source, query), out, dtype)

    def _converted(
        self, values: NDArray[Any], out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any]:
        if out is None and not are_real(dtype, values.dtype):
            return values.astype(dtype)  # some dtypes take their length or unit from the values
        out = np.empty_like(values, dtype) if out is None else out
        self.source.convert(values, out)
        return out

    def _fall_back(
        self, reason: str, query: Query, out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any]:
        if self.strict:
            raise NotImplementedError(reason)
        log_fallback(self.source.name, reason)
        return self.through_library(query, out, dtype)

    def _natively(
        self, encoding: Encoding, query: Query, out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any]:
        source, conversion, is_zeroed = self.source, None, False
        if dtype != encoding.dtype:
            conversion = converting(encoding.dtype, dtype, source.rule)
            if conversion is None:
                return self._converted(
                    self._natively(encoding, query, None, source.dtype), out, dtype
                )
        if out is None:
            out, is_zeroed = new_result(query.shape, dtype, source.order)
        if out.size:
            destination = Destination(out, conversion, self.threads, self.cache, is_zeroed)
            source.read(encoding, query, destination)
        return out


def destination_of(
    source: Source, shape: Shape, out: Any, dtype: DTypeLike | None
) -> tuple[NDArray[Any] | None, DType]:
    """The memory behind any `out`, and the dtype of the result."""
    if out is None:
        return None, source.dtype if dtype is None else np.dtype(dtype)
    view = lent_by(out)
    require_shape(view, shape + source.dtype.shape)
    if dtype is not None and np.dtype(dtype) != view.dtype:
        raise ValueError(f"out has dtype {view.dtype}, but dtype is {np.dtype(dtype)}")
    return view, view.dtype
