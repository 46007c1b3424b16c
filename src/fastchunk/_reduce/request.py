"""Checks what is asked of a reduction, before anything is read."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from fastchunk._core import Selection
from fastchunk._parts.composed import Converted, Window
from fastchunk._parts.part import Part
from fastchunk._plan.conversion import Conversion, DType
from fastchunk._plan.queries import Indices
from fastchunk._sources.mosaic.mosaic import ranges_of

HOWS = ("sum", "mean", "min", "max", "std", "var", "count")


@dataclass(frozen=True)
class Request:
    """The axes are those of `part`, in which an axis that an integer selects has a length of 1."""

    part: Part  # in a dtype that the kernels take
    dtype: DType  # of the values themselves
    hows: tuple[str, ...]
    reduced: frozenset[int]
    group_axis: int | None = None
    groups: Indices | None = None
    group_count: int = 0
    weights: NDArray[Any] | None = None  # with every axis, of which some may have a length of 1
    skipna: bool = False
    ddof: float = 0
    edges: NDArray[np.float64] | None = None  # of a histogram
    unpacking: Conversion | None = None  # from the extreme of `part` to that of the values

    @property
    def slots_shape(self) -> tuple[int, ...]:
        """The shape of the result, if the axes that are reduced were kept with a length of 1."""
        return tuple(
            self.group_count if axis == self.group_axis else 1 if axis in self.reduced else n
            for axis, n in enumerate(self.part.shape)
        )

    @property
    def result_shape(self) -> tuple[int, ...]:
        gone = self.reduced - {self.group_axis}
        return tuple(n for axis, n in enumerate(self.slots_shape) if axis not in gone)


def request_for(
    part: Part,
    hows: Iterable[str],
    axis: Any = None,
    selection: Any = ...,
    groups: Any = None,
    weights: Any = None,
    skipna: bool = False,
    ddof: float = 0,
) -> Request:
    names = tuple(map(_checked_how, hows))
    if not names:
        raise ValueError(f"how must name at least one of {', '.join(HOWS)}")
    if (dtype := part.dtype).kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(f"only booleans, integers and floats can be reduced, not {dtype}")
    chosen = Selection(selection, part.shape)
    own = [nth for nth, item in enumerate(chosen.items) if not isinstance(item, int)]
    axes = range(len(own)) if axis is None else normalize_axis_tuple(_integers(axis), len(own))
    kept = {own[nth] for nth in range(len(own)) if nth not in axes}
    taken = np.dtype({"b1": "u1", "f2": "f4"}.get(dtype.str[1:], dtype.str[1:]))
    part = Converted(Window(part, ranges_of(chosen)), Conversion(dtype).astype(taken))
    group_axis = None
    if groups is not None:
        if not axes:
            raise ValueError("groups need an axis to reduce")
        groups = _checked_groups(groups, part.shape[group_axis := own[axes[0]]])
    if weights is not None:
        if np.ndim(weights) == 1 and len(axes) == 1 and axes[0] != len(own) - 1:
            _require_one_meaning(len(weights), chosen.shape, axes[0])
        weights = _checked_weights(weights, chosen.shape, names)
        weights = np.expand_dims(weights, tuple(set(range(len(part.shape))) - set(own)))
    return Request(
        part,
        dtype.newbyteorder("="),
        names,
        frozenset(range(len(part.shape))) - kept,
        group_axis,
        groups,
        0 if groups is None else int(groups.max(initial=-1)) + 1,
        weights,
        bool(skipna) and dtype.kind == "f",
        float(ddof),
    )


def _integers(axis: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, axis if isinstance(axis, tuple | list) else [axis]))
    except TypeError:
        raise TypeError(f"axis must be None, an integer or a tuple of them, not {axis!r}") from None


def _checked_how(how: Any) -> str:
    if (name := str(how).strip().lower()) not in HOWS:
        raise ValueError(f"how must be one of {', '.join(HOWS)}, or a list of them, not {how!r}")
    return name


def _checked_groups(given: Any, length: int) -> Indices:
    groups = np.asarray(given)
    if groups.shape != (length,):
        raise ValueError(f"groups has shape {groups.shape}, but its axis has a length of {length}")
    if groups.size and groups.dtype.kind not in "biu":
        raise TypeError(f"groups must be integers, not {groups.dtype}")
    if groups.size and not -1 <= int(groups.min()) <= int(groups.max()) < 2**40:
        raise ValueError("groups must be numbers from 0 up, or -1 to leave an index out")
    return groups.astype(np.int64)


def _checked_weights(given: Any, shape: tuple[int, ...], hows: tuple[str, ...]) -> NDArray[Any]:
    if others := [how for how in hows if how in ("min", "max", "count")]:
        raise ValueError(f"weights are for sums, means and spreads, and not for {others[0]}")
    weights = np.asarray(given.filled(0) if np.ma.isMaskedArray(given) else given)
    if weights.dtype.kind not in "biuf" or weights.itemsize > 8:
        raise TypeError(f"weights must be booleans, integers or floats, not {weights.dtype}")
    try:
        np.broadcast_to(weights, shape)
    except ValueError:
        raise ValueError(
            f"weights of shape {weights.shape} do not broadcast to {shape}; give them a length "
            "of 1 along each later axis that they do not vary on, as in weights[:, None]"
        ) from None
    # What the user has broadcast is undone, so that no step here takes memory for all of it.
    once: Any = [slice(None) if stride else slice(1) for stride in weights.strides]
    weights = np.require(weights[(*once, ...)], weights.dtype.newbyteorder("="), "A")
    if {"std", "var"}.intersection(hows) and weights.min(initial=0) < 0:
        raise ValueError("the weights of a spread must not be negative")
    return weights.reshape((1,) * (len(shape) - weights.ndim) + weights.shape)


def _require_one_meaning(length: int, shape: tuple[int, ...], axis: int) -> None:
    """Broadcasting lays such weights along the last axis, and `np.average` along `axis`."""
    if 1 < length == shape[axis] == shape[-1]:
        raise ValueError(
            f"the weights fit both axis {axis} and the last axis; give them {len(shape)} "
            "dimensions, with a length of 1 along the others"
        )
