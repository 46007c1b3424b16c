"""Checks that the files are compatible, and joins them along one dimension."""

import hashlib
import posixpath
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import xarray

from fastchunk._convert.file_parts import part_of
from fastchunk._convert.files import File, without_values
from fastchunk._convert.options import dimension_named
from fastchunk._convert.times import calendar_of, unify_units_of_time
from fastchunk._copy.parts import Joined, SourcesInUse
from fastchunk._copy.plan import Budget
from fastchunk._copy.slabs import best_slab, boxes_of, lengths_of

# These attributes say what the stored numbers mean, so all files must agree on them.
_DECISIVE = (
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "_Unsigned",
    "units",
    "flag_values",
    "flag_masks",
    "flag_meanings",
)
# netCDF4-python masks values outside these limits, so joining widens them to cover all files. With
# `_Unsigned` their sign is ambiguous, so the files must agree on them instead.
_LIMITS = ("valid_min", "valid_max", "valid_range")
_NOT_RESTATED = (
    "; these times cannot be restated exactly in the first file's units, so join the files with "
    "xarray.open_mfdataset"
)


def dimensions_of(file: File) -> list[str]:
    return list(dict.fromkeys(dim for variable in file.variables.values() for dim in variable.dims))


def join(
    files: list[File], counts: list[int], large: set[str], along: str | None, budget: Budget
) -> tuple[dict[str, Any], dict[str, Joined]]:
    """Returns all the joined variables, and the sources of the large ones.

    `counts` says how many of the files each path or pattern has matched. The files of each pattern
    are sorted among themselves, in place.
    """
    if along is not None:
        along = dimension_named("along", along, dimensions_of(files[0]))
    if len(files) > 1:
        unify_units_of_time(files, large)
        for file in files[1:]:
            _require_same_meaning(files[0], file)
        along = along or _dimension_to_join(files)
        for start, stop in pairwise(accumulate(counts, initial=0)):
            files[start:stop] = _ordered(files[start:stop], along)
    variables, sources = {}, {}
    for path, first in files[0].variables.items():
        own = files if along in first.dims else files[:1]
        axis = first.dims.index(along) if along in first.dims else 0
        for file in files[1:]:
            _require_fit(path, files[0], file, along, path in large)
        if path in large:
            sources[path] = Joined([part_of(file, path) for file in own], axis, first.dtype)
            values = without_values(sources[path].shape, first.dtype)
            if len(own) < len(files):
                _require_same_values(path, files, budget)
        else:
            arrays = [file.variables[path].values for file in own]
            values = np.concatenate(arrays, axis) if len(own) > 1 else arrays[0]
        attributes = _joined_attributes([file.variables[path].attrs for file in own])
        variables[path] = xarray.Variable(first.dims, values, attributes, first.encoding)
    return variables, sources


