"""Parses the options for chunks, shards and compression, and works out each variable's layout."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from fastchunk._copy.chunking import element_size_of
from fastchunk._datasets.description import Description, is_coordinate
from fastchunk._datasets.names import dimension_named
from fastchunk._plan.boxes import divide_up, grown
from fastchunk._plan.encoding import Shape, contiguous_chunk, count_of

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
# Many chunks that are smaller than the first size, as netCDF makes by default, grow to the second.
_TINY_CHUNK, _GROWN_CHUNK, _MANY_CHUNKS = 16 * 2**10, 2**20, 100


class Layout(NamedTuple):
    chunks: Shape
    shards: Shape | None = None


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
    dataset: Description, path: str, chunks: Lengths, shards: Lengths, *, is_zarr: bool
) -> Layout:
    """Dimensions that are not named keep the source's lengths, if it has chunks."""
    variable = dataset.variables[path]
    dims, old = variable.dims, variable.values.chunks
    shape, size = tuple(max(n, 1) for n in variable.values.shape), element_size_of(variable.values)
    if is_coordinate(path, variable):  # xarray reads all of it whenever it opens the dataset.
        least = (
            _TINY_CHUNK // size
            if is_zarr and dataset.dimensions[variable.dimensions[0]].is_unlimited
            else 1
        )
        return Layout(contiguous_chunk((max(shape[0], least),), size, _USUAL_CHUNK))
    asked = {
        dim: n if chunks[dim] == -1 else min(chunks[dim], n)
        for dim, n in zip(dims, shape, strict=True)
        if dim in chunks
    }
    chunk = tuple(
        asked.get(dim, min(length, n))
        for dim, length, n in zip(dims, old or shape, shape, strict=True)
    )
    is_tiny = math.prod(chunk) * size < _TINY_CHUNK and not variable.shards
    is_tiny &= count_of(shape, chunk) > _MANY_CHUNKS or math.prod(chunk) <= 2
    if old is None or (is_tiny and not shards.keys() & set(dims)):
        room = tuple(asked.get(dim, n) for dim, n in zip(dims, shape, strict=True))
        unit = tuple(asked.get(dim, n if old else 1) for dim, n in zip(dims, chunk, strict=True))
        chunk = grown(unit, room, (_GROWN_CHUNK if old else _USUAL_CHUNK) // size)
    if not shards.keys() & set(dims) and (asked or not (variable.shards and is_zarr)):
        return Layout(chunk)
    shard = []
    for dim, n, length, kept in zip(dims, shape, chunk, variable.shards or chunk, strict=True):
        wanted = n if shards.get(dim) == -1 else shards.get(dim, kept)
        if dim in shards and wanted < n and wanted % length:
            raise ValueError(
                f"shards of {wanted} along {dim} do not hold whole chunks of {path[1:]}, "
                f"which are {length} long"
            )
        shard.append(divide_up(min(wanted, n), length) * length)
    return Layout(chunk, tuple(shard))


def names_in(variables: Iterable[str] | str | None) -> list[str] | None:
    if variables is None:
        return None
    given = variables.split(",") if isinstance(variables, str) else variables
    if not (names := [name.strip() for name in given if name.strip()]):
        raise ValueError("variables names none")
    return names
