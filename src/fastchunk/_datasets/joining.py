"""Makes one dataset of many files. `convert` and the xarray engine both do it this way.

Files that have the same variables are a series, and are joined along one dimension. The series are
then merged.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from fastchunk._datasets.agreement import LEAVE_OUT, differ, make_agree
from fastchunk._datasets.description import (
    Attributes,
    Description,
    Dimension,
    Variable,
    are_equal,
    name_of,
)
from fastchunk._datasets.forms import in_netcdf_forms
from fastchunk._datasets.names import data_variables, dimension_named
from fastchunk._datasets.ordering import dimension_to_join, ordered
from fastchunk._datasets.packing import LIMITS
from fastchunk._datasets.snapshots import scalar_to_join, scalars_of, with_dimension
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.calculated import Characters
from fastchunk._parts.composed import joined
from fastchunk._parts.part import Part
from fastchunk._parts.reads import have_same_values, values_of


class Combined(NamedTuple):
    dataset: Description
    along: str | None  # None if nothing was joined, and the user has named no dimension
    unpacked: list[str]  # the variables whose packing differed


def combine(matches: Sequence[Sequence[Description]], along: str | None) -> Combined:
    """`matches` has the files of each path or pattern. A pattern's are put in order."""
    files = [file for own in matches for file in own]
    if along is not None:
        names = (name for file in files for name in (*file.dims(), *map(name_of, scalars_of(file))))
        along = dimension_named("along", along, dict.fromkeys(names))
    if len(files) == 1:
        return Combined(files[0], along, [])
    dtypes: dict[str, set[Any]] = {}
    for path, variable in (item for file in files for item in file.variables.items()):
        dtypes.setdefault(path, set()).add(variable.dtype)
    are_mixed = any(len(own) > 1 for own in dtypes.values())
    # Either way gives copies, which can then be changed.
    files = [
        in_netcdf_forms(f) if are_mixed else f.changed(variables=dict(f.variables)) for f in files
    ]
    unpacked = make_agree(files)

    series: dict[frozenset[str], list[tuple[int, Description]]] = {}
    patterns = [nth for nth, own in enumerate(matches) for _ in own]
    for pattern, file in zip(patterns, files, strict=True):
        series.setdefault(frozenset(file.variables), []).append((pattern, file))
    wholes = []
    for members in series.values():
        own = [file for _, file in members]
        if len(own) > 1:
            if scalar := scalar_to_join(own, along):
                own, along = [with_dimension(file, scalar) for file in own], name_of(scalar)
                members = [(pattern, file) for (pattern, _), file in zip(members, own, strict=True)]
            dim = along = along or dimension_to_join(own)
            runs = groupby(members, key=lambda member: member[0])
            own = [file for _, run in runs for file in ordered([file for _, file in run], dim)]
        wholes.append(own[0] if len(own) == 1 else _joined(own, along or ""))
    return Combined(_merged(wholes), along, unpacked)


def widened(each: Sequence[Attributes]) -> Attributes:
    """Returns the first file's attributes, with limits that are wide enough for all files.

    netCDF4 masks the values outside the valid limits.
    """
    attributes = dict(each[0])
    for key in attributes.keys() & {*LIMITS, "actual_range"}:
        if all(are_equal(one.get(key), attributes[key]) for one in each):
            continue
        limits = [np.asarray(one.get(key)) for one in each]
        if any(limit.dtype.kind not in "iuf" for limit in limits):  # Some file has no such limit.
            del attributes[key]
            continue
        ends = np.sort(np.concatenate(limits, axis=None))[[0, -1]]
        attributes[key] = {"valid_min": ends[0], "valid_max": ends[1]}.get(key, ends)
    return attributes


def is_scalar(variable: Variable) -> bool:
    """xarray takes a row of characters for one string."""
    return len(variable.dimensions) == (1 if variable.dtype == "S1" and variable.dimensions else 0)


def repeated(values: Part, times: int) -> Part:
    return MemoryPart(np.broadcast_to(values_of(values), (times, *values.shape)))


def padded(text: Part, length: int) -> Part:
    if text.shape[-1] == length:
        return text
    nothing = np.broadcast_to(np.zeros((), "S1"), (*text.shape[:-1], length - text.shape[-1]))
    return joined([text, MemoryPart(nothing)], len(text.shape) - 1)


def require_same_values(path: str, first: Description, other: Description, remedy: str) -> None:
    ours, theirs = first.variables[path], other.variables[path]
    if ours.dims != theirs.dims:
        what = f"the dimensions of {path[1:]}: {ours.dims} and {theirs.dims}"
        raise differ(first, other, what, remedy)
    if not have_same_values(ours.values, theirs.values):
        raise differ(first, other, f"the values of {path[1:]}", remedy)


