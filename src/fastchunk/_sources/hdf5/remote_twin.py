"""Opens a remote dataset a second time, through a stream of our own.

HDF5 would read the user's file object with h5py's lock held, in large blocks, and from whatever
version the server has. The twin has none of those faults.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from h5py import h5d, h5r

from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.copied import open_stream
from fastchunk._storage.remote_files import RemoteFile, Requests
from fastchunk._storage.remote_streams import Stream
from fastchunk._storage.replies import Bytes

# Fetching this many bytes takes little longer than fetching one.
_SMALL_PAGE = 256 * 1024
# These describe a node of HDF5's usual index, a B-tree of version 1.
_NODE, _NODE_HEADER = b"TREE\x01", 24


@contextmanager
def twin_of(
    dataset: h5d.DatasetID, remote: RemoteFile, *, for_index: bool
) -> Iterator[h5d.DatasetID]:
    """`for_index` says that the whole index will be read, rather than chunks."""
    reference = h5r.create(dataset, b".", h5r.OBJECT)
    with (
        remote.requests(holds_lock=True) as requests,
        _IndexStream(remote, requests, for_index, dataset.rank) as stream,
        closing(open_stream(stream)) as file,
        closing(h5r.dereference(reference, file)) as twin,
    ):
        if not isinstance(twin, h5d.DatasetID) or twin.shape != internals.shape_of(dataset):
            raise remote.replaced()
        yield twin


class _IndexStream(Stream):
    """A stream that can prefetch a B-tree node's children as soon as HDF5 reads the node.

    HDF5 itself reads one node at a time. A wrong guess at what it will read next only wastes a
    request.
    """

    def __init__(self, remote: RemoteFile, requests: Requests, for_index: bool, rank: int) -> None:
        super().__init__(remote.size)
        self._remote, self._requests, self._prefetches = remote, requests, for_index
        self._page = _SMALL_PAGE if for_index else max(remote.block_size, _SMALL_PAGE)
        self._entry = np.dtype([("key", f"V{8 * (rank + 2)}"), ("child", "<u8")])
        self._children: dict[tuple[int, int], Any] = {}

    def bytes_at(self, start: int, stop: int) -> Bytes:
        if (asked := self._children.pop((start, stop), None)) is not None:
            data = self._requests.result(asked)
        else:
            data = self._requests.read(start, stop, self._page if stop - start < self._page else 0)
        is_node = len(data) > _NODE_HEADER and data[: len(_NODE)].tobytes() == _NODE
        if self._prefetches and is_node and data[5] != 0:
            self._ask_for_children(data)
        return data

    def _ask_for_children(self, node: Bytes) -> None:
        most = (len(node) - _NODE_HEADER) // self._entry.itemsize
        count = min(int.from_bytes(node[6:8].tobytes(), "little"), most)
        for child in np.frombuffer(node.data, self._entry, count, _NODE_HEADER)["child"].tolist():
            span = child, child + len(node)
            if self._remote.find(*span) is None:
                self._children[span] = self._requests.start(*span)
