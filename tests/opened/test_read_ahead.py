"""A cached array that is read in order has its next chunks decoded on the other cores."""

import h5py
import numpy as np
import pytest
import xarray
from support.arrays import assert_same, sample
from support.sources import stored

import fastchunk
from fastchunk._datasets import xarray_internals as _internals

VALUES = sample((40, 30, 50), "i4")
FRAME = (1, 30, 50)


def fills_after_each(array, keys):
    counts = []
    for key in keys:
        assert_same(array[key], VALUES[key])
        counts.append(array._reader.cache.fills)
    return counts


@pytest.mark.parametrize("kind", ["deflate", "file object", "memory", "fetched", "writable"])
def test_each_chunk_is_decoded_once_and_most_before_they_are_asked_for(tmp_path, kind):
    with stored(kind, VALUES, FRAME, tmp_path) as source:
        counts = fills_after_each(fastchunk.open(source, cache="1MB", threads=2), range(40))
    assert (counts[:2], counts[-1]) == ([1, 2], 40)
    assert len(set(counts)) < 10
    assert all(count <= 2 * step for step, count in enumerate(counts, 1))


def test_along_another_axis_and_in_slices_that_cut_chunks(tmp_path):
    with stored("deflate", VALUES, (40, 30, 2), tmp_path) as source:
        keys = [np.s_[5, :, x : x + 3] for x in range(0, 50, 3)]
        counts = fills_after_each(fastchunk.open(source, threads=2), keys)
    assert counts[-1] == 25
    assert len(set(counts)) < 9


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"threads": 2}, [7, 30, 8, 2, 3, 20, 19, 18, 11, 13, 15]),
        ({"threads": 1}, range(20)),
        ({"threads": 2, "cache": 7000}, range(20)),
    ],
)
def test_none_without_order_or_another_thread_or_room(tmp_path, options, keys):
    with stored("deflate", VALUES, FRAME, tmp_path) as source:
        counts = fills_after_each(fastchunk.open(source, **options), keys)
    assert counts == list(range(1, len(keys) + 1))


def test_a_small_budget_is_not_overrun(tmp_path):
    with stored("deflate", VALUES, FRAME, tmp_path) as source:
        assert (
            fills_after_each(fastchunk.open(source, cache=26_000, threads=2), range(40))[-1] == 40
        )


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_damage_shows_only_when_its_chunk_is_asked_for(tmp_path, mode):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("d", data=VALUES, chunks=FRAME, compression=1)
        dataset.id.write_direct_chunk((13, 0, 0), b"junk")
    with h5py.File(tmp_path / "a.h5", mode) as file:
        array = fastchunk.open(file["d"], cache="1MB", threads=2)
        fills_after_each(array, range(13))
        with pytest.raises(fastchunk.DecodeError, match=r"\(13, 0, 0\)"):
            array[13]
    h5py.File(tmp_path / "a.h5", "w").close()  # No descriptor holds the file's lock.


def test_a_write_to_a_chunk_that_was_read_ahead_is_seen(tmp_path):
    with stored("memory", VALUES, FRAME, tmp_path) as source:
        array = fastchunk.open(source, cache="1MB", threads=2)
        assert fills_after_each(array, range(5))[-1] > 5
        fastchunk.write(source, 0, 5)
        assert not array[5].any()


def test_through_the_engine(tmp_path):
    encoding = {"t": {"zlib": True, "chunksizes": FRAME}}
    xarray.Dataset({"t": (("time", "y", "x"), VALUES)}).to_netcdf(
        tmp_path / "a.nc", encoding=encoding
    )
    with xarray.open_dataset(
        tmp_path / "a.nc", engine="fastchunk", strict=True, threads=2
    ) as dataset:
        assert_same(np.array([frame.values for frame in dataset.t[:5]]), VALUES[:5])
        (ours,) = _internals.backend_arrays_of(dataset.t.variable)
        assert 5 < ours._source().default_cache().fills <= 10
