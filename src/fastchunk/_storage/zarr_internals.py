"""Every private name of zarr that fastchunk uses, and what differs between its versions.

Each is looked up through `private` when it is needed. If zarr has renamed one, the call that needs
it falls back like any other that is not native. Only the pipeline's base class is needed on import.
"""

import asyncio
import sys
from collections.abc import Iterable
from copy import copy
from dataclasses import fields
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import zarr
import zarr.errors
from numpy.typing import NDArray
from zarr.buffer.cpu import NDBuffer

from fastchunk._plan.errors import NotNative

VERSION = tuple(int("".join(filter(str.isdigit, n)) or 0) for n in zarr.__version__.split(".")[:2])

_PRESENT, _MISSING = {"status": "present"}, {"status": "missing"}


def private(owner: Any, name: str) -> Any:
    """Returns the attribute, whose name may have dots. Raises NotNative if zarr lacks it."""
    try:
        return attrgetter(name)(owner)
    except AttributeError:
        raise NotNative(f"zarr {zarr.__version__} lacks the private name {name!r}") from None


def event_loop() -> asyncio.AbstractEventLoop:
    """Returns the loop that serves zarr's synchronous calls. Raises if this is its thread."""

    async def running() -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()

    loop: asyncio.AbstractEventLoop = private(zarr, "core.sync.sync")(running())
    return loop


def batched_pipeline_class() -> Any:
    return private(zarr, "core.codec_pipeline.BatchedCodecPipeline")


def v2_codec_class() -> Any:
    return private(zarr, "codecs._v2.V2Codec")


def with_pipeline(async_array: Any, pipeline: Any) -> Any:
    """Returns a copy of the array that has another pipeline."""
    twin = copy(async_array)
    object.__setattr__(twin, "codec_pipeline", pipeline)
    return twin


def setting(value: Any) -> Any:
    """Returns a codec's setting, for which 3.1 holds an enum and later versions a string."""
    return getattr(value, "value", value)


def wrapped_codec(codec: Any) -> Any:
    """Returns the numcodecs codec behind one that is named `numcodecs.*`."""
    return private(codec, "_codec")


def wrapped_store(wrapper: Any) -> Any:
    return private(wrapper, "_store")


def dict_behind(memory_store: Any) -> Any:
    return private(memory_store, "_store_dict")


def regular_chunk_shape(metadata: Any) -> tuple[int, ...] | None:
    """Returns the shape of a shard, or of a chunk if there are none. Returns None if it varies."""
    if metadata.zarr_format == 2:
        return tuple(metadata.chunks)
    return getattr(metadata.chunk_grid, "chunk_shape", None)


def key_pattern(metadata: Any) -> tuple[str, str] | None:
    """Returns the prefix and the separator, if a key is only those and a chunk's coordinates."""
    if not metadata.shape:
        return None
    if metadata.zarr_format == 2:
        return "", metadata.dimension_separator
    encoding = metadata.chunk_key_encoding
    if type(encoding) is private(zarr, "core.chunk_key_encodings.DefaultChunkKeyEncoding"):
        return f"c{encoding.separator}", encoding.separator
    if type(encoding) is private(zarr, "core.chunk_key_encodings.V2ChunkKeyEncoding"):
        return "", encoding.separator
    return None


def has_repaired_metadata(metadata: Any) -> bool:
    """True if zarr has repaired the metadata in memory but has not stored it yet.

    The repaired metadata must be stored before any chunk is written, and only zarr can store it.
    """
    if VERSION < (3, 5) and not hasattr(metadata, "_stored_document"):
        return False
    return private(metadata, "_stored_document") is not None


def refuses_missing(config: Any) -> bool:
    """True if zarr is set to raise an error for a missing chunk. Older versions always fill it."""
    return not getattr(config, "read_missing_chunks", True)


def error_for_missing(key: str) -> Exception:
    error: Exception = vars(zarr.errors)["ChunkNotFoundError"](f"chunk {key} is not in the store")
    return error


def read_results(count: int, missing: Iterable[int]) -> Any:
    """Makes the result of a pipeline's read. Version 3.1 ignores it."""
    results = [_PRESENT] * count
    for nth in missing:
        results[nth] = _MISSING
    return tuple(results)


def merging_limits(config: Any) -> tuple[int, int]:
    """Returns the largest gap within a request to a shard, and the largest request."""
    return (
        getattr(config, "sharding_coalesce_max_gap_bytes", 2**20),
        getattr(config, "sharding_coalesce_max_bytes", 2**24),
    )


def decompression_limit() -> Any:
    """Returns zarr's limit on the decompressed size, or None. The setting exists from zarr 3.5.

    This reads the dict directly, because `config.get` is too slow to call on every read.
    """
    return zarr.config.config["codec_pipeline"].get("max_decompressed_nbytes")


def decode_within_limit(codec: Any, stored: Any, spec: Any) -> Any:
    if VERSION < (3, 5):
        return codec.decode(stored)
    decode = private(zarr, "core.decode_limit.decode_with_limit")
    return decode(codec, stored, private(spec, "_decode_limit"))


def _references_to_array(buffer: Any) -> int:
    return sys.getrefcount(private(buffer, "_data"))


@cache
def _references_if_unshared() -> int:
    return _references_to_array(NDBuffer.from_numpy_array(np.empty(0)))


def is_sole_holder(buffer: Any) -> bool:
    """True if only this buffer refers to its array, so that the array can safely be replaced."""
    if type(buffer) is not NDBuffer or _references_to_array(buffer) != _references_if_unshared():
        return False
    array = private(buffer, "_data")
    return type(array) is np.ndarray and array.flags.owndata


def replace_array(buffer: Any, array: NDArray[Any]) -> None:
    buffer._data = array


def fused_pipeline(batched: Any, spec: Any) -> Any:
    """Returns zarr's faster pipeline with the same codecs, or None if it cannot be made."""
    shared = {field.name: getattr(batched, field.name) for field in fields(batched)}
    try:
        kind = private(zarr, "core.codec_pipeline.FusedCodecPipeline")
        fused = kind(codecs=tuple(batched), sync_transform=None, **shared)
    except (NotNative, TypeError):  # The names of its arguments are private too.
        return None
    return fused.evolve_from_array_spec(spec)
