"""Describes a Zarr group."""

import os
import zipfile
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import zarr

from fastchunk._datasets import notes
from fastchunk._datasets.description import (
    STRING,
    Attributes,
    Description,
    Dimension,
    Strings,
    UserType,
    Variable,
    group_of,
    name_of,
    path_in,
    scopes_of,
    text_of,
)
from fastchunk._datasets.keeper import Keeper
from fastchunk._datasets.quiet import quietly
from fastchunk._parts.arrays import ArrayPart
from fastchunk._parts.calculated import Calculated, Characters
from fastchunk._parts.composed import window
from fastchunk._parts.part import Part
from fastchunk._parts.reads import values_of

_HIDDEN = ("_ARRAY_DIMENSIONS", "_NCProperties", "_nczarr", "_NCZARR", *notes.NOTES)


def nodes_at(place: Any, options: dict[str, Any] | None = None) -> dict[str, Any]:
    """Returns every group and array of a store by its path, each with its own metadata.

    Consolidated metadata may be out of date, so it only adds the names that a listing lacks.
    """
    if isinstance(place, str) and os.path.isfile(place) and zipfile.is_zipfile(place):
        place = zarr.storage.ZipStore(place, mode="r")
    settings: dict[str, Any] = {"mode": "r"} | ({"storage_options": options} if options else {})
    with quietly():
        root = zarr.open_group(place, use_consolidated=False, **settings)
        nodes, failure = dict[str, Any](), None
        try:
            nodes |= root.members(max_depth=None, use_consolidated_for_children=False)
        except Exception as error:  # Each file system has its own error if it cannot list.
            failure = error
        try:
            summary = zarr.open_group(root.store_path, mode="r", use_consolidated=True)
        except ValueError:
            if failure or (not nodes and str(place).startswith("http")):
                raise OSError("it cannot be listed, and has no consolidated metadata") from failure
        else:
            for name in {name for name, _ in summary.members(max_depth=None)} - nodes.keys():
                with suppress(KeyError):
                    nodes[name] = root[name]
    return {"/": root} | {f"/{name}": nodes[name] for name in sorted(nodes)}


def describe_zarr(location: str, nodes: dict[str, Any], keeper: Keeper) -> Description:
    walk = _Walk(location, nodes, keeper)
    walk.add_group("/")
    return walk.found


