"""Every private name of zarr that fastchunk uses, and what differs between its versions."""

import asyncio
import sys
from collections.abc import Iterable
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import zarr
import zarr.errors
from numpy.typing import NDArray
from zarr.codecs._v2 import V2Codec
from zarr.core import codec_pipeline
from zarr.core.buffer.cpu import buffer_prototype
from zarr.core.chunk_key_encodings import DefaultChunkKeyEncoding, V2ChunkKeyEncoding
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.core.sync import sync

__all__ = ["BatchedCodecPipeline", "V2Codec", "buffer_prototype"]

VERSION = tuple(int("".join(filter(str.isdigit, n)) or 0) for n in zarr.__version__.split(".")[:2])

_PRESENT, _MISSING = {"status": "present"}, {"status": "missing"}


def event_loop() -> asyncio.AbstractEventLoop:
    """The one that serves zarr's synchronous calls. Raises if this is its thread."""

    async def running() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    return sync(running())


def async_array_of(array: "zarr.Array[Any]") -> Any:
    return array._async_array


def config_of(async_array: Any) -> Any:
    """It is private in 3.1.5, the last version for NumPy 1."""
    return getattr(async_array, "config", None) or async_array._config


def setting(value: Any) -> Any:
    """A codec's setting: 3.1 holds an enum where later versions hold its string."""
    return getattr(value, "value", value)


def wrapped_codec(codec: Any) -> Any:
    """The numcodecs codec behind one that is named `numcodecs.*`."""
    return codec._codec


def regular_chunk_shape(metadata: Any) -> tuple[int, ...] | None:
    """The shape of what is stored under one key, unless that varies."""
    if metadata.zarr_format == 2:
        return tuple(metadata.chunks)
    return getattr(metadata.chunk_grid, "chunk_shape", None)


def key_pattern(metadata: Any) -> tuple[str, str] | None:
    """The prefix and the separator, if a key is only those and a chunk's coordinates."""
    if not metadata.shape:
        return None
    if metadata.zarr_format == 2:
        return "", metadata.dimension_separator
    encoding = metadata.chunk_key_encoding
    if type(encoding) is DefaultChunkKeyEncoding:
        return f"c{encoding.separator}", encoding.separator
    return ("", encoding.separator) if type(encoding) is V2ChunkKeyEncoding else None


def has_repaired_metadata(metadata: Any) -> bool:
    """Such metadata must be stored before any chunk is, which only zarr does."""
    return getattr(metadata, "_stored_document", None) is not None


def refuses_missing(config: Any) -> bool:
    """Later versions can be told to raise rather than fill."""
    return not getattr(config, "read_missing_chunks", True)


def error_for_missing(key: str) -> Exception:
    error: Exception = vars(zarr.errors)["ChunkNotFoundError"](f"chunk {key} is not in the store")
    return error


def read_results(count: int, missing: Iterable[int]) -> Any:
    """What a pipeline's read returns. Version 3.1 ignores it."""
    results = [_PRESENT] * count
    for nth in missing:
        results[nth] = _MISSING
    return tuple(results)


def merging_limits(config: Any) -> tuple[int, int]:
    """The largest gap within a request to a shard, and the largest request."""
    return (
        getattr(config, "sharding_coalesce_max_gap_bytes", 2**20),
        getattr(config, "sharding_coalesce_max_bytes", 2**24),
    )


def decompression_limit() -> Any:
    """Since 3.5. This is on the path of every read, and `config.get` is slow."""
    return zarr.config.config["codec_pipeline"].get("max_decompressed_nbytes")


def decode_within_limit(codec: Any, stored: Any, spec: Any) -> Any:
    if not hasattr(spec, "_decode_limit"):
        return codec.decode(stored)
    limits = import_module("zarr.core.decode_limit")
    return limits.decode_with_limit(codec, stored, spec._decode_limit)


def references_to_array(buffer: Any) -> int:
    return sys.getrefcount(buffer._data)


_ND_BUFFER: Any = buffer_prototype.nd_buffer
_UNSHARED = references_to_array(_ND_BUFFER.from_numpy_array(np.empty(0)))


def is_sole_holder(buffer: Any) -> bool:
    """Whether nothing else can tell if this buffer is given another array."""
    if type(buffer) is not _ND_BUFFER or references_to_array(buffer) != _UNSHARED:
        return False
    return type(buffer._data) is np.ndarray and buffer._data.flags.owndata


def replace_array(buffer: Any, array: NDArray[Any]) -> None:
    buffer._data = array


def fused_pipeline(batched: BatchedCodecPipeline, spec: Any) -> Any:
    """zarr's faster pipeline with the same codecs, or None in versions without it."""
    if (fused := getattr(codec_pipeline, "FusedCodecPipeline", None)) is None:
        return None
    shared = {field.name: getattr(batched, field.name) for field in fields(batched)}
    return fused(codecs=tuple(batched), sync_transform=None, **shared).evolve_from_array_spec(spec)
