"""Has xarray apply a verb to a tiny stand-in, which shows the labels, attributes and dtypes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import xarray

from fastchunk._plan.errors import NotNative
from fastchunk._plan.queries import Indices

Step = tuple[str, tuple[Any, ...], dict[str, Any]] | None  # such as `groupby`, with its arguments


class Grouping(NamedTuple):
    dim: Hashable  # the one that is grouped
    new_dim: Hashable
    numbers: Indices  # for each index, the position of its group in the result, or -1


class Rehearsal(NamedTuple):
    result: Any
    reduced: set[Hashable]  # the dimensions that the verb has taken away, or grouped
    grouping: Grouping | None


def stepped(data: Any, step: Step) -> Any:
    return data if step is None else getattr(data, step[0])(*step[1], **step[2])


def rehearse(data: Any, step: Step, verb: Callable[[Any], Any]) -> Rehearsal:
    """Raises NotNative if the groups are not a plain partition of one dimension."""
    if step is None or step[0] == "weighted":
        small = _stand_in(data, None)
        weights = step and _stand_in(step[1][0], None, value=1)
        result = verb(small if weights is None else small.weighted(weights))
        return Rehearsal(result, set(data.dims) - set(result.dims), None)
    dim = _grouped_dim(data, step)
    result = verb(grouped := stepped(_stand_in(data, dim), step))
    new_dims = [one for one in result.dims if one == dim or one not in data.dims]
    if len(new_dims) != 1 or new_dims[0] not in result.indexes:
        raise NotNative("the groups do not make one new dimension")
    labels, groups = result.indexes[new_dims[0]], grouped.groups
    if not labels.is_unique or labels.nlevels != 1:
        raise NotNative("the groups have no labels of their own")
    numbers = np.full(data.sizes[dim], -1)
    for number, members in zip(labels.get_indexer(list(groups)), groups.values(), strict=True):
        if number < 0 or (numbers[members] >= 0).any():
            raise NotNative("the groups overlap")
        numbers[members] = number
    reduced = set(data.dims) - set(result.dims) | {dim}
    return Rehearsal(result, reduced, Grouping(dim, new_dims[0], numbers))


def _grouped_dim(data: Any, step: tuple[str, tuple[Any, ...], dict[str, Any]]) -> Hashable:
    _, arguments, options = step
    given = arguments[0] if arguments else options.get("group", options.get("indexer"))
    if given is None:
        given = [
            name for name in options if name in data.coords or name.partition(".")[0] in data.coords
        ]
    if not isinstance(given, str | xarray.DataArray):
        if not isinstance(given, list | tuple | dict) or len(given) != 1:
            raise NotNative("the groups are of several variables")
        (given,) = given
    if isinstance(given, str) and given.partition(".")[0] in getattr(data, "data_vars", ()):
        raise NotNative("the groups are of a data variable")
    group = data[given] if isinstance(given, str) else given
    if group.ndim != 1 or group.chunks is not None:
        raise NotNative("the groups span several dimensions, or are in dask")
    dim: Hashable = group.dims[0]
    return dim


def _stand_in(data: Any, whole: Hashable | None, value: int = 0) -> Any:
    """Keeps one index of each dimension but `whole`, and reads no variable of real numbers."""
    small = data.isel({dim: slice(1) for dim in data.dims if dim != whole})
    if isinstance(small, xarray.DataArray):
        return small.copy(deep=False, data=np.full(small.shape, value, small.dtype))
    stand_ins = {
        name: np.full(one.shape, value, one.dtype) if one.dtype.kind in "biuf" else one.data
        for name, one in small.data_vars.items()
    }
    return small.copy(data=stand_ins)
