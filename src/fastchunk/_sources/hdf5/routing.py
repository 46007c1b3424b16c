"""Decides which calls h5py does faster. The rules depend on the call and the dataset alone.

h5py reads a basic selection of an unfiltered dataset that is tiny or whose file may change, unless
the dataset is virtual. In a file that may change, it also reads small parts of chunks that fit in
HDF5's chunk cache. If those chunks need a plugin, it does so only with `trusts_plugins`.

h5py writes a selection that is tiny, or that mostly changes parts of chunks which fit in that cache
or are small and not deflated, provided that it has the filters. It also writes any basic selection
if there is nothing to compress.
"""

import math
from functools import cached_property

from h5py import h5d, h5f, h5i, h5p, h5z

from fastchunk._core import Gate, Selection
from fastchunk._plan.encoding import Shape
from fastchunk._sources.hdf5.file import remote_file_of
from fastchunk._sources.hdf5.layout import UNREADABLE_FILTER, filters_of

# h5py reads an unfiltered dataset of this many bytes in less time than fastchunk needs to learn its
# layout.
_TINY_DATASET = 256 * 1024
# In the same time, h5py can decode this many bytes or look up this many chunks.
_TINY_READ, _FEW_CHUNKS = 64 * 1024, 32
# In the time that a native write takes to start, h5py compresses this many bytes with deflate, or
# this many with other filters.
_TINY_DEFLATED_WRITE, _TINY_WRITE = 16 * 1024, 128 * 1024
# These filters come with h5py and detect corrupt data. Some plugins do not, and may crash on it.
_CHECKED_FILTERS = frozenset(
    (h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF)
)


class Routing:
    """Applies the routing rules to one dataset, without its encoding.

    The few facts that the rules need are much cheaper to get than the encoding is.
    """

    def __init__(self, dataset: h5d.DatasetID, properties: h5p.PropDCID, element_size: int) -> None:
        layout = properties.get_layout()
        intent = (file := h5i.get_file_id(dataset)).get_intent()
        self.is_writable = bool(intent & h5f.ACC_RDWR)
        self.may_change = bool(intent & (h5f.ACC_RDWR | h5f.ACC_SWMR_READ))
        self.remote = None if self.may_change else remote_file_of(file)
        self.is_virtual = layout == h5d.VIRTUAL
        self.chunks: Shape | None = properties.get_chunk() if layout == h5d.CHUNKED else None
        self._filters = {number for number, *_ in filters_of(properties)}
        self.needs_plugin = not self._filters <= _CHECKED_FILTERS
        self._element_size = element_size
        self._gate: tuple[Shape, Gate] | None = None
        self.chunk_size = math.prod(self.chunks or ()) * element_size
        has_chunks = self.chunks or self.is_virtual
        self.cache_size: int = dataset.get_access_plist().get_chunk_cache()[1] if has_chunks else 0
        is_encoded = self.is_writable and self._filters
        self._largest_shape = dataset.get_space().get_simple_extent_dims(True) if is_encoded else ()

    @cached_property
    def has_its_filters(self) -> bool:
        """True if h5py can decode the dataset too, because any plugins that it needs are there."""
        return UNREADABLE_FILTER not in self._filters and all(map(h5z.filter_avail, self._filters))

    @cached_property
    def can_gain(self) -> bool:
        """True if taking over h5py's calls on this dataset can save time.

        False if h5py lacks a filter and so could not do the calls, or if h5py is faster at all of
        them.
        """
        return self.has_its_filters and bool(
            self._filters or self.is_virtual or not self.may_change
        )

    @property
    def needs_watching(self) -> bool:
        """True if even a small read through h5py could return wrong values.

        A plugin may overlook damage, and a remote file or a part may have been replaced.
        """
        return self.needs_plugin or self.is_virtual or self.remote is not None

    def gate(self, shape: Shape) -> Gate:
        """Returns a gate that stops reads too small to justify the cost of a first native call."""
        if (known := self._gate) is None or known[0] != shape:
            known = self._gate = shape, self._new_gate(shape)
        return known[1]

    def _new_gate(self, shape: Shape) -> Gate:
        chunks, least = self.chunks or shape, _TINY_READ if self._filters else _TINY_DATASET
        least_chunks = _FEW_CHUNKS
        if self._filters and self.may_change:
            least_chunks = self.cache_size // self.chunk_size + 1
        elif self._filters:
            least_chunks = min(-(-least // self.chunk_size), least_chunks)
        return Gate(shape, chunks, least // max(self._element_size, 1), least_chunks)

    def is_kept_by_hdf5(self, shape: Shape) -> bool:
        """True if the dataset is writable, has filters, and fits in HDF5's chunk cache.

        h5py then decodes and encodes each chunk only once, however many calls touch it.
        """
        size = math.prod(shape) * self._element_size
        return self.is_writable and bool(self._filters) and size <= self.cache_size

    def favours_h5py_to_read(
        self, selection: Selection, shape: Shape, *, trusts_plugins: bool = False
    ) -> bool:
        if not self._filters:
            is_tiny = math.prod(shape) * self._element_size <= _TINY_DATASET
            is_favoured = not self.needs_watching and (self.may_change or is_tiny)
        elif self.may_change and (trusts_plugins or not self.needs_plugin):
            touched = selection.chunks_touched(self.chunks or ()) * self.chunk_size
            size = math.prod(selection.shape) * self._element_size
            is_favoured = 2 * size <= touched and self._fits_in_cache(selection, touched)
        else:
            return False
        return is_favoured and selection.basic_key is not None

    def favours_h5py_to_write(self, selection: Selection) -> bool:
        if self.chunks is None:
            return False
        if not self._filters:
            return selection.basic_key is not None
        touched = selection.chunks_touched(self.chunks)
        size = touched * self.chunk_size
        is_deflated = h5z.FILTER_DEFLATE in self._filters
        is_tiny = size < (_TINY_DEFLATED_WRITE if is_deflated else _TINY_WRITE)
        # HDF5 compresses a cached chunk once, however often it is changed. It is also faster at
        # changing part of a small chunk, which we would have to read and store again through h5py.
        merges_faster = self._fits_in_cache(selection, size) or (
            not is_deflated and self.chunk_size < _TINY_READ
        )
        covered = selection.chunks_covered(self.chunks, self._largest_shape)
        is_favoured = is_tiny or (merges_faster and 2 * covered < touched)
        return is_favoured and self.has_its_filters

    def _fits_in_cache(self, selection: Selection, touched: int) -> bool:
        """True if the selection's chunks, which total `touched` bytes, fit in HDF5's chunk cache.

        Also True if they would fit were the slices moved to start at a chunk boundary. That keeps a
        loop of small calls with h5py when one call straddles a boundary. If that one call were
        native, both h5py and fastchunk would decode and encode its chunks.
        """
        if touched <= self.cache_size:
            return True
        if (key := selection.basic_key) is None:
            return False
        lengths = [item.stop - item.start if isinstance(item, slice) else 1 for item in key]
        steps = tuple(slice(None, None, getattr(item, "step", 1)) for item in key)
        chunks = Selection(steps, tuple(lengths)).chunks_touched(self.chunks or ())
        return chunks * self.chunk_size <= self.cache_size

    def describe(self, shape: Shape) -> str:
        """Returns a clause for the dataset's description, naming any reads that h5py does."""
        if not self._filters and self.favours_h5py_to_read(Selection(..., shape), shape):
            return "; h5py reads its slices, because there is nothing to decode"
        if self._filters and self.may_change and not self.needs_plugin:
            return "; h5py reads small parts of chunks that fit in HDF5's chunk cache"
        return ""
