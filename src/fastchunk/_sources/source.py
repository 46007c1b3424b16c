"""What the reader and the writer need to know about an array."""

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, DType, Rule, are_real
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Indices, Query

# There is one item for each axis, and its indices rise strictly.
Items = tuple[int | slice | Indices, ...]


class Encoded(ABC):
    """Values in chunks, as another library's metadata describes them."""

    dtype: DType
    order: Literal["C", "F"] = "C"  # the memory layout of a new result
    rule: Rule = staticmethod(Conversion.astype)  # how the array's library converts values
    _encoding: Encoding | str | None = None

    def encoding(self) -> Encoding:
        """Returns how the chunks are stored, or raises NotNative. Reads no chunks."""
        if self._encoding is None:
            try:
                self._encoding = self._translate()
            except NotNative as obstacle:
                self._encoding = str(obstacle)
        if isinstance(self._encoding, str):
            raise NotNative(self._encoding)
        return self._encoding

    def convert(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Converts as the array's library does. This serves the dtypes that the core lacks."""
        np.copyto(out, values, casting="unsafe")

    def converted(
        self, values: NDArray[Any], out: NDArray[Any] | None, dtype: DType
    ) -> NDArray[Any]:
        if out is None and not (dtype.names or are_real(dtype, values.dtype)):
            return values.astype(dtype)  # Some dtypes take their length or unit from the values.
        out = np.zeros_like(values, dtype) if out is None else out
        self.convert(values, out)
        return out

    @abstractmethod
    def _translate(self) -> Encoding:
        """Turns the library's metadata into an encoding, or raises NotNative."""


class Source(Encoded):
    """An array that also knows where its chunks are."""

    shape: Shape

    def is_read_faster_by_library(self, query: Query) -> bool:
        """The answer depends on the query and the array alone, never on earlier calls."""
        return False

    def default_cache(self) -> _core.Cache | None:
        """Returns a cache like the library's own, if it has one and no value can change unseen."""
        return None

    def read_small(
        self, key: Any, cache: _core.Cache | None, threads: int | None
    ) -> NDArray[Any] | None:
        """Does a small read in one call to the core, if earlier reads have learnt enough."""
        return None

    def stored_blobs(self, positions: Indices) -> list[Any]:
        """Returns the stored bytes at these places in the grid, with None for what is absent."""
        raise NotNative("its stored chunks cannot be had")

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def describe(self, encoding: Encoding) -> str:
        """Says how the array is stored. Raises NotNative if this closer look finds an obstacle."""

    @abstractmethod
    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        """Reads with the core. Raises NotNative if a chunk turns out to need the library."""


class LibraryArray(Source):
    """A Zarr array or an HDF5 dataset. Its own library can do whatever the core cannot."""

    is_overridden: bool  # True for a subclass with its own indexing, which must not be bypassed.
    most_lists = 1  # how many axes the library can select by list at once

    @property
    def shards(self) -> Shape | None:
        return None

    def omit_empty_chunks(self) -> None:
        """Says that every chunk is about to be written once, so empty ones need not be stored."""

    @abstractmethod
    def is_in_local_files(self, to_write: bool) -> bool:
        """True if the core moves the stored bytes itself, so that they do not pile up in memory."""

    @abstractmethod
    def store_blobs(self, positions: Indices, stored: list[Any]) -> None:
        """Takes what `stored_blobs` gives. Raises NotNative before it stores any of them."""

    def is_write_faster_by_library(self, selection: _core.Selection) -> bool:
        """The answer depends on the selection and the array alone, never on earlier calls."""
        return False

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        """Returns False, having read nothing, if the library would need a temporary array."""
        return False

    @property
    @abstractmethod
    def chunks(self) -> Shape | None: ...

    @abstractmethod
    def updated_for(self, array: Any) -> Self | None:
        """Returns a source with the present metadata of the array that this one was made from.

        Returns None if that source must be made anew.
        """

    @abstractmethod
    def recipe(self) -> Any:
        """Returns an object that pickles, and that unpickles as the library's array."""

    @abstractmethod
    def read_through_library(self, items: Items) -> NDArray[Any]: ...

    @abstractmethod
    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]: ...

    @abstractmethod
    def require_writable(self) -> None: ...

    @abstractmethod
    def require_native_write(self, given: DType) -> None:
        """Raises NotNative if the library must store values of this dtype itself."""

    @abstractmethod
    def assignable(self, values: Any) -> NDArray[Any]:
        """Returns the array that the library's own assignment would make of `values`."""

    @abstractmethod
    def write(
        self,
        encoding: Encoding,
        query: Query,
        values: NDArray[Any],
        conversion: _core.Conversion,
        threads: int | None,
    ) -> None: ...

    @abstractmethod
    def write_through_library(self, items: Items, values: NDArray[Any]) -> None: ...

    @abstractmethod
    def write_points_through_library(
        self, indices: tuple[Indices, ...], values: NDArray[Any]
    ) -> None:
        """The points are all different."""
