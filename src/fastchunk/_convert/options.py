"""Parses the options for chunks, shards and compression, and works out each variable's layout."""

import math
import operator
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from fastchunk._plan.encoding import Shape, contiguous_chunk

Lengths = dict[str, int]  # by dimension, with -1 for the whole

# The default, lowest and highest level of each kind of compression.
_LEVELS = {
    "zstd": (0, -7, 22),
    "deflate": (4, 0, 9),
    "blosc-lz4": (5, 0, 9),
    "blosc-zstd": (5, 0, 9),
    "none": (0, 0, 0),
}
_OTHER_NAMES = {"zlib": "deflate", "gzip": "deflate"}
# A variable that had no chunks gets chunks of about this size.
_USUAL_CHUNK = 4 * 2**20


class Compression(NamedTuple):
    kind: str
    level: int

    @classmethod
    def named(cls, text: str) -> "Compression":
        name, has_level, level = "".join(str(text).lower().split()).replace("_", "-").partition(":")
        if (kind := _OTHER_NAMES.get(name, name)) not in _LEVELS:
            raise ValueError(f"compression must be one of {', '.join(_LEVELS)}, not {text!r}")
        usual, least, most = _LEVELS[kind]
        if has_level and not (re.fullmatch(r"[-+]?\d+", level) and least <= int(level) <= most):
            raise ValueError(f"the level of {kind} must be from {least} to {most}, not {level!r}")
        return cls(kind, int(level) if has_level else usual)


def dimension_named(argument: str, name: str, dimensions: Collection[str]) -> str:
    """Returns the dimension with this name. Case is ignored if only one dimension then matches."""
    if (name := str(name).strip()) in dimensions:
        return name
    if len(found := [one for one in dimensions if one.casefold() == name.casefold()]) == 1:
        return found[0]
    raise ValueError(
        f"{argument} names {name!r}, but the dimensions are {', '.join(dimensions) or 'none'}"
    )


def lengths_in(
    argument: str, given: Mapping[str, Any] | str | None, dimensions: Collection[str]
) -> Lengths:
    """Parses the lengths of dimensions from a mapping, or from text like "time=-1, lat: 16"."""
    if isinstance(given, str):
        pair = r"([^=:,;]+?)\s*[=:]\s*([^\s=:,;]+)"
        if re.sub(pair, "", given).strip(" \t,;"):
            raise ValueError(f"{argument} must be like 'time=-1,lat=16', not {given!r}")
        pairs = re.findall(pair, given)
    elif given is None or isinstance(given, Mapping):
        pairs = list((given or {}).items())
    else:
        raise TypeError(f"{argument} must give a length for each named dimension, not {given!r}")
    lengths: Lengths = {}
    for name, text in pairs:
        try:
            length = int(text) if isinstance(text, str) else operator.index(text)
        except (TypeError, ValueError):
            length = 0
        if length < 1 and length != -1:
            raise ValueError(
                f"{argument} gives {text!r} for {name.strip()}; "
                "expected a whole number from 1, or -1"
            )
        dimension = dimension_named(argument, name, dimensions)
        if lengths.setdefault(dimension, length) != length:
            raise ValueError(f"{argument} gives two lengths for {dimension}")
    return lengths


def layout_of(
    name: str, variable: Any, chunks: Lengths, shards: Lengths, *, may_keep_shards: bool
) -> tuple[Shape, Shape | None]:
    """Returns a variable's chunk shape, and its shard shape or None.

    Dimensions that are not named keep the source's lengths, if it has chunks. A dimension
    coordinate ignores both options, and gets chunks of up to `_USUAL_CHUNK` bytes and no shards.
    """
    dims, encoding = variable.dims, variable.encoding
    shape, element_size = tuple(max(n, 1) for n in variable.shape), max(variable.dtype.itemsize, 1)
    if dims == (name,):  # xarray reads all of such a coordinate whenever it opens the dataset.
        return contiguous_chunk(shape, element_size, _USUAL_CHUNK), None
    asked = {
        dim: n if chunks[dim] == -1 else min(chunks[dim], n)
        for dim, n in zip(dims, shape, strict=True)
        if dim in chunks
    }
    old = encoding.get("chunksizes") or encoding.get("chunks")
    if old is None or len(old) < len(dims):
        rest = tuple(1 if dim in asked else n for dim, n in zip(dims, shape, strict=True))
        old = contiguous_chunk(rest, element_size * math.prod(asked.values()), _USUAL_CHUNK)
    chunk = tuple(
        asked.get(dim, min(length, n)) for dim, length, n in zip(dims, old, shape, strict=False)
    )
    old_shard = encoding.get("shards")
    if not shards.keys() & set(dims) and (asked or not (old_shard and may_keep_shards)):
        return chunk, None
    shard = []
    for dim, n, length, kept in zip(dims, shape, chunk, old_shard or chunk, strict=False):
        wanted = n if shards.get(dim) == -1 else shards.get(dim, kept)
        if dim in shards and wanted < n and wanted % length:
            raise ValueError(
                f"shards of {wanted} along {dim} do not hold whole chunks of {name}, "
                f"which are {length} long"
            )
        shard.append(-(-min(wanted, n) // length) * length)
    return chunk, tuple(shard)
