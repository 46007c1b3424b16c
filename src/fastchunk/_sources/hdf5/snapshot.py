"""A data set whose index has been copied, so that reading it needs no call into HDF5."""

from typing import Any

import h5py
from h5py import h5d

from fastchunk import _core
from fastchunk._plan.conversion import DType, differ_in_byte_order_at_most
from fastchunk._plan.encoding import Encoding
from fastchunk._plan.errors import Unsupported, error_at_position
from fastchunk._plan.jobs import ChunkTable, Destination, Reading
from fastchunk._plan.queries import Query
from fastchunk._sources.hdf5.file import FileAccess
from fastchunk._sources.hdf5.index import can_walk, index_of_contiguous, walk
from fastchunk._sources.hdf5.layout import encoding_of
from fastchunk._sources.source import Readable


class Snapshot(Readable):
    def __init__(
        self, stream: Any, file: _core.File, names: list[str], dtype: DType, path: str
    ) -> None:
        """Of the first of `names` that exists. `stream` and `file` read the same file."""
        self._file, self._name = file, f"{names[-1]} in {path}"
        self._encoding: Encoding | str
        try:
            with h5py.File(stream, "r") as opened:
                name = next(filter(opened.__contains__, names), names[-1])
                self._take(_without_links(opened, name), dtype)
        except (Unsupported, OSError, KeyError, RuntimeError) as obstacle:
            self._encoding = str(obstacle)

    def _take(self, dataset: h5py.Dataset, dtype: DType) -> None:
        self.shape, handle = dataset.shape, dataset.id
        encoding = encoding_of(handle, self.shape, in_pieces=False)
        layout = handle.get_create_plist().get_layout()
        if not differ_in_byte_order_at_most(encoding.dtype, dtype):
            raise Unsupported(f"{encoding.dtype} is stored for {dtype}")
        if layout == h5d.CHUNKED and can_walk(handle, FileAccess(handle)):
            self._index = walk(handle, encoding.chunk_shape)
        elif layout == h5d.CONTIGUOUS:
            self._index = index_of_contiguous(handle, encoding.chunk_shape)
        else:
            raise Unsupported("HDF5 does not say where the chunks are")
        self._encoding = encoding

    def encoding(self) -> Encoding | str:
        return self._encoding

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        targets = query.targets(encoding.core)
        table = ChunkTable([self._file], self._index.find(targets))
        try:
            Reading(encoding, targets, destination).decode(table)
        except _core.Failure as failure:
            raise error_at_position(failure, targets, self._name) from None


def _without_links(node: Any, path: str) -> Any:
    """From a file object, HDF5 would look for an external link's target in that same object."""
    for name in path.strip("/").split("/"):
        if not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise Unsupported("it is reached through a link")
        node = node[name]
    return node
