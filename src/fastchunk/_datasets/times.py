"""Restates times that count from different dates, or in different units, without changing them."""

from collections.abc import Iterator
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple

import cftime
import numpy as np
from numpy.typing import NDArray

from fastchunk._datasets.description import Description, Variable, group_of, plain
from fastchunk._datasets.from_netcdf import default_fill_of
from fastchunk._datasets.packing import LIMITS, MARKS, PACKING, Inexact, unpacked
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.calculated import Calculated
from fastchunk._parts.part import Part
from fastchunk._parts.reads import scanned, values_of
from fastchunk._plan.conversion import DType

_NANOSECONDS = {
    "days": 86400 * 10**9,
    "hours": 3600 * 10**9,
    "minutes": 60 * 10**9,
    "seconds": 10**9,
    "milliseconds": 10**6,
    "microseconds": 10**3,
    "nanoseconds": 1,
}
_SHORT = {"d": "day", "h": "hour", "hr": "hour", "min": "minute", "s": "second", "sec": "second"}
_SHORT |= {"ms": "millisecond", "msec": "millisecond", "us": "microsecond", "ns": "nanosecond"}
_CALENDARS = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_IN_OLD_UNITS = (*LIMITS, "actual_range")


class Clock(NamedTuple):
    """What the numbers of a time variable count."""

    units: str
    calendar: str

    def agrees_in_calendar_with(self, other: "Clock") -> bool:
        """The standard and the proleptic calendar give the same dates from 1583 on."""
        if {self.calendar, other.calendar} != {"standard", "proleptic_gregorian"}:
            return self.calendar == other.calendar
        return all(_parsed(one)[1].year > 1582 for one in (self, other))


def clocks_of(dataset: Description) -> dict[str, Clock]:
    """Returns the clock of each variable of times. Bounds take what they lack from their time."""
    inherited: dict[str, dict[str, Any]] = {}
    for path, variable in dataset.variables.items():
        for name in filter(None, map(variable.attributes.get, ("bounds", "climatology"))):
            if bounds := dataset.resolved(str(plain(name)), group_of(path)):
                inherited[bounds] = variable.attributes
    clocks = {}
    for path, variable in dataset.variables.items():
        attributes = inherited.get(path, {}) | variable.attributes
        if (
            " since " in (units := str(plain(attributes.get("units"))))
            and variable.dtype.kind in "iuf"
        ):
            calendar = str(plain(attributes.get("calendar", "standard"))).strip().lower()
            clocks[path] = Clock(units, _CALENDARS.get(calendar, calendar))
    return clocks


def in_common_units(times: list[list[tuple[Variable, Clock]]]) -> list[list[Variable]]:
    """Restates variables that share their units, such as a time and its bounds, in all files.

    They get the first file's units and dtype if those hold them exactly. Otherwise they become
    float64, or count a finer unit. Raises Inexact if nothing holds them.
    """
    for clock in _clocks_like(first := times[0][0][1]):
        try:
            return [_restated_all(each, clock) for each in times]
        except Inexact:
            continue
    raise Inexact(f"they cannot be restated exactly in {first.units}, or in a finer unit")


