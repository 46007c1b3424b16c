"""A new Zarr store. Its metadata is written last, so until then it cannot be opened."""

import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import xarray
import zarr
from numpy.lib.recfunctions import repack_fields
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec
from zarr.storage import MemoryStore, StorePath

from fastchunk._convert.options import Compression, Layout
from fastchunk._convert.publishing.publisher import Publisher
from fastchunk._convert.target import CopyValues, NewTarget, difference
from fastchunk._copy.destinations import ArrayDestination
from fastchunk._datasets import notes
from fastchunk._datasets.agreement import as_dtype
from fastchunk._datasets.description import Description, path_in
from fastchunk._datasets.from_zarr import describe_zarr, nodes_at
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.quiet import quietly
from fastchunk._plan.conversion import DType

USUAL_COMPRESSION = "blosc-zstd:1"
# Windows forbids these characters, drops a last dot or space, and takes these names for devices.
_NO_FOLDER_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ]$|/(con|prn|aux|nul|com[1-9]|lpt[1-9])(\.|$)', re.IGNORECASE
)


def fitted_to_zarr(dataset: Description) -> Description:
    for path in dataset.variables.keys() | dataset.groups.keys():
        # zarr reads a backslash as a slash.
        if path.lower().endswith("/zarr.json") or "\\" in path:
            raise ValueError(f"nothing in a Zarr store can be named as {path[1:]} is")
    # Zarr's records have no padding.
    records = {
        path: as_dtype(variable, repack_fields(variable.dtype, recurse=True))
        for path, variable in dataset.variables.items()
        if variable.dtype.names
    }
    return dataset.changed(variables=dataset.variables | records)


class ZarrTarget(NewTarget):
    def __init__(
        self,
        publisher: Publisher,
        dataset: Description,
        layouts: dict[str, Layout],
        compression: Compression,
        overwrite: bool,
    ) -> None:
        super().__init__(publisher, dataset, layouts, overwrite)
        self.holds_stored_bytes = publisher.folder is None
        self._arrays: dict[str, Any] = {}
        store = MemoryStore(held := dict[str, Any]())
        with quietly():
            for group in dataset.groups:
                self._add_group(store, group, _codecs(compression))
            zarr.consolidate_metadata(store)
        if odd := self._difference_in(store):
            raise ValueError(f"Zarr cannot keep {odd}")
        keys = sorted(held, key=lambda key: key == "zarr.json")
        self._documents = {key: held[key].to_bytes() for key in keys}

    def fill_of(self, path: str) -> Any:
        return self._arrays[path].fill_value

    def write(self, copy: CopyValues, check_sources: Callable[[], None]) -> None:
        publisher = self._publisher
        with publisher.publishing(overwrite=self._overwrite) as place, quietly():
            if publisher.folder is not None:
                _make_folders(place, self._dataset)
            store = publisher.zarr_store(place)
            destinations = {
                path: ArrayDestination(array_at(store, path, array.metadata), is_checked=True)
                for path, array in self._arrays.items()
            }
            written = {path: copy(path, destination) for path, destination in destinations.items()}
            check_sources()
            for path, destination in destinations.items():
                destination.require_stored(written[path])
            publisher.put(place, self._documents)
            if odd := self._difference_in(store.with_read_only(True)):
                raise OSError(f"{odd} was not read back from {place} as it was written")

    def _add_group(self, store: MemoryStore, group: str, codecs: list[Any]) -> None:
        stored = notes.group_as_json(self._dataset, group, xarray_reads_fill_of)
        attributes = stored.pop(notes.GROUP)
        zarr.create_group(store, path=group.strip("/"), attributes=attributes, zarr_format=3)
        for name, attributes in stored.items():
            variable = self._dataset.variables[path := path_in(group, name)]
            # Chunks that hold only this value are not stored.
            fill = variable.fill if (own := variable.fill_value()) is None else own
            try:
                self._arrays[path] = zarr.create_array(
                    store,
                    name=path[1:],
                    shape=variable.values.shape,
                    dtype=variable.dtype,
                    chunks=self.layouts[path].chunks,
                    shards=self.layouts[path].shards,
                    compressors=codecs,
                    fill_value=None if variable.dtype.names else fill,
                    dimension_names=variable.dims,
                    attributes=attributes,
                    zarr_format=3,
                )
            except (ValueError, TypeError) as error:
                raise ValueError(f"Zarr cannot keep {path[1:]}: {error}") from error

    def _difference_in(self, store: Any) -> str | None:
        return difference(self._dataset, describe_zarr("", nodes_at(store), Keeper(0)))


def array_at(store: Any, path: str, metadata: Any) -> Any:
    """Returns an array whose metadata need not be in the store yet."""
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(store, path[1:])))


@cache
def xarray_reads_fill_of(dtype: DType) -> bool:
    """Some versions cannot open a store in which text has a `_FillValue`."""
    layout: dict[str, Any] = {"shape": (1,), "dtype": dtype, "dimension_names": ["x"]}
    group = zarr.create_group(store := MemoryStore(), zarr_format=3)
    group.create_array("text", attributes={"_FillValue": "a"}, **layout)
    try:
        opened = xarray.open_zarr(store, consolidated=False, decode_cf=False, chunks=None)
    except (ValueError, TypeError):
        return False
    return bool(np.asarray(opened["text"].attrs["_FillValue"]).astype(str) == "a")


def _make_folders(place: str, dataset: Description) -> None:
    """Makes a folder for each group and variable, and refuses names that cannot have their own."""
    for path in sorted({*dataset.variables, *dataset.groups} - {"/"}):
        if os.name == "nt" and _NO_FOLDER_ON_WINDOWS.search(path):
            raise ValueError(
                f"Windows cannot have a folder named {path[1:]}; leave it out with `variables`, "
                "or convert to netCDF"
            )
        try:
            os.mkdir(os.path.join(place, *path[1:].split("/")))
        except FileExistsError:
            raise ValueError(
                f"this disk ignores letter case, so it cannot tell {path[1:]} from another name in "
                "the sources; choose one of them with `variables`, or convert to netCDF"
            ) from None


def _codecs(compression: Compression) -> list[Any]:
    kind, level = compression
    if kind.startswith("blosc-"):
        return [BloscCodec(cname=kind.removeprefix("blosc-"), clevel=level, shuffle="shuffle")]  # type: ignore[arg-type]
    return [] if kind == "none" else [{"zstd": ZstdCodec, "deflate": GzipCodec}[kind](level=level)]
