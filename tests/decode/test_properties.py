"""decode_into against NumPy, over random geometry and every codec."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import (
    Canaried,
    assert_same,
    destinations,
    grids,
    orthogonal,
    sample,
    selections,
    tuned,
    tunings,
)
from support.encoders import ENCODERS, encode_grid, region_of

from fastchunk import decode_into

RECORD = np.dtype([("a", "<i2"), ("b", ">f4", (2,)), ("c", "S3"), ("d", [("e", "<u8")])])
DTYPES = [
    "u1",
    "i2",
    ">u2",
    "f4",
    ">f4",
    "f8",
    ">i8",
    "c8",
    ">c16",
    "S3",
    "U3",
    "M8[s]",
    "?",
    RECORD,
]
dtypes = st.sampled_from(DTYPES).map(np.dtype)
codecs = st.sampled_from(sorted(ENCODERS)).map(ENCODERS.get)
threads = st.sampled_from([1, 2, 5])


def in_either_byte_order(dtype):
    return st.sampled_from([dtype, dtype, dtype.newbyteorder(), dtype.newbyteorder("<")])


def as_files(chunks, folder):
    paths = [chunk and folder / str(i) for i, chunk in enumerate(chunks)]
    for path, chunk in zip(paths, chunks, strict=True):
        if chunk:
            path.write_bytes(chunk)
    return paths


@given(st.data(), grids(), dtypes, codecs, st.sampled_from("CF"), threads, tunings)
def test_grid(isa, tmp_path, data, grid, dtype, codec, order, threads, tuning):
    shape, chunk_shape = grid
    values = sample(shape, dtype, data.draw(st.integers(0, 999)))
    chunks = encode_grid(values, chunk_shape, codec[1], order)
    fill = sample((), dtype, 1)[()]
    for position in list(chunks)[:: data.draw(st.sampled_from([10**9, 3]))][1:]:
        chunks[position] = None
        values[region_of(position, chunk_shape)] = fill
    form = data.draw(st.sampled_from(["list", "mapping", "files"]))
    if form == "mapping":
        chunks = {position: chunk for position, chunk in chunks.items() if chunk}
    else:
        chunks = as_files(chunks.values(), tmp_path) if form == "files" else list(chunks.values())

    selection = data.draw(selections(shape))
    expected = orthogonal(values, selection)
    target = data.draw(destinations(expected.shape, data.draw(in_either_byte_order(dtype))))
    with tuned(tuning):
        result = decode_into(
            chunks,
            target.out,
            chunk_shape=chunk_shape,
            codec=codec[0],
            shape=shape,
            selection=selection,
            dtype=dtype,
            order=order,
            fill_value=fill,
            threads=threads,
        )
    assert result is target.out
    assert_same(result, expected)
    target.assert_only_out_was_written()


@given(st.data(), grids(least_length=1), dtypes, codecs, st.sampled_from("CF"), threads, tunings)
def test_end_to_end(isa, tmp_path, data, grid, dtype, codec, order, threads, tuning):
    values = sample(grid[0], dtype, data.draw(st.integers(0, 999)))
    flat = values.ravel(order)
    if "shuffle" not in str(codec[0]).replace("shuffle=", "") and data.draw(st.booleans()):
        flat = flat.view("u1")  # so that chunks end inside elements
    cuts = sorted({0, len(flat), *data.draw(st.lists(st.integers(0, len(flat)), max_size=5))})
    chunks = [codec[1](flat[start:stop]) for start, stop in itertools.pairwise(cuts)]
    if data.draw(st.booleans()):
        chunks = as_files(chunks, tmp_path)

    selection = data.draw(selections(values.shape))
    expected = orthogonal(values, selection)
    target = data.draw(destinations(expected.shape, data.draw(in_either_byte_order(dtype))))
    with tuned(tuning):
        decode_into(
            iter(chunks),
            target.out,
            codec=codec[0],
            shape=values.shape,
            selection=selection,
            dtype=dtype,
            order=order,
            threads=threads,
        )
    assert_same(target.out, expected)
    target.assert_only_out_was_written()


@settings(max_examples=settings().max_examples // 3)
@given(st.data(), dtypes, codecs, threads, tunings)
def test_strips_of_short_rows(isa, tmp_path, data, dtype, codec, threads, tuning):
    chunk_shape = (data.draw(st.integers(1, 3)), *(data.draw(st.integers(2, 20)) for _ in "yx"))
    shape = (4, 25, chunk_shape[2] * data.draw(st.integers(3, 12)) + data.draw(st.integers(0, 1)))
    values = sample(shape, dtype, data.draw(st.integers(0, 999)))
    chunks = list(encode_grid(values, chunk_shape, codec[1]).values())
    chunks[1] = None
    values[region_of((0, 0, 1), chunk_shape)] = np.zeros((), dtype)
    selection = np.s_[:, :: data.draw(st.integers(1, 2)), data.draw(st.integers(0, 1)) :]
    target = Canaried(
        values[selection].shape,
        data.draw(in_either_byte_order(dtype)),
        margin=data.draw(st.integers(0, 1)),
    )
    with tuned((*tuning[:3], 0)):
        decode_into(
            as_files(chunks, tmp_path) if data.draw(st.booleans()) else chunks,
            target.out,
            chunk_shape=chunk_shape,
            codec=codec[0],
            shape=shape,
            selection=selection,
            dtype=dtype,
            threads=threads,
        )
    assert_same(target.out, values[selection])
    target.assert_only_out_was_written()


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8", "c16", "S6"])
def test_chunks_of_many_blocks(tmp_path, name, dtype):
    """At the real sizes, where LZ4's window slides and files are read in pieces."""
    codec, encode = ENCODERS[name]
    chunk_shape = (701, 2000 // np.dtype(dtype).itemsize)
    values = sample((701, 2 * chunk_shape[1] - 3), dtype, len(name))
    chunks = list(encode_grid(values, chunk_shape, encode).values())
    for stored in (chunks, as_files(chunks, tmp_path)):
        for selection in (np.s_[:, :], np.s_[:, : chunk_shape[1]], np.s_[5::333, 7:]):
            target = Canaried(values[selection].shape, dtype, margin=0)
            decode_into(
                stored,
                target.out,
                chunk_shape=chunk_shape,
                codec=codec,
                shape=values.shape,
                selection=selection,
                threads=3,
            )
            assert_same(target.out, values[selection])
            target.assert_only_out_was_written()


@pytest.mark.parametrize("chunk_shape", [(500, 100), (3000, 1001)])
def test_new_destination_larger_than_the_cache(isa, chunk_shape):
    values = np.tile(sample((3000, 1201), "u2"), 6)
    chunks = encode_grid(values, chunk_shape, ENCODERS["blosc_lz4"][1])
    assert_same(decode_into(chunks, np.empty_like(values), chunk_shape=chunk_shape), values)
