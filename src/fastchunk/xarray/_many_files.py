"""Opens a pattern or a list of files as one dataset."""

import uuid
from typing import Any

import numpy as np
import xarray
from xarray.backends import AbstractDataStore, StoreBackendEntrypoint

from fastchunk._datasets import xarray_internals as internals
from fastchunk._datasets.description import (
    Description,
    Variable,
    group_of,
    name_of,
    path_in,
)
from fastchunk._datasets.for_xarray import plain_attributes, stored_variable
from fastchunk._datasets.joining import combine
from fastchunk._datasets.locations import expand
from fastchunk._datasets.names import data_variables
from fastchunk._datasets.sources import open_all
from fastchunk.xarray._part_arrays import PartArray, fuse_unpacking
from fastchunk.xarray._settings import Settings

_ROOM_FOR_LABELS = 256 * 2**20


def open_many(
    sources: Any, settings: Settings, options: dict[str, Any], *, whole_tree: bool
) -> dict[str, Any]:
    """Returns the dataset of each group, or only that of the group which `options` names."""
    along, storage = options.pop("along", None), options.pop("storage_options", None)
    top = path_in("/", (options.pop("group", None) or "").strip("/"))
    options.pop("backend", None)
    dropped = options.get("drop_variables") or ()
    dropped = {dropped} if isinstance(dropped, str) else set(dropped)

    def is_wanted(group: str) -> bool:
        return group == top or (whole_tree and group.startswith(path_in(top, "")))

    def narrowed(file: Description) -> Description:
        """The labels of the groups above still put the files in order."""
        if top not in file.groups:
            raise OSError(f"{file.location} has no group {top}")
        kept = {
            path: variable
            for path, variable in file.variables.items()
            if name_of(path) not in dropped
            and (
                is_wanted(group_of(path))
                or (path in file.coordinates() and top.startswith(group_of(path)))
            )
        }
        for path, reason in file.obstacles.items():
            if (
                is_wanted(group_of(path))
                and name_of(path) not in dropped
                and path not in file.groups | file.variables
            ):
                raise ValueError(
                    f"{path[1:]} in {file.location} {reason}; leave it out with `drop_variables`"
                )
        return file.changed(variables=kept)

    def holds_only_dropped(file: Description) -> bool:
        return bool(data := data_variables(file)) and set(map(name_of, data)) <= dropped

    opened = open_all(expand(sources, storage), _ROOM_FOR_LABELS, storage)
    files = [
        [narrowed(file) for file, _ in own if not (dropped and holds_only_dropped(file))]
        for own in opened
    ]
    files = files if any(files) else [[narrowed(file) for file, _ in own] for own in opened]
    dataset = combine(files, along).dataset
    return {
        "/" + group.removeprefix(top).strip("/"): _decoded(
            _Store(dataset, group, settings), options
        )
        for group in filter(is_wanted, dataset.groups)
    }


def _decoded(store: "_Store", options: dict[str, Any]) -> Any:
    dataset = StoreBackendEntrypoint().open_dataset(store, **options)
    for variable in dataset.variables.values():
        fuse_unpacking(variable)
        if type(variable) is xarray.Variable:
            variable.__class__ = _NamedAnew
    return dataset


class _NamedAnew(xarray.Variable):  # type: ignore[type-arg]
    """Gives each of its dask arrays a name of its own. Once it is read, it is a plain Variable.

    xarray would name the array after the pattern alone, and dask would then take the values of
    one opening for those of another, after the files or the working directory had changed.
    """

    __slots__ = ()

    def chunk(self, *arguments: Any, **options: Any) -> Any:
        if name := (of_dask := options.get("from_array_kwargs") or {}).get("name"):
            options["from_array_kwargs"] = of_dask | {"name": f"{name}-{uuid.uuid4().hex}"}
        return super().chunk(*arguments, **options)

    def _replace(self, *arguments: Any, **options: Any) -> Any:
        made: Any = super()._replace(*arguments, **options)
        if type(internals.backend_behind(made._data)) is not PartArray:
            made.__class__ = xarray.Variable
        return made


class _Store(AbstractDataStore):
    def __init__(self, dataset: Description, group: str, settings: Settings) -> None:
        self._dataset, self._group, self._settings = dataset, group, settings

    def get_attrs(self) -> Any:
        return plain_attributes(self._dataset.groups[self._group])

    def get_encoding(self) -> Any:
        dimensions = self._dataset.dimensions.items()
        return {
            "unlimited_dims": {
                name_of(path)
                for path, one in dimensions
                if one.is_unlimited and group_of(path) == self._group
            }
        }

    def get_variables(self) -> Any:
        return {
            name_of(path): self._variable(variable)
            for path, variable in self._dataset.variables.items()
            if group_of(path) == self._group
        }

    def _variable(self, variable: Variable) -> Any:
        encoding: dict[str, Any] = {}
        if (user_type := self._dataset.types.get(variable.user_type or "")) and user_type.labels:
            labels = {"enum": user_type.labels, "enum_name": name_of(variable.user_type or "")}
            encoding["dtype"] = np.dtype(variable.dtype, metadata=labels)
        if variable.dimensions:
            encoding["preferred_chunks"] = dict(
                zip(variable.dims, _blocks_of(variable), strict=True)
            )
        lazy = internals.LazilyIndexedArray(PartArray(variable.values, self._settings))
        return stored_variable(variable, lazy, **encoding)


def _blocks_of(variable: Variable) -> list[Any]:
    """Returns the chunks along each axis, which start anew in each file."""
    shape = variable.values.shape
    starts: list[set[int]] = [{0} for _ in shape]
    for share in variable.values.all_shares():
        chunks = share.leaf.chunks or share.leaf.shape
        for own, positions, length in zip(starts, share.positions, chunks, strict=True):
            own.update(positions[::length])
    blocks = [np.diff([*sorted(own), n]).tolist() for own, n in zip(starts, shape, strict=True)]
    return [
        max(own[0], 1) if len(set(own[:-1])) < 2 and own[-1] <= own[0] else tuple(own)
        for own in blocks
    ]
