"""The reader behind every entry point. It uses the core if it can, or else the array's library."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk import _core
from fastchunk._plan.conversion import DType, Rule, converting
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Query
from fastchunk._plan.results import lent_by, new_result, require_shape
from fastchunk._sources import libraries
from fastchunk._sources.source import Encoded, LibraryArray, Source

AnySource = TypeVar("AnySource", bound=Encoded, covariant=True)


@dataclass(slots=True)
class Reader(Generic[AnySource]):
    """Provides the steps of a read as separate methods, so that an entry point can use only some.

    For example, the xarray engine falls back to xarray rather than to the source's library, and the
    zarr pipeline awaits its store itself.
    """

    source: AnySource
    threads: int | None = None
    strict: bool = False
    cache: _core.Cache | None = None
    rule: Rule | None = None  # overrides the source's own rule for converting values

    def read(
        self: "Reader[LibraryArray]", query: Query, out: Any = None, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        source = self.source
        view, wanted = None, source.dtype
        if out is not None or dtype is not None:
            view, wanted = destination_of(source, query.shape, out, dtype)
        result = None
        if self.prefers_library(query):
            try:  # noqa: SIM105, because `suppress` would be a tenth of a small read
                result = libraries.read(source, query, view, wanted)
            except OSError:  # Retry with the core, whose error names the chunk.
                pass
        if result is None:
            result = self.read_natively(query, view, wanted)
        if result is None:
            result = libraries.read(source, query, view, wanted)
        return result if out is None else out

    def select(
        self: "Reader[LibraryArray]", key: Any, out: Any, dtype: DTypeLike | None
    ) -> NDArray[Any]:
        if out is None and dtype is None and (result := self.read_small(key)) is not None:
            return result
        return self.read(_core.Selection(key, self.source.shape), out, dtype)

    def read_small(self: "Reader[Source]", key: Any) -> NDArray[Any] | None:
        """Does a small read in one call to the core, or returns None if that is not possible."""
        return self.source.read_small(key, self.cache, self.threads)

    def prefers_library(self: "Reader[Source]", query: Query) -> bool:
        is_free_to_choose = not self.strict and (self.cache is None or self.cache.is_default)
        return is_free_to_choose and self.source.is_read_faster_by_library(query)

    def read_natively(
        self: "Reader[Source]", query: Query, out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any] | None:
        """Reads with the core, or returns None if the library must do the read.

        When None is returned, fastchunk has closed everything that it opened for the read.
        """
        source = self.source
        try:
            encoding = source.encoding()
            try:
                destination = self.destination(encoding, query, out, dtype)
                is_converted = True
            except NotNative:
                if self.rule is not None:  # `source.converted` would ignore this rule.
                    raise
                destination = self.destination(encoding, query, None, source.dtype)
                is_converted = False
            if destination.out.size:
                read_ahead(source, encoding, query, destination)
                source.read(encoding, query, destination)
        except NotNative as obstacle:
            fall_back(source.name, obstacle, self.strict)
            return None
        return destination.out if is_converted else source.converted(destination.out, out, dtype)

    def destination(
        self, encoding: Encoding, query: Query, out: NDArray[Any] | None, dtype: DType
    ) -> Destination:
        """Returns a Destination for `out`, or for a new array if `out` is None.

        Raises NotNative if the core cannot convert the values to `dtype`.
        """
        conversion = converting(encoding.dtype, dtype, self.rule or self.source.rule)
        if conversion is None:
            raise NotNative(f"{encoding.dtype} must be cast to {dtype}")
        is_zeroed = False
        if out is None:
            out, is_zeroed = new_result(query.shape, dtype, self.source.order)
        return Destination(out, conversion, self.threads, self.cache, is_zeroed)


def read_ahead(source: Source, encoding: Encoding, query: Query, destination: Destination) -> None:
    """Decodes the query's chunks and the next ones into the cache, if reads are sequential."""
    cache, threads = destination.cache, destination.threads
    if cache is None or type(query) is not _core.Selection:
        return
    if ahead := cache.plan_read_ahead(encoding.core, query, source.shape, threads):
        with suppress(Exception):  # An error is reported by the read that needs that chunk.
            samples = np.empty(ahead.shape, encoding.dtype)
            source.read(encoding, ahead, Destination(samples, None, threads, cache))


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
