"""Adds to a Zarr store. Its root's metadata, which xarray goes by, changes in one last step.

| Step                                             | What xarray opens after a kill there |
|--------------------------------------------------|--------------------------------------|
| Note the present length in the root              | The old dataset                      |
| Write the chunks, from the partly filled ones on | The old dataset                      |
| Lengthen each array                              | The old dataset                      |
| Store the root, lengthened and without the note  | The new dataset                      |

While the note is there, fastchunk too reads only that length, so the same command starts again.
"""

import json
import logging
from collections.abc import Callable
from typing import Any

import zarr
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from fastchunk._convert.additions import additions_to
from fastchunk._convert.options import Layout
from fastchunk._convert.publishing.publisher import Publisher
from fastchunk._convert.target import CopyValues, Target
from fastchunk._convert.zarr_target import array_at
from fastchunk._copy.destinations import ArrayDestination
from fastchunk._datasets import notes
from fastchunk._datasets.description import Description, name_of
from fastchunk._datasets.from_zarr import describe_zarr, nodes_at
from fastchunk._datasets.joining import widened
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.packing import LIMITS
from fastchunk._datasets.quiet import quietly
from fastchunk._parts.arrays import ArrayPart
from fastchunk._parts.calculated import Strings
from fastchunk._parts.composed import joined, window
from fastchunk._parts.part import Part
from fastchunk._sources.zarr.opening import why_no_group
from fastchunk._storage.stores import get_blobs

_DOCUMENTS = {3: ("zarr.json",), 2: (".zgroup", ".zarray", ".zattrs")}


class Append(Target):
    def __init__(self, publisher: Publisher, new: Description, along: str | None) -> None:
        self._publisher, location = publisher, publisher.location
        if not publisher.exists():
            raise FileNotFoundError(
                f"there is no {location} to append to; convert without `append` first"
            )
        if reason := why_no_group(location):
            raise ValueError(f"{location} cannot be appended to: {reason}")
        self._nodes = nodes = nodes_at(publisher.zarr_store(location).with_read_only(True))
        old = describe_zarr(location, nodes, Keeper(0))
        self._along, additions = additions_to(old, new, along)
        self._length = next(
            n for path, (n, _) in old.dimensions.items() if name_of(path) == self._along
        )
        self.values, self.layouts, self._starts = {}, {}, dict[str, tuple[int, ...]]()
        self._attributes: dict[str, dict[str, Any]] = {}
        for path, added in additions.items():
            self._plan(path, added.dims.index(self._along), added.values)
            self._attributes[path] = widened([old.variables[path].attributes, added.attributes])

    def _plan(self, path: str, axis: int, added: Part) -> None:
        """The old values of a partly filled blob are written again, so that each blob is whole."""
        array = ArrayPart(self._nodes[path], added.dtype)
        if len(array.shape) < len(
            added.shape
        ):  # An earlier release has stored rows of characters so.
            added = Strings(added)
            array = ArrayPart(self._nodes[path], added.dtype)
        if array.chunks is None:
            raise ValueError(f"{path[1:]} cannot be appended to, because its chunks vary in shape")
        self.layouts[path] = layout = Layout(array.chunks, array.array.shards)
        start = self._length - self._length % (layout.shards or layout.chunks)[axis]
        tail = window(array, {axis: range(start, self._length)})
        self.values[path] = joined([tail, added], axis)
        self._starts[path] = tuple(start if n == axis else 0 for n in range(len(array.shape)))

    def write(self, copy: CopyValues, check_sources: Callable[[], None]) -> None:
        publisher, location = self._publisher, self._publisher.location
        store = publisher.zarr_store(location)
        documents = self._documents_in(store)
        with quietly():
            if not self.values:
                logging.getLogger("fastchunk").warning("%s already holds all of this", location)
                return self._put_root(documents, None)
            self._resize(documents, is_finished=False)
            self._put_root(documents, {self._along: self._length})
            changed = self._resize(documents, is_finished=True)
            lengthened = nodes_at(_store_of(documents))
            destinations = {
                path: ArrayDestination(
                    array_at(store, path, lengthened[path].metadata), start, True
                )
                for path, start in self._starts.items()
            }
            written = {path: copy(path, destination) for path, destination in destinations.items()}
            check_sources()
            for path, destination in destinations.items():
                destination.require_stored(written[path])
            publisher.put(location, {key: _text(documents[key]) for key in changed}, is_live=True)
            return self._put_root(documents, None)

    def _documents_in(self, store: Any) -> dict[str, Any]:
        names = _DOCUMENTS[self._nodes["/"].metadata.zarr_format]
        keys = [f"{path}/{name}".lstrip("/") for path in self._nodes for name in names]
        found = zip(keys, get_blobs(store, keys), strict=True)
        documents = {key: json.loads(bytes(stored)) for key, stored in found if stored is not None}
        for key in documents:  # A summary in a group below the root would go out of date.
            if documents[key].pop("consolidated_metadata", None) and "/" in key:
                documents[key]["consolidated_metadata"] = None
        return documents

    def _resize(self, documents: dict[str, Any], *, is_finished: bool) -> list[str]:
        """Gives the arrays their old shapes or their new ones, and returns the keys of those."""
        changed = []
        for path, part in self.values.items():
            is_v3 = f"{path[1:]}/zarr.json" in documents
            changed.append(key := f"{path[1:]}/{'zarr.json' if is_v3 else '.zarray'}")
            shape = [start + n for start, n in zip(self._starts[path], part.shape, strict=True)]
            own = changed[-1] if is_v3 else f"{path[1:]}/.zattrs"
            attributes = documents[key].setdefault("attributes", {}) if is_v3 else documents[own]
            dims = documents[key].get("dimension_names") or attributes["_ARRAY_DIMENSIONS"]
            if is_finished:
                changed.append(own)
                for name in attributes.keys() & {*LIMITS, "actual_range"}:
                    if name in self._attributes[path]:
                        attributes[name] = notes.value_as_json(self._attributes[path][name])
                    else:
                        del attributes[name]
            else:
                shape[dims.index(self._along)] = self._length
            documents[key]["shape"] = shape
        return changed + [key for key, one in documents.items() if "consolidated_metadata" in one]

    def _put_root(self, documents: dict[str, Any], note: dict[str, int] | None) -> None:
        is_v3 = "zarr.json" in documents
        attributes = (
            documents["zarr.json"].setdefault("attributes", {})
            if is_v3
            else documents.setdefault(".zattrs", {})
        )
        attributes.pop(notes.APPENDING, None)
        attributes |= {notes.APPENDING: note} if note else {}
        zarr.consolidate_metadata(store := _store_of(documents))
        keys = ["zarr.json"] if is_v3 else [".zattrs", ".zmetadata"]
        root = {key: bytes(one) for key, one in zip(keys, get_blobs(store, keys), strict=True)}  # type: ignore[arg-type]
        self._publisher.put(self._publisher.location, root, is_live=True)


def _text(document: Any) -> bytes:
    return json.dumps(document, indent=2).encode()


def _store_of(documents: dict[str, Any]) -> MemoryStore:
    return MemoryStore({key: Buffer.from_bytes(_text(one)) for key, one in documents.items()})
