"""Says which totals the core must keep for each answer, and works the answers out from them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastchunk import _core
from fastchunk._parts.reads import convert
from fastchunk._plan.conversion import DType
from fastchunk._plan.encoding import Shape
from fastchunk._reduce.request import Request

_DOUBLE, _WHOLE = np.dtype("f8"), np.dtype("i8")


class Measure(NamedTuple):
    """`cpp/kernels/kernels.hpp` describes the statistics."""

    statistic: str
    dtype: DType  # what the values are cast to first
    skips_nan: bool
    totals: NDArray[Any]  # with a first axis for its planes
    edges: NDArray[np.float64] | None = None


def new_measures(request: Request, shape: Shape) -> dict[str, Measure]:
    names = dict.fromkeys(name for how in request.hows for name in _needed_for(how, request))
    return {name: _new_measure(name, request, shape) for name in names}


def answer(
    how: str, request: Request, measures: dict[str, Measure], counts: Any, threads: int | None
) -> NDArray[Any]:
    """`counts` says how many values each slot has had, NaN included."""
    totals = {name: measure.totals for name, measure in measures.items()}
    first, *_ = needed = _needed_for(how, request) or ["none"]
    if request.unpacking is not None:
        extremes = _core.new_result(totals[first].shape, request.unpacking.dtype)
        convert(totals[first], request.unpacking, extremes, threads)
        totals[first] = extremes
    if "missing" in needed:
        counts = counts - totals["missing"][0]
    if how in ("count", "min", "max"):
        return np.asarray(
            counts if how == "count" else _extreme(totals[first][0, ...], request, counts)
        )
    with np.errstate(all="ignore"):
        if first == "spread":
            weight, _, linear, square = totals[first]
            divisor = np.maximum(weight - request.ddof, 0)
            variance = np.maximum(square - linear * (linear / weight), 0) / divisor
            variance = np.where((divisor == 0) & request.skipna, np.nan, variance)
            return np.asarray(np.sqrt(variance) if how == "std" else variance)
        total = totals[first][0, ...]
        if first == "exact_sum" and _dtype_of_sum(request).kind == "i":
            total = total.view(_WHOLE)
        if how == "sum":
            return total
        if "weight" in needed:
            counts = np.where(totals["weight"][0] == 0, np.nan, totals["weight"][0])
        mean = _core.new_result(total.shape, dtype_of(how, request))
        np.divide(total, counts, out=mean, dtype=_DOUBLE, casting="same_kind")
        return mean


def dtype_of(how: str, request: Request) -> DType:
    if how in ("count", "min", "max"):
        return np.dtype(np.intp) if how == "count" else request.dtype
    if how == "sum":
        return _dtype_of_sum(request)
    dtype = request.dtype if request.dtype.kind == "f" else _DOUBLE
    return dtype if request.weights is None else np.result_type(dtype, request.weights.dtype)


def _dtype_of_sum(request: Request) -> DType:
    products = np.zeros(0, request.dtype)
    if request.weights is not None:
        products = products * np.zeros(0, request.weights.dtype)
    dtype: DType = products.sum().dtype
    return dtype


def _needed_for(how: str, request: Request) -> list[str]:
    has_nan, is_weighted = request.dtype.kind == "f", request.weights is not None
    is_whole = _dtype_of_sum(request).kind != "f"
    if how == "sum":
        return ["exact_sum" if is_whole else "sum"]
    if how == "mean":
        count = math.prod(request.part.shape[axis] for axis in request.reduced)
        is_scaled = request.weights is not None and request.weights.dtype != bool
        cannot_wrap = is_whole and not is_scaled and count * 256**request.dtype.itemsize < 2**63
        divisor = ["weight"] if is_weighted else ["missing"] if request.skipna else []
        return ["exact_sum" if cannot_wrap else "sum", *divisor]
    if how == "count":
        return ["missing"] if has_nan else []
    return [{"min": "least", "max": "greatest", "std": "spread", "var": "spread"}.get(how, how)]


def _new_measure(name: str, request: Request, shape: Shape) -> Measure:
    own, skipna = request.part.dtype, request.skipna
    if name in ("least", "greatest"):
        limits = (np.iinfo(own).max, np.iinfo(own).min) if own.kind != "f" else (np.inf, -np.inf)
        start = np.nan if skipna else limits[name == "greatest"]
        return Measure(name, own, skipna, _filled((1, *shape), own, start))
    if name == "exact_sum":
        is_scaled = request.weights is not None and request.weights.dtype != bool
        return Measure(
            name, _WHOLE if is_scaled else own, False, _filled((1, *shape), np.dtype("u8"))
        )
    if name == "occurrences":
        return Measure(name, own, False, np.zeros((256**own.itemsize, *shape), "u8"))
    if request.edges is not None:
        totals = np.zeros((len(request.edges) - 1, *shape), "u8")
        return Measure(name, _DOUBLE, False, totals, request.edges)
    is_own = own.kind == "f"
    planes = 4 if name == "spread" else 1
    return Measure(name, own if is_own else _DOUBLE, skipna, _filled((planes, *shape), _DOUBLE))


def _filled(shape: Shape, dtype: DType, start: Any = 0) -> NDArray[Any]:
    """With `np.zeros`, each page would fault once when it is read and again when it is written."""
    totals = _core.new_result(shape, dtype)
    totals.fill(start)
    return totals


def _extreme(found: NDArray[Any], request: Request, counts: Any) -> NDArray[Any]:
    is_empty = np.equal(counts, 0)
    return (
        np.where(is_empty, np.nan, found) if request.dtype.kind == "f" and is_empty.any() else found
    )
