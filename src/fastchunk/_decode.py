"""decode_into: chunks that the caller already has."""

import itertools
import math
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastchunk import _core
from fastchunk._codecs import BY_NAME, parse_chain
from fastchunk._elements import require_destination
from fastchunk._errors import ChunkName, public_error
from fastchunk._plan import Encoding, decode_grid, position_of, touched
from fastchunk._selection import Integers, Selection, as_array, with_every_axis

Out = TypeVar("Out", bound=NDArray[Any])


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
    codecs = BY_NAME.get(codec) if type(codec) is str else None
    if codecs is None:
        codecs = parse_chain(codec)
    if not (
        type(chunks) is list
        and type(out) is np.ndarray
        and (chunk_shape is None or type(chunk_shape) is tuple)
        and shape is selection is dtype is None
        and order == "C"
        and type(fill_value) is int
        and fill_value == 0
        and out.flags.forc
    ):
        _plan_and_decode(
            chunks, out, chunk_shape, codecs, shape, selection, dtype, order, fill_value, threads
        )
        return out

    # The plainest call goes straight to the core: planning takes longer than a small chunk does.
    try:
        _core.decode(chunks, out, codecs, chunk_shape, threads, None)
    except _core.Failure as failure:
        name = index = failure.args[0]
        if chunk_shape is not None:
            name = position_of(index, list(map(range, _grid(out.shape, chunk_shape))))
        raise _error(failure, name, chunks[index]) from None
    return out


def _plan_and_decode(
    chunks: Any,
    out: NDArray[Any],
    chunk_shape: Sequence[int] | None,
    codecs: _core.Codecs,
    shape: Sequence[int] | None,
    selection: Any,
    dtype: DTypeLike | None,
    order: str,
    fill_value: Any,
    threads: int | None,
) -> None:
    require_destination(out)
    end_to_end = chunk_shape is None
    if isinstance(chunks, str | bytes | bytearray | memoryview | os.PathLike):
        raise TypeError("chunks must be a collection; put a single chunk in a list")
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    shape = out.shape if shape is None else _as_shape("shape", shape, least=0)
    chosen = Selection(... if selection is None else selection, shape)
    chosen.require_shape_of(out)

    if chunk_shape is None:
        if isinstance(chunks, Mapping):
            raise ValueError("a mapping of chunks needs chunk_shape")
        chunk_shape, blobs = tuple(max(length, 1) for length in shape), list(chunks)
        if out.size == 0 and 0 not in shape:  # nothing is selected, though there is something
            return
    else:
        chunk_shape = _as_shape("chunk_shape", chunk_shape, least=1)
        if len(chunk_shape) != len(shape):
            raise ValueError(f"chunk_shape has {len(chunk_shape)} axes, expected {len(shape)}")
        coordinates = touched(chosen.picks, chunk_shape)
        take = _take_from_mapping if isinstance(chunks, Mapping) else _take_in_order
        blobs = take(chunks, _grid(shape, chunk_shape), coordinates)

    def blame(failure: _core.Failure, row: int) -> Exception:
        return _error(failure, row if end_to_end else position_of(row, coordinates), blobs[row])

    axes = tuple(reversed(range(len(shape)))) if order == "F" and len(shape) > 1 else None
    stored = out.dtype if dtype is None else np.dtype(dtype)
    decode_grid(
        Encoding(chunk_shape, stored, codecs, fill_value, axes),
        chosen.picks,
        with_every_axis(out, chosen.picks),
        blobs,
        blame,
        threads=threads,
        end_to_end=end_to_end,
    )


def _error(failure: _core.Failure, name: ChunkName, chunk: Any) -> Exception:
    error = public_error(failure, name)
    if isinstance(chunk, str | os.PathLike):
        if isinstance(error, OSError):
            error.filename = os.fspath(chunk)
        else:
            error.args = (f"{error} (in {os.fspath(chunk)})",)
    return error


def _as_shape(argument: str, lengths: Any, *, least: int) -> tuple[int, ...]:
    shape = tuple(map(operator.index, lengths if isinstance(lengths, Iterable) else [lengths]))
    if not all(least <= length < 2**62 for length in shape):
        raise ValueError(f"{argument} must hold lengths from {least} to 2**62, not {shape}")
    return shape


def _grid(shape: Sequence[int], chunk_shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(-(-n // length) for n, length in zip(shape, chunk_shape, strict=True))


def _take_in_order(chunks: Any, grid: tuple[int, ...], coordinates: list[Integers]) -> list[Any]:
    count = math.prod(grid)
    if not isinstance(chunks, list | tuple):
        chunks = list(itertools.islice(chunks, min(count + 1, 2**62)))
    if len(chunks) != count:
        found = len(chunks) if len(chunks) < count else "more"
        raise ValueError(f"got {found} chunks, expected {count} for a grid of {grid}")
    if tuple(map(len, coordinates)) == grid:
        return list(chunks)
    numbers = np.ravel_multi_index(np.ix_(*map(as_array, coordinates)), grid)
    return [chunks[number] for number in numbers.ravel().tolist()]


def _take_from_mapping(
    chunks: Any, grid: tuple[int, ...], coordinates: list[Integers]
) -> list[Any]:
    # A key that is never looked up would silently leave the fill value in its chunk's place.
    keys = {}
    for key in chunks:
        position = key if isinstance(key, tuple) else (key,)
        if len(position) != len(grid) or not all(
            isinstance(i, int | np.integer) and 0 <= i < n
            for i, n in zip(position, grid, strict=True)
        ):
            raise ValueError(f"the key {key!r} is not a position in a grid of {grid}")
        keys[position] = key
    positions = itertools.product(*coordinates)
    return [chunks[keys[position]] if position in keys else None for position in positions]
