"""Carries out a verb of the accessor. xarray decides all but the numbers."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from fastchunk._parts.part import Part
from fastchunk._plan.errors import NotNative, fall_back
from fastchunk._progress import progress_bar
from fastchunk._reduce.request import request_for
from fastchunk._reduce.running import Runner
from fastchunk.xarray._rehearsal import Rehearsal, Step, rehearse, stepped
from fastchunk.xarray._selections import Selected, selected_in

_KNOWN = {"skipna", "min_count", "ddof", "keep_attrs"}


def reduced(data: Any, step: Step, how: str, dim: Any, options: dict[str, Any]) -> Any:
    def verb(subject: Any) -> Any:
        return getattr(subject, how)(dim, **options)

    progress, client = options.pop("progress", False), options.pop("client", None)
    given = step
    if step is not None and step[0] == "weighted":
        step = _on_own_labels(data, step[1][0])
    variables: Any = data.data_vars if isinstance(data, xarray.Dataset) else {None: data}
    native = {
        name: found for name, one in variables.items() if (found := selected_in(one.variable))
    }
    try:
        if not native or not all(data.sizes.values()):
            raise NotNative("the engine has not opened it, or it has been loaded or changed since")
        are_floats = all(variables[name].dtype.kind == "f" for name in native)
        is_double = are_floats and np.dtype(options.get("dtype") or "f4") == "f8"
        if unknown := options.keys() - _KNOWN - ({"dtype"} if is_double else set()):
            raise NotNative(f"{min(unknown)} is left to xarray")
        weights = _weights_in(data, step, how)
        rehearsal = rehearse(data, step, verb)
        with progress_bar(is_wanted=progress) as bar:
            job = _Job(data, rehearsal, how, options, weights, Runner(client=client, progress=bar))
            return job.result(native, lambda rest: verb(stepped(rest, step)))
    except NotNative as obstacle:
        names = list(variables) if isinstance(data, xarray.Dataset) else [data.name]
        fall_back(lambda: f"the {how} of {', '.join(map(str, names))}", obstacle)
    return verb(stepped(data, given))


def _on_own_labels(data: Any, weights: Any) -> Step:
    """As in xarray, a region may be weighted with the weights of the whole grid."""
    data.weighted(weights)  # xarray refuses missing values in them.
    if xarray.get_options()["arithmetic_join"] == "inner":  # type: ignore[no-untyped-call]
        weights = xarray.align(data.coords.to_dataset(), weights, join="inner", copy=False)[1]
    return "weighted", (weights,), {}


def _weights_in(data: Any, step: Step, how: str) -> Any:
    if step is None or step[0] != "weighted":
        return None
    weights = step[1][0]
    if not set(weights.dims) <= set(data.dims) or weights.dtype.kind not in "biuf":
        raise NotNative("the weights have other dimensions, or are not real numbers")
    try:
        xarray.align(data, weights, join="exact", copy=False)
    except ValueError:
        raise NotNative("the weights have other labels") from None
    if how in ("std", "var") and (weights < 0).any():
        raise NotNative("some weights are negative")
    return weights.compute()


class _Job:
    def __init__(
        self,
        data: Any,
        rehearsal: Rehearsal,
        how: str,
        options: dict[str, Any],
        weights: Any,
        runner: Runner,
    ) -> None:
        self._data, self._how, self._options, self._runner = data, how, options, runner
        self._weights = weights
        self._model, self._reduced, self._grouping = rehearsal

    def result(self, native: dict[Any, Selected], by_xarray: Callable[[Any], Any]) -> Any:
        data, model = self._data, self._model
        coordinates = self._coordinates()
        if isinstance(data, xarray.DataArray):
            variable = self._variable(data.variable, native[None], model.variable)
            return xarray.DataArray(variable, coordinates, name=model.name)
        # xarray has its own rules for a variable that lacks some of the dimensions.
        needed = set(self._weights.dims) if self._weights is not None else set()
        needed |= {self._grouping.dim} if self._grouping else set()
        variables = {
            name: self._variable(data[name].variable, found, model[name].variable)
            for name, found in native.items()
            if name in model.data_vars
            and needed <= set(found.dims)
            and self._reduced.intersection(found.dims)
        }
        if model.data_vars.keys() - variables.keys():
            # Each dimension must remain, even if it has no coordinate.
            holders = {f"\0{dim}": (dim, np.zeros(n)) for dim, n in data.sizes.items()}
            variables |= by_xarray(data.drop_vars(variables).assign(holders)).variables
        result = xarray.Dataset({name: variables[name] for name in model.data_vars}, coordinates)
        result.attrs, result.encoding = model.attrs, model.encoding
        return result

    def _coordinates(self) -> Any:
        """Those that the stand-in has cut short come from the data itself."""
        variables, indexes = {}, {}
        new_dim = self._grouping and self._grouping.new_dim
        for name, coordinate in self._model.coords.items():
            is_cut = any(dim != new_dim for dim in coordinate.dims)
            origin = self._data if is_cut else self._model
            if is_cut and (
                name not in origin.coords or set(origin[name].dims) != set(coordinate.dims)
            ):
                raise NotNative(f"xarray works out the coordinate {name}")
            variables[name] = (
                origin.coords.variables[name].transpose(*coordinate.dims).copy(deep=False)
            )
            variables[name].attrs = coordinate.attrs
            if name in origin.xindexes:
                indexes[name] = origin.xindexes[name]
        return xarray.Coordinates(variables, indexes)

    def _variable(self, variable: Any, selected: Selected, model: Any) -> Any:
        dims, grouping = selected.dims, self._grouping
        if grouping and grouping.dim not in dims:
            raise NotNative("the dimension of the groups has a single index")
        order = sorted(
            self._reduced.intersection(dims), key=lambda dim: not grouping or dim != grouping.dim
        )
        kept: list[Hashable] = [
            grouping.new_dim if grouping and dim == grouping.dim else dim
            for dim in dims
            if dim not in self._reduced or (grouping and dim == grouping.dim)
        ]
        values = selected.use(
            lambda part: self._values(part, selected, tuple(map(dims.index, order)), model.dtype)
        )
        result: Any = xarray.Variable(kept, values)
        if grouping is not None:
            result = _with_empty_groups(
                result, model, grouping.new_dim, np.unique(grouping.numbers)
            )
        result = result.set_dims(model.dims)
        return xarray.Variable(
            model.dims,
            np.array(result.values, copy=None if result.values.flags.writeable else True),
            model.attrs,
            model.encoding,
        )

    def _values(self, part: Part, selected: Selected, axes: tuple[int, ...], dtype: Any) -> Any:
        options, groups, weights = self._options, None, None
        if self._grouping is not None:  # The empty groups are left out here.
            numbers = self._grouping.numbers
            groups = np.where(
                numbers < 0, -1, np.searchsorted(np.unique(numbers[numbers >= 0]), numbers)
            )
        if self._weights is not None:
            single = {dim: 0 for dim in self._weights.dims if dim not in selected.dims}
            weights = self._weights.variable.isel(single).set_dims(selected.dims).values
            # For xarray, a NaN times False is still NaN.
            weights = (
                weights.astype("u1")
                if weights.dtype == bool and part.dtype.kind == "f"
                else weights
            )
        least = options.get("min_count") if self._how == "sum" else None
        skipna = options.get("skipna") in (None, True)
        hows = (
            [self._how, "count"]
            if least and (skipna or part.dtype.kind != "f") and dtype.kind == "f"
            else [self._how]
        )
        request = request_for(
            part, hows, axes, selected.key, groups, weights, skipna, options.get("ddof", 0)
        )
        if request.dtype.kind == dtype.kind == "f":
            request = replace(request, dtype=np.result_type(request.dtype, dtype))
        self._runner.threads, self._runner.strict, _ = selected.settings
        values, *counts = self._runner.answers(request)
        values = np.asarray(values).astype(dtype, copy=False)
        return np.where(counts[0] < least, dtype.type("nan"), values) if counts else values


def _with_empty_groups(found: Any, model: Any, dim: Hashable, numbers: Any) -> Any:
    """Those get what xarray has given them in the rehearsal."""
    numbers = numbers[numbers >= 0]
    if len(numbers) == model.sizes[dim]:
        return found
    sizes = {**found.sizes, dim: model.sizes[dim]}
    single = {one: 0 for one in model.dims if one != dim}
    whole = model.isel(single).set_dims(sizes).copy(deep=True)
    whole[{dim: numbers}] = found
    return whole
