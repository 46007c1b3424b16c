"""Reads the chunk index of a remote file in small requests, rather than fsspec's large blocks."""

import io
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from h5py import h5d, h5i

from fastchunk import _core
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5.index import walk
from fastchunk._sources.hdf5.structure import structure_of
from fastchunk._storage.remote_files import RemoteFile, fetch_range, replaced
from fastchunk._storage.threads import requested

# Fetching this many bytes takes little longer than fetching one.
_PAGE = 256 * 1024
# These describe a node of HDF5's usual index, a B-tree of version 1.
_NODE, _NODE_HEADER, _CHUNKS_IN_LEAF = b"TREE\x01", 24, 64


def walk_remotely(
    remote: RemoteFile, file: Any, dataset: h5d.DatasetID, encoding: Encoding, entries: int
) -> _core.FileIndex:
    if entries <= _CHUNKS_IN_LEAF or not (name := h5i.get_name(dataset)):
        return walk(dataset, encoding)
    remote.note_version(file)
    try:
        with _IndexStream(file, dataset.rank) as stream:
            found = structure_of(stream, [name.decode()])  # type: ignore[arg-type]
    except (NotNative, UnicodeDecodeError):
        return walk(dataset, encoding)
    if not encoding.is_same_as(found.encoding):
        raise replaced(file)
    return found.places


class _IndexStream(io.RawIOBase):
    """A stream that prefetches a B-tree node's children as soon as HDF5 reads the node.

    HDF5 itself reads one node at a time. A wrong guess at what it will read next only wastes a
    request.
    """

    def __init__(self, file: Any, rank: int) -> None:
        self._file, self._position = file, 0
        self._entry = np.dtype([("key", f"V{8 * (rank + 2)}"), ("child", "<u8")])
        self._children: dict[tuple[int, int], Future[bytes]] = {}
        self._pages: dict[int, bytes] = {}

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + int((0, self._position, self._file.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        start, size = self._position, len(buffer)
        asked = self._children.pop((start, size), None)
        data = self._from_pages(start, start + size) if asked is None else asked.result()
        if data.startswith(_NODE) and len(data) > _NODE_HEADER and data[5] != 0:
            self._ask_for_children(data)
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        for request in self._children.values():
            request.cancel()
        super().close()

    def _from_pages(self, start: int, stop: int) -> bytes:
        first = start - start % _PAGE
        if stop > first + _PAGE:
            return fetch_range(self._file, start, stop)
        if first not in self._pages:
            self._pages[first] = fetch_range(self._file, first, first + _PAGE)
        return self._pages[first][start - first : stop - first]

    def _ask_for_children(self, node: bytes) -> None:
        count = min(
            int.from_bytes(node[6:8], "little"), (len(node) - _NODE_HEADER) // self._entry.itemsize
        )
        for child in np.frombuffer(node, self._entry, count, _NODE_HEADER)["child"].tolist():
            fetch = partial(fetch_range, self._file, child, child + len(node))
            self._children[child, len(node)] = requested(fetch)
