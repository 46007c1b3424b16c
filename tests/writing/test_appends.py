"""A chunk that is written in pieces is compressed no more often than h5py would compress it."""

from unittest import mock

import h5py
import numpy as np
import pytest
from support.arrays import assert_same, sample

import fastchunk
from fastchunk._sources.hdf5.dataset import Hdf5Source


def counting_native_writes():
    return mock.patch.object(Hdf5Source, "write", autospec=True, side_effect=Hdf5Source.write)


@pytest.mark.parametrize(
    ("frame", "chunks", "native_writes"),
    [
        ((500,), (64, 500), 0),
        ((200, 300), (3, 100, 100), 0),
        ((20, 30), (1, 20, 30), 0),
        ((200, 300), (1, 200, 300), 20),
        ((200, 300), (1, 128, 128), 20),
    ],
)
def test_appending_frame_by_frame(tmp_path, frame, chunks, native_writes):
    values = sample((20, *frame), "i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"maxshape": (None, *frame), "chunks": chunks, "compression": 1}
        dataset = file.create_dataset("d", (0, *frame), "i4", **options)
        with counting_native_writes() as writes:
            for count, one in enumerate(values, 1):
                dataset.resize(count, 0)
                fastchunk.write(dataset, one, -1)
        assert writes.call_count == native_writes
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["d"][...], values)


@pytest.mark.parametrize(("cache", "native_writes"), [(2**20, 0), (2**19, 11)])
def test_bands_that_cross_into_the_next_chunks_go_the_same_way(tmp_path, cache, native_writes):
    values = sample((32, 24000), "i4")  # Eight rows fit in 1 MiB, and sixteen do not.
    with h5py.File(tmp_path / "a.h5", "w", rdcc_nbytes=cache) as file:
        dataset = file.create_dataset("d", values.shape, "i4", chunks=(8, 4000), compression=1)
        with counting_native_writes() as writes:
            for row in range(0, 32, 3):
                fastchunk.write(dataset, values[row : row + 3], np.s_[row : row + 3])
        assert writes.call_count == native_writes
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["d"][...], values)


@pytest.mark.parametrize("given", ["f8", ">i4", "u1"])
def test_a_small_write_converts_as_h5py_does(tmp_path, given):
    values = np.array([[200.7, -300, 5]]).astype("i8").astype(given)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        ours, twin = (file.create_dataset(name, (4, 5), "i1", compression=1) for name in "ab")
        for key in (np.s_[1, :3], np.s_[2:3, 1:4], np.s_[3, ::2], np.s_[:, 2:]):
            twin[key] = values
            fastchunk.write(ours, values, key)
            assert_same(ours[...], twin[...])
