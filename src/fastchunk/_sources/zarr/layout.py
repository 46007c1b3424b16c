"""Translates zarr's parsed codecs for the core, or raises NotNative."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from zarr.codecs import BytesCodec, ShardingCodec, TransposeCodec

from fastchunk._plan.codecs import Config, Step, step_of, with_settings
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Encoding, Shape, Sharding, fill_bytes
from fastchunk._plan.errors import NotNative
from fastchunk._plan.filters import FILTERS, dtypes_of, split_filters
from fastchunk._storage import zarr_internals as internals

MOST_AXES = 32
MOST_SHARD_LEVELS = 8
_SHUFFLES = {"noshuffle": 0, "shuffle": 1, "bitshuffle": 2}


class _Layout(NamedTuple):
    """The encoding found so far. Its shapes keep the array's axis order, despite transposes."""

    shape: Shape
    order: tuple[int, ...]  # the order of the axes after the transposes so far
    dtype: DType
    filters: Sequence[Config] = ()
    steps: Sequence[Step] = ()
    shards: tuple[Sharding, ...] = ()


def encoding_of(
    codecs: Iterable[Any], shape: Shape, data_type: Any, fill_value: Any, v2_order: str
) -> Encoding:
    """Returns the encoding for these codecs, or raises NotNative.

    `shape` is the shape of the chunk or shard that is stored under one key.
    """
    dtype, chain = data_type.to_native_dtype(), tuple(codecs)
    if dtype.hasobject or dtype.itemsize == 0:
        raise NotNative(f"the elements, of dtype {dtype}, have no fixed size")
    if len(shape) > MOST_AXES:
        raise NotNative(f"the array has more than {MOST_AXES} axes")
    whole = _Layout(shape, tuple(range(len(shape))), dtype)
    fill_value = data_type.default_scalar() if fill_value is None else fill_value
    try:
        is_v2 = type(chain[0]) is internals.v2_codec_class()
        layout = _v2_layout(chain[0], whole, v2_order) if is_v2 else _v3_layout(chain, whole)
        return Encoding(
            layout.shape,
            layout.dtype,
            _checked_for_shuffles(layout),
            filters=layout.filters,
            fill=fill_bytes(fill_value, layout.dtype),
            order=layout.order,
            shards=layout.shards,
        )
    except (TypeError, ValueError, OverflowError) as error:
        # zarr can open an array even if its codec settings are invalid.
        raise NotNative(f"the codecs' settings are not understood: {error}") from error


def require_settings_allow(encoding: Encoding) -> None:
    """Raises NotNative if a chunk might exceed zarr's limit on the decompressed size.

    Such a chunk is left to zarr, because only zarr knows how to report it.
    """
    if (limit := internals.decompression_limit()) is None:
        return
    is_simple = len(encoding.steps) <= 1 and not encoding.filters
    largest = encoding.chunk_size if is_simple else 8 * encoding.chunk_size + 1024
    if type(limit) is not int or limit < largest:
        raise NotNative("a chunk may exceed zarr's limit on the decompressed size")


def _checked_for_shuffles(layout: _Layout) -> list[Step]:
    """Returns the steps, marking a shuffle as not encodable if it might get a partial element.

    numcodecs refuses to shuffle a partial element, so such a write is left to zarr.
    """
    size = math.prod(layout.shape) * layout.dtype.itemsize
    steps = []
    for step in layout.steps:
        if step.format != "shuffle":
            size = 1  # After any other step, the length may be any number of bytes.
        fits = step.format != "shuffle" or size % step.element_size == 0
        steps.append(step if fits else step._replace(can_encode=False))
    return steps


def _v2_layout(codec: Any, layout: _Layout, order: str) -> _Layout:
    chain = [part for part in (*(codec.filters or ()), codec.compressor) if part is not None]
    filters, rest = split_filters([_numcodecs_config(part) for part in chain])
    return layout._replace(
        order=layout.order[::-1] if order == "F" else layout.order,
        filters=filters,
        # numcodecs shuffles by the item size of its input. The first step gets whole elements, and
        # later steps get bytes.
        steps=[_step(c, layout.dtype.itemsize if n == 0 else 1) for n, c in enumerate(rest)],
    )


