"""Checks that a dataset continues a target, and gives its values the target's form."""

import numpy as np

from fastchunk._datasets.agreement import as_dtype, differ, require_same_meaning
from fastchunk._datasets.description import Description, Variable, name_of
from fastchunk._datasets.forms import in_netcdf_forms
from fastchunk._datasets.joining import is_scalar, padded, repeated, require_fit
from fastchunk._datasets.labels import index_of
from fastchunk._datasets.names import dimension_named
from fastchunk._datasets.ordering import ends_of, labels_of
from fastchunk._datasets.packing import (
    LIMITS,
    PACKING,
    Inexact,
    difference_in_packing,
    packed_exactly,
    packing_of,
    unpacked,
)
from fastchunk._datasets.snapshots import scalars_of, with_dimension
from fastchunk._datasets.times import clocks_of, restated
from fastchunk._parts.calculated import Strings
from fastchunk._parts.composed import Converted, window
from fastchunk._parts.reads import have_same_values, scanned, values_of
from fastchunk._plan.conversion import Conversion

_NANOSECONDS_OF_NOISE = 1000  # in times that are floats
_ANEW = "convert the target and the new files together into a new target"


def additions_to(
    old: Description, new: Description, along: str | None
) -> tuple[str, dict[str, Variable]]:
    """Returns the dimension, and the variables along it. It has none if `old` ends with `new`."""
    if odd := sorted(new.variables.keys() - old.variables.keys()):
        raise differ(old, new, f"whether they have {odd[0][1:]}", "leave it out with `variables`")
    along = (
        _dimension_to_extend(old, new)
        if along is None
        else dimension_named("along", along, old.dims())
    )
    if scalar := next((path for path in scalars_of(new) if name_of(path) == along), None):
        new = with_dimension(new, scalar)
    if labels_of([old], along) is None or along not in new.dims():
        raise ValueError(
            f"{old.location} or {new.location} has no labels for {along}, so nothing could show "
            f"whether these values have been appended before; {_ANEW}"
        )
    extended = [path for path, variable in old.variables.items() if along in variable.dims]
    if odd := [path for path in extended if path not in new.variables] + list(old.obstacles):
        raise differ(old, new, f"whether they have {odd[0][1:]}", "append all variables at once")
    length = next(one.length for path, one in new.dimensions.items() if name_of(path) == along)
    new = _in_form_of(old, new, along, length)
    for path, variable in new.variables.items():
        require_fit(path, old, new, along)
        if path not in extended and not have_same_values(
            old.variables[path].values, variable.values
        ):
            raise differ(old, new, f"the values of {path[1:]}", f"only {along} may differ")
    additions = {path: new.variables[path] for path in extended}
    if all(_ends_with(old.variables[path], one, along) for path, one in additions.items()):
        return along, {}
    _require_beyond(old, new, labels_of([old, new], along) or "")
    return along, additions


def _dimension_to_extend(old: Description, new: Description) -> str:
    unlimited = {name_of(path) for path, one in old.dimensions.items() if one.is_unlimited}
    shared = old.coordinates().keys() & new.variables.keys()
    differing = {
        name_of(path)
        for path in shared
        if not have_same_values(old.variables[path].values, new.variables[path].values)
    }
    times = {name_of(path) for path in shared & clocks_of(old).keys()}
    for candidates in unlimited, times & differing, differing, times:
        if len(candidates) == 1:
            return candidates.pop()
    raise ValueError(
        f"`along` must name the dimension to append along: one of {', '.join(old.dims())}"
    )