class _Walk:
    def __init__(self, location: str, nodes: dict[str, Any], keeper: Keeper) -> None:
        self._keeper, self._nodes, self.found = keeper, nodes, Description(location)
        self._members: dict[str, list[str]] = {}
        for path in list(nodes)[1:]:
            self._members.setdefault(group_of(path), []).append(name_of(path))
        # The arrays of an append that has not finished may be longer than the dataset is.
        self._true_lengths: dict[str, int] = nodes["/"].attrs.get(notes.APPENDING, {})
        self._used: set[str] = set()

    def add_group(self, path: str) -> None:
        found, noted = self.found, self._nodes[path].attrs.asdict()
        found.groups[path] = notes.restored(_visible(noted), noted, notes.GROUP)
        structure = noted.get(notes.STRUCTURE, {})
        found.is_classic = structure.get("classic", False)
        for name, length in structure.get("dimensions", ()):
            found.dimensions[path_in(path, name)] = Dimension(length)
        for name, *user_type in structure.get("types", ()):
            found.types[path_in(path, name)] = notes.type_from_json(*user_type)
        order = [*structure.get("variables", ()), *structure.get("groups", ())]
        rank = {name: nth for nth, name in enumerate(order)}
        names = sorted(self._members.get(path, ()), key=lambda name: rank.get(name, len(rank)))
        members = {name: self._nodes[path_in(path, name)] for name in names}
        for name, member in members.items():
            if isinstance(member, zarr.Array):
                self._add_variable(member, path, name, noted)
        for name, member in members.items():
            if isinstance(member, zarr.Group):
                self.add_group(path_in(path, name))
        for name in noted.get(notes.UNLIMITED, ()):
            if dimension := found.dimensions.get(own := path_in(path, name)):
                found.dimensions[own] = dimension._replace(is_unlimited=True)

    def _add_variable(self, array: Any, group: str, name: str, noted: Attributes) -> None:
        path, stored = path_in(group, name), array.attrs.asdict()
        if (dims := _dims_of(array, stored)) is None:
            self.found.obstacles[path] = "has no names for its dimensions"
            return
        if array.dtype.kind == "O":
            self.found.obstacles[path] = "holds bytes or objects of varying length"
            return
        dtype = STRING if array.dtype.kind == "T" else array.dtype.newbyteorder("=")
        values: Part = ArrayPart(array, dtype)
        attributes = notes.restored(_visible(stored), noted, name, dtype)
        if (
            array.metadata.zarr_format == 2
            and (fill := _as_attribute(array.fill_value)) is not None
        ):
            attributes["_FillValue"] = fill  # That is how xarray reads this format.
        cuts = {
            n: range(self._true_lengths[d]) for n, d in enumerate(dims) if d in self._true_lengths
        }
        values = window(values, dict(cuts)) if cuts else values
        encoding = noted.get(notes.ENCODINGS, {}).get(name, {})
        if "least_significant_digit" in encoding:
            attributes["least_significant_digit"] = np.int64(encoding["least_significant_digit"])
        fill, shards = array.fill_value, ArrayPart(array).array.shards
        if "char_dim_name" in encoding and dtype.kind == "S":
            values, dims = Characters(values), [*dims, encoding["char_dim_name"]]
            fill = shards = None
        elif dtype.kind == "U":
            values = Calculated(values, STRING)
        dimensions = self._dimensions_of(dims, values, group, encoding.get("dimensions"))
        values = self._keeper.held(values, dims == [name], partial(values_of, values))
        user_type = self._type_of(encoding, group, dtype)
        attributes = self._keeper.attributes(attributes)
        self.found.variables[path] = Variable(
            dimensions, values, attributes, fill, user_type, shards
        )

    def _dimensions_of(
        self, dims: list[str], values: Part, group: str, noted: list[str] | None
    ) -> tuple[str, ...]:
        """A name means the nearest dimension of that name and length. The arrays set lengths."""
        known, paths = self.found.dimensions, []
        is_noted = noted is not None and list(map(name_of, noted)) == dims
        for nth, (dim, length) in enumerate(zip(dims, values.shape, strict=True)):
            nearest = (path_in(scope, dim) for scope in scopes_of(group))
            path = noted[nth] if noted and is_noted else next(filter(known.get, nearest), "")
            if group_of(path) not in scopes_of(group) or path not in known:
                path = path_in(group, dim)
            elif path in self._used and known[path].length != length:
                if group_of(path) == group:
                    raise ValueError(
                        f"its arrays disagree on the length of {dim}: "
                        f"{known[path].length} and {length}"
                    )
                path = path_in(group, dim)
            known[path] = Dimension(length)
            self._used.add(path)
            paths.append(path)
        return tuple(paths)

    def _type_of(self, encoding: dict[str, Any], group: str, dtype: Any) -> str | None:
        types = self.found.types
        if "enum" not in encoding:
            return encoding.get("type") if encoding.get("type") in types else None
        types[path := path_in(group, encoding["enum_name"])] = UserType(
            "enum", dtype, encoding["enum"]
        )
        return path


def _visible(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if not name.startswith(_HIDDEN)}


def _dims_of(array: Any, attributes: Attributes) -> list[str] | None:
    from_netcdf = attributes.get("_nczarr_array", {}).get("dimension_references", ())
    dims = (
        getattr(array.metadata, "dimension_names", None)
        or attributes.get("_ARRAY_DIMENSIONS")
        or list(map(name_of, from_netcdf))
    )
    return list(dims) if len(dims) == array.ndim and all(dims) else None


def _as_attribute(fill: Any) -> Any:
    if isinstance(fill, str):
        return Strings([str(fill)])
    if isinstance(fill, bytes):
        return text_of(fill)
    return fill if np.asarray(fill).dtype.kind in "biufc" else None
