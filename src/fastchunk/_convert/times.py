"""Converts times to the first file's units, for files that count from different dates."""

import posixpath
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
import xarray

from fastchunk._convert.files import File

_PACKING = {"scale_factor", "add_offset", "_Unsigned"}
_MARKS = ("_FillValue", "missing_value")
_IN_OLD_UNITS = ("valid_min", "valid_max", "valid_range", "actual_range")
_OTHER_NAMES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}


def calendar_of(variable: Any, usual: str = "standard") -> str:
    """Returns one name for all the spellings of a calendar."""
    name = str(variable.attrs.get("calendar", usual)).strip().lower()
    return _OTHER_NAMES.get(name, name)


def unify_units_of_time(files: list[File], large: set[str]) -> None:
    """Converts the times of all files, in place, to the units of the first file.

    Times that are large variables or cannot be converted exactly are left unchanged, and joining
    then rejects them.
    """
    calendars = _calendars_of(files[0])
    for path, first in files[0].variables.items():
        units = first.attrs.get("units")
        if " since " not in str(units) or any(path not in file.variables for file in files):
            continue
        if all(file.variables[path].attrs.get("units") == units for file in files):
            continue
        # Bounds that have no units of their own take those of their time.
        bounds = _bounds_of(files[0], path)
        paths = [path, *(one for one in bounds if "units" not in files[0].variables[one].attrs)]
        if not large.intersection(paths):
            with suppress(ValueError, KeyError, OverflowError, ImportError):
                _restate_all(files, paths, units, calendars[path])


def _bounds_of(file: File, path: str) -> list[str]:
    named = (file.variables[path].attrs.get(key) for key in ("bounds", "climatology"))
    bounds = [posixpath.join(posixpath.dirname(path), str(name)) for name in named if name]
    return [one for one in bounds if one in file.variables]


def _calendars_of(file: File) -> dict[str, str]:
    """Returns each variable's calendar. Bounds without one inherit that of their time variable."""
    calendars = {path: calendar_of(variable) for path, variable in file.variables.items()}
    for path in file.variables:
        for bounds in _bounds_of(file, path):
            calendars[bounds] = calendar_of(file.variables[bounds], calendars[path])
    return calendars


def _restate_all(files: list[File], paths: list[str], units: str, calendar: str) -> None:
    """Converts a time variable, `paths[0]`, and its bounds, `paths[1:]`, to `units` in all files.

    If this raises an error, it has changed nothing.
    """
    old_units = [file.variables[paths[0]].attrs["units"] for file in files]
    restated = {
        path: [
            _restated(file.variables[path], old, units, calendar)
            for file, old in zip(files, old_units, strict=True)
        ]
        for path in paths
    }
    for path, arrays in restated.items():
        dtype = files[0].variables[path].dtype
        with np.errstate(invalid="ignore"):
            fits = all(np.array_equal(array.astype(dtype), array) for array in arrays)
        variables = [file.variables[path] for file in files]
        for variable, array in zip(variables, arrays, strict=True):
            variable.values = array.astype(dtype if fits else "f8")
            variable.encoding.pop("dtype", None)
        # No time was missing before, so one that now equals a fill value must not be masked.
        outdated = _IN_OLD_UNITS + (_MARKS if any(map(_has_gaps, variables)) else ())
        for variable, key in product(variables, outdated):
            variable.attrs.pop(key, None)
    for file in files:
        file.variables[paths[0]].attrs["units"] = units


def _has_gaps(variable: Any) -> bool:
    marks = map(variable.attrs.get, _MARKS)
    return any(np.isin(variable.values, mark).any() for mark in marks if mark is not None)


def _restated(variable: Any, old_units: str, units: str, calendar: str) -> Any:
    """Returns the variable's values in `units`.

    Raises ValueError if they are packed or have missing values, or if xarray does not decode the
    result to the same times.
    """
    if _has_gaps(variable) or _PACKING & variable.attrs.keys():
        raise ValueError
    coder = xarray.coders.CFDatetimeCoder()

    def decoded(values: Any, its_units: str) -> Any:
        stored = xarray.Variable(variable.dims, values, {"units": its_units, "calendar": calendar})
        return coder.decode(stored).values

    times = decoded(variable.values, old_units)
    encoding = {"units": units, "dtype": np.dtype("f8"), "calendar": calendar}
    values = coder.encode(xarray.Variable(variable.dims, times, encoding=encoding)).values
    if not np.array_equal(decoded(values, units), times):
        raise ValueError
    return values