def _v3_layout(codecs: Sequence[Any], layout: _Layout) -> _Layout:
    while type(codecs[0]) is TransposeCodec:
        layout = layout._replace(order=tuple(layout.order[axis] for axis in codecs[0].order))
        codecs = codecs[1:]
    if type(codecs[0]) is ShardingCodec:
        if codecs[1:]:
            raise NotNative("other codecs wrap whole shards")
        return _v3_layout(codecs[0].codecs, _inside_shard(codecs[0], layout))

    filters: list[Config] = []
    stored = layout.dtype
    while type(codecs[0]) is not BytesCodec:
        filters.append(config := _v3_config(codecs[0]))
        stored, codecs = _stored_by_filter(config, stored), codecs[1:]
    if (endian := internals.setting(codecs[0].endian)) is not None:
        reordered = stored.newbyteorder(endian)
        if reordered != stored and (filters or (stored.names and internals.VERSION < (3, 3))):
            raise NotNative("zarr's versions differ on the byte order of these elements")
        layout = layout if filters else layout._replace(dtype=reordered)
    return layout._replace(filters=filters, steps=[_step(_v3_config(c), 1) for c in codecs[1:]])


def _stored_by_filter(config: Config, given: DType) -> DType:
    name = config["id"]
    if name not in FILTERS:
        after = " after a filter" if name in ("transpose", "sharding_indexed") else ""
        raise NotNative(f"the codec {name!r} is not supported{after}")
    if name == "bitround":
        return given
    stored, decoded = dtypes_of(config)
    if decoded != given or not stored.isnative or (name == "quantize" and stored != given):
        raise NotNative(f"the filter {name!r} is set up for another dtype than {given}")
    return stored


def _inside_shard(codec: ShardingCodec, layout: _Layout) -> _Layout:
    if len(layout.shards) == MOST_SHARD_LEVELS:
        raise NotNative(f"shards nest more than {MOST_SHARD_LEVELS} deep")
    rank = len(layout.shape)
    inner = tuple(codec.chunk_shape[layout.order.index(axis)] for axis in range(rank))
    if any(n % length for n, length in zip(layout.shape, inner, strict=True)):
        raise NotNative("the inner chunks do not divide the shard")
    entries = tuple(n // length for n, length in zip(layout.shape, inner, strict=True))
    index = _Layout((*entries, 2), (*layout.order, rank), np.dtype("u8"))
    index = _v3_layout(codec.index_codecs, index)
    checksums = all(step.format in ("crc32c", "fletcher32") for step in index.steps)
    if index.filters or index.shards or not checksums:
        raise NotNative("the shard index is compressed")
    at_start = internals.setting(codec.index_location) == "start"
    is_in_z_order = getattr(codec, "subchunk_write_order", "morton") == "morton"
    big_endian, steps = not index.dtype.isnative, tuple(index.steps)
    level = Sharding(entries, inner, index.order, big_endian, at_start, steps, is_in_z_order)
    return layout._replace(shape=inner, shards=(*layout.shards, level))


def _v3_config(codec: Any) -> Config:
    described = codec.to_dict()
    _require_known_class(codec, name := described["name"])
    if name.startswith("numcodecs."):
        return _numcodecs_config(internals.wrapped_codec(codec))
    config = {**described.get("configuration", {}), "id": name}
    if name == "blosc":
        config["shuffle"] = _SHUFFLES.get(config["shuffle"])
    return config


def _numcodecs_config(codec: Any) -> Config:
    config: Config = codec.get_config()
    _require_known_class(codec, config["id"])
    return config


def _require_known_class(codec: Any, name: str) -> None:
    """Raises NotNative unless the codec's class comes from zarr, numcodecs or fastchunk.

    A third-party class may use a familiar name but behave differently.
    """
    if not type(codec).__module__.startswith(("zarr.", "numcodecs.", "fastchunk.")):
        raise NotNative(f"the codec {name!r} is a {type(codec).__qualname__}")


def _step(config: Config, typesize: int) -> Step:
    if config.get("cname") == "snappy":
        raise NotNative("Snappy in Blosc is not supported")
    return with_settings(
        step_of(config), {**config, "typesize": config.get("typesize") or typesize}
    )
