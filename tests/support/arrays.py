"""Random arrays and selections, NumPy's answer for them, and destinations with canaries."""

import math
from contextlib import contextmanager

import numpy as np
from hypothesis import strategies as st

from fastchunk import _core

CANARY = 0xC5


def sample(shape, dtype, seed=0):
    """Bytes in runs, repeats, noise and constant planes, so that codecs take all their paths."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    data = rng.integers(0, rng.choice([2, 6, 256]), size, np.uint8)
    for start in rng.integers(0, size + 1, min(size // 200 + 1, 2000)):
        stretch = data[start : start + int(rng.choice([10, 40, 300, size // 50 + 1]))]
        stretch[...] = np.resize(stretch[: rng.integers(1, 70)], len(stretch))
    for plane in range(dtype.itemsize):
        if rng.random() < 0.3:
            data[plane :: dtype.itemsize] = rng.choice([0, 7, 255])
    if dtype.kind == "b":
        data &= 1
    if dtype.kind == "U":
        return (
            (data.view("u4") % 90 + 32).view(f"U{dtype.itemsize // 4}").astype(dtype).reshape(shape)
        )
    return data.view(dtype).reshape(shape)


def assert_same(actual, expected):
    """Bit for bit, so that NaNs count, whatever the two byte orders."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert np.can_cast(actual.dtype, expected.dtype, "equiv")
    if actual.dtype.names:
        for name in actual.dtype.names:
            assert_same(actual[name], expected[name])
    elif actual.dtype.hasobject:
        assert actual.tolist() == expected.tolist()
    else:
        a, b = (x if x.dtype.isnative else x.byteswap() for x in (actual, expected))
        assert np.array_equal(a.ravel().view("u1"), b.ravel().view("u1"))


def orthogonal(array, selection):
    """`selection` has one item for each axis."""
    for axis, item in reversed(list(enumerate(selection))):
        array = array[(slice(None),) * axis + (item, ...)]
    return array


@st.composite
def grids(draw, least_rank=0, least_length=0):
    rank = draw(st.sampled_from([r for r in (2, 3, 1, 2, 4, 0) if r >= least_rank]))
    longest = [1, 3000, 90, 22, 9][rank]
    lengths = st.one_of(st.integers(longest // 2, longest), st.integers(least_length, longest))
    shape = tuple(draw(lengths) for _ in range(rank))
    return shape, tuple(draw(st.integers(n // 5 + 1, n + 2)) for n in shape)


@st.composite
def selections(draw, shape, backwards=True):
    def item(n):
        bound = st.none() | st.integers(-n - 1, n + 1)
        steps = st.sampled_from([1, 1, 2, 3, n // 2 + 1] + [-1, -2] * backwards)
        choices = [st.just(slice(None)), st.builds(slice, bound, bound, steps)]
        if n:
            index = st.integers(-n, n - 1)
            seeds = st.integers(0, 99).map(np.random.default_rng)
            choices += [
                st.builds(
                    slice, st.integers(0, n // 3), st.integers(n - n // 3, n), steps.map(abs)
                ),
                index,
                st.lists(index, min_size=1, max_size=12),
                seeds.map(lambda rng: rng.random(n) < 0.5),
            ]
        return draw(st.one_of(choices))

    whole = draw(st.integers(0, 3)) == 0
    return tuple(slice(None) if whole else item(n) for n in shape)


class Canaried:
    """A destination, `out`, that is a view among canary bytes."""

    def __init__(self, shape, dtype, axes=None, steps=None, margin=1, misalignment=0):
        dtype = np.dtype(dtype)
        axes = range(len(shape)) if axes is None else axes
        steps = steps or [1] * len(shape)
        padded = [n * abs(step) + 2 * margin for n, step in zip(shape, steps, strict=True)]
        size = math.prod(padded) * dtype.itemsize
        self._memory = np.full(size + 320, CANARY, np.uint8)
        inside = self._memory[128 + misalignment :][:size].view(dtype)
        whole = inside.reshape([padded[axis] for axis in axes]).transpose(np.argsort(axes))
        inner = whole[(*(slice(margin, n - margin) for n in padded), ...)]
        self.out = inner[(*(slice(None, None, step) for step in steps), ...)]

    def assert_only_out_was_written(self):
        elements = self.out.view(f"V{self.out.itemsize}")
        elements[...] = bytes([CANARY]) * self.out.itemsize
        self.assert_untouched()

    def assert_untouched(self):
        assert (self._memory == CANARY).all()


@st.composite
def destinations(draw, shape, dtype):
    plain = draw(st.booleans())
    return Canaried(
        shape,
        dtype,
        axes=None if plain else draw(st.permutations(range(len(shape)))),
        steps=None if plain else [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape],
        margin=draw(st.integers(0, 1)),
        misalignment=draw(st.integers(0, 63)),
    )


# piece, block, per_thread, streaming_from: see tuning.hpp
tunings = st.tuples(
    st.sampled_from([16384, 7, 100, 1000]),
    st.sampled_from([131072, 5, 333]),
    st.sampled_from([64, 131072]),
    st.sampled_from([0, 2**40]),
)


@contextmanager
def tuned(sizes):
    usual = _core.swap_tuning(sizes)
    try:
        yield
    finally:
        _core.swap_tuning(usual)


STRINGS = np.dtypes.StringDType()
