"""numcodecs codecs that decode with fastchunk, for Zarr v2 arrays and zarr-python 2.

They encode as the stock codecs do and keep their ids, so the data opens without fastchunk.
"""

from typing import Any

import numcodecs
import numpy as np
from numcodecs.compat import ensure_contiguous_ndarray

from fastchunk import _core
from fastchunk._api.decode import decode_into
from fastchunk._plan.codecs import Step, chain_of
from fastchunk._plan.errors import DecodeError

__all__ = ["LZ4", "Blosc", "register"]

_CHAINS = {name: chain_of(Step(name)) for name in ("lz4", "blosc")}


class _CodecError(DecodeError, RuntimeError):
    """A DecodeError that is also a RuntimeError, which is what callers of numcodecs catch."""


def _decode(buf: Any, out: Any, codec: str, size_at: int, most_growth: int) -> Any:
    """Decodes an LZ4 or Blosc chunk, whose decoded size is in the 4 bytes at offset `size_at`."""
    if out is None and (decoded := _core.decode_small_to_bytes(_CHAINS[codec], buf)):
        return decoded
    if _core.decode_small(_CHAINS[codec], (buf,), out, None):
        return out
    stored = ensure_contiguous_ndarray(buf).view(np.uint8)
    size = int.from_bytes(stored[size_at : size_at + 4].tobytes(), "little")
    if size > min(most_growth * len(stored), 2**31 - 1):
        raise _CodecError(f"chunk 0: {codec}: {len(stored)} stored bytes cannot hold {size}", 0)
    if out is None:
        out, room = _core.blank_bytes(size)
    else:
        room = ensure_contiguous_ndarray(out).view(np.uint8)[:size]  # numcodecs accepts spare room
    try:
        decode_into([stored], room, codec=codec)
    except DecodeError as error:
        raise _CodecError(str(error), error.chunk) from None
    return out


class LZ4(numcodecs.LZ4):  # type: ignore[misc]
    """`numcodecs.LZ4`, decoding with fastchunk."""

    def decode(self, buf: Any, out: Any = None) -> Any:
        return _decode(buf, out, "lz4", size_at=0, most_growth=255)


class Blosc(numcodecs.Blosc):  # type: ignore[misc]
    """`numcodecs.Blosc`, decoding with fastchunk."""

    def decode(self, buf: Any, out: Any = None) -> Any:
        return _decode(buf, out, "blosc", size_at=4, most_growth=2**15)  # zstd's highest ratio


def register() -> None:
    """Puts these codecs in place of the stock ones, for arrays that are opened from now on."""
    numcodecs.register_codec(LZ4)
    numcodecs.register_codec(Blosc)