def restated(variable: Variable, old: Clock, new: Clock, dtype: DType, noise: int = 0) -> Part:
    """Returns the values by another clock, with NaN for missing times, or raises Inexact.

    Times that are floats may move by `noise` nanoseconds.
    """
    values = variable.values
    marks = [np.ravel(variable.attributes[key]) for key in MARKS if key in variable.attributes]
    is_scaled = variable.attributes.keys() & (set(PACKING) - set(MARKS))
    if is_scaled or any(np.isin(v, mark).any() for _, v in scanned(values) for mark in marks):
        values = unpacked(variable).values
    (old_unit, old_date), (new_unit, new_date) = (
        _parsed(old._replace(calendar=new.calendar)),
        _parsed(new),
    )
    offset = Fraction((old_date - new_date) // timedelta(microseconds=1) * 1000, new_unit)
    restate = partial(
        _restated, Fraction(old_unit, new_unit), offset, dtype, new_unit == 1, noise / old_unit
    )
    if isinstance(values, MemoryPart):
        return MemoryPart(restate(values_of(values)))
    for _, some in scanned(values):
        restate(some)
    return Calculated(values, dtype, restate)


def _clocks_like(clock: Clock) -> Iterator[Clock]:
    yield clock
    unit, date = _parsed(clock)[0], clock.units.partition(" since ")[2]
    for name, length in _NANOSECONDS.items():
        # xarray counts nanoseconds only in the usual calendars.
        if length < unit and (length > 1 or clock.calendar in ("standard", "proleptic_gregorian")):
            yield clock._replace(units=f"{name} since {date}")


def _restated_all(each: list[tuple[Variable, Clock]], clock: Clock) -> list[Variable]:
    first = each[0][0]
    is_finest = _parsed(clock)[0] == 1
    for dtype in dict.fromkeys((first.dtype, np.dtype("i8" if is_finest else "f8"))):
        try:
            parts = [restated(variable, own, clock, dtype) for variable, own in each]
        except Inexact:
            continue
        # A time must not come to equal a value that marks missing ones.
        masked = default_fill_of(Variable((), parts[0], {}))
        if not any(np.any(values == masked) for part in parts for _, values in scanned(part)):
            return [
                _with_clock(one, part, clock) for (one, _), part in zip(each, parts, strict=True)
            ]
    raise Inexact


def _with_clock(variable: Variable, values: Part, clock: Clock) -> Variable:
    attributes = variable.without(PACKING + _IN_OLD_UNITS)
    attributes |= {"units": clock.units} if "units" in attributes else {}
    return variable.changed(values=values, attributes=attributes, fill=None)


def _restated(
    ratio: Fraction,
    offset: Fraction,
    dtype: DType,
    may_round: bool,
    noise: float,
    values: NDArray[Any],
) -> NDArray[Any]:
    """`may_round` is for nanoseconds, which are as fine as any reader resolves times."""
    if not values.size:
        return values.astype(dtype)
    with np.errstate(all="ignore"):
        are_whole = ratio.denominator == offset.denominator == 1
        if are_whole and (values.dtype.kind != "f" or (may_round and np.isfinite(values).all())):
            ends = (int(end) * ratio for end in (values.min(), values.max()))
            if max(map(abs, ends)) + abs(offset) + ratio >= 2**63:
                raise Inexact("the times are too far from the date that they count from")
            whole = np.floor(values) if values.dtype.kind == "f" else values
            result = whole.astype("i8") * int(ratio) + int(offset)
            result += np.rint((values - whole).astype("f8") * int(ratio)).astype("i8")
            is_exact = True
        else:
            numbers = values.astype("f8")
            result = numbers * ratio.numerator / ratio.denominator + float(offset)
            back = (result - float(offset)) * ratio.denominator / ratio.numerator
            is_exact = float(offset) == offset and _are_same(back, values)
            if values.dtype.kind == "f" and noise:
                is_exact = not (np.spacing(np.abs(result)) / float(ratio) > noise).any() or is_exact
            if values.dtype.kind != "f":  # A fraction that does not end in binary would be rounded.
                step = ratio.denominator // (ratio.denominator & -ratio.denominator)
                is_exact = is_exact and (step == 1 or not (values.astype("i8") % step).any())
        typed = np.asarray(result).astype(dtype)
        if not (is_exact and _are_same(typed, result)):
            raise Inexact(f"{dtype} cannot hold the times exactly")
    return typed


def _are_same(one: Any, other: Any) -> bool:
    """Compares in both dtypes, because comparing an integer with a float rounds it."""
    has_nan = one.dtype.kind == other.dtype.kind == "f"
    pairs = (one, other), (one.astype(other.dtype), other)
    return all(np.array_equal(*pair, equal_nan=has_nan) for pair in pairs)


@lru_cache(maxsize=64)
def _parsed(clock: Clock) -> tuple[int, Any]:
    """Returns the unit in nanoseconds, and the date that is counted from."""
    unit, _, date = clock.units.partition(" since ")
    unit = unit.strip().lower()
    unit = _SHORT.get(unit) or _SHORT.get(unit.removesuffix("s")) or unit.removesuffix("s")
    lengths = _NANOSECONDS | (
        {"months": 30 * _NANOSECONDS["days"]} if clock.calendar == "360_day" else {}
    )
    if (length := lengths.get(f"{unit}s")) is None:
        raise Inexact(f"they cannot be restated exactly, because {unit}s have no fixed length")
    try:
        return length, cftime.num2date(0, f"seconds since {date.strip()}", clock.calendar)
    except (ValueError, TypeError) as error:
        raise Inexact(f"{clock.units!r} is not understood: {error}") from error
