"""What Zarr arrays and HDF5 data sets have in common."""

from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._plan.conversion import Conversion, DType, Rule
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import Unsupported
from fastchunk._plan.jobs import Destination
from fastchunk._plan.queries import Indices, Query

Items = tuple[slice | Indices, ...]  # one for each axis, rising strictly


class Readable(ABC):
    """An array whose chunks the core may be able to read."""

    shape: Shape
    order: Literal["C", "F"] = "C"  # of a new result

    @abstractmethod
    def encoding(self) -> Encoding | str:
        """Or the reason why its library must do the reading. No chunk is read to find out."""

    @abstractmethod
    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None: ...


class Source(Readable):
    """An array of another library, whose metadata has been read."""

    dtype: DType
    is_overridden: bool  # by a subclass, whose indexing must not be passed by
    may_be_faster_by_library = False
    most_lists = 1  # how many axes the library can select by list at once
    rule: Rule = staticmethod(Conversion.astype)  # how the library converts values
    _encoding: Encoding | str | None = None

    def encoding(self) -> Encoding | str:
        if self._encoding is None:
            try:
                self._encoding = self._translate()
            except Unsupported as obstacle:
                self._encoding = str(obstacle)
        return self._encoding

    def shape_if_faster_by_library(self, selection: Any) -> Shape | None:
        """The shape of the result, if the library would be faster at reading it."""
        return None

    def distrust_library(self) -> None:
        """It has failed a read that it was to be faster at."""

    def read_into_through_library(self, query: Query, out: NDArray[Any]) -> bool:
        """False if the library cannot do that without a temporary array."""
        return False

    def writes_faster_by_library(self, encoding: Encoding, selection: _core.Selection) -> bool:
        return False

    def convert(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """By `rule`, where the core cannot."""
        np.copyto(out, values, casting="unsafe")

    @property
    @abstractmethod
    def chunks(self) -> Shape | None: ...

    @abstractmethod
    def is_current_for(self, array: Any) -> bool:
        """Whether the array that this was made from still has the same metadata."""

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def describe(self, encoding: Encoding) -> str:
        """How the array is stored. Raises UnsupportedChunk if only a closer look rules it out."""

    @abstractmethod
    def recipe(self) -> Any:
        """What pickles, and unpickles as the library's array."""

    @abstractmethod
    def _translate(self) -> Encoding:
        """Raises Unsupported."""

    @abstractmethod
    def read_through_library(self, items: Items) -> NDArray[Any]: ...

    @abstractmethod
    def points_through_library(self, indices: tuple[Indices, ...]) -> NDArray[Any]: ...

    @abstractmethod
    def obstacle_to_writing(self, encoding: Encoding, given: DType) -> str | None: ...

    @abstractmethod
    def require_writable(self) -> None: ...

    @abstractmethod
    def assignable(self, values: Any) -> NDArray[Any]:
        """The array that the library's own assignment would make of `values`."""

    @abstractmethod
    def write(
        self,
        encoding: Encoding,
        selection: _core.Selection,
        values: NDArray[Any],
        conversion: _core.Conversion | None,
        threads: int | None,
    ) -> None: ...

    @abstractmethod
    def write_through_library(self, items: Items, values: NDArray[Any]) -> None: ...
