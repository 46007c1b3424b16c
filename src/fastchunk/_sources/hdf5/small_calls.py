"""Knows when h5py is faster: its calls cost less, and it keeps decoded chunks in a cache."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from h5py import h5d, h5f, h5i, h5p, h5z

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import is_logging
from fastchunk._sources.source import Source

# Learning a data set's layout takes less than half as long as h5py does to copy this much.
_WORTH_LEARNING = 8 * 1024 * 1024
_COPIES_PER_DECODE = 16
_BYTES_PER_CALL = 64 * 1024  # h5py copies as much in the time of a call, or of a listed index
# Below this, a second thread cannot make up for a dearer call when nothing is to be decoded.
_UNFILTERED = 2 * 1024 * 1024
# Below this, opening the files behind a virtual data set takes longer than it saves.
_VIRTUAL = 4 * 1024 * 1024
_WORTH_ENCODING = 64 * 1024


class SmallCalls:
    def __init__(self, dataset: h5d.DatasetID) -> None:
        self._dataset = dataset
        self._h5py_works = True
        self._left_before_learning = _WORTH_LEARNING
        self._favoured: Shape | None = None  # the shape of a selection that was left to h5py
        self._recent: set[tuple[int, int]] = set()  # as HDF5's cache may still hold them
        self._recent_bytes = 0

    def shape_if_favoured(self, source: Source, key: Any) -> Shape | None:
        if self._favoured and _core.basic_shape(key, source.shape) == self._favoured:
            return self._favoured
        selection = _core.Selection(key, source.shape)
        return selection.shape if self._favour_h5py(source, selection) else None

    def _favour_h5py(self, source: Source, selection: _core.Selection) -> bool:
        if not (self._h5py_works and source.shape and selection.is_simple):
            return False
        if self._left_before_learning > 0 and not is_logging():  # the log must name any obstacle
            self._left_before_learning -= self._least_cost(selection)
            if self._left_before_learning > 0:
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
        self._favoured = selection.shape if verdict and is_lasting else None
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

    def _least_cost(self, selection: _core.Selection) -> int:
        """To h5py, in bytes copied."""
        elements = math.prod(selection.shape)
        is_first = self._left_before_learning == _WORTH_LEARNING
        if is_first and elements <= 2 * _BYTES_PER_CALL and selection.is_basic:
            return _BYTES_PER_CALL  # a data set that is read once cannot pay for any question
        least_elements, cost_of_element = self._costs
        size = max(elements, least_elements) * cost_of_element
        lists = () if selection.is_basic else selection.items
        calls = max((len(item) for item in lists if isinstance(item, np.ndarray)), default=1)
        return max(size, calls * _BYTES_PER_CALL)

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
    def _costs(self) -> tuple[int, int]:
        """The fewest elements that h5py gets through in a read, and the cost of each."""
        size = self._dataset.get_type().get_size()
        if not self._properties.get_nfilters():
            return 0, size
        return math.prod(self._properties.get_chunk()), size * _COPIES_PER_DECODE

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
