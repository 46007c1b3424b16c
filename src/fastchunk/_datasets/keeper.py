"""Holds small values and attributes in memory, once for all the files that have them alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets.description import Attributes, exact_form
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.part import Part

_LARGEST_COORDINATE, _LARGEST_OTHER = 2**20, 2**14


class Keeper:
    """What is held need not be read from its file again when the files are compared."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._attributes: dict[Any, Attributes] = {}
        self._values: dict[Any, MemoryPart] = {}

    def attributes(self, given: Attributes) -> Attributes:
        key = tuple(zip(given, map(exact_form, given.values()), strict=True))
        return self._attributes.setdefault(key, given)

    def held(self, part: Part, is_coordinate: bool, read: Callable[[], NDArray[Any]]) -> Part:
        """Returns the part in memory if it may be a label, bounds or text, and there is room."""
        is_label = len(part.shape) < 2 or part.shape[1:] == (2,) or part.dtype.kind == "S"
        largest = min(_LARGEST_COORDINATE if is_coordinate else _LARGEST_OTHER, self._room)
        if not is_label or part.nbytes > largest or part.dtype.hasobject:
            return part
        try:
            values = read() if math.prod(part.shape) else np.empty(part.shape, part.dtype)
        except OSError:  # The core may know a filter that the library lacks, or name the damage.
            return part
        key = values.shape, values.dtype, values.tobytes(), part.chunks
        if key not in self._values:
            self._room -= part.nbytes
            self._values[key] = MemoryPart(np.frombuffer(key[2], part.dtype).reshape(part.shape))
            self._values[key].chunks = part.chunks
        return self._values[key]
