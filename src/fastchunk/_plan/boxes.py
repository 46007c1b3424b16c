"""Cuts an array into boxes."""

import math
from collections.abc import Iterator

from fastchunk._plan.encoding import Shape

Box = tuple[slice, ...]


def divide_up(whole: int, part: int) -> int:
    return -(-whole // part)


def boxes_of(shape: Shape, lengths: Shape) -> Iterator[Box]:
    """Yields the boxes of a grid in C order. Those at the edges are clipped."""
    if not shape:
        yield ()
    elif math.prod(shape):
        for start in range(0, shape[0], lengths[0]):
            first = slice(start, min(start + lengths[0], shape[0]))
            yield from ((first, *rest) for rest in boxes_of(shape[1:], lengths[1:]))


def box_around(shape: Shape) -> Box:
    return tuple(slice(0, n) for n in shape)


def lengths_of(box: Box) -> Shape:
    return tuple(axis.stop - axis.start for axis in box)


def shifted(box: Box, by: Shape) -> Box:
    return tuple(slice(axis.start + n, axis.stop + n) for axis, n in zip(box, by, strict=True))


def corner_of(box: Box) -> Shape:
    return tuple(axis.start for axis in box)


def grown(unit: Shape | None, shape: Shape, most: int) -> Shape:
    """Returns a box of whole units with up to `most` elements. The last axes grow first."""
    lengths = [max(min(pair), 1) for pair in zip(unit or (1,) * len(shape), shape, strict=True)]
    for axis in reversed(range(len(shape))):
        times = max(most // math.prod(lengths), 1)
        lengths[axis] = max(min(lengths[axis] * times, shape[axis]), 1)
    return tuple(lengths)
