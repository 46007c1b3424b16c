"""Describes a file as netCDF sees it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import netCDF4
import numpy as np

from fastchunk._datasets import netcdf_calls
from fastchunk._datasets.description import (
    STRING,
    Description,
    Dimension,
    UserType,
    Variable,
    group_of,
    name_of,
    path_in,
)
from fastchunk._datasets.file_parts import FilePart, H5pyPart
from fastchunk._datasets.files import File
from fastchunk._datasets.hdf5_survey import Survey
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.netcdfs_hdf5 import (
    can_walk_indexes,
    count_links,
    open_dataset,
    opened_by_netcdf,
)
from fastchunk._plan.boxes import box_around
from fastchunk._plan.encoding import count_of
from fastchunk._sources.hdf5.copied import netcdf_names

# The short indexes of a file's first variables are copied at once, which takes a tenth of the time
# of opening the file again.
_MOST_EARLY_INDEXES, _LONGEST_EARLY_INDEX = 8, 64


def describe_netcdf(file: File, keeper: Keeper, survey: Survey | None = None) -> Description:
    """Without a survey, nothing is read natively."""
    with file.in_netcdf() as root:
        walk = _Walk(file, keeper, survey.dataset if survey else None)
        # By the time of a read, netCDF may have the file open, which is not safe with strings.
        walk.kind_of_part = H5pyPart if survey and survey.has_strings else FilePart
        found = walk.described(root)
    if survey is not None:
        note_unseen(found, survey)
    return found


def describe_if_plain(file: File, keeper: Keeper) -> Description | None:
    """Spares the survey of a local file in which netCDF sees everything, and no strings.

    netCDF takes a number of a type that it lacks for a string.
    """
    with file.in_netcdf() as root, ExitStack() as opened:
        ids = [one for one, is_named, _, _ in opened_by_netcdf(file.location) if is_named]
        if not (ids and can_walk_indexes()) or not _is_plain(root, max(ids)):
            return None
        return _Walk(file, keeper, partial(open_dataset, max(ids), until=opened)).described(root)


def _is_plain(group: Any, file_id: int) -> bool:
    variables, dimensions = group.variables, group.dimensions
    coordinates = [name for name in dimensions if name in variables and variables[name].ndim == 1]
    seen = len(variables) + len(dimensions) - len(coordinates) + len(group.groups)
    return (
        count_links(file_id, group.path) == seen
        and not any(name.startswith("phony_dim") for name in dimensions)
        and all(isinstance(variable.datatype, np.dtype) for variable in variables.values())
        and all(_is_plain(child, file_id) for child in group.groups.values())
    )


def note_unseen(found: Description, survey: Survey) -> None:
    for path in survey.datasets:
        own = path_in(group_of(path), name_of(path).removeprefix("_nc4_non_coord_"))
        if own not in found.variables and own not in found.dimensions:
            found.obstacles.setdefault(own, "has a type or a shape that netCDF lacks")


def default_fill_of(variable: Variable) -> Any:
    if (fill := variable.fill_value()) is not None or variable.dtype.kind not in "iuf":
        return fill
    default = netCDF4.default_fillvals.get(variable.dtype.str[1:])
    return None if default is None else variable.dtype.type(default)


def fill_of(part: FilePart) -> Any:
    """Returns what its chunks read as if they are not stored, where the core reads them."""
    if (encoding := part.encoding()) is None:
        return None
    return np.frombuffer(encoding.fill or bytes(encoding.dtype.itemsize), encoding.dtype)[0]


class _Walk:
    kind_of_part = FilePart

    def __init__(
        self, file: File, keeper: Keeper, dataset_named: Callable[[list[str]], Any] | None
    ) -> None:
        self._file, self._keeper, self._dataset_named = file, keeper, dataset_named
        self.found = Description(file.location)
        self._dimensions: dict[int, str] = {}
        self._types: dict[int, str] = {}
        self._early_indexes = 0

    def described(self, root: Any) -> Description:
        self.add_group(root)
        return self.found.changed(is_classic=root.data_model != "NETCDF4")

    def add_group(self, group: Any) -> None:
        found, path = self.found, group.path
        found.groups[path] = self._attributes_of(group, path)
        for name, dimension in group.dimensions.items():
            self._dimensions[dimension._dimid] = own = path_in(path, name)
            found.dimensions[own] = Dimension(len(dimension), dimension.isunlimited())
        types = *group.enumtypes.values(), *group.cmptypes.values(), *group.vltypes.values()
        for one in sorted(types, key=lambda one: one._nc_type):
            self._types[one._nc_type] = own = path_in(path, one.name)
            found.types[own] = _user_type(one)
        for name, variable in group.variables.items():
            self._add_variable(variable, path_in(path, name))
        for child in group.groups.values():
            self.add_group(child)

    def _attributes_of(self, owner: Any, path: str) -> dict[str, Any]:
        attributes, others = netcdf_calls.attributes_of(owner)
        if others:
            self.found.obstacles[path] = f"has the attribute {others[0]} of a user-defined type"
        return self._keeper.attributes(attributes)

    def _add_variable(self, stored: Any, path: str) -> None:
        if isinstance(stored.datatype, netCDF4.VLType) and stored.dtype is not str:
            self.found.obstacles[path] = "holds lists of varying length"
            return
        ids = netcdf_calls.dimension_ids_of(stored)
        if not self._dimensions.keys() >= set(ids):
            self.found.obstacles[path] = "has a dimension of a group that is not above it"
            return
        dimensions = tuple(map(self._dimensions.__getitem__, ids))
        shape = tuple(self.found.dimensions[one].length for one in dimensions)
        dtype = STRING if stored.dtype is str else stored.dtype.newbyteorder("=")
        chunks = tuple(chunking) if isinstance(chunking := stored.chunking(), list) else None
        part = self.kind_of_part(self._file, path, shape, dtype, chunks)
        is_coordinate = tuple(map(name_of, dimensions)) == (name_of(path),)
        read = partial(netcdf_calls.read_box, stored, box_around(shape), dtype)
        if (values := self._keeper.held(part, is_coordinate, read)) is part:
            self._look_at(part)
        user_type = self._types.get(getattr(stored.datatype, "_nc_type", -1))
        attributes = self._attributes_of(stored, path)
        variable = Variable(dimensions, values, attributes, fill_of(part), user_type)
        if isinstance(part, H5pyPart):
            part.fill = default_fill_of(variable)
        if values is not part and chunks and dtype.kind in "iuf":  # HDF5 has not been asked.
            variable = variable.changed(fill=default_fill_of(variable))
        self.found.variables[path] = variable

    def _look_at(self, part: FilePart) -> None:
        if self._dataset_named is None or part.dtype.kind not in "iuf":
            return
        is_short = count_of(part.shape, part.chunks or part.shape) <= _LONGEST_EARLY_INDEX
        is_early = is_short and self._early_indexes < _MOST_EARLY_INDEXES
        self._early_indexes += is_early
        part.look_at(self._dataset_named(netcdf_names(part.path)), with_index=is_early)


def _user_type(stored: Any) -> UserType:
    if isinstance(stored, netCDF4.EnumType):
        labels = {label: int(value) for label, value in stored.enum_dict.items()}
        return UserType("enum", stored.dtype, labels)
    return UserType(
        "compound" if isinstance(stored, netCDF4.CompoundType) else "vlen", stored.dtype
    )
