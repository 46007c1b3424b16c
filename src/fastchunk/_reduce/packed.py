"""Finds the extremes of packed values among the stored integers, and unpacks only those.

Unpacking keeps or reverses the order of the values, so the answers have the same bits.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastchunk._parts.composed import Converted
from fastchunk._parts.part import Share
from fastchunk._plan.conversion import Conversion
from fastchunk._reduce.request import Request

# This has room for a mark of missing values beyond either end of the stored integers.
_WIDE = np.dtype("i4")


def on_stored_integers(request: Request) -> Request:
    """Returns the request as it is, unless it asks for one extreme of uniformly packed values."""
    if request.hows not in (("min",), ("max",)) or request.part.dtype.kind != "f":
        return request
    if len(conversions := {share.conversion for share in request.part.all_shares()}) != 1:
        return request
    steps: list[Any] = list((conversions.pop() or Conversion(_WIDE)).operations)
    first = next((n for n, step in enumerate(steps) if getattr(step, "gives", "i")[0] == "f"), None)
    if first is None or steps[first].takes not in ("i1", "u1", "i2", "u2"):
        return request
    before, (cast, *after) = tuple(steps[:first]), steps[first:]
    marks = []
    while after and getattr(after[0], "kind", "") == "replace":
        if not np.isnan(_number(after[0].second, cast.gives)):
            return request
        marks.append(_number(after.pop(0).first, cast.gives))
    is_rising = True
    for step in after:
        kind = getattr(step, "kind", "")
        operand = _number(step.first, step.takes) if kind in ("multiply", "add") else 1
        if (
            kind not in ("multiply", "add", "cast")
            or step.gives[0] != "f"
            or not np.isfinite(operand)
        ):
            return request
        is_rising ^= bool(kind == "multiply" and operand < 0)

    is_greatest = (request.hows == ("max",)) == is_rising
    ends = np.iinfo(_WIDE).min, np.iinfo(_WIDE).max
    loser, winner = ends if is_greatest else ends[::-1]
    widening = Conversion(np.dtype(cast.takes), before).astype(_WIDE)
    for mark in (mark for mark in marks if abs(mark) < 2**17 and mark % 1 == 0):
        widening = widening.replaced(mark, loser if request.skipna else winner)
    unpacking = Conversion(_WIDE).astype(np.dtype(cast.gives))
    for end in ends:
        unpacking = unpacking.replaced(end, np.nan)
    return replace(
        request,
        part=_WithConversion(request.part, widening),
        hows=("max" if is_greatest else "min",),
        skipna=False,
        unpacking=Conversion(request.part.dtype, (*unpacking.operations, *after)),
    )


def _number(bits: int, name: str) -> Any:
    return np.frombuffer(bits.to_bytes(8, "little"), name)[0]


class _WithConversion(Converted):
    """The conversion takes the place of those that the shares have."""

    def _converted(self, share: Share) -> Share:
        return share._replace(conversion=self._conversion)
