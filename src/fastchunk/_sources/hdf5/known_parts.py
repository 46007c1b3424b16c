"""Reads parts of a virtual dataset without HDF5, so that one native call can read many parts."""

import os
from typing import Any

import numpy as np

from fastchunk import _core
from fastchunk._plan.encoding import Encoding, Shape
from fastchunk._plan.errors import NotNative, error_at_position
from fastchunk._plan.jobs import ChunkTable, Destination, Extents, Reading
from fastchunk._plan.queries import Indices, Points, Query, targets_of
from fastchunk._sources.hdf5.structure import Structure
from fastchunk._sources.source import Source


class KnownPart(Source):
    """A part whose encoding and index have been copied, valid for one version of its file.

    The file is open only during a read, and is opened by fastchunk rather than by HDF5.
    """

    def __init__(self, path: str, name: str, version: list[int], structure: Structure) -> None:
        self.path, self._name, self.version = path, name, version
        self._encoding, self.index = structure.encoding, _core.KeptIndex(structure.places)
        self.shape, self.dtype = structure.shape, structure.encoding.dtype

    def name(self) -> str:
        return f"{self._name} in {self.path}"

    def describe(self, encoding: Encoding) -> str:
        return encoding.codec_names

    def _translate(self) -> Encoding:
        return self.encoding()  # It is known from the start.

    def _find(self, targets: _core.Targets) -> Extents:
        if (index := self.index.get()) is None:
            raise NotNative("the indexes of the parts need more memory than may be kept")
        return index.find(targets)

    def read(self, encoding: Encoding, query: Query, destination: Destination) -> None:
        read_together([(self, query, destination)])

    def job(self, query: Query, destination: Destination) -> tuple[Any, _core.Targets, Any, Any]:
        encoding = self.encoding()
        targets = targets_of(query, encoding, destination.threads)
        table = ChunkTable([self.path], self._find(targets))
        return encoding.core, targets, table, Reading(encoding, targets, destination).destination

    def stored_blobs(self, positions: Indices) -> list[Any]:
        encoding = self.encoding()
        corners = tuple(np.ascontiguousarray(axis) for axis in (positions * encoding.chunk_shape).T)
        extents = self._find(targets_of(Points((len(positions),), corners), encoding, 1))
        if extents["skipped"].any() or (extents["size"] > 2 * encoding.chunk_size + 1024).any():
            raise NotNative("a chunk has skipped a filter, or has an odd size")
        with open(self.path, "rb") as file:
            stored = [
                None
                if blob == _core.ABSENT
                else np.fromfile(file, np.uint8, size, offset=offset - file.tell())
                for _, blob, offset, size, _ in extents.tolist()
            ]
        self.require_unchanged()
        if any(
            blob is not None and len(blob) != size
            for blob, size in zip(stored, extents["size"], strict=True)
        ):
            raise NotNative("the file ends early, which a read will report")
        return stored

    def shortcut_for(self, shape: Shape, mapping: list[tuple[int, int, int]]) -> _core.Shortcut:
        """Returns a Shortcut for small reads of the virtual dataset that lie within this part.

        `shape` is the virtual dataset's. For each axis, `mapping` has the start and the stop in the
        virtual dataset, and the offset that turns a virtual index into an index of this part.
        """
        shortcut = _core.Shortcut(self.encoding().core, self.shape, self.dtype, 0, -1, None, None)
        shortcut.set_part(self.index, os.fsencode(self.path), self.version, shape, mapping)
        return shortcut

    def require_unchanged(self) -> None:
        if _core.version_at(os.fsencode(self.path)) != self.version:
            raise NotNative(f"{self.path} has changed while it was being read")


def read_together(reads: list[tuple[KnownPart, Query, Destination]]) -> None:
    jobs = tuple(part.job(query, destination) for part, query, destination in reads)
    try:
        _core.read_together(jobs)
    except _core.Failure as failure:
        (part := reads[failure.job][0]).require_unchanged()
        raise error_at_position(failure, jobs[failure.job][1], part.name()) from None
    for part in {part for part, _, _ in reads}:
        part.require_unchanged()


class KnownParts:
    """Caches a virtual dataset's known parts, by path and dataset name.

    It holds no HDF5 handle, so all handles on the virtual dataset can share it.
    """

    def __init__(self) -> None:
        self._parts: dict[tuple[str, str], KnownPart] = {}
        # For each file name in the mappings, this has the inode that the switch first found there.
        self.first_inodes: dict[str, int | None] | None = None

    def find(self, path: str, name: str, version: list[int]) -> KnownPart | None:
        part = self._parts.get((path, name))
        return part if part and part.version == version and part.index.get() else None

    def add(self, path: str, name: str, version: list[int], structure: Structure) -> KnownPart:
        """Caches and returns a new part. Raises NotNative if its file is no longer at `version`.

        `version` must have been taken before the file was opened.
        """
        part = KnownPart(path, name, version, structure)
        part.require_unchanged()
        self._parts[path, name] = part
        return part
