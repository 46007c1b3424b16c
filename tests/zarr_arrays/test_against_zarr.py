"""read and the pipeline against stock zarr, over random layouts and selections."""

import tempfile

import numcodecs
import numpy as np
import zarr
from hypothesis import given
from hypothesis import strategies as st
from support.arrays import (
    assert_same,
    destinations,
    grids,
    orthogonal,
    sample,
    selections,
    tuned,
    tunings,
)
from support.pipeline import counting_calls, piped
from zarr import codecs as v3
from zarr.codecs import numcodecs as wrapped

import fastchunk

DTYPES = [
    "u1",
    "i2",
    ">i2",
    "f4",
    ">f8",
    "c8",
    "?",
    "S3",
    "U2",
    "M8[s]",
    [("a", "<i2"), ("b", "u1")],
]
V2_COMPRESSORS = [
    numcodecs.Blosc(),
    numcodecs.Blosc("zstd", 1, 2),
    numcodecs.LZ4(),
    numcodecs.Zstd(),
    numcodecs.GZip(),
    numcodecs.Zlib(),
    None,
]
V3_COMPRESSORS = [
    [v3.BloscCodec(cname="lz4")],
    [v3.BloscCodec(cname="lz4", shuffle="bitshuffle"), v3.Crc32cCodec()],
    [v3.ZstdCodec()],
    [v3.GzipCodec(level=1)],
    [v3.Crc32cCodec()],
    [wrapped.Shuffle(), wrapped.LZ4()],
    [wrapped.Zlib(), wrapped.Fletcher32()],
    [],
]
endians = st.sampled_from(["little", "big"])


def transposes(draw, rank, most):
    orders = st.lists(st.permutations(range(rank)), max_size=most if rank > 1 else 0)
    return [v3.TransposeCodec(order=order) for order in draw(orders)]


def v3_codecs(draw, shape, levels):
    # zarr 3.1 checks inner chunks against the shard as it was before any transpose.
    may_transpose = levels == 0 or len(set(shape)) == 1
    codecs = transposes(draw, len(shape), draw(st.sampled_from([0, 2 * may_transpose])))
    if levels == 0:
        compressors = draw(st.sampled_from(V3_COMPRESSORS))
        return [*codecs, v3.BytesCodec(endian=draw(endians)), *compressors]
    inner = tuple(n // draw(st.sampled_from([d for d in (2, 1, 3) if n % d == 0])) for n in shape)
    sharding = v3.ShardingCodec(
        chunk_shape=inner,
        codecs=v3_codecs(draw, inner, levels - 1),
        index_codecs=[v3.BytesCodec(endian=draw(endians)), v3.Crc32cCodec()][
            : draw(st.integers(1, 2))
        ],
        index_location=draw(st.sampled_from(["end", "start"])),
    )
    return [*codecs, sharding]


@st.composite
def stored_arrays(draw, folder):
    shape, chunks = draw(grids())
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    options = {"fill_value": draw(st.sampled_from([None, 1])) if dtype.kind in "iufc" else None}
    if draw(st.integers(0, 2)) == 0:
        options |= {
            "zarr_format": 2,
            "compressor": draw(st.sampled_from(V2_COMPRESSORS)),
            "filters": draw(st.sampled_from([None, [numcodecs.Shuffle(dtype.itemsize)]])),
            "order": draw(st.sampled_from("CF")),
            "dimension_separator": draw(st.sampled_from("./")),
        }
    else:
        # zarr 3.1 cannot write records into shards.
        levels = draw(st.sampled_from([0, 1, 1, 2])) if shape and not dtype.names else 0
        if levels:
            shape = tuple(min(n, 60 // len(shape)) for n in shape)
            chunks = tuple(n + n % 2 + 2 for n in chunks)
            chunks = (chunks[0],) * len(shape) if draw(st.booleans()) else chunks
        options |= {
            "codecs": v3_codecs(draw, chunks, levels),
            "chunk_key_encoding": (
                draw(st.sampled_from(["default", "v2"])),
                draw(st.sampled_from("/.")),
            ),
        }
    store = tempfile.mkdtemp(dir=folder) if draw(st.booleans()) else zarr.storage.MemoryStore()
    path = draw(st.sampled_from([None, "group/array"]))
    array = zarr.create(shape, chunks=chunks, dtype=dtype, store=store, path=path, **options)
    written = tuple(slice(draw(st.sampled_from([0, 0, n // 2])), n) for n in shape)
    with np.errstate(invalid="ignore"):  # zarr compares signalling NaNs with the fill value
        array[written] = sample(shape, dtype, draw(st.integers(0, 99)))[written]
    return zarr.open_array(array.store, path=array.path)


@given(st.data(), tunings)
def test_read_and_the_pipeline(tmp_path, data, tuning):
    array = data.draw(stored_arrays(tmp_path))
    values = np.asarray(array[...], array.dtype)
    assert fastchunk.explain(array).native

    selection = data.draw(selections(array.shape))
    expected = orthogonal(values, selection)
    target = data.draw(destinations(expected.shape, array.dtype))
    with tuned(tuning):
        assert_same(fastchunk.read(array, selection, strict=True), expected)
        assert_same(fastchunk.read(array, selection, out=target.out, strict=True), expected)
    target.assert_only_out_was_written()

    selection = data.draw(selections(array.shape, backwards=False))
    selection = tuple(np.array(item) if isinstance(item, list) else item for item in selection)
    expected = orthogonal(values, selection)
    with tuned(tuning), counting_calls() as counts:
        result = piped(array).oindex[selection]
    assert_same(np.asarray(result, array.dtype), expected)
    assert counts == ({"native": 1} if expected.size else {})


@given(st.data(), grids())
def test_what_is_left_to_zarr_takes_the_same_selections(data, grid):
    values = sample(grid[0], "i2")
    array = zarr.create_array(
        {}, data=values, chunks=grid[1], compressors=numcodecs.BZ2(), zarr_format=2
    )
    selection = data.draw(selections(values.shape))
    assert_same(fastchunk.read(array, selection), orthogonal(values, selection))
