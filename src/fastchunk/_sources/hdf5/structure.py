"""Copies a dataset's encoding and whole index, so that later reads need no call into HDF5."""

from typing import Any, BinaryIO, NamedTuple

import h5py
from h5py import h5d

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative
from fastchunk._sources.hdf5 import h5py_internals as internals
from fastchunk._sources.hdf5.index import ContiguousIndex, can_walk, walk
from fastchunk._sources.hdf5.layout import encoding_of


class Structure(NamedTuple):
    shape: Shape
    encoding: Encoding
    places: _core.FileIndex


def structure_of(stream: BinaryIO, names: list[str]) -> Structure:
    """Describes the first of `names` that exists.

    The file is given as a stream, so that HDF5 neither locks it nor shares it with other handles.
    """
    internals.require_lock()
    try:
        with h5py.File(stream, "r") as file:
            name = next(filter(file.__contains__, names), names[-1])
            return _structure_of(_without_links(file, name).id)
    except (OSError, KeyError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise NotNative(f"h5py cannot read its structure: {error}") from error


def _structure_of(dataset: h5d.DatasetID) -> Structure:
    encoding = encoding_of(dataset, shape := dataset.shape, in_pieces=False)
    layout = dataset.get_create_plist().get_layout()
    if layout == h5d.CHUNKED and can_walk(dataset):
        return Structure(shape, encoding, walk(dataset, encoding))
    if layout == h5d.CONTIGUOUS:
        return Structure(shape, encoding, ContiguousIndex(dataset, encoding).whole)
    raise NotNative("HDF5 does not say where the chunks are")


def _without_links(node: Any, path: str) -> Any:
    """From a stream, HDF5 would look for an external link's target in that same stream."""
    for name in path.strip("/").split("/"):
        if not isinstance(node.get(name, getlink=True), h5py.HardLink):
            raise NotNative("it is reached through a link")
        node = node[name]
    return node
