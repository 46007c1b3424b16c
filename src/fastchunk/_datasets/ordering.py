"""Finds the dimension along which files follow each other, and their order along it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from fastchunk._datasets.agreement import differ
from fastchunk._datasets.description import Description, Variable, name_of
from fastchunk._datasets.packing import unpacked
from fastchunk._datasets.times import clocks_of
from fastchunk._parts.arrays import MemoryPart
from fastchunk._parts.reads import have_same_values, values_of


def dimension_to_join(files: Sequence[Description]) -> str:
    first = files[0]
    used = dict.fromkeys(path for one in first.variables.values() for path in one.dimensions)
    unlimited = {name_of(path) for path in used if first.dimensions[path].is_unlimited}
    if len(unlimited) == 1 and _differs_or_has_no_labels(files, next(iter(unlimited))):
        return unlimited.pop()
    differing = {name_of(path) for path in first.coordinates() if _differs(files, path)}
    for candidates in differing, unlimited & differing, unlimited:
        if len(candidates) == 1:
            return candidates.pop()
    which = f"the coordinates {', '.join(sorted(differing))}" if differing else "no coordinates"
    raise ValueError(
        f"{which} differ between {first.location} and {files[1].location}, so `along` must name "
        f"the dimension to join them along: one of {', '.join(dict.fromkeys(map(name_of, used)))}"
    )


def ordered(files: Sequence[Description], along: str) -> list[Description]:
    """Sorts the files by their labels, and refuses an overlap. Without labels, nothing changes."""
    if (path := labels_of(files, along)) is None or len(files) == 1:
        return list(files)
    ends = [(ends_of(file.variables[path]), file) for file in files]
    filled = [(own, file) for own, file in ends if own]
    falling = [file for (first, last), file in filled if first > last]
    rising = [file for (first, last), file in filled if first < last]
    if (is_falling := bool(falling)) and rising:
        raise differ(rising[0], falling[0], f"whether {along} rises or falls", _AS_A_LIST)
    filled.sort(key=lambda item: item[0][0], reverse=is_falling)
    for ((_, last), before), ((first, _), after) in pairwise(filled):
        if not (last > first if is_falling else last < first):
            raise ValueError(
                f"{before.location} and {after.location} overlap in {along}; leave one out, or "
                f"{_AS_A_LIST}"
            )
    return [file for _, file in filled] + [file for own, file in ends if not own]


def labels_of(files: Sequence[Description], along: str) -> str | None:
    """Returns the path of the dimension's coordinate.

    If it has none, or one that is the same throughout, another variable of times may do instead.
    """
    first = files[0]
    own = [path for path in first.coordinates() if name_of(path) == along]
    times = [path for path in clocks_of(first) if first.variables[path].dims == (along,)]
    if not set(times) - set(own):
        return next(iter(own), None)
    for path in own + times:
        if len({end for file in files for end in ends_of(file.variables[path])}) > 1:
            return path
    return (own + times)[0]


def ends_of(coordinate: Variable) -> tuple[Any, ...]:
    """Returns the first and the last label, or nothing if there is none.

    With a negative scale or `_Unsigned`, the stored numbers may sort differently from the labels.
    """
    is_packed = coordinate.attributes.keys() & {"scale_factor", "_Unsigned"}
    if not (labels := (unpacked(coordinate) if is_packed else coordinate).values).shape[0]:
        return ()
    is_held = isinstance(labels, MemoryPart)
    return tuple(values_of(labels)[[0, -1]] if is_held else values_of(labels, [0, -1]))


def _differs(files: Sequence[Description], path: str) -> bool:
    first = files[0].variables[path].values
    return not all(have_same_values(first, file.variables[path].values) for file in files[1:])


def _differs_or_has_no_labels(files: Sequence[Description], dim: str) -> bool:
    return (path := labels_of(files, dim)) is None or _differs(files, path)


_AS_A_LIST = "give the files as a list, to join them in that order all the same"
