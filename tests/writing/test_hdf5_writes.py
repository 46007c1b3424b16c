"""Writes to HDF5 against a NumPy model, read back by h5py."""

from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import assert_same, grids, sample, selections
from support.writes import assign, values_for

import fastchunk

FILTERS = [
    {"compression": "gzip"},
    {"compression": "gzip", "compression_opts": 9, "shuffle": True},
    hdf5plugin.LZ4(),
    hdf5plugin.LZ4(nbytes=3000),
    hdf5plugin.Bitshuffle(),
    hdf5plugin.Bitshuffle(64, "zstd"),
    hdf5plugin.Bitshuffle(cname="none"),
    hdf5plugin.Blosc(),
    hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE),
    hdf5plugin.Zstd(),
    {},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


@settings(max_examples=100)
@given(st.data(), grids(1, 1), st.sampled_from(["u1", ">i2", "f4", "f8"]), st.sampled_from(FILTERS))
def test_random_writes(path, isa, data, grid, dtype, filters):
    (shape, chunks), model = grid, np.full(grid[0], 3, dtype)
    options = {"maxshape": (None,) * len(shape), "fletcher32": data.draw(st.booleans()), **filters}
    with h5py.File(path, "w", libver=data.draw(st.sampled_from(["earliest", "latest"]))) as file:
        dataset = file.create_dataset("d", shape, dtype, chunks=chunks, fillvalue=3, **options)
        for _ in range(3):
            selection = data.draw(selections(shape))
            assign(model, selection, values := data.draw(values_for(model, selection)))
            fastchunk.write(dataset, values, selection, strict=data.draw(st.integers(0, 3)) > 0)
            dataset[(0,) * len(shape)] = model[(0,) * len(shape)] = 9  # it stays in HDF5's cache
        assert_same(dataset[...], model)
    with h5py.File(path) as file:
        assert_same(file["d"][...], model)


@pytest.mark.parametrize("filters", FILTERS)
def test_the_file_is_hardly_larger_than_h5pys(path, filters):
    values = np.round(np.cumsum(np.random.default_rng(0).normal(size=300_000)) * 16).astype("f4")
    with h5py.File(path, "w") as file:
        theirs = file.create_dataset("a", data=values, chunks=(100_000,), **filters)
        ours = file.create_dataset("b", values.shape, "f4", chunks=(100_000,), **filters)
        fastchunk.write(ours, values, strict=True)
        file.flush()
        assert ours.id.get_storage_size() <= 1.03 * theirs.id.get_storage_size()


def test_noise_and_chunks_whose_filter_was_skipped(path):
    noise = np.random.default_rng(0).integers(0, 256, 4096, "u1")
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", (4096,), "u1", chunks=(4096,), **hdf5plugin.Blosc())
        fastchunk.write(dataset, noise, strict=True)
        assert_same(dataset[...], noise)
        shuffled = file.create_dataset("s", (1024,), "i4", chunks=(1024,), shuffle=True)
        shuffled.id.write_direct_chunk((0,), noise.tobytes(), filter_mask=1)
    with h5py.File(path, "r+") as file:
        fastchunk.write(file["s"], 7, 0, strict=True)  # the same size, with another mask
    with h5py.File(path) as file:
        assert file["s"][...].tolist() == [7, *noise.view("i4")[1:]]


def test_values_convert_as_in_h5py(path):
    with h5py.File(path, "w") as file:
        theirs, ours = (file.create_dataset(n, (3,), "i1", compression="gzip") for n in "ab")
        for values in (np.array([300, -300, 5]), np.array([1e9, -1.9, 0], ">f4"), [1, 2, 3], 2.5):
            theirs[...] = values
            fastchunk.write(ours, values, strict=True)
            assert_same(ours[...], theirs[...])


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"compression": "lzf"}, "lzf"), ({}, "not chunked"), ({"scaleoffset": 0}, "filter 6")],
)
@settings(max_examples=25)
@given(data=st.data())
def test_what_is_left_to_h5py(path, options, reason, data):
    model = sample((9, 8), "i2")
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", data=model, **options)
        with pytest.raises(NotImplementedError, match=reason):
            fastchunk.write(dataset, 1, strict=True)
        selection = data.draw(selections(model.shape))
        assign(model, selection, values := data.draw(values_for(model, selection)))
        fastchunk.write(dataset, values, selection)
        assert_same(dataset[...], model)


def test_threads_that_share_a_chunk_and_a_read_only_file(path):
    with h5py.File(path, "w") as file, ThreadPoolExecutor(4) as pool:
        dataset = file.create_dataset("d", (64, 999), "i4", chunks=(64, 999), compression="gzip")
        list(pool.map(lambda row: fastchunk.write(dataset, row, row, strict=True), range(64)))
    with h5py.File(path) as file:
        assert file["d"][:, -1].tolist() == list(range(64))
        with pytest.raises(ValueError, match="read-only"):
            fastchunk.write(file["d"], 0)


@pytest.mark.parametrize("cache", [0, 1 << 20])
def test_threads_that_share_a_chunk_with_h5py(path, cache):
    def write_row(row):
        if row % 2:
            dataset[row] = row
        else:
            fastchunk.write(dataset, row, row, strict=True)

    with h5py.File(path, "w", rdcc_nbytes=cache) as file, ThreadPoolExecutor(4) as pool:
        dataset = file.create_dataset("d", (64, 999), "i4", chunks=(64, 999), compression="gzip")
        list(pool.map(write_row, range(64)))
    with h5py.File(path) as file:
        assert file["d"][:, -1].tolist() == list(range(64))


def test_rows_of_variable_length(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("d", (5,), h5py.vlen_dtype("i4"))
        fastchunk.write(dataset, [1, 2, 3], 0)
        fastchunk.write(dataset, np.ones((2, 2)), np.s_[1:3])
        fastchunk.write(dataset, [[4], [5, 6]], [4, 3])
        assert [row.tolist() for row in dataset] == [[1, 2, 3], [1, 1], [1, 1], [5, 6], [4]]


@pytest.mark.parametrize("threads", [np.int8(2), np.uint8(4), np.int16(32), 2**70])
def test_threads_may_be_any_integer(tmp_path, threads):
    values = np.arange(2**17, dtype="i4").reshape(128, -1)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("d", values.shape, "i4", chunks=(32, 1024), compression=1)
        fastchunk.write(dataset, values, threads=threads, strict=True)
        assert_same(dataset[...], values)
