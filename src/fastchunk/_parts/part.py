"""A lazy array. Any selection of it comes down to shares of stored arrays, its leaves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk._plan.conversion import Conversion, DType
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.queries import Indices, Query
from fastchunk._sources.source import Source

Axis = range | Indices  # the indices that are selected along one axis


class Share(NamedTuple):
    """The elements of a selection, or those of some points, that lie in one leaf."""

    leaf: "Leaf"
    conversion: Conversion | None  # from the leaf's dtype to the part's
    indices: Sequence[Axis]  # in the leaf
    positions: Sequence[Axis]  # in the result, which has one axis for points


class OpenFile:
    """The file that one thread has used last, which stays open for its next read."""

    def __init__(self) -> None:
        self._stack, self._owner = ExitStack(), None
        self._opened: Any = None

    def of(self, owner: Any, open_it: Callable[[], AbstractContextManager[Any]]) -> Any:
        if owner is not self._owner:
            self.close()
            self._opened, self._owner = self._stack.enter_context(open_it()), owner
        return self._opened

    def close(self) -> None:
        self._owner = self._opened = None
        self._stack.close()


class Part(ABC):
    """It pickles, and keeps no file open."""

    shape: Shape
    dtype: DType
    chunks: Shape | None = None  # Those of its first leaf, if that has chunks.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @abstractmethod
    def shares(self, axes: Sequence[Axis]) -> Iterator[Share]:
        """Yields the shares of a selection that is not empty. A leaf keeps all of its axes."""

    @abstractmethod
    def shares_of_points(self, indices: Sequence[Indices]) -> Iterator[Share]: ...

    def all_shares(self) -> Iterator[Share]:
        return self.shares(list(map(range, self.shape))) if math.prod(self.shape) else iter(())


class Leaf(Part):
    index_size = 0  # the bytes of the chunk index that a native read copies
    is_in_local_files = True  # If not, a read holds the stored bytes in memory.

    def shares(self, axes: Sequence[Axis]) -> Iterator[Share]:
        yield Share(self, None, axes, [range(len(axis)) for axis in axes])

    def shares_of_points(self, indices: Sequence[Indices]) -> Iterator[Share]:
        yield Share(self, None, indices, [range(len(indices[0]))])

    def encoding(self) -> Encoding | None:
        """Returns None unless the core decodes its chunks."""
        return None

    def source(self, open_file: OpenFile) -> Source | None:
        """Raises NotNative if a library must read it, and returns None if nothing is stored."""
        return None

    def forget_index(self) -> None:
        """Frees the memory that `index_size` states."""

    @abstractmethod
    def by_library(self, query: Query, open_file: OpenFile, threads: int | None) -> NDArray[Any]:
        """Reads without the core."""


def taken(outer: Axis, inner: Axis) -> Axis:
    """Returns the items of `outer` at the indices `inner`."""
    if isinstance(outer, range) and isinstance(inner, range):
        start, step = outer.start + inner.start * outer.step, outer.step * inner.step
        return range(start, start + len(inner) * step, step)
    if isinstance(outer, range):
        return as_array(inner) * outer.step + outer.start
    return outer[as_array(inner)]


def as_array(axis: Axis) -> Indices:
    return np.arange(axis.start, axis.stop, axis.step) if isinstance(axis, range) else axis
