"""Defines `decode_into`, which decodes chunks that the caller supplies as buffers or paths."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk import _core
from fastchunk._plan.codecs import Config, Step, chain_of, config_of, step_named, step_of
from fastchunk._plan.conversion import Conversion, DType, converting, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding, Shape, fill_bytes
from fastchunk._plan.errors import ChunkName, public_error
from fastchunk._plan.filters import split_filters
from fastchunk._plan.jobs import ChunkTable
from fastchunk._plan.queries import as_shape
from fastchunk._plan.results import require_distinct_elements, require_shape

Out = TypeVar("Out", bound=NDArray[Any])
_PLAIN = frozenset((str, int, bool, type(None)))
_NO_FILL = 0


def decode_into(
    chunks: Iterable[Any] | Mapping[Any, Any],
    out: Out,
    *,
    chunk_shape: Sequence[int] | None = None,
    codec: Any = "auto",
    shape: Sequence[int] | None = None,
    selection: Any = None,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F"] = "C",
    fill_value: Any = 0,
    threads: int | None = None,
) -> Out:
    """Decodes chunks into their places in `out`, and returns `out`.

    Args:
        chunks: An iterable in C order of the chunk grid, or a mapping from grid position to chunk.
            A chunk is a buffer, a path, or None for `fill_value`.
        out: A writable array of any fixed-size dtype and any strides.
        chunk_shape: The shape of a whole chunk; those at the edges are clipped. Without it, the
            decoded chunks lie end to end and must fill `out` exactly.
        codec: A name, a numcodecs codec, its configuration, or a list of those in encoding order.
        shape: The shape of the stored array, if `out` takes only a `selection` of it.
        selection: Integers, slices, `...`, and lists or masks, applied to each axis on its own.
        dtype: The stored dtype, which may differ from `out.dtype` in byte order only.
        order: How the elements of a chunk are stored.
        fill_value: The value of absent chunks.
        threads: The most threads to use, this one included.

    Raises:
        TypeError, ValueError: An argument is wrong. Nothing has been written.
        DecodeError: A chunk is damaged or of the wrong size. `out` may be partly written.
        NotImplementedError: A chunk is in a format that fastchunk does not decode.
        OSError: A path cannot be read.
    """
    is_plain = shape is None and selection is None and dtype is None and order == "C"
    is_end_to_end = chunk_shape is None or _is_one_whole_chunk(chunks, chunk_shape, out)
    if is_plain and is_end_to_end and fill_value is _NO_FILL:
        chain = _chain(codec if type(codec) is str else _key_of(codec))
        if chain and _core.decode_small(chain, chunks, out, threads):
            return out
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    require_distinct_elements(out)
    if isinstance(chunks, str | bytes | bytearray | memoryview | os.PathLike):
        raise TypeError("chunks must be a collection; put a single chunk in a list")
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    shape = out.shape if shape is None else as_shape("shape", shape, least=0)
    chosen = _core.Selection(... if selection is None else selection, shape)
    require_shape(out, chosen.shape)
    stored = out.dtype if dtype is None else np.dtype(dtype)
    if not differ_in_byte_order_at_most(stored, out.dtype):
        raise TypeError(f"stored {stored} and out's {out.dtype} may differ in byte order only")
    described = _chunk_shape(chunk_shape, shape), stored, fill_bytes(fill_value, stored), order
    key = _key_of(codec)
    encoding = _encoding(codec, *described) if key is None else _kept_encoding(key, *described)
    conversion = converting(stored, out.dtype, Conversion.astype)
    array = _core.Array(encoding, shape, "C", None)
    reading = _core.Reading(array, chosen, out, conversion, threads, None)
    if chunk_shape is None:
        _decode_end_to_end(chunks, reading, shape)
    else:
        _decode_grid(chunks, reading, _grid(shape, encoding.chunk_shape))
    return out


def _is_one_whole_chunk(chunks: Any, chunk_shape: Any, out: Any) -> bool:
    is_single = type(chunks) is list and len(chunks) == 1 and type(chunk_shape) is tuple
    return is_single and chunk_shape == getattr(out, "shape", None)


def _encoding(codec: Any, chunk_shape: Shape, dtype: DType, fill: bytes, order: str) -> Encoding:
    filters, steps = _parse(codec)
    axes = tuple(reversed(range(len(chunk_shape)))) if order == "F" else None
    return Encoding(chunk_shape, dtype, steps, filters=filters, fill=fill, order=axes)


def _key_of(codec: Any) -> str | tuple[Any, ...] | None:
    """Returns a cache key for the codec, or None if it is a list or has complex settings.

    The key holds the codec's settings rather than the object, which can change between calls.
    """
    if type(codec) is str:
        return codec
    if isinstance(codec, str | list | tuple):
        return None
    config = config_of(codec)
    return tuple(config.items()) if _PLAIN.issuperset(map(type, config.values())) else None


# The encodings are kept, because planning takes longer than decoding a small chunk.
@lru_cache(maxsize=64)
def _kept_encoding(key: str | tuple[Any, ...], *described: Any) -> Encoding:
    return _encoding(key if isinstance(key, str) else dict(key), *described)


@lru_cache(maxsize=64)
def _chain(key: str | tuple[Any, ...] | None) -> _core.Chain | None:
    """Returns None unless the key is that of one codec of bytes."""
    filters, steps = ((), []) if key is None else _parse(key if isinstance(key, str) else dict(key))
    return chain_of(*steps) if steps and not filters else None


def _parse(codec: Any) -> tuple[Sequence[Config], list[Step]]:
    """`codec` is a name, a numcodecs codec, its configuration, or a list of those."""
    codecs = codec if isinstance(codec, list | tuple) else [codec]
    named = {n: step_named(name) for n, name in enumerate(codecs) if isinstance(name, str)}
    configs = [{"id": one} if n in named else config_of(one) for n, one in enumerate(codecs)]
    filters, _ = split_filters(configs)
    rest = range(len(filters), len(configs))
    return filters, [named.get(n) or step_of(configs[n]) for n in rest]


def _chunk_shape(given: Any, shape: Shape) -> Shape:
    if given is None:
        return tuple(max(length, 1) for length in shape)
    chunk_shape = as_shape("chunk_shape", given, least=1)
    if len(chunk_shape) != len(shape):
        raise ValueError(f"chunk_shape has {len(chunk_shape)} axes, expected {len(shape)}")
    return chunk_shape


def _decode_end_to_end(chunks: Any, reading: _core.Reading, shape: Shape) -> None:
    if isinstance(chunks, Mapping):
        raise ValueError("a mapping of chunks needs chunk_shape")
    blobs = list(chunks)
    if reading.out.size == 0 and 0 not in shape:  # Nothing is selected.
        return
    try:
        reading.decode(ChunkTable(blobs, end_to_end=True))
    except _core.Failure as failure:
        raise _error(failure, failure.blob, blobs[failure.blob]) from None


def _decode_grid(chunks: Any, reading: _core.Reading, grid: Shape) -> None:
    positions = reading.targets.blobs
    take = _take_from_mapping if isinstance(chunks, Mapping) else _take_in_order
    blobs = take(chunks, grid, positions)
    try:
        reading.decode(ChunkTable(blobs))
    except _core.Failure as failure:
        raise _error(
            failure, tuple(positions[failure.blob].tolist()), blobs[failure.blob]
        ) from None


def _error(failure: _core.Failure, name: ChunkName, chunk: Any) -> Exception:
    error = public_error(failure, name)
    if isinstance(chunk, str | os.PathLike):
        if isinstance(error, OSError):
            error.filename = os.fspath(chunk)
        else:
            error.args = (f"{error} (in {os.fspath(chunk)})",)
    return error


def _grid(shape: Sequence[int], chunk_shape: Sequence[int]) -> Shape:
    return tuple(-(-n // length) for n, length in zip(shape, chunk_shape, strict=True))


def _take_in_order(chunks: Any, grid: Shape, positions: NDArray[np.int64]) -> list[Any]:
    count = math.prod(grid)
    if not isinstance(chunks, list | tuple):
        chunks = list(itertools.islice(chunks, min(count + 1, 2**62)))
    if len(chunks) != count:
        found = len(chunks) if len(chunks) < count else "more"
        raise ValueError(f"got {found} chunks, expected {count} for a grid of {grid}")
    if len(positions) == count:
        return list(chunks)
    return [chunks[number] for number in np.ravel_multi_index(tuple(positions.T), grid).tolist()]


def _take_from_mapping(chunks: Any, grid: Shape, positions: NDArray[np.int64]) -> list[Any]:
    # Every key is validated, because a wrong one would silently leave its chunk as the fill value.
    keys = {}
    for key in chunks:
        position = key if isinstance(key, tuple) else (key,)
        if len(position) != len(grid) or not all(
            isinstance(i, int | np.integer) and 0 <= i < n
            for i, n in zip(position, grid, strict=True)
        ):
            raise ValueError(f"the key {key!r} is not a position in a grid of {grid}")
        keys[position] = key
    wanted = map(tuple, positions.tolist())
    return [chunks[keys[position]] if position in keys else None for position in wanted]
