"""A Zarr array as a source for `read`, which plans the grid without zarr's work for each chunk."""

import itertools
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs._v2 import V2Codec
from zarr.core.chunk_key_encodings import DefaultChunkKeyEncoding, V2ChunkKeyEncoding
from zarr.storage import LocalStore, StorePath

from fastchunk._plan import touched
from fastchunk._selection import Integers, Picks
from fastchunk.zarr._chunks import read_chunks
from fastchunk.zarr._layout import Layout, layout_of
from fastchunk.zarr._stores import Objects
from fastchunk.zarr._versions import refuse_if_configured, regular_chunk_shape


def _open(location: str) -> "zarr.Array[Any]":
    """For a folder, zarr's trips through its event loop take longer than reading many chunks."""
    for name in ("zarr.json", ".zarray"):
        if os.path.isfile(path := os.path.join(location, name)):
            metadata = json.loads(Path(path).read_bytes())
            if metadata.get("node_type", "array") == "array":
                return zarr.Array.from_dict(
                    StorePath(LocalStore(location, read_only=True)), metadata
                )
    return zarr.open_array(location, mode="r")


class ZarrSource:
    most_lists = 64

    def __init__(self, source: "zarr.Array[Any] | str | os.PathLike[str]") -> None:
        if not isinstance(source, zarr.Array):
            source = _open(os.fspath(source))
        self.array = source
        self.metadata = source.metadata
        self.shape: tuple[int, ...] = self.metadata.shape
        self.dtype: np.dtype[Any] = source.dtype
        self.order: Literal["C", "F"] = source.order

    def describe(self) -> str:
        layout = self._layout()
        shards = f" in shards of {layout.object_shape}" if layout.indexes else ""
        codecs = " + ".join(step.format for step in layout.steps) or "uncompressed"
        return (
            f"Zarr v{self.metadata.zarr_format}, {self.shape} {self.dtype}, "
            f"chunks of {layout.encoding.chunk_shape}{shards}, {codecs}, "
            f"in a {type(self.array.store).__name__}"
        )

    def native_reader(self) -> Callable[[list[Picks], NDArray[Any], int | None], None]:
        return partial(self._read, self._layout())

    def read_through_library(self, items: tuple[slice | NDArray[np.int64], ...]) -> NDArray[Any]:
        if items:
            return np.asarray(self.array.get_orthogonal_selection(items))
        return np.asarray(self.array[...], self.dtype)

    def _layout(self) -> Layout:
        metadata = self.metadata
        shape = regular_chunk_shape(metadata)
        if shape is None:
            raise NotImplementedError("the chunks vary in shape")
        codecs = (
            (V2Codec(metadata.filters, metadata.compressor),)
            if metadata.zarr_format == 2
            else metadata.codecs
        )
        return layout_of(metadata, codecs, shape, metadata.dtype, metadata.fill_value, self.order)

    def _read(
        self, layout: Layout, picks: list[Picks], out: NDArray[Any], threads: int | None
    ) -> None:
        place = self.array.store_path
        keys = self._keys(
            f"{place.path}/" if place.path else "", touched(picks, layout.object_shape)
        )
        objects = Objects(place.store, keys, self.array.config, threads)
        read_chunks(layout, picks, out, objects)
        if objects.missing.any():
            refuse_if_configured(objects.config, keys[objects.missing.argmax()])

    def _keys(self, prefix: str, coordinates: list[Integers]) -> list[str]:
        metadata = self.metadata
        if metadata.zarr_format == 2:
            separator = metadata.dimension_separator
        elif type(encoding := metadata.chunk_key_encoding) is V2ChunkKeyEncoding:
            separator = encoding.separator
        elif type(encoding) is DefaultChunkKeyEncoding and coordinates:
            separator = encoding.separator
            prefix += f"c{separator}"
        else:
            separator = None
        if separator is None or not coordinates:
            positions = itertools.product(*(map(int, axis) for axis in coordinates))
            return [prefix + metadata.encode_chunk_key(position) for position in positions]
        first, *rest = coordinates
        words = [f"{prefix}{i}" for i in first], *(map(str, axis) for axis in rest)
        return list(map(separator.join, itertools.product(*words)))