def require_fit(path: str, first: Description, other: Description, along: str) -> None:
    ours, theirs = first.variables[path], other.variables[path]
    if ours.dims != theirs.dims:
        what = f"the dimensions of {path[1:]}: {ours.dims} and {theirs.dims}"
        raise differ(first, other, what, LEAVE_OUT)
    for dim, *lengths in zip(ours.dims, ours.values.shape, theirs.values.shape, strict=True):
        if dim != along and lengths[0] != lengths[1]:
            what = f"the length of {dim}: {lengths[0]} and {lengths[1]}"
            raise differ(first, other, what, f"only {along}, which is joined, may differ")


def _joined(files: list[Description], along: str) -> Description:
    first = files[0]
    paths = [path for path in first.dimensions if name_of(path) == along]
    if not paths:
        raise differ(first, files[1], "no variable", f"they lack {along}, so leave one of them out")
    _pad_text(files, along)
    dimensions, variables = dict(first.dimensions), {}
    for path, variable in first.variables.items():
        for other in files[1:]:
            require_fit(path, first, other, along)
        parts = [file.variables[path].values for file in files]
        if variable.dims.count(along) > 1:
            raise ValueError(f"{path[1:]} has {along} twice, and cannot be joined; {LEAVE_OUT}")
        if along not in variable.dims and is_scalar(variable):
            if all(have_same_values(parts[0], part) for part in parts[1:]):
                variables[path] = variable
                continue
            parts = list(map(repeated, parts, (f.dimensions[paths[0]].length for f in files)))
            variable = variable.changed(dimensions=(paths[0], *variable.dimensions))
        elif along not in variable.dims:
            for other in files[1:]:
                require_same_values(
                    path, first, other, f"it does not lie along {along}, so {LEAVE_OUT}"
                )
            variables[path] = variable
            continue
        values = joined(parts, axis := variable.dims.index(along))
        attributes = widened([file.variables[path].attributes for file in files])
        variables[path] = variable.changed(values=values, attributes=attributes)
        own = variable.dimensions[axis]
        dimensions[own] = dimensions[own]._replace(length=values.shape[axis])
    obstacles = {path: reason for file in files for path, reason in file.obstacles.items()}
    return first.changed(dimensions=dimensions, variables=variables, obstacles=obstacles)


def _pad_text(files: list[Description], along: str) -> None:
    """Makes rows of characters as long as the longest, whatever each file calls that dimension."""
    for path, variable in list(files[0].variables.items()):
        each = [file.variables[path] for file in files]
        if variable.dtype != "S1":
            continue
        # Zarr may hold a string of one byte without a dimension for its characters.
        rank = max(len(one.dimensions) for one in each)
        each = [
            one
            if len(one.dimensions) == rank
            else one.changed(dimensions=(*one.dimensions, "/"), values=Characters(one.values))
            for one in each
        ]
        if any(not one.dims or one.dims[-1] == along for one in each):
            continue
        if len({(one.dims[-1], one.values.shape[-1]) for one in each}) == 1:
            continue
        longest = max(each, key=lambda one: (one.values.shape[-1], one.dims[-1]))
        letters, length = longest.dimensions[-1], longest.values.shape[-1]
        if letters in files[0].variables:  # It has labels, so these are flags rather than text.
            continue
        for file, one in zip(files, each, strict=True):
            file.dimensions = file.dimensions | {letters: Dimension(length)}
            file.variables[path] = one.changed(
                dimensions=(*one.dimensions[:-1], letters), values=padded(one.values, length)
            )


def _merged(wholes: list[Description]) -> Description:
    merged = wholes[0]
    for nth, other in enumerate(wholes[1:], 1):
        for first in wholes[:nth]:
            _require_mergeable(first, other)
        contents = {
            kind: (ours := getattr(merged, kind)) | getattr(other, kind) | ours
            for kind in ("groups", "dimensions", "types", "variables", "obstacles")
        }
        merged = merged.changed(**contents)
    return merged


def _require_mergeable(first: Description, other: Description) -> None:
    odd = sorted(first.variables.keys() ^ other.variables.keys())
    remedy = "files with other variables must cover the same coordinates, or be kept apart"
    try:
        for path in first.dimensions.keys() & other.dimensions.keys():
            if (ours := first.dimensions[path][0]) != (theirs := other.dimensions[path][0]):
                raise differ(first, other, f"the length of {path[1:]}: {ours} and {theirs}", remedy)
        for path in filter(other.variables.__contains__, first.variables):
            require_same_values(path, first, other, remedy)
    except ValueError as error:
        if not data_variables(first) & data_variables(other):
            raise
        # They share data, so they were probably meant to be joined.
        what = f"whether they have {odd[0][1:]}"
        raise differ(first, other, what, LEAVE_OUT) from error
