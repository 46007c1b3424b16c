"""What zarr's parsed codecs mean to the core. An obstacle raises NotImplementedError."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from zarr.codecs import BytesCodec, ShardingCodec, TransposeCodec
from zarr.codecs._v2 import V2Codec

from fastchunk._codecs import Step, chain_of, parse_step
from fastchunk._plan import Encoding
from fastchunk.zarr._versions import setting

MOST_AXES = 32
MOST_SHARD_LEVELS = 8


class ShardIndex(NamedTuple):
    """All of an array's indexes form a chunked array: an offset and a size per inner chunk."""

    inner_shape: tuple[int, ...]
    encoding: Encoding
    stored_size: int
    at_start: bool


class Layout(NamedTuple):
    object_shape: tuple[int, ...]  # of what is stored under one key
    indexes: tuple[ShardIndex, ...]  # outermost first
    encoding: Encoding  # of the innermost chunks
    steps: tuple[Step, ...]


# zarr's objects are immutable, but slow or impossible to hash, so they are known by their ids.
# An entry holds on to them, so that those stay taken.
_layouts: dict[tuple[Any, ...], tuple[Layout, Any]] = {}
_MOST_LAYOUTS = 256


def layout_of(
    owner: object,
    codecs: Iterable[Any],
    shape: tuple[int, ...],
    data_type: Any,
    fill_value: Any,
    v2_order: str,
) -> Layout:
    """`owner` is the pipeline or the metadata that `codecs` come from."""
    key = id(owner), shape, id(data_type), id(fill_value), v2_order
    if (entry := _layouts.get(key)) is None:
        if len(_layouts) >= _MOST_LAYOUTS:
            _layouts.clear()
        layout = _translate(tuple(codecs), shape, data_type, fill_value, v2_order)
        entry = _layouts[key] = layout, (owner, data_type, fill_value)
    return entry[0]


def _translate(
    codecs: Sequence[Any], shape: tuple[int, ...], data_type: Any, fill_value: Any, v2_order: str
) -> Layout:
    dtype = data_type.to_native_dtype()
    if dtype.hasobject or dtype.itemsize == 0:
        raise NotImplementedError(f"the elements, of dtype {dtype}, have no fixed size")
    if len(shape) > MOST_AXES:
        raise NotImplementedError(f"the array has more than {MOST_AXES} axes")
    if fill_value is None:
        fill_value = data_type.default_scalar()

    axes = tuple(range(len(shape)))
    if not isinstance(codecs[0], V2Codec):
        return _v3_layout(codecs, shape, dtype, fill_value, axes, MOST_SHARD_LEVELS)
    chain = (*(codecs[0].filters or ()), codecs[0].compressor)
    steps = [_step(codec, codec.get_config()) for codec in chain if codec is not None]
    return _unsharded(steps, shape, dtype, fill_value, axes[::-1] if v2_order == "F" else axes)


def _v3_layout(
    codecs: Sequence[Any],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fill_value: Any,
    axes: tuple[int, ...],
    levels_left: int,
) -> Layout:
    """`axes` is the order that the transposes so far have left. Shapes keep the array's order."""
    while type(codecs[0]) is TransposeCodec:
        axes = tuple(axes[axis] for axis in codecs[0].order)
        codecs = codecs[1:]
    serializer, *compressors = codecs

    if type(serializer) is BytesCodec:
        endian = setting(serializer.endian)
        stored = dtype if endian is None else dtype.newbyteorder(endian)
        return _unsharded(list(map(_v3_step, compressors)), shape, stored, fill_value, axes)
    if type(serializer) is not ShardingCodec:
        raise NotImplementedError(f"the codec {serializer.to_dict()['name']!r} is not supported")
    if compressors:
        raise NotImplementedError("other codecs wrap whole shards")
    if levels_left == 0:
        raise NotImplementedError(f"shards nest more than {MOST_SHARD_LEVELS} deep")

    inner_shape = tuple(serializer.chunk_shape[axes.index(axis)] for axis in range(len(shape)))
    inner = _v3_layout(serializer.codecs, inner_shape, dtype, fill_value, axes, levels_left - 1)
    index = _shard_index(serializer, shape, inner_shape, axes)
    return inner._replace(object_shape=shape, indexes=(index, *inner.indexes))


def _shard_index(
    codec: ShardingCodec,
    shape: tuple[int, ...],
    inner_shape: tuple[int, ...],
    axes: tuple[int, ...],
) -> ShardIndex:
    if any(n % length for n, length in zip(shape, inner_shape, strict=True)):
        raise NotImplementedError("the inner chunks do not divide the shard")
    grid = (*(n // length for n, length in zip(shape, inner_shape, strict=True)), 2)
    # With all bits set an entry says "absent", so a missing shard needs no case of its own.
    index = _v3_layout(codec.index_codecs, grid, np.dtype("i8"), -1, (*axes, len(axes)), 0)
    if any(step.format not in ("crc32c", "fletcher32") for step in index.steps):
        raise NotImplementedError("the shard index is compressed")
    size = 8 * math.prod(grid) + 4 * len(index.steps)
    return ShardIndex(inner_shape, index.encoding, size, setting(codec.index_location) == "start")


def _unsharded(
    steps: list[Step],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fill_value: Any,
    axes: tuple[int, ...],
) -> Layout:
    order = None if axes == tuple(sorted(axes)) else axes
    encoding = Encoding(shape, dtype, chain_of(*steps), fill_value, order)
    return Layout(shape, (), encoding, tuple(steps))


def _v3_step(codec: Any) -> Step:
    described = codec.to_dict()
    name = described["name"].removeprefix("numcodecs.")
    return _step(codec, {**described.get("configuration", {}), "id": name})


def _step(codec: Any, config: dict[str, Any]) -> Step:
    # Somebody else's class may do anything under a familiar name.
    if not type(codec).__module__.startswith(("zarr.", "numcodecs.", "fastchunk.")):
        raise NotImplementedError(f"the codec {config['id']!r} is a {type(codec).__qualname__}")
    if config.get("cname") == "snappy":
        raise NotImplementedError("Snappy in Blosc is not supported")
    return parse_step(config)
