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
    runs: list[list[int]] = []  # the first byte, the end, and the first row
    places = zip(extents["offset"].tolist(), extents["size"].tolist(), strict=True)
    for row, (offset, size) in enumerate(places):
        start, stop, _ = runs[-1] if runs else (0, 0, 0)
        is_near = offset - stop <= largest_gap and offset + size - start <= largest_span
        if runs and (is_near or offset + size <= stop):
            runs[-1][1] = max(stop, offset + size)
        else:
            runs.append([offset, offset + size, row])
    ends = [run[2] for run in runs[1:]] + [len(extents)]
    spans = [
        Span(start, stop, extents[row:end])
        for (start, stop, row), end in zip(runs, ends, strict=False)
    ]
    for span in spans:
        span.extents["offset"] -= span.start
    return spans


def joined(parts: list[Extents]) -> Extents:
    """One table, in which part n lies in blob n."""
    # NumPy is slow to join arrays of records, as it compares their fields.
    extents = np.concatenate([part.view(np.int64) for part in parts]).view(parts[0].dtype)
    extents["blob"] = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return extents[np.argsort(extents["chunk"])]
