"""Reductions give what NumPy does in float64, or in exact integers."""

import math
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import zarr
from support.sources import KINDS, stored

import fastchunk
from fastchunk import _core
from fastchunk._reduce import tiles

DTYPES = "?", "i1", "u1", ">i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f4", ">f4", "f8", "f8"


def pick(random, *choices):
    return choices[random.integers(len(choices))]


@contextmanager
def small_blocks(piece):
    """Blocks and pieces then end everywhere, even within a number, and every job gets threads."""
    usual = _core.swap_tuning([piece, 3 * piece + 1, 1, 2**40])
    try:
        yield
    finally:
        _core.swap_tuning(usual)


def random_values(random, shape, dtype):
    if dtype.kind == "f":
        values = (random.standard_normal(shape) + pick(random, 0, 50)).astype(dtype)
        for odd in pick(random, [], [np.nan], [np.nan], [np.inf, -np.inf, np.nan]):
            values[random.random(shape) < pick(random, 0.002, 0.3)] = odd
    else:
        values = random.integers(0, 256, (*shape, dtype.itemsize), "u1").view(dtype)[..., 0]
        values = values.view("u1") > 99 if dtype.kind == "b" else values
    values[: shape[0] // pick(random, 2, 99)] = 0  # Such chunks are absent, or constant.
    return values


def random_item(random, length):
    start, stop = sorted(random.integers(0, length + 1, 2).tolist())
    return pick(
        random,
        *[slice(None)] * 4,
        slice(start, stop),
        slice(start, None, pick(random, 2, 3, -1, -2)),
        int(random.integers(length)),
        random.integers(0, length, random.integers(1, 2 * length + 1)),
    )


def expected_of(values, how, axes, weights, skipna, ddof):
    """Returns the answer, and the size of the terms that it may be rounded by."""
    if how in ("min", "max", "count"):
        if how == "count":
            return np.sum(values == values, axes), 0
        return getattr(np, f"nan{how}" if skipna else how)(values, axes), 0
    weights = np.broadcast_to(True if weights is None else weights, values.shape)
    if how == "sum" and np.result_type(values, weights).kind != "f":
        whole = (values[..., None] * weights[..., None])[..., :0].sum().dtype
        return (values.astype(whole) * weights.astype(whole)).sum(axes), 0
    counts = (weights if weights.dtype == bool else True) & ~(skipna & (values != values))
    values, weights = (np.where(counts, one.astype("f8"), 0) for one in (values, weights))
    total, weight = (values * weights).sum(axes, keepdims=True), weights.sum(axes, keepdims=True)
    size = np.abs(values * weights).sum(axes)
    if how == "sum":
        return total.squeeze(axes), size
    mean = np.where(weight == 0, np.nan, total / weight)
    if how == "mean":
        return mean.squeeze(axes), size / weight.squeeze(axes)
    squares = (np.where(counts, values - mean, 0) ** 2 * weights).sum(axes, keepdims=True)
    variance = np.where(weight > ddof * skipna, squares / np.maximum(weight - ddof, 0), np.nan)
    noise = np.abs(mean) if how == "std" else 1e-13 * mean**2
    return (variance if how == "var" else np.sqrt(variance)).squeeze(axes), noise.squeeze(axes)


def assert_close(found, expected, size):
    assert np.shape(found) == np.shape(expected)
    if found.dtype.kind != "f":
        return np.testing.assert_array_equal(found, expected)
    rounded, precision = np.asarray(expected).astype(found.dtype), np.finfo(found.dtype)
    error = (
        max(2 * precision.eps, 1e-11) * np.abs(rounded)
        + 1e-13 * np.nan_to_num(size)
        + precision.tiny
    )
    is_right = (
        (np.abs(found - rounded) <= error)
        | (found == rounded)
        | (np.isnan(found) & np.isnan(rounded))
    )
    assert is_right.all(), (np.ravel(found)[~is_right.ravel()], rounded.ravel()[~is_right.ravel()])
    return None


def check_one(random, array, values):
    key = tuple(random_item(random, n) for n in values.shape)
    chosen = values
    for axis, item in reversed(list(enumerate(key))):
        chosen = np.asarray(chosen[(slice(None),) * axis + (item,)])
    axes = tuple(random.permutation(chosen.ndim)[: random.integers(chosen.ndim + 2)].tolist())
    weights, groups = None, None
    hows = ["sum", "mean", "var", "std"]
    if random.random() < 0.4:
        shape = [pick(random, 1, n, n) for n in chosen.shape][random.integers(2) :]
        weights = random.integers(0, 4, shape).astype(pick(random, "?", "?", "i2", "f4", "f8"))
        weights = np.asarray(weights, order=pick(random, "C", "F"))
    elif chosen.size:
        hows += ["min", "max", "count"]
    hows = random.permutation(hows)[:3].tolist()
    if axes and random.random() < 0.4:
        groups = random.integers(-1, 4, chosen.shape[axes[0]])
        groups = pick(random, np.sort, np.asarray)(
            np.unique([-1, *groups], return_inverse=True)[1][1:] - 1
        )
    options = {"skipna": pick(random, False, True), "ddof": pick(random, 0, 1)}
    asked = {"selection": key, "groups": groups, "weights": weights, **options}
    results = fastchunk.reduce(array, hows, axes, **asked, threads=1)
    for found, again in zip(
        results, fastchunk.reduce(array, hows, axes, **asked, threads=5), strict=True
    ):
        assert found.tobytes() == again.tobytes() or np.array_equal(found, again, equal_nan=True)
    options["skipna"] &= values.dtype.kind == "f"
    for how, found in zip(hows, results, strict=True):
        if weights is None:
            assert found.dtype == (
                int if how == "count" else getattr(np.ones(2, values.dtype), how)().dtype
            )
        if groups is None:
            assert_close(found, *expected_of(chosen, how, axes, weights, **options))
            continue
        place = axes[0] - sum(axis < axes[0] for axis in axes)
        assert found.shape[place] == groups.max(initial=-1) + 1
        for group in range(found.shape[place]):
            own = [
                one
                if one is None
                else np.broadcast_to(one, chosen.shape).compress(groups == group, axes[0])
                for one in (chosen, weights)
            ]
            assert_close(
                found.take(group, place), *expected_of(own[0], how, axes, own[1], **options)
            )


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("kind", KINDS)
def test_random_reductions(tmp_path, kind, monkeypatch):
    for seed in range(14):
        random = np.random.default_rng([seed, KINDS.index(kind)])
        rank = int(random.integers(1, 5))
        shape = tuple(random.integers(1, [3000, 120, 40, 14][rank - 1], rank).tolist())
        chunks = tuple(int(pick(random, n, random.integers(n // 6, n) + 1)) for n in shape)
        values = random_values(random, shape, np.dtype(pick(random, *DTYPES)))
        monkeypatch.setattr(tiles, "_USUAL_TOTALS", pick(random, 2**12, 2**20))
        with (
            stored(kind, values, chunks, tmp_path) as array,
            small_blocks(pick(random, 61, 1000, 16384)),
            warnings.catch_warnings(action="ignore"),
        ):
            for _ in range(6):
                check_one(random, array, values)


@pytest.mark.parametrize("chunks", [(1, 300, 400), (9, 64, 50), (120, 300, 400)])
@pytest.mark.parametrize("axis", [None, 0, 2, (1, 2)])
def test_many_cells_give_the_same_bits_on_any_number_of_threads(tmp_path, chunks, axis):
    values = np.random.default_rng(0).standard_normal((120, 300, 400), "f4").astype("f8") / 3
    array = zarr.create_array(tmp_path, data=values, chunks=chunks, compressors=None)
    found = [fastchunk.reduce(array, ["sum", "var"], axis, threads=n) for n in (1, 2, 7, 64)]
    assert len({total.tobytes() + variance.tobytes() for total, variance in found}) == 1
    np.testing.assert_allclose(found[0], [values.sum(axis), values.var(axis)], atol=1e-9)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_float32_is_right_to_its_last_digit(tmp_path, axis):
    values = (1e4 + np.random.default_rng(0).standard_normal((2_000_000, 2))).astype("f4")
    values = values if axis != 1 else np.ascontiguousarray(values.T)
    array = zarr.create_array(tmp_path, data=values, compressors=None)
    for how in "mean", "std":
        expected = getattr(values.astype("f8"), how)(axis)
        np.testing.assert_allclose(fastchunk.reduce(array, how, axis), expected, rtol=1e-7)


def test_a_spread_keeps_its_digits_far_from_zero(tmp_path):
    values = 1e12 + np.random.default_rng(0).standard_normal(300_000)
    array = zarr.create_array(tmp_path, data=values, chunks=(1000,))
    np.testing.assert_allclose(fastchunk.reduce(array, "var"), (values - 1e12).var(), rtol=1e-12)


@pytest.mark.parametrize("fill", [3, np.nan])
def test_absent_chunks_count_as_their_fill_value(tmp_path, fill):
    shape = 10**4 + 1, 10**4 + 7, 99
    array = zarr.create_array(
        tmp_path, shape=shape, chunks=(2000, 2000, 50), dtype="f4", fill_value=fill
    )
    size = math.prod(shape)
    found = fastchunk.reduce(array, ["sum", "count", "std"], skipna=True)
    np.testing.assert_array_equal(
        found, [np.float32(3 * size), size, 0] if fill == 3 else [0, 0, np.nan]
    )


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["i1", ">u2", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_histograms(tmp_path, dtype):
    values = np.abs(np.random.default_rng(0).standard_normal((70, 90)) * 30).astype(dtype)
    values[:20] = 0
    array = zarr.create_array(tmp_path, data=values, chunks=(20, 33))
    for bins, span in (10, None), (7, (0.1, 60)), (300, (-5, 25)), ([0, 0.5, 1, 1, 30, 31], None):
        for key in ..., np.s_[3::2, 5], np.s_[:9], np.s_[:0]:
            found = fastchunk.histogram(array, bins, span, selection=key)
            for ours, theirs in zip(found, np.histogram(values[key], bins, span), strict=True):
                np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_histogram_of_nan_needs_a_range():
    array = zarr.create_array({}, data=np.array([1, np.nan, 2]))
    assert fastchunk.histogram(array, 2, (1, 2))[0].tolist() == [1, 1]
    with pytest.raises(ValueError, match="not finite"):
        fastchunk.histogram(array)