def _in_form_of(old: Description, new: Description, along: str, length: int) -> Description:
    old_clocks, new_clocks, as_netcdf = clocks_of(old), clocks_of(new), in_netcdf_forms(new)
    fitted = new.changed(variables=dict(new.variables))
    for path, variable in new.variables.items():
        own = old.variables[path]
        if variable.dtype.kind in "bmMS" and own.dtype != variable.dtype:
            variable, new_clocks = as_netcdf.variables[path], clocks_of(as_netcdf) | new_clocks
        variable = _shaped_like(own, variable, along, length)
        try:
            if path in old_clocks and new_clocks.get(path, old_clocks[path]) != old_clocks[path]:
                if not old_clocks[path].agrees_in_calendar_with(new_clocks[path]):
                    raise differ(old, new, f"the calendar of {path[1:]}", "correct one of them")
                values = restated(
                    variable, new_clocks[path], old_clocks[path], own.dtype, _NANOSECONDS_OF_NOISE
                )
                attributes = variable.without((*PACKING, *LIMITS, "actual_range", "units"))
                attributes |= (
                    {"units": own.attributes["units"]} if "units" in own.attributes else {}
                )
                variable = variable.changed(values=values, attributes=attributes)
            variable = _packed_like(own, variable)
        except Inexact as error:
            raise ValueError(
                f"{path[1:]} in {old.location} cannot hold the values of {new.location} exactly, "
                f"as {own.dtype} with its own packing and units: {error}; {_ANEW}"
            ) from None
        fitted.variables[path] = variable
        require_same_meaning(path, old, fitted)
    return fitted


def _shaped_like(own: Variable, variable: Variable, along: str, length: int) -> Variable:
    values, dimensions = variable.values, variable.dimensions
    if is_scalar(variable) and along not in variable.dims and own.dims[:1] == (along,):
        values, dimensions = repeated(values, length), (own.dimensions[0], *dimensions)
    if own.dtype == "?" and values.dtype == "i1" and variable.attributes.get("dtype") == "bool":
        values = Converted(values, Conversion(values.dtype).astype(own.dtype))
        variable = variable.changed(attributes=variable.without(["dtype"]))
    if (
        own.dtype.kind == "S"
        and values.dtype == "S1"
        and dimensions
        and name_of(dimensions[-1]) != along
    ):
        is_joined = len(own.dimensions) < len(dimensions)
        room = own.dtype.itemsize if is_joined else own.values.shape[-1]
        if values.shape[-1] <= room:
            values = Strings(padded(values, room)) if is_joined else padded(values, room)
            dimensions = dimensions[:-1] if is_joined else (*dimensions[:-1], own.dimensions[-1])
    return variable.changed(values=values, dimensions=dimensions)


def _packed_like(own: Variable, variable: Variable) -> Variable:
    are_numbers = own.dtype.kind in "iuf" and variable.dtype.kind in "iuf"
    if not are_numbers or (
        own.dtype == variable.dtype and not difference_in_packing(own, variable)
    ):
        return variable
    variable, packing = unpacked(variable), packing_of(own)
    if (
        not packing
        and own.dtype.kind == variable.dtype.kind
        and np.can_cast(variable.dtype, own.dtype)
    ):
        return as_dtype(variable, own.dtype)
    values = packed_exactly(variable.values, own.dtype, packing)
    for _ in scanned(values):
        pass
    return variable.changed(values=values, attributes=variable.without(LIMITS) | packing)


def _ends_with(old: Variable, new: Variable, along: str) -> bool:
    axis = old.dims.index(along)
    length, added = old.values.shape[axis], new.values.shape[axis]
    tail = window(old.values, {axis: range(max(length - added, 0), length)})
    return have_same_values(tail, new.values)


def _require_beyond(old: Description, new: Description, path: str) -> None:
    """Every label must go on in the target's direction, so that none can come twice."""
    ours, theirs = ends_of(old.variables[path]), ends_of(new.variables[path])
    first, last = ours if ours and ours[0] != ours[1] else (ours or theirs)[:1] + theirs[1:]
    before = np.array(ours[1:])
    for _, labels in scanned(unpacked(new.variables[path]).values):
        both = np.concatenate([before, labels]) if len(before) else labels
        if not (both[1:] < both[:-1] if last < first else both[1:] > both[:-1]).all():
            end, start = (
                index_of(one.variables[path], values_of(one.variables[path].values, [nth]))[0]
                for one, nth in ((old if ours else new, -1), (new, 0))
            )
            raise ValueError(
                f"the labels of {name_of(path)} must go on beyond {end}, where {old.location} "
                f"ends, and never repeat, but {new.location} starts at {start}; choose the new "
                "ones with `select`"
            )
        before = labels[-1:]
