"""Knows when h5py is faster: its calls cost less, and it keeps decoded chunks in a cache."""

import math
from functools import cached_property

from h5py import h5d, h5f, h5i, h5p, h5z

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import is_logging
from fastchunk._sources.source import Source

# Below this many elements, learning a data set's layout takes longer than it saves.
_FIRST_CALL = 256 * 1024
# Below this, a second thread cannot make up for a dearer call when nothing is to be decoded.
_UNFILTERED = 2 * 1024 * 1024
# Below this, opening the files behind a virtual data set takes longer than it saves.
_VIRTUAL = 4 * 1024 * 1024
_WORTH_ENCODING = 64 * 1024


class SmallCalls:
    def __init__(self, dataset: h5d.DatasetID) -> None:
        self._dataset = dataset
        self._is_first = self._h5py_works = True
        self._favoured: Shape | None = None  # the shape of a selection that was left to h5py
        self._recent: set[tuple[int, int]] = set()  # as HDF5's cache may still hold them
        self._recent_bytes = 0

    def favour_h5py(self, source: Source, selection: _core.Selection) -> bool:
        if (shape := selection.shape) == self._favoured and selection.is_basic:
            return True
        if not (self._h5py_works and source.shape and selection.is_simple):
            return False
        if self._is_first and not is_logging():  # the log must learn of any obstacle
            self._is_first = False
            if math.prod(shape) < _FIRST_CALL and selection.is_basic and self._decodes_little():
                return True
        if isinstance(encoding := source.encoding(), str):
            return False
        size, touched, first, last = selection.footprint(encoding.core)
        if self._layout == h5d.VIRTUAL:
            verdict = size < _VIRTUAL
        elif not encoding.steps:
            verdict = _has_long_runs(selection) and self._is_cheap_copy(encoding, size, touched)
        elif touched <= self._cache_bytes and 2 * size > touched:
            verdict = self._was_recent((first, last), touched)
        else:
            verdict = touched <= self._cache_bytes
        # Whole compressed chunks are left to h5py only while they are the same ones.
        is_lasting = not encoding.steps or 2 * size <= touched or size < _UNFILTERED // 8
        self._favoured = shape if verdict and is_lasting else None
        return verdict

    def favour_h5py_to_write(self, encoding: Encoding, selection: _core.Selection) -> bool:
        size, touched, _, _ = selection.footprint(encoding.core)
        is_cached = size < touched <= self._cache_bytes  # compressed once, however often changed
        is_faster = is_cached or not encoding.steps or touched < _WORTH_ENCODING
        return selection.is_basic and is_faster and self._has_plugins

    def give_up(self) -> None:
        self._h5py_works, self._favoured = False, None

    @cached_property
    def leaves_gaps_unfilled(self) -> bool:
        return bool(
            self._layout == h5d.VIRTUAL
            or self._properties.get_fill_time() == h5d.FILL_TIME_NEVER
            or self._properties.fill_value_defined() == h5d.FILL_VALUE_UNDEFINED
        )

    def _decodes_little(self) -> bool:
        properties = self._properties
        return not properties.get_nfilters() or math.prod(properties.get_chunk()) < _FIRST_CALL

    def _is_cheap_copy(self, encoding: Encoding, size: int, touched: int) -> bool:
        """The index of a file that is open for writing would have to be read for every call."""
        is_small = size < _UNFILTERED or (
            self._layout == h5d.CHUNKED and touched <= self._cache_bytes
        )
        return is_small or (encoding.chunk_size < _UNFILTERED and self._is_writable)

    def _was_recent(self, chunks: tuple[int, int], size: int) -> bool:
        if chunks in self._recent:
            return True
        self._recent.add(chunks)
        self._recent_bytes += size
        if self._recent_bytes > 2 * self._cache_bytes:
            self._recent, self._recent_bytes = {chunks}, size
        return False

    @cached_property
    def _properties(self) -> h5p.PropDCID:
        return self._dataset.get_create_plist()

    @cached_property
    def _layout(self) -> int:
        return int(self._properties.get_layout())

    @cached_property
    def _has_plugins(self) -> bool:
        filters = map(self._properties.get_filter, range(self._properties.get_nfilters()))
        return all(h5z.filter_avail(number) for number, *_ in filters)

    @cached_property
    def _is_writable(self) -> bool:
        return bool(h5i.get_file_id(self._dataset).get_intent() & h5f.ACC_RDWR)

    @cached_property
    def _cache_bytes(self) -> int:
        return int(self._dataset.get_access_plist().get_chunk_cache()[1])


def _has_long_runs(selection: _core.Selection) -> bool:
    """h5py is slow on lists, and on steps along the last axis."""
    return selection.is_basic and getattr(selection.items[-1], "step", 1) == 1
