"""How the chunks of an array are stored."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastchunk import _core
from fastchunk._plan.codecs import Config, Step, chain_of
from fastchunk._plan.conversion import DType
from fastchunk._plan.errors import NotNative
from fastchunk._plan.filters import undoing

Shape = tuple[int, ...]

# Where contiguous storage cannot be read in place, it is treated as chunks of about this size.
_CONTIGUOUS_CHUNK_BYTES = 256 * 1024
# LZ4 and Blosc state sizes in 31 bits, and need some room to spare.
_LARGEST_TO_ENCODE = 0x7E000000


def count_of(shape: Shape, chunk_shape: Shape) -> int:
    """Returns how many chunks cover an array, including those that reach over its edge."""
    return math.prod(-(-n // max(length, 1)) for n, length in zip(shape, chunk_shape, strict=True))


class Sharding(NamedTuple):
    """Describes one level of sharding. A shard's index has an offset and a size for each entry."""

    entries: Shape
    inner_shape: Shape  # of one entry's elements
    order: tuple[int, ...]  # of the index's axes, the slowest first
    big_endian: bool
    at_start: bool
    steps: tuple[Step, ...]
    is_in_z_order: bool  # whether inner chunks are to be written in Morton order, as the core does


class Encoding:
    def __init__(
        self,
        chunk_shape: Shape,
        dtype: DType,  # once the filters are undone, in the stored byte order
        steps: Sequence[Step],
        *,
        filters: Sequence[Config] = (),
        fill: bytes = b"",  # one element of `dtype`, or none for zeros
        order: tuple[int, ...] | None = None,  # of a chunk's axes, the slowest first
        shards: tuple[Sharding, ...] = (),  # the outermost first
    ) -> None:
        self.chunk_shape, self.dtype, self.fill = chunk_shape, dtype, fill
        self.steps, self.filters, self.shards = steps, filters, shards
        self.order = tuple(range(len(chunk_shape))) if order is None else order
        self.chunk_size = math.prod(chunk_shape) * dtype.itemsize
        self.core = _core.Encoding(
            chunk_shape=chunk_shape,
            order=self.order,
            element_size=dtype.itemsize,
            chain=chain_of(*steps),
            filters=undoing(filters, dtype).core,
            fill=fill if any(fill) else b"",
            shards=shards,
        )

    @property
    def blob_shape(self) -> Shape:
        """The shape of a shard if there are shards, and otherwise of a chunk."""
        if not self.shards:
            return self.chunk_shape
        outermost = self.shards[0]
        return tuple(map(math.prod, zip(outermost.entries, outermost.inner_shape, strict=True)))

    @property
    def blob_size(self) -> int:
        return math.prod(self.blob_shape) * self.dtype.itemsize

    def is_same_as(self, other: "Encoding | None") -> bool:
        """True if chunks stored with one encoding can be copied unchanged to the other."""
        return other is not None and self._essentials() == other._essentials()

    def _essentials(self) -> tuple[Any, ...]:
        codecs = tuple(self.filters), tuple(self.steps), self.shards
        return self.chunk_shape, self.dtype, self.order, self.fill.rstrip(b"\0"), codecs

    def require_encodable(self) -> None:
        """Raises NotNative unless the core can write these chunks."""
        if self.filters:
            raise NotNative(f"the filter {self.filters[0]['id']!r} is not encoded")
        if len(self.shards) > 1:
            raise NotNative("nested shards are not written")
        if not all(level.is_in_z_order for level in self.shards):
            raise NotNative("inner chunks are written only in Morton order")
        if not (self.core.can_encode and all(step.can_encode for step in self.steps)):
            raise NotNative(f"{self.codec_names} is not encoded with these settings")
        if self.steps and self.chunk_size > _LARGEST_TO_ENCODE:
            raise NotNative("the chunks are too large to compress")

    @property
    def codec_names(self) -> str:
        names = [config["id"] for config in self.filters] + [step.format for step in self.steps]
        return " + ".join(names) or "uncompressed"


def contiguous_chunk(shape: Shape, element_size: int, size: int = _CONTIGUOUS_CHUNK_BYTES) -> Shape:
    """Returns a chunk shape of about `size` bytes that is one stretch of the array in C order.

    It has the whole of the last axes, and a part of the axis before those.
    """
    chunk: list[int] = []
    left = size // element_size
    for length in reversed(shape):
        chunk.insert(0, max(min(length, left), 1))
        left //= length
    return tuple(chunk)


def fill_bytes(value: Any, dtype: DType) -> bytes:
    """Returns the fill value as one element's bytes. None and 0 give b"", which means all zeros."""
    if value is None or (type(value) is int and value == 0):
        return b""
    element = np.zeros((), dtype)
    try:
        element[()] = value
    except OverflowError as error:
        raise ValueError(f"fill_value {value!r} does not fit {dtype}") from error
    return element.tobytes()
