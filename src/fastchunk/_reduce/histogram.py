"""Counts values in NumPy's bins."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastchunk._reduce.request import Request
from fastchunk._reduce.running import Runner


def counts_and_edges(
    request: Request, bins: Any, span: Any, runner: Runner
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """`request` asks for the extremes of all the values."""
    if isinstance(bins, str):
        raise TypeError(
            f"bins must be a number or a list of edges; {bins!r} would need all the values"
        )
    dtype = request.part.dtype if request.dtype == bool else request.dtype
    edges = np.histogram_bin_edges(np.empty(0, dtype), bins, span)
    if len(edges) < 2 or not math.prod(request.part.shape):
        return np.histogram(np.empty(0, dtype), bins, span)
    if dtype.kind != "f" and dtype.itemsize <= 2:  # One pass counts how often each value occurs.
        counts = runner.counts(replace(request, hows=("occurrences",)))
        present = np.flatnonzero(counts)
        values = present.astype(f"u{dtype.itemsize}").view(dtype)
        return np.histogram(values, bins, span, weights=counts[present])
    if span is None and np.ndim(bins) == 0:
        edges = np.histogram_bin_edges(np.array(runner.answers(request), dtype), bins)
    return runner.counts(replace(request, hows=("bins",), edges=edges.astype("f8"))), edges
