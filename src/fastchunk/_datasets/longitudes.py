"""Lets a range of longitudes go on around the globe."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets.description import Description, Variable, group_of, plain
from fastchunk._datasets.labels import Ends, are_within, index_of
from fastchunk._datasets.packing import LIMITS, unpacked
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.part import Axis
from fastchunk._parts.reads import values_of
from fastchunk._sources.mosaic.hyperslabs import as_range_if_even


def wrapped_range(coordinate: Variable | None, ends: Ends) -> tuple[Axis, NDArray[Any]] | None:
    """Finds the longitudes of a range that goes on around the globe, such as -10..10 in 0..359.

    Returns their indices, and for every longitude the degrees that bring it into the range.
    """
    units = str(plain(coordinate.attributes.get("units"))) if coordinate else ""
    if coordinate is None or not re.fullmatch("degrees?_?(east|e)", units.strip().lower()):
        return None
    try:
        first, last = map(float, ends)
    except (TypeError, ValueError):  # An end is open, or is no number.
        return None
    labels = index_of(coordinate, values_of(coordinate.values))
    degrees = labels.to_numpy("f8")
    low, high = sorted((first, last))
    if 180 < first - last < 360 and labels.is_monotonic_increasing:  # As in 350..10 or 170..-170.
        low, high = (first - 360, last) if first > 180 else (first, last + 360)
    is_taken, shifts = are_within(labels, low, high), np.zeros(len(labels))
    for shift in -360, 360:
        # A grid may have both 0 and 360, which are one meridian.
        is_new = are_within(labels, low - shift, high - shift) & ~is_taken
        is_new &= ~np.isin(degrees + shift, (degrees + shifts)[is_taken])
        is_taken, shifts = is_taken | is_new, shifts + shift * is_new
    if not shifts.any() and {low, high} == {first, last}:
        return None
    if not is_taken.any():
        raise ValueError(f"no longitude lies between {low:g} and {high:g}")
    indices = np.flatnonzero(is_taken)[np.argsort((degrees + shifts)[is_taken])]
    return as_range_if_even(indices[:: -1 if degrees[0] > degrees[-1] else 1]), shifts


def with_shifted_labels(dataset: Description, path: str, shifts: NDArray[Any]) -> Description:
    """Adds to the longitudes of a dimension, and to their bounds."""
    bounds = plain(dataset.variables[path].attributes.get("bounds"))
    shifted = {}
    for own in filter(None, (path, bounds and dataset.resolved(str(bounds), group_of(path)))):
        if path in (variable := unpacked(dataset.variables[own])).dimensions:
            values = values_of(variable.values)
            along = [-1 if one == path else 1 for one in variable.dimensions]
            dtype = np.result_type(values, np.int16)
            part = MemoryPart((values + shifts.reshape(along)).astype(dtype))
            shifted[own] = variable.changed(values=part, attributes=variable.without(LIMITS))
    return dataset.changed(variables=dataset.variables | shifted)
