"""Checks that the files which hold one variable give its numbers one meaning, or makes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastchunk._datasets.description import Description, Variable, are_equal, plain
from fastchunk._datasets.packing import (
    LIMITS,
    SCALING,
    Inexact,
    difference_in_packing,
    unpacked,
)
from fastchunk._datasets.times import Clock, clocks_of, in_common_units
from fastchunk._parts.calculated import Calculated
from fastchunk._parts.composed import Converted
from fastchunk._plan.conversion import Conversion, DType

_DECISIVE = ("units", "flag_values", "flag_masks", "flag_meanings", "_Encoding", "dtype")
LEAVE_OUT = "leave it out with `variables` or `drop_variables`"


def differ(first: Description, other: Description, what: str, remedy: str) -> ValueError:
    return ValueError(f"{first.location} and {other.location} differ in {what}; {remedy}")


def make_agree(files: Sequence[Description]) -> list[str]:
    """Restates times and unpacks values in place. Returns the variables that it has unpacked."""
    _restate_times(files)
    changed = []
    for path in dict.fromkeys(path for file in files for path in file.variables):
        first, *others = holders = [file for file in files if path in file.variables]
        each = [file.variables[path] for file in holders]
        if _must_be_unpacked(each):
            each = list(map(unpacked, each))
            dtype = np.result_type(*{one.dtype for one in each})
            for file, variable in zip(holders, each, strict=True):
                file.variables[path] = as_dtype(variable, dtype)
            changed.append(path)
        for other in others:
            require_same_meaning(path, first, other)
    return changed


def as_dtype(variable: Variable, dtype: DType) -> Variable:
    if variable.dtype == dtype:
        return variable
    values = variable.values
    if variable.dtype.kind in "iuf" and dtype.kind in "iuf":
        return variable.changed(values=Converted(values, Conversion(values.dtype).astype(dtype)))
    return variable.changed(values=Calculated(values, dtype))


def require_same_meaning(path: str, first: Description, other: Description) -> None:
    ours, theirs, name = first.variables[path], other.variables[path], path[1:]

    def require(what: str, one: Any, another: Any) -> None:
        if not are_equal(one, another):
            what = f"the {what} of {name}: {plain(one)} and {plain(another)}"
            raise differ(first, other, what, f"correct one of them, or {LEAVE_OUT}")

    if ours.dtype != theirs.dtype:
        require("dtype", str(ours.dtype), str(theirs.dtype))
    if ours.user_type or theirs.user_type:
        types = first.types.get(ours.user_type or ""), other.types.get(theirs.user_type or "")
        require("enum", *(str(one and one.labels and sorted(one.labels.items())) for one in types))
    if ours.attributes is theirs.attributes:
        return
    keys = *_DECISIVE, *(LIMITS if "_Unsigned" in ours.attributes else ())
    for key in filter(None, (*keys, difference_in_packing(ours, theirs))):
        # Bounds may repeat the units of their coordinate, or leave them out.
        if (
            key != "units"
            or not _is_bounds(first, path)
            or key in ours.attributes.keys() & theirs.attributes
        ):
            require(key, ours.attributes.get(key), theirs.attributes.get(key))


def _is_bounds(file: Description, path: str) -> bool:
    names = (plain(one.attributes.get("bounds")) for one in file.variables.values())
    return path.rpartition("/")[2] in map(str, names)


def _must_be_unpacked(each: list[Variable]) -> bool:
    """Floats cannot hold every integer of 64 bits, so such variables must agree as they are."""
    first = each[0]
    if any(one.dtype.kind not in "iuf" or one.dtype.str[1:] in ("i8", "u8") for one in each):
        return False
    if any(one.user_type for one in each):
        return False
    is_scaled = any(one.attributes.keys() & SCALING for one in each)
    return any(
        is_scaled if one.dtype != first.dtype else difference_in_packing(first, one)
        for one in each[1:]
    )


def _restate_times(files: Sequence[Description]) -> None:
    clocks = list(map(clocks_of, files))
    # Variables that share a clock in their first file, as a time and its bounds do, keep sharing.
    alike: dict[Clock, dict[str, list[int]]] = {}
    for path in dict.fromkeys(path for own in clocks for path in own):
        holders = [nth for nth, own in enumerate(clocks) if path in own]
        alike.setdefault(clocks[holders[0]][path], {})[path] = holders
    for clock, members in alike.items():
        odd = [(path, n) for path, own in members.items() for n in own if clocks[n][path] != clock]
        dtypes = ({files[n].variables[path].dtype for n in own} for path, own in members.items())
        if not odd and all(len(kinds) == 1 for kinds in dtypes):
            continue
        path, nth = odd[0] if odd else next((path, own[-1]) for path, own in members.items())
        try:
            for path, nth in odd:
                if not clock.agrees_in_calendar_with(theirs := clocks[nth][path]):
                    what = f"the calendar of {path[1:]}: {clock.calendar} and {theirs.calendar}"
                    raise differ(files[members[path][0]], files[nth], what, _OWN_DATES)
            times = [
                [(files[n].variables[path], clocks[n][path]) for n in own]
                for path, own in members.items()
            ]
            results = in_common_units(times)
        except Inexact as error:
            what = f"the units of {path[1:]}: {clock.units} and {clocks[nth][path].units}"
            raise differ(
                files[members[path][0]], files[nth], what, f"{error}, so {_OWN_DATES}"
            ) from None
        for (path, own), variables in zip(members.items(), results, strict=True):
            for n, variable in zip(own, variables, strict=True):
                files[n].variables[path] = variable


_OWN_DATES = "open them one by one, and give their times one calendar and one unit first"
