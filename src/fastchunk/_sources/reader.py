"""The read behind every entry point. It uses the core if it can, or else the array's library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType, Rule, converting
from fastchunk._plan.encoding import Shape
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.queries import Query
from fastchunk._plan.results import lent_by, require_shape
from fastchunk._sources import libraries
from fastchunk._sources.source import Source

AnySource = TypeVar("AnySource", bound=Source, covariant=True)


def left_to_caller(*_: object) -> None:
    """Makes a read return None where it would fall back, for callers that do so themselves."""


@dataclass(slots=True)
class Reader(Generic[AnySource]):
    """A source, and the settings for reading it."""

    source: AnySource
    threads: int | None = None
    strict: bool = False
    cache: _core.Cache | None = None
    by_library: Callable[[Any, Query, NDArray[Any] | None, DType], Any] = libraries.read
    rule: Rule | None = None  # overrides the source's own rule for converting values

    def read(self, query: Query, out: Any = None, dtype: DTypeLike | None = None) -> Any:
        source = self.source
        view, wanted = None, source.dtype
        if out is not None or dtype is not None:
            view, wanted = destination_of(source, query.shape, out, dtype)
        if source.may_favour_library and self._prefers_library(query):
            try:
                result = self.by_library(source, query, view, wanted)
                return result if out is None or result is None else out
            except OSError:  # Retry with the core, whose error names the chunk.
                pass
        try:
            stored = source.encoding().dtype
            if conversion := converting(stored, wanted, self.rule or source.rule):
                into = wanted if view is None else view
                result = source.read(query, into, conversion, self.threads, self.cache)
            else:
                result = self._read_then_convert(query, stored, view, wanted)
            return result if out is None else out
        except NotNative as obstacle:
            fall_back(source.name, obstacle, self.strict)
        # The exception is gone by now, and with it everything that fastchunk opened for the read.
        result = self.by_library(source, query, view, wanted)
        return result if out is None or result is None else out

    def _prefers_library(self, query: Query) -> bool:
        is_free_to_choose = not self.strict and (self.cache is None or self.cache.is_default)
        return is_free_to_choose and self.source.is_read_faster_by_library(query)

    def _read_then_convert(
        self, query: Query, stored: DType, out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any]:
        source = self.source
        conversion = converting(stored, source.dtype, source.rule)
        if conversion is None or self.rule is not None:  # `source.converted` knows only its own.
            raise NotNative(f"{stored} must be cast to {dtype}")
        values = source.read(query, source.dtype, conversion, self.threads, self.cache)
        return source.converted(values, out, dtype)


def read_together(reads: Sequence[tuple[Source, _core.Reading]]) -> None:
    """Does the reads in one call, so that many small ones can share the cores.

    Each source must be one that `locate` finds.
    """
    for source, reading in reads:
        if not reading.locate(None) and (located := source.locate()):
            reading.locate(located[1])
    try:
        _core.read_together([reading for _, reading in reads])
    except _core.Failure as failure:
        source, reading = reads[failure.job]
        raise source.error_for(failure, reading.targets) from None
    finally:
        for source, _ in reads:
            source.require_still_open()


def destination_of(
    source: Source, shape: Shape, out: Any, dtype: DTypeLike | None
) -> tuple[NDArray[Any] | None, DType]:
    """Returns a NumPy view of `out` (None if `out` is None), and the dtype of the result."""
    if out is None:
        return None, source.dtype if dtype is None else np.dtype(dtype)
    view = lent_by(out)
    require_shape(view, shape + source.dtype.shape)
    if dtype is not None and np.dtype(dtype) != view.dtype:
        raise ValueError(f"out has dtype {view.dtype}, but dtype is {np.dtype(dtype)}")
    return view, view.dtype
