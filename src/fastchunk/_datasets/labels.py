"""Reads a coordinate's values as labels, and finds those within a range."""

import re
from typing import Any

import xarray
from numpy.typing import NDArray

from fastchunk._datasets.description import Variable
from fastchunk._datasets.for_xarray import stored_variable

Ends = tuple[Any, Any]  # None is an open end.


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


def are_within(labels: Any, low: Any, high: Any) -> Any:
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
