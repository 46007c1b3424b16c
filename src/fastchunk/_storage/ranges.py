"""Merges the extents of one blob into fewer, longer requests."""

from typing import NamedTuple

import numpy as np

from fastchunk._plan.jobs import Extents


class Span(NamedTuple):
    start: int
    stop: int
    extents: Extents  # with offsets from `start`


def merged(extents: Extents, largest_gap: int, largest_span: int) -> list[Span]:
    extents = extents[np.argsort(extents["offset"], kind="stable")]
    starts = np.ascontiguousarray(extents["offset"])
    stops = np.maximum.accumulate(starts + np.minimum(extents["size"], 2**63 - 1 - starts))
    gaps = [*(np.flatnonzero(starts[1:] - stops[:-1] > largest_gap) + 1).tolist(), len(extents)]
    spans, row = [], 0
    for end_of_run in gaps:
        while row < end_of_run:
            start = int(starts[row])
            limit = min(max(start + largest_span, int(stops[row])), 2**63 - 1)
            end = min(max(int(stops.searchsorted(limit, "right")), row + 1), end_of_run)
            spans.append(Span(start, int(stops[end - 1]), extents[row:end]))
            row = end
    for span in spans:
        span.extents["offset"] -= span.start
    return spans


def joined(parts: list[Extents]) -> Extents:
    """Returns one table, in which the extents of `parts[n]` lie in blob n."""
    # NumPy is slow to join arrays of records, as it compares their fields.
    extents = np.concatenate([part.view(np.int64) for part in parts]).view(parts[0].dtype)
    extents["blob"] = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return extents[np.argsort(extents["chunk"])]
