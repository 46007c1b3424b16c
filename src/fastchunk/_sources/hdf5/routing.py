"""Decides which calls h5py does faster. The rules depend on the call and the dataset alone.

They concern only datasets whose chunks Python or HDF5 must fetch for the core. If the file may
change, h5py reads slices of unfiltered datasets, and small parts of chunks that fit in HDF5's chunk
cache. Otherwise it does only tiny reads. Chunks that need a plugin are left to it only with
`trusts_plugins`.

h5py writes a selection that is tiny, or that mostly changes parts of chunks which fit in that cache
or are small and not deflated, provided that it has the filters. It also writes any basic selection
if there is nothing to compress.
"""

import math
from functools import cached_property

from h5py import h5z

from fastchunk._core import Selection
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Shape
from fastchunk._sources.hdf5.file import Hdf5File
from fastchunk._sources.hdf5.index import can_copy_index
from fastchunk._sources.hdf5.layout import UNREADABLE_FILTER, Description

# In the time that Python takes to start fetching for the core, h5py decodes this many bytes.
_TINY_READ = 64 * 1024
# In the time that a native write takes to start, h5py compresses this many bytes with deflate, or
# this many with other filters.
_TINY_DEFLATED_WRITE, _TINY_WRITE = 16 * 1024, 128 * 1024
# These filters come with h5py and detect corrupt data. Some plugins do not, and may crash on it.
_CHECKED_FILTERS = frozenset(
    (h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF)
)


class Routing:
    def __init__(self, description: Description, dtype: DType, file: Hdf5File) -> None:
        self._file, self._description, self._element_size = file, description, dtype.itemsize
        self._filters = {number for number, _, _ in description.filters}
        self.chunks, self.is_virtual = description.chunks, description.storage == "virtual"
        self.chunk_size = math.prod(self.chunks or ()) * dtype.itemsize
        self.needs_plugin = not self._filters <= _CHECKED_FILTERS
        # This is true if even a small read through h5py could return wrong values. A plugin may
        # overlook damage, and a remote file or a part may have been replaced.
        self.needs_watching = self.needs_plugin or self.is_virtual or file.remote is not None
        self.can_copy_index = not file.may_change and can_copy_index(
            description, has_user_block=file.has_user_block
        )
        is_read_directly = self.can_copy_index and file.has_descriptor
        self.may_favour_h5py = not (is_read_directly or self.is_virtual or file.remote)

    @cached_property
    def has_its_filters(self) -> bool:
        """True if h5py can decode the dataset too, because any plugins that it needs are there."""
        return not self.needs_plugin or (
            UNREADABLE_FILTER not in self._filters and all(map(h5z.filter_avail, self._filters))
        )

    def is_kept_by_hdf5(self, shape: Shape) -> bool:
        """True if the dataset is writable, has filters, and fits in HDF5's chunk cache.

        h5py then decodes and encodes each chunk only once, however many calls touch it.
        """
        fits = math.prod(shape) * self._element_size <= self._description.cache_size
        return self._file.is_writable and bool(self._filters) and fits

    def favours_h5py_to_read(self, selection: Selection, *, trusts_plugins: bool = False) -> bool:
        if not self.may_favour_h5py or (self.needs_plugin and not trusts_plugins):
            return False
        size = math.prod(selection.shape) * self._element_size
        if not self._filters:
            is_favoured = self._file.may_change or size < _TINY_READ
        elif (
            touched := selection.chunks_touched(self.chunks or ()) * self.chunk_size
        ) < _TINY_READ:
            is_favoured = True
        else:
            is_small_part = self._file.may_change and 2 * size <= touched
            is_favoured = is_small_part and self._fits_in_cache(selection, touched)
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
        covered = selection.chunks_covered(self.chunks, self._description.largest_shape)
        is_favoured = is_tiny or (merges_faster and 2 * covered < touched)
        return is_favoured and self.has_its_filters

    def _fits_in_cache(self, selection: Selection, touched: int) -> bool:
        """True if the selection's chunks, which total `touched` bytes, fit in HDF5's chunk cache.

        Also True if they would fit were the slices moved to start at a chunk boundary. That keeps a
        loop of small calls with h5py when one call straddles a boundary. If that one call were
        native, both h5py and fastchunk would decode and encode its chunks.
        """
        if touched <= self._description.cache_size:
            return True
        if (key := selection.basic_key) is None:
            return False
        lengths = [item.stop - item.start if isinstance(item, slice) else 1 for item in key]
        steps = tuple(slice(None, None, getattr(item, "step", 1)) for item in key)
        chunks = Selection(steps, tuple(lengths)).chunks_touched(self.chunks or ())
        return chunks * self.chunk_size <= self._description.cache_size

    def describe(self) -> str:
        """Returns a clause for the dataset's description, naming any reads that h5py does."""
        if not self.may_favour_h5py or self.needs_plugin:
            return ""
        if not self._file.may_change:
            return "; h5py reads slices of under 64 KiB"
        if self._filters:
            return "; h5py reads small parts of chunks that fit in HDF5's chunk cache"
        return "; h5py reads its slices, because there is nothing to decode"
