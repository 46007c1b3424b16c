"""Turns the many ways of naming codecs into the core's chain."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from fastchunk import _core

FORMATS = frozenset(_core.format_names())
ITEM_SIZE = 0  # an element size that stands for the array's


class Step(NamedTuple):
    format: str
    element_size: int = ITEM_SIZE
    block_elements: int = 0
    checksum_first: bool = False


@lru_cache(maxsize=256)
def chain_of(*steps: Step) -> _core.Codecs:
    return _core.Codecs(steps)


# These need no settings, so the commonest calls cost one lookup.
BY_NAME = {name: chain_of(Step(name)) for name in (*FORMATS, "auto")}
_WITHOUT_SETTINGS = {name: BY_NAME[name] for name in ("lz4", "blosc", "zstd", "gzip", "zlib")}


def parse_chain(codec: Any) -> _core.Codecs:
    """`codec` is a name, a numcodecs codec, its configuration, or a list of those."""
    if (known := _WITHOUT_SETTINGS.get(getattr(codec, "codec_id", ""))) is not None:
        return known
    return chain_of(*map(parse_step, codec if isinstance(codec, list | tuple) else [codec]))


def parse_step(codec: Any) -> Step:
    if isinstance(codec, str):
        if codec not in BY_NAME:
            from numcodecs.registry import codec_registry

            if codec in codec_registry:
                raise NotImplementedError(f"the codec {codec!r} is not supported")
            raise ValueError(f"unknown codec {codec!r}; the names are {', '.join(sorted(BY_NAME))}")
        return Step(codec)

    config = codec.get_config() if hasattr(codec, "get_config") else codec
    if not isinstance(config, Mapping) or not isinstance(name := config.get("id"), str):
        raise TypeError(f"expected a codec, its name or a dict with an 'id', not {codec!r}")
    if name not in BY_NAME:
        raise NotImplementedError(f"the codec {name!r} is not supported")
    if name == "shuffle":  # as in numcodecs: 4 by default, and below 2 nothing is shuffled
        return Step(name, _size("elementsize", max(config.get("elementsize", 4), 1)))
    return Step(
        name,
        _size("elem_size", config.get("elem_size", ITEM_SIZE)),
        _size("block_elements", config.get("block_elements", 0)),
        config.get("location") == "start",
    )


def _size(setting: str, size: int) -> int:
    if not 0 <= size < 2**32:
        raise ValueError(f"{setting} is out of range: {size}")
    return int(size)
