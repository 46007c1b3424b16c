"""Turns the many ways of naming a codec into a step of the core's chain."""

import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from fastchunk import _core
from fastchunk._plan.errors import NotNative

Config = Mapping[str, Any]  # as numcodecs writes it

NAMES = frozenset((*_core.format_names(), "auto"))
ITEM_SIZE = 0  # as an element size, this means the array's own item size
BLOSC_COMPRESSORS = ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")


class Step(NamedTuple):
    format: str
    element_size: int = ITEM_SIZE
    block_elements: int = 0
    checksum_first: bool = False
    # The rest matters only for encoding.
    level: int = 0  # for LZ4, the acceleration
    block_size: int = 0
    compressor: int = 0  # an index of BLOSC_COMPRESSORS
    shuffle: int = 0  # none, bytes or bits
    content_checksum: bool = False
    can_encode: bool = True  # whether these settings are ones that the core honours


@lru_cache(maxsize=256)
def chain_of(*steps: Step) -> _core.Chain:
    return _core.Chain(steps)


def config_of(codec: Any) -> Config:
    config = codec.get_config() if hasattr(codec, "get_config") else codec
    if not isinstance(config, Mapping) or not isinstance(config.get("id"), str):
        raise TypeError(f"expected a codec, its name or a dict with an 'id', not {codec!r}")
    return config


def step_named(name: str) -> Step:
    if name not in NAMES:
        from numcodecs.registry import codec_registry

        if name in codec_registry:
            raise NotNative(f"the codec {name!r} is not supported")
        raise ValueError(f"unknown codec {name!r}; the names are {', '.join(sorted(NAMES))}")
    return Step(name)


def step_of(config: Config) -> Step:
    """Returns a step that has only the settings that decoding needs."""
    if (name := config["id"]) not in NAMES:
        raise NotNative(f"the codec {name!r} is not supported")
    if name == "shuffle":  # as in numcodecs: 4 by default, and below 2 nothing is shuffled
        size = max(operator.index(config.get("elementsize", 4)), 1)
        return Step(name, _size("elementsize", size))
    return Step(
        name,
        _size("elem_size", config.get("elem_size", ITEM_SIZE)),
        _size("block_elements", config.get("block_elements", 0)),
        config.get("location") == "start",
    )


def with_settings(step: Step, config: Config) -> Step:
    """Adds the settings for encoding, or clears `can_encode` if they are not supported.

    They are parsed separately, so that an unsupported one does not prevent decoding.
    """
    try:
        return step._replace(**_settings(step.format, config))
    except (KeyError, TypeError, ValueError):
        return step._replace(can_encode=False)


def _settings(name: str, config: Config) -> dict[str, Any]:
    def number(key: str, least: int, most: int) -> int:
        return least + range(least, most + 1).index(operator.index(config[key]))

    if name == "lz4":
        return {"level": max(number("acceleration", -(2**16), 2**16), 1)}
    if name in ("gzip", "zlib"):
        return {"level": 6 if config["level"] == -1 else number("level", 0, 9)}
    if name in ("zstd", "bitshuffle_zstd"):
        checksum = bool(config.get("checksum"))
        return {"level": number("level", -(2**17), 22), "content_checksum": checksum}
    if name == "hdf5_lz4":
        return {"block_size": number("block_size", 0, 2**30)}
    if name == "blosc":
        size, shuffle = number("typesize", 1, 2**31), number("shuffle", -1, 2)
        return {
            "element_size": size,
            "level": number("clevel", 0, 9),
            "block_size": number("blocksize", 0, 2**31 - 1),
            "compressor": BLOSC_COMPRESSORS.index(config["cname"]),
            "shuffle": shuffle if shuffle >= 0 else 2 if size == 1 else 1,
        }
    return {}


def _size(setting: str, size: int) -> int:
    if not 0 <= size < 2**32:
        raise ValueError(f"{setting} is out of range: {size}")
    return int(size)
