"""numcodecs' filters of elements give numcodecs' bits, by every way in."""

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import AsType, BitRound, Delta, FixedScaleOffset, Quantize
from support.arrays import assert_same, orthogonal, selections, tuned, tunings
from support.pipeline import readers
from zarr.codecs import numcodecs as wrapped

import fastchunk

# np.cumsum casts what its `out` held before.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
SHAPE, CHUNKS = (40, 50), (17, 30)
FILTERS = [
    ("u2", [Delta("u2")]),
    (">i4", [Delta(">i4")]),
    ("i8", [Delta("i8", "i2")]),
    ("u4", [Delta("u4", "i2")]),
    ("u8", [Delta("u8", "i4")]),
    ("f4", [Delta("f4")]),
    ("f8", [Delta("f8", "f4")]),
    ("f4", [Delta("f4", "f8")]),
    ("f4", [FixedScaleOffset(280, 64, "f4", "i2")]),
    ("f8", [FixedScaleOffset(0.1, 10 / 3, "f8", ">u2")]),
    ("f4", [FixedScaleOffset(0.1, 7.7, "f4", "f4")]),
    ("i4", [FixedScaleOffset(100, 0.3, "i4", "u1")]),
    ("f4", [BitRound(9)]),
    ("f8", [Quantize(2, "f8", "f4")]),
    ("f4", [Quantize(1, "f4", "f2")]),
    ("f4", [Quantize(1, "f4")]),
    ("f8", [AsType("i2", "f8")]),
    ("i2", [AsType("f8", "i2")]),
    ("f4", [FixedScaleOffset(280, 10, "f4", "i2"), Delta("i2")]),
    ("f4", [BitRound(12), Delta("i4")]),
]
filtered = pytest.mark.parametrize(("dtype", "filters"), FILTERS, ids=range(len(FILTERS)))


def values_of(dtype, shape=SHAPE):
    return np.random.default_rng(0).normal(300, 20, shape).astype(dtype)


@filtered
@settings(max_examples=10)
@given(data=st.data(), tuning=tunings)
def test_decode_into(isa, dtype, filters, data, tuning):
    chain = [
        *filters,
        data.draw(st.sampled_from([numcodecs.Blosc(blocksize=512), numcodecs.LZ4()])),
    ]
    stored = values_of(dtype)
    for codec in chain:
        stored = codec.encode(stored)
    expected = stored
    for codec in reversed(chain):
        expected = codec.decode(expected)
    expected = np.frombuffer(expected, dtype).reshape(SHAPE)
    selection = data.draw(selections(SHAPE))
    out = np.empty_like(part := orthogonal(expected, selection))
    with tuned(tuning):
        assert_same(fastchunk.decode_into([stored], np.empty_like(expected), codec=chain), expected)
        options = {"chunk_shape": SHAPE, "shape": SHAPE, "selection": selection}
        assert_same(fastchunk.decode_into([stored], out, codec=chain, **options), part)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_sums_of_deltas_wrap_around_at_every_length(isa, dtype):
    chain = [Delta(dtype), numcodecs.Blosc(blocksize=1000)]
    random = np.random.default_rng(0)
    for length in [*range(1, 50), 300_001]:
        deltas = np.frombuffer(random.bytes(length * np.dtype(dtype).itemsize), dtype)
        out = fastchunk.decode_into([chain[1].encode(deltas)], np.empty_like(deltas), codec=chain)
        assert_same(out, chain[0].decode(deltas))


@readers
@filtered
@pytest.mark.parametrize("order", ["C", "F"])
def test_zarr_v2(read, dtype, filters, order):
    options = {"filters": filters, "order": order, "fill_value": 5, "zarr_format": 2}
    array = zarr.create_array({}, shape=SHAPE, chunks=CHUNKS, dtype=dtype, **options)
    with np.errstate(invalid="ignore"):
        array[:34] = values_of(dtype)[:34]
    assert_same(read(array, np.s_[5:, 7::2]), array[5:, 7::2])


@readers
@pytest.mark.parametrize("shards", [None, (34, 60)])
@pytest.mark.parametrize(
    "filters",
    [
        [wrapped.Delta(dtype="f4")],
        [wrapped.FixedScaleOffset(offset=280, scale=10, astype="i2"), wrapped.Delta(dtype="i2")],
        [wrapped.BitRound(keepbits=9)],
        [wrapped.Quantize(digits=1)],
        [wrapped.AsType(encode_dtype="f2", decode_dtype="f4")],
    ],
)
def test_zarr_v3(read, filters, shards):
    array = zarr.create_array(
        {}, data=values_of("f4"), chunks=CHUNKS, shards=shards, filters=filters
    )
    assert_same(read(array, np.s_[5:, 7::2]), array[5:, 7::2])


def test_a_filter_of_elements_after_one_of_bytes_is_left_to_zarr():
    filters = [numcodecs.Shuffle(4), Delta("u1")]
    array = zarr.create_array({}, data=(values := values_of("i4")), filters=filters, zarr_format=2)
    assert "'delta' comes after" in fastchunk.explain(array).reason
    assert_same(fastchunk.read(array), values)
