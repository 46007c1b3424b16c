"""Cuts a dataset down to ranges of its labels."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastchunk._datasets.description import Description, Variable, name_of
from fastchunk._datasets.labels import Ends, are_within, index_of
from fastchunk._datasets.longitudes import with_shifted_labels, wrapped_range
from fastchunk._datasets.names import dimension_named
from fastchunk._parts.composed import window
from fastchunk._parts.part import Axis
from fastchunk._parts.reads import scanned, values_of
from fastchunk._sources.mosaic.hyperslabs import as_range_if_even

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
    cuts = {}
    for path in dataset.dimensions:
        if (ends := by_dim.get(name_of(path))) is None:
            continue
        if wrapped := wrapped_range(dataset.coordinates().get(path), ends):
            cuts[path], shifts = wrapped
            dataset = with_shifted_labels(dataset, path, shifts)
        else:
            cuts[path] = _indices_of(dataset, path, ends)

    def cut(variable: Variable) -> Variable:
        if not (axes := {n: cuts[p] for n, p in enumerate(variable.dimensions) if p in cuts}):
            return variable
        attributes = variable.without(["actual_range"])
        return variable.changed(values=window(variable.values, axes), attributes=attributes)

    lengths = {path: dataset.dimensions[path]._replace(length=len(a)) for path, a in cuts.items()}
    variables = {path: cut(variable) for path, variable in dataset.variables.items()}
    return dataset.changed(dimensions=dataset.dimensions | lengths, variables=variables)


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
    typed = dict.fromkeys("" if end is None else str(end) for end in ends)
    text = f"{name_of(path)}={'..'.join(typed)}"
    for low, high in [ends] if None in ends else [ends, ends[::-1]]:
        try:
            if coordinate is None:
                first, last = int(low or 0), length if high is None else int(high)
                indices: Axis = range(max(first, 0), min(last + 1, length))
            else:
                found = [
                    box[0].start + np.flatnonzero(are_within(index_of(coordinate, some), low, high))
                    for box, some in scanned(coordinate.values)
                ]
                indices = as_range_if_even(np.concatenate([np.zeros(0, int), *found]))
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f"{text} is not understood ({error}); a range is written as first..last, "
                f"and {_span_of(coordinate, length)}"
            ) from error
        if len(indices):
            return indices
    raise ValueError(f"{text} selects nothing; {_span_of(coordinate, length)}")


def _span_of(coordinate: Variable | None, length: int) -> str:
    if not length:
        return "it has no labels"
    if coordinate is None:
        return f"it has no coordinate, and its indices run from 0 to {length - 1}"
    first, last = index_of(coordinate, values_of(coordinate.values, [0, -1]))
    return f"its labels run from {first} to {last}"
