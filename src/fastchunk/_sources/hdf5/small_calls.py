"""Knows when h5py is faster: its calls cost less, and it keeps decoded chunks in a cache."""

import math
from functools import cached_property

from h5py import h5d, h5z

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._sources.source import Source

# Below this, learning a data set's layout takes longer than it saves.
_FIRST_CALL = 1024 * 1024
# Below this, a second thread cannot make up for a dearer call when nothing is to be decoded.
_UNFILTERED = 2 * 1024 * 1024
# Below this, opening the files behind a virtual data set takes longer than it saves.
_VIRTUAL = 4 * 1024 * 1024


class SmallCalls:
    def __init__(self, dataset: h5d.DatasetID) -> None:
        self._dataset = dataset
        self._is_first = self._h5py_works = True
        self._recent: dict[tuple[int, int], int] = {}  # as HDF5's cache would hold them
        self._recent_bytes = 0

    def favour_h5py(self, source: Source, selection: _core.Selection) -> bool:
        if not (self._h5py_works and selection.is_basic and source.shape):
            return False
        size = math.prod(selection.shape) * source.dtype.itemsize
        if self._is_first:
            self._is_first = False
            if size < _FIRST_CALL and self._chunk_elements * source.dtype.itemsize < _FIRST_CALL:
                return True
        if isinstance(encoding := source.encoding(), str):
            return False
        if self._is_virtual:
            return size < _VIRTUAL
        _, touched, first, last = selection.footprint(encoding.core)
        if not encoding.steps:
            # h5py reads a row at a time, or else all of a chunk that fits its cache.
            return size < _UNFILTERED and (
                touched == size or self._is_cheap_part(encoding, selection)
            )
        if touched > self._cache_bytes:
            return False
        return 2 * size <= touched or self._was_recent((first, last), touched)

    def favour_h5py_to_write(self, encoding: Encoding, selection: _core.Selection) -> bool:
        size, touched, _, _ = selection.footprint(encoding.core)
        is_cached = (
            size < touched <= self._cache_bytes
        )  # and compressed once, however often changed
        is_faster = is_cached or not encoding.steps or touched < 64 * 1024
        return selection.is_basic and is_faster and self._has_plugins

    def give_up(self) -> None:
        self._h5py_works = False

    @cached_property
    def leaves_gaps_unfilled(self) -> bool:
        properties = self._dataset.get_create_plist()
        return bool(
            properties.get_fill_time() == h5d.FILL_TIME_NEVER
            or properties.fill_value_defined() == h5d.FILL_VALUE_UNDEFINED
        )

    def _is_cheap_part(self, encoding: Encoding, selection: _core.Selection) -> bool:
        return encoding.chunk_size <= self._cache_bytes or math.prod(selection.shape[:-1]) <= 16

    def _was_recent(self, chunks: tuple[int, int], size: int) -> bool:
        if chunks in self._recent:
            return True
        self._recent[chunks] = size
        self._recent_bytes += size
        if self._recent_bytes > 2 * self._cache_bytes:
            self._recent, self._recent_bytes = {chunks: size}, size
        return False

    @cached_property
    def _has_plugins(self) -> bool:
        properties = self._dataset.get_create_plist()
        numbers = (properties.get_filter(i)[0] for i in range(properties.get_nfilters()))
        return all(map(h5z.filter_avail, numbers))

    @cached_property
    def _is_virtual(self) -> bool:
        return bool(self._dataset.get_create_plist().get_layout() == h5d.VIRTUAL)

    @cached_property
    def _chunk_elements(self) -> int:
        properties = self._dataset.get_create_plist()
        return math.prod(properties.get_chunk()) if properties.get_layout() == h5d.CHUNKED else 0

    @cached_property
    def _cache_bytes(self) -> int:
        return int(self._dataset.get_access_plist().get_chunk_cache()[1])
