"""Cuts a dataset down to ranges of its labels."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from fastchunk._datasets.description import Description, Variable, name_of
from fastchunk._datasets.for_xarray import stored_variable
from fastchunk._datasets.names import dimension_named
from fastchunk._parts.composed import window
from fastchunk._parts.part import Axis
from fastchunk._parts.reads import scanned, values_of
from fastchunk._sources.mosaic.hyperslabs import as_range_if_even

Ends = tuple[Any, Any]  # None is an open end.

_EXAMPLE = "select must be like 'time=2020-01..2020-06,lat=30..60'"


def ranges_in(given: Mapping[str, Any] | str | None) -> list[tuple[str, Ends]]:
    if given is None:
        return []
    if isinstance(given, str):
        items = [item.partition("=") for item in re.split("[,;]", given) if item.strip()]
        if not items or not all(name.strip() and text.strip() for name, _, text in items):
            raise ValueError(f"{_EXAMPLE}, not {given!r}")
        return [(name, _ends_in(text)) for name, _, text in items]
    if not isinstance(given, Mapping):
        raise TypeError(f"{_EXAMPLE}, or a mapping to slices, not {given!r}")
    return [(name, _ends_in(value)) for name, value in given.items()]


def selected(dataset: Description, ranges: list[tuple[str, Ends]]) -> Description:
    by_dim = {dimension_named("select", name, dataset.dims()): ends for name, ends in ranges}
    if len(by_dim) < len(ranges):
        raise ValueError("select gives two ranges for one dimension")
    cuts = {
        path: _indices_of(dataset, path, by_dim[name_of(path)])
        for path in dataset.dimensions
        if name_of(path) in by_dim
    }

    def cut(variable: Variable) -> Variable:
        if not (axes := {n: cuts[p] for n, p in enumerate(variable.dimensions) if p in cuts}):
            return variable
        attributes = variable.without(["actual_range"])
        return variable.changed(values=window(variable.values, axes), attributes=attributes)

    lengths = {path: dataset.dimensions[path]._replace(length=len(a)) for path, a in cuts.items()}
    variables = {path: cut(variable) for path, variable in dataset.variables.items()}
    return dataset.changed(dimensions=dataset.dimensions | lengths, variables=variables)


def index_of(coordinate: Variable, values: NDArray[Any]) -> Any:
    """Returns some of a coordinate's values as xarray labels them."""
    stored = stored_variable(
        coordinate, values.astype(object) if values.dtype.kind == "T" else values
    )
    try:
        return xarray.decode_cf(xarray.Dataset({"_": stored}))["_"].variable.to_index()
    except ValueError:  # Times that xarray cannot decode are selected by their numbers.
        return xarray.decode_cf(xarray.Dataset({"_": stored}), decode_times=False)[
            "_"
        ].variable.to_index()


def _ends_in(value: Any) -> Ends:
    if isinstance(value, slice):
        if value.step is not None:
            raise ValueError(f"select takes ranges without a step, not {value}")
        return value.start, value.stop
    if isinstance(value, str):
        ends = [end.strip() or None for end in value.split("..")]
        if len(ends) > 2:
            raise ValueError(f"{_EXAMPLE}, not {value!r}")
        return ends[0], ends[-1]
    if np.ndim(value):
        raise TypeError(f"select takes a slice or one label for each dimension, not {value!r}")
    return value, value


def _indices_of(dataset: Description, path: str, ends: Ends) -> Axis:
    """A dimension without a coordinate is labelled by its indices."""
    coordinate, length = dataset.coordinates().get(path), dataset.dimensions[path].length
    text = f"{name_of(path)}={'..'.join('' if end is None else str(end) for end in ends)}"
    for low, high in [ends] if None in ends else [ends, ends[::-1]]:
        try:
            if coordinate is None:
                first, last = int(low or 0), length if high is None else int(high)
                indices: Axis = range(max(first, 0), min(last + 1, length))
            else:
                found = [
                    box[0].start
                    + np.flatnonzero(_are_within(index_of(coordinate, some), low, high))
                    for box, some in scanned(coordinate.values)
                ]
                indices = as_range_if_even(np.concatenate([np.zeros(0, int), *found]))
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f"{text} is not understood ({error}); {_span_of(coordinate, length)}"
            ) from error
        if len(indices):
            _note_other_half(text, coordinate, low, high)
            return indices
    raise ValueError(f"{text} selects nothing; {_span_of(coordinate, length)}")


def _note_other_half(text: str, coordinate: Variable | None, low: Any, high: Any) -> None:
    """Longitudes are labels like any other, so a range does not wrap around the globe."""
    if (
        coordinate is None
        or coordinate.attributes.get("units") != "degrees_east"
        or None in (low, high)
    ):
        return
    labels = np.asarray(index_of(coordinate, values_of(coordinate.values)))
    is_meant = (labels - float(low)) % 360 <= float(high) - float(low)
    if (is_meant & ((labels < float(low) - 1) | (labels > float(high) + 1))).any():
        logging.getLogger("fastchunk").warning(
            "%s does not wrap around; %s", text, _span_of(coordinate, len(labels))
        )


def _are_within(labels: Any, low: Any, high: Any) -> Any:
    if labels.dtype.kind in "iuf":
        # A float32 label of 0.1 must match 0.1, so the ends are rounded as the labels have been.
        kind = labels.dtype.type if labels.dtype.kind == "f" else _number
        low, high = (None if end is None else kind(end) for end in (low, high))
    if labels.dtype == "f8":  # Such labels are often sums, such as 0.1 * 7, with their rounding.
        low, high = (end and end + sign * 1e-13 * abs(end) for end, sign in ((low, -1), (high, 1)))
    # pandas knows that a text such as "2020-06" stands for a whole month.
    rising = labels[~labels.isna()].unique().sort_values()
    return labels.isin(rising[rising.slice_indexer(low, high)])


def _number(end: Any) -> Any:
    return int(end) if re.fullmatch(r"[-+]?\d+", str(end)) else float(end)


def _span_of(coordinate: Variable | None, length: int) -> str:
    if not length:
        return "it has no labels"
    if coordinate is None:
        return f"it has no coordinate, and its indices run from 0 to {length - 1}"
    first, last = index_of(coordinate, values_of(coordinate.values, [0, -1]))
    return f"its labels run from {first} to {last}"
