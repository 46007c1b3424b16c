"""What the reader and the writer need to know about an array."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, DType, Rule, are_real
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative, error_at_position
from fastchunk._plan.queries import Indices, Query, for_core, targets_of

# A key with one item for each axis. The indices in each item are strictly increasing.
Items = tuple[int | slice | Indices, ...]


class Encoded(ABC):
    """Chunked values whose encoding is translated from another library's metadata."""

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
        """Converts `values` into `out` by the library's rules, where the core cannot do so."""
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
    may_favour_library = False  # If this is false, `is_read_faster_by_library` is never asked.

    def read(
        self,
        query: Query,
        out: NDArray[Any] | DType,
        conversion: _core.Conversion | None,
        threads: int | None,
        cache: _core.Cache | None,
    ) -> NDArray[Any]:
        """Reads with the core, into an array or a new one of a dtype. `encoding` must not raise.

        Raises NotNative if a chunk turns out to need the library.
        """
        array = self.open()
        wanted = for_core(query, self._encoding, threads)  # type: ignore[arg-type]
        try:
            return array.read(wanted, out, conversion, threads, cache, self.supply)
        except _core.Failure as failure:
            raise self.error_for(failure, targets_of(query, self.encoding(), threads)) from None

    def error_for(self, failure: _core.Failure, targets: _core.Targets) -> Exception:
        return error_at_position(failure, targets, self.name())

    def is_read_faster_by_library(self, query: Query) -> bool:
        """True if the array's library would do this read faster than the core.

        The answer depends on the query and the array alone, never on earlier calls.
        """
        return False

    def default_cache(self) -> _core.Cache | None:
        """Returns a chunk cache to use in place of the library's own.

        Returns None if the library has no cache, or if the values could change without fastchunk
        noticing.
        """
        return None

    def locate(self) -> tuple[_core.Array, _core.FileIndex | None] | None:
        """Returns what the core needs to fetch every chunk itself, or None if Python must help."""
        return None

    def require_still_open(self) -> None:
        """Raises an error if what the core has read since `locate` may be another file's."""

    def stored_positions(self) -> Indices:
        """Returns the grid position of every blob that is stored."""
        raise NotNative("its stored chunks cannot be listed")

    def stored_blobs(self, positions: Indices) -> list[Any]:
        """Returns the stored bytes at each grid position, or None where a blob is absent."""
        raise NotNative("its stored chunks cannot be had")

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def describe(self, encoding: Encoding) -> str:
        """Returns a description of how the array is stored.

        This can raise NotNative even if `self.encoding()` succeeded, because it may check more.
        For example, it checks the parts of a virtual dataset.
        """

    @abstractmethod
    def open(self) -> _core.Array:
        """Returns the core's array. `encoding` must have been called."""

    @abstractmethod
    def supply(self, reading: _core.Reading) -> None:
        """Fetches and decodes the chunks that the core's array lacks."""


class LibraryArray(Source):
    """A Zarr array or an HDF5 dataset. Its own library can do whatever the core cannot."""

    is_overridden: bool  # True for a subclass with its own indexing, which must not be bypassed.
    most_lists = 1  # how many axes the library can select by list at once
    # A call holds this from before it looks at the shape until it ends, which makes it atomic.
    lock: AbstractContextManager[Any] = nullcontext()
    reads_only_sized_frames = False  # True if its library needs a zstd frame to state its size.
    is_remote = False  # True if `refreshed` waits for a server.

    @property
    def shards(self) -> Shape | None:
        return None

    def omit_empty_chunks(self) -> None:
        """Lets later writes skip chunks that hold only the fill value.

        The caller promises that it is about to write every chunk exactly once.
        """

    @abstractmethod
    def is_in_local_files(self, to_write: bool) -> bool:
        """True if the core accesses the files directly, so stored bytes are not held in memory."""

    @abstractmethod
    def store_blobs(self, positions: Indices, stored: list[Any]) -> None:
        """Stores already encoded blobs, in the form that `stored_blobs` returns.

        If it raises NotNative, it does so before storing any of them.
        """

    def is_write_faster_by_library(self, selection: _core.Selection) -> bool:
        """True if the array's library would do this write faster than the core.

        The answer depends on the selection and the array alone, never on earlier calls.
        """
        return False

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        """Has the library read straight into `out`, and returns True.

        Returns False, having read nothing, if the library would need a temporary array.
        """
        return False

    @property
    @abstractmethod
    def chunks(self) -> Shape | None: ...

    @abstractmethod
    def is_current_for(self, array: Any) -> bool:
        """True if this source still matches the metadata of `array`, which it was made from."""

    @abstractmethod
    def refreshed(self) -> "LibraryArray":
        """Returns a source that matches the metadata that is stored now, which may be this one."""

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
        """Writes one value to each point. The caller must have removed duplicate points."""
