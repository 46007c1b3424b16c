"""zarr's codecs, decoding with fastchunk. They write the same bytes and metadata as zarr's own."""

import asyncio
from typing import Any, cast

import zarr.codecs
import zarr.codecs.numcodecs
from zarr.abc.buffer import Buffer
from zarr.registry import register_codec

from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._storage.zarr_internals import decode_within_limit
from fastchunk.numcodecs import LZ4, Blosc


class _DecodesWithFastchunk:
    __slots__ = ()
    _decoder: LZ4 | Blosc

    def _decode_sync(self, chunk_bytes: Buffer, chunk_spec: Any) -> Buffer:
        try:
            decoded = decode_within_limit(self._decoder, chunk_bytes.as_numpy_array(), chunk_spec)
        except NotNative as obstacle:
            fall_back(lambda: type(self).__name__, obstacle)
            return cast(Buffer, cast(Any, super())._decode_sync(chunk_bytes, chunk_spec))
        return cast(Buffer, chunk_spec.prototype.buffer.from_bytes(decoded))

    async def _decode_single(self, chunk_bytes: Buffer, chunk_spec: Any) -> Buffer:
        return await asyncio.to_thread(self._decode_sync, chunk_bytes, chunk_spec)


class BloscCodec(_DecodesWithFastchunk, zarr.codecs.BloscCodec):
    """`zarr.codecs.BloscCodec`, decoding with fastchunk."""

    __module__ = "fastchunk.zarr"  # zarr's configuration names classes by module
    _decoder = Blosc()


class LZ4Codec(_DecodesWithFastchunk, zarr.codecs.numcodecs.LZ4):
    """`zarr.codecs.numcodecs.LZ4`, decoding with fastchunk."""

    __module__ = "fastchunk.zarr"
    _decoder = LZ4()


# Registering does not select these codecs. zarr uses its own until its configuration names these.
register_codec("blosc", BloscCodec)
register_codec("numcodecs.lz4", LZ4Codec)
