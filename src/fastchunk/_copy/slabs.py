"""Chooses the shape of the slabs in which an array is moved from one grid of chunks to another.

A slab is made of whole units (chunks or shards) of the target, so that each unit is written once,
by one thread or task. A source chunk that straddles several slabs is decoded once for each.
"""

import math

from fastchunk._plan.boxes import divide_up
from fastchunk._plan.encoding import Shape


def visits(shape: Shape, slab: Shape, grid: Shape) -> int:
    """Returns the number of chunks of `grid` that each slab touches, summed over the slabs."""
    return math.prod(map(_visits_along, shape, slab, grid))


def best_slab(shape: Shape, unit: Shape, grid: Shape, most: int, enough: int) -> Shape:
    """Returns the shape of slab that cuts the fewest chunks of `grid`.

    It has at most `most` elements, unless one unit is larger than that. A slab that could be
    smaller is grown to about `enough` elements.
    """
    least = tuple(map(min, shape, unit))
    # The shape is built one axis at a time. `front` is the Pareto front of (size, visits, shape so
    # far): a shape is dropped if one that is no larger has no more visits.
    front: list[tuple[int, int, Shape]] = [(1, 1, ())]
    for axis, (n, step, chunk) in enumerate(zip(shape, unit, grid, strict=True)):
        room = max(most // math.prod(least[axis + 1 :]), math.prod(least[: axis + 1]))
        longer = sorted(
            (size * length, count * _visits_along(n, length, chunk), (*slab, length))
            for size, count, slab in front
            for length in _lengths_to_try(n, step, chunk, room // size)
        )
        front = []
        for candidate in longer:
            if not front or candidate[1] < front[-1][1]:
                front.append(candidate)
    slab = list(front[-1][2])
    for axis in reversed(range(len(slab))):  # Long rows are the fastest to copy.
        factor = max(min(most, enough) // math.prod(slab), 1)
        factor = _evened(factor, divide_up(shape[axis], slab[axis]))
        slab[axis] = min(slab[axis] * factor, shape[axis])
    return tuple(slab)


def _evened(length: int, whole: int) -> int:
    """Returns the least length that cuts `whole` into as few stretches as `length` does."""
    return divide_up(whole, divide_up(whole, length))


def _visits_along(n: int, length: int, chunk: int) -> int:
    cuts = (n - 1) // length - (n - 1) // math.lcm(length, chunk)
    return divide_up(n, chunk) + cuts


def _lengths_to_try(n: int, step: int, chunk: int, longest: int) -> set[int]:
    """Returns candidate lengths of a slab along an axis of length `n`, up to `longest`.

    Each is a multiple of `step`, or the whole axis. Some are near simple fractions of the axis, of
    a source chunk or of `longest`, and others double in size to cover every magnitude.
    """
    both = math.lcm(step, chunk)
    wishes = {whole // parts for whole in (n, chunk, longest) for parts in range(1, 9)}
    wishes |= {base << k for base in (step, 3 * step, both) for k in range(n.bit_length())}
    rounded = {wish // step * step + up for wish in wishes for up in (0, step)}
    lengths = {min(length, n) for length in rounded | {longest // both * both}}
    return {length for length in lengths if 0 < length <= longest}
