"""The lazy array of a variable that lies in many files."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
from xarray.backends import BackendArray

from fastchunk._core import Cache, Selection
from fastchunk._datasets import xarray_internals as internals
from fastchunk._datasets.unpacking import fused
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.composed import Converted
from fastchunk._parts.part import Leaf, OpenFile, Part
from fastchunk._parts.reads import Reads
from fastchunk._plan.conversion import Unpacking
from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Points, points_in
from fastchunk.xarray._settings import Settings

Result = TypeVar("Result")

# As in netCDF, each file has a chunk cache. Only those of the files that were read last are kept.
_USUAL_CACHE, _MOST_CACHES = 64 * 2**20, 2


class PartArray(BackendArray):
    def __init__(self, part: Part, settings: Settings) -> None:
        self.part, self.settings, self.shape = part, settings, part.shape
        self.dtype = np.dtype(object) if part.dtype.kind == "T" else part.dtype
        self._caches: OrderedDict[Leaf, Cache] = OrderedDict()

    def __reduce__(self) -> Any:
        return PartArray, (self.part, self.settings)

    def use_part(self, use: Callable[[Part], Result]) -> Result:
        return use(self.part)

    def describe(self) -> str:
        leaves = [share.leaf for share in self.part.all_shares()]
        if all(isinstance(leaf, MemoryPart) for leaf in leaves):
            raise NotNative("its values are already in memory")
        kinds: dict[str, None] = {}
        with closing(OpenFile()) as open_file:
            for leaf in leaves:
                try:
                    if source := leaf.source(open_file):
                        kinds[source.encoding().codec_names] = None
                except NotNative as obstacle:
                    raise NotNative(f"{leaf}: {obstacle}") from None
        return f"{self.shape} {self.dtype} in {len(leaves)} files, {' and '.join(kinds)}"

    def __getitem__(self, key: Any) -> Any:
        query: Selection | Points
        if not isinstance(key, internals.VectorizedIndexer):
            query = Selection(key.tuple, self.shape)
            shape = query.shape
        else:
            indices = internals.as_arrays(key, self.shape)
            query, shape = points_in(self.shape, indices, self.settings.threads)
        values = np.empty(query.shape, self.part.dtype)
        is_strict = self.settings.strict and self.dtype.kind in "iuf" and bool(self.shape)
        with closing(Reads(self.settings.threads, strict=is_strict)) as reads:
            reads.read(self.part, query, values, self._cache_of)
        return values.reshape(shape).astype(self.dtype, copy=False)

    def _cache_of(self, leaf: Leaf) -> Cache | None:
        budget = self.settings.chunk_cache
        if budget == 0 or not leaf.chunks:
            return None
        is_default = budget is None
        cache = self._caches.pop(leaf, None) or Cache(budget or _USUAL_CACHE, is_default=is_default)
        self._caches[leaf] = cache
        for old in list(self._caches)[: -_MOST_CACHES if is_default else -1]:
            self._caches.pop(old, None)
        return cache


def fuse_unpacking(variable: Any) -> None:
    """Has the core do the masking and scaling that xarray has wrapped around the lazy array."""
    array, *layers = internals.layers_of(variable)
    if not isinstance(array, PartArray) or not layers or array.dtype.kind not in "iuf":
        return
    unpacking, outer = Unpacking.none(array.dtype), layers[1:]
    while outer and (more := fused(unpacking, outer[0])) is not None:
        unpacking, outer = more, outer[1:]
    ours = PartArray(Converted(array.part, unpacking.conversion), array.settings)
    internals.replace_layer(variable, outer, internals.LazilyIndexedArray(ours))