def _joined_attributes(each: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the first file's attributes, with valid limits that are wide enough for all files."""
    joined = dict(each[0])
    for key in joined.keys() & _LIMITS:
        limits = [np.asarray(attributes.get(key)) for attributes in each]
        if all(np.array_equal(limit, limits[0]) for limit in limits):
            continue
        if any(limit.dtype.kind not in "iuf" for limit in limits):  # Some file has no such limit.
            del joined[key]
            continue
        ends = np.sort(np.concatenate(limits, axis=None))[[0, -1]]
        joined[key] = {"valid_min": ends[0], "valid_max": ends[1], "valid_range": ends}[key]
    return joined


def _differ(first: File, other: File, what: str) -> ValueError:
    return ValueError(f"{first.location} and {other.location} differ in {what}")


def _require_same_meaning(first: File, other: File) -> None:
    for path in sorted(first.variables.keys() ^ other.variables.keys()):
        raise _differ(first, other, f"whether they have {path[1:]}; choose some with `variables`")
    for path, ours in first.variables.items():
        theirs, name = other.variables[path], path[1:]
        if ours.dims != theirs.dims:
            raise _differ(first, other, f"the dimensions of {name}: {ours.dims} and {theirs.dims}")
        are_both_text = ours.dtype.kind == theirs.dtype.kind and ours.dtype.kind in "SU"
        if ours.dtype != theirs.dtype and not are_both_text:
            raise _differ(first, other, f"the dtype of {name}: {ours.dtype} and {theirs.dtype}")
        if _enum_of(ours) != _enum_of(theirs):
            raise _differ(first, other, f"the enum of {name}")
        if (calendar := calendar_of(ours)) != (other_calendar := calendar_of(theirs)):
            raise _differ(first, other, f"the calendar of {name}: {calendar} and {other_calendar}")
        for key in _DECISIVE + (_LIMITS if "_Unsigned" in ours.attrs else ()):
            values = _attribute_of(ours, key), _attribute_of(theirs, key)
            if not np.array_equal(*values, equal_nan=all(v.dtype.kind == "f" for v in values)):
                what = f"the {key} of {name}: {values[0]} and {values[1]}"
                are_times = key == "units" and all(" since " in str(units) for units in values)
                raise _differ(first, other, what + (_NOT_RESTATED if are_times else ""))


def _attribute_of(variable: Any, key: str) -> Any:
    """Returns the attribute as an array. Floats without a `_FillValue` count as having NaN."""
    is_nan_by_default = key == "_FillValue" and variable.dtype.kind == "f"
    return np.asarray(variable.attrs.get(key, np.nan if is_nan_by_default else None))


def _enum_of(variable: Any) -> Any:
    return (getattr(variable.encoding.get("dtype"), "metadata", None) or {}).get("enum")


def _coordinates_of(file: File) -> dict[str, str]:
    """Maps the path of each dimension coordinate to the name of its dimension."""
    return {
        path: v.dims[0]
        for path, v in file.variables.items()
        if v.dims == (posixpath.basename(path),)
    }


def _dimension_to_join(files: list[File]) -> str:
    first = files[0]
    unlimited = set().union(*first.unlimited.values()).intersection(dimensions_of(first))
    differing = {
        dim
        for path, dim in _coordinates_of(first).items()
        if not all(first.variables[path].equals(file.variables[path]) for file in files[1:])
    }
    for candidates in unlimited, differing, unlimited & differing:
        if len(candidates) == 1:
            return candidates.pop()
    which = f"the coordinates {', '.join(sorted(differing))}" if differing else "no coordinates"
    raise ValueError(
        f"{which} differ between the files, so `along` must name the dimension to join them "
        f"along: one of {', '.join(dimensions_of(first))}"
    )


def _ordered(files: list[File], along: str) -> list[File]:
    """Sorts the files by their coordinate for `along`. Raises ValueError if they overlap in it.

    If there is no such coordinate, or it is the same in all files, they keep their order by name.
    """
    path = next((path for path, dim in _coordinates_of(files[0]).items() if dim == along), None)
    if path is None or all(files[0].variables[path].equals(f.variables[path]) for f in files[1:]):
        return files
    values = {file.location: _decoded(file.variables[path]) for file in files}
    filled = [file for file in files if len(values[file.location])]
    falling = [file for file in filled if values[file.location][0] > values[file.location][-1]]
    rising = [file for file in filled if values[file.location][0] < values[file.location][-1]]
    if (is_falling := bool(falling)) and rising:
        raise _differ(rising[0], falling[0], f"whether {along} rises or falls")
    filled.sort(key=lambda file: values[file.location][0], reverse=is_falling)
    for before, after in pairwise(filled):
        last, first = values[before.location][-1], values[after.location][0]
        if not (last > first if is_falling else last < first):
            raise ValueError(
                f"{before.location} and {after.location} overlap in {along}; "
                "to join them all the same, give the files as a list"
            )
    return filled + [file for file in files if not len(values[file.location])]


def _decoded(coordinate: Any) -> Any:
    """Returns a coordinate's values for sorting, unpacked if it has a scale or `_Unsigned`.

    With a negative scale or `_Unsigned`, the stored numbers may sort differently from the values.
    """
    if not coordinate.attrs.keys() & {"scale_factor", "_Unsigned"}:
        return coordinate.values
    return xarray.decode_cf(xarray.Dataset({"_": coordinate}), decode_times=False)["_"].values


def _require_fit(path: str, first: File, other: File, along: str | None, is_large: bool) -> None:
    ours, theirs = first.variables[path], other.variables[path]
    for dim, length, other_length in zip(ours.dims, ours.shape, theirs.shape, strict=True):
        if dim != along and length != other_length:
            raise _differ(first, other, f"the length of {dim}: {length} and {other_length}")
    if along not in ours.dims and not is_large and not ours.equals(theirs):
        raise _differ(first, other, f"the values of {path[1:]}, which does not lie along {along}")


def _require_same_values(path: str, files: list[File], budget: Budget) -> None:
    first = Joined([part_of(files[0], path)])
    chunking = first.chunking()
    most = budget.for_values // 4 // chunking.element_size
    slab = best_slab(first.shape, chunking.chunk, chunking.chunk, most, 2**22)

    def digest(file: File) -> bytes:
        source, hashed = Joined([part_of(file, path)]), hashlib.sha256()
        with closing(SourcesInUse(budget.threads, budget.for_indexes)) as in_use:
            for box in boxes_of(source.shape, slab):
                source.read(box, values := np.empty(lengths_of(box), first.dtype), in_use)
                hashed.update(values.data)
        return hashed.digest()

    expected = digest(files[0])
    for file in files[1:]:
        if digest(file) != expected:
            raise _differ(files[0], file, f"the values of {path[1:]}, which is not joined")
