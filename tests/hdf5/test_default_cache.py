"""Loops over a read-only dataset decode no more than h5py would, and small reads are one call."""

import gc
import os
import weakref
from unittest import mock

import h5py
import hdf5plugin
import numpy as np
import pytest
import zarr
from support.arrays import assert_same, sample
from support.sources import HDF5, stored
from support.watching import calls_of

import fastchunk
from fastchunk._sources.adapt import source_for
from fastchunk._sources.hdf5.dataset import Hdf5Source

VALUES = sample((24, 64, 96), "i4")


def written(path, values=VALUES, **options):
    with h5py.File(path, "w", libver="latest") as file:
        file.create_dataset(
            "d", data=values, **{"chunks": (8, 32, 32), "compression": 1, **options}
        )
    return path


@pytest.mark.parametrize("way", ["opened", "read", "new handles"])
@pytest.mark.parametrize("keys", [list(np.ndindex(24, 64)), range(24)], ids=["rows", "planes"])
def test_a_loop_decodes_each_chunk_once(tmp_path, way, keys):
    with h5py.File(written(tmp_path / "a.h5")) as file:
        dataset = file["d"]
        get = {
            "opened": fastchunk.open(dataset).__getitem__,
            "read": lambda key: fastchunk.read(dataset, key),
            "new handles": lambda key: fastchunk.read(file["d"], key),
        }[way]
        for key in keys:
            assert_same(get(key), VALUES[key])
        assert source_for(dataset).default_cache().fills == 3 * 2 * 3


def test_a_loop_over_files_frees_the_caches_of_those_that_are_closed(tmp_path):
    def cache_after_a_read(file):
        assert_same(fastchunk.read(dataset := file["d"], 3), VALUES[3])
        return weakref.ref(source_for(dataset).default_cache())

    paths = [written(tmp_path / f"{n}.h5") for n in range(12)]
    gc.collect()  # A descriptor that came free during the loop would be used instead of the last.
    with h5py.File(paths[0]) as stays_open:
        caches = [cache_after_a_read(stays_open)]
        for path in paths[1:]:
            with h5py.File(path) as file:
                caches.append(cache_after_a_read(file))
        assert [cache() is not None for cache in caches] == [True, *[False] * 10, True]


@pytest.mark.parametrize("how", [{"mode": "r+"}, {"swmr": True}, {"rdcc_nbytes": 0}])
def test_nothing_is_kept_of_a_file_that_may_change_or_has_no_cache(tmp_path, how):
    with h5py.File(written(tmp_path / "a.h5"), **how) as file:
        assert fastchunk.open(file["d"])._reader.cache is None


def test_nor_of_a_zarr_array_nor_with_a_budget_of_0(tmp_path):
    assert fastchunk.open(zarr.create_array({}, data=VALUES))._reader.cache is None
    with h5py.File(written(tmp_path / "a.h5")) as file:
        assert fastchunk.open(file["d"], cache=0)._reader.cache is None


@pytest.mark.parametrize(("budget", "fills"), [(2**20, 0), (2**30, 12)])
def test_the_budget_is_the_files_and_whole_reads_pass_it_by(tmp_path, budget, fills):
    values = np.arange(12 * 512 * 512, dtype="i4").reshape(12, 512, 512)
    path = written(tmp_path / "a.h5", values, chunks=(1, 512, 512))
    with h5py.File(path, rdcc_nbytes=budget) as file:
        array = fastchunk.open(file["d"])
        assert_same(array[...], values)
        assert array._reader.cache.fills == 0
        for x in range(3):
            assert_same(fastchunk.read(file["d"], np.s_[:, 7, x]), values[:, 7, x])
        assert array._reader.cache.fills == fills


@pytest.mark.parametrize(
    "bands", [[(0, 3), (3, 6), (6, 9), (9, 12)], [(0, 3), *[(6, 9)] * 3]], ids=["on", "again"]
)
def test_a_read_that_does_not_fit_still_takes_what_is_cached(tmp_path, bands):
    values = np.arange(4 * 16 * 12 * 4096, dtype="i4").reshape(4, 16, -1)  # 6 MiB in each 8 rows
    with h5py.File(written(tmp_path / "a.h5", values, chunks=(4, 8, 4096))) as file:
        array = fastchunk.open(file["d"], threads=1)
        for start, stop in bands:
            assert_same(array[:, start:stop], values[:, start:stop])
            assert array._reader.cache.fills == (12 if stop <= 8 else 24)


def test_all_default_caches_share_one_bound(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        options = {"chunks": (2**21,), **hdf5plugin.LZ4()}
        file.create_dataset("0", data=np.ones(2**21, "i4"), **options)
        for n in range(1, 80):
            file.copy("0", str(n))
    with h5py.File(tmp_path / "a.h5") as file:
        arrays = [fastchunk.open(dataset) for dataset in file.values()]
        for array in arrays:
            assert array[5] == arrays[0][5] == 1
        held = [array._reader.cache.bytes for array in arrays]
        assert 2**26 < sum(held) <= 2**29
        assert (arrays[0]._reader.cache.fills, held[1], held[-1] > 0) == (1, 0, True)


@pytest.mark.parametrize("compression", [1, None])
def test_a_change_by_another_program_is_seen(tmp_path, compression):
    options = {"compression": compression, "chunks": (8, 64, 96)}
    path = written(tmp_path / "a.h5", np.full_like(VALUES, 1), **options)
    other = written(tmp_path / "b.h5", np.full_like(VALUES, 2), **options).read_bytes()
    with h5py.File(path) as file:
        array = fastchunk.open(file["d"])
        assert [array[0, :, 0].max() for _ in range(3)] == [1, 1, 1]
        assert len(other) == path.stat().st_size
        with path.open("r+b") as stream:
            stream.write(other)
        os.utime(path, ns=(0, 0))
        assert array[0, :, 0].min() == 2


@pytest.mark.parametrize("kind", HDF5)
def test_small_reads_give_what_numpy_would(tmp_path, kind):
    rng = np.random.default_rng(0)

    def item(length):
        ends = rng.integers(-length - 2, length + 2, 2).tolist()
        index = rng.integers(-length, length)
        return [index, int(index), slice(*ends, int(rng.choice([1, 1, 5, -2])))][rng.integers(3)]

    with stored(kind, VALUES, (5, 30, 40), tmp_path) as dataset:
        array = fastchunk.open(dataset)
        for _ in range(100):
            key = tuple(map(item, VALUES.shape))
            key = [key, key[:2], key[0], (*key, ...), (..., key[2])][rng.integers(5)]
            assert type(array[key]) is type(VALUES[key])
            assert_same(np.asarray(array[key]), np.asarray(VALUES[key]))
            assert_same(fastchunk.read(dataset, key), np.asarray(VALUES[key]))
        with pytest.raises(IndexError, match="out of range"):
            array[24]


@pytest.mark.parametrize("options", [{}, {"compression": None, "chunks": None}])
def test_a_small_read_is_one_call_until_the_file_is_closed(tmp_path, options):
    with h5py.File(written(tmp_path / "a.h5", **options)) as file:
        array = fastchunk.open(dataset := file["d"])
        array[0, 0]
        key = np.s_[20, 50]
        with calls_of(Hdf5Source.supply) as calls:
            for found in (array[key], array.read(key), fastchunk.read(dataset, key)):
                assert_same(found, VALUES[key])
        assert not calls
    with pytest.raises(ValueError, match="closed"):
        array[key]


def test_damage_that_a_small_read_meets_is_named(tmp_path):
    with h5py.File(path := written(tmp_path / "a.h5"), "r+") as file:
        file["d"].id.write_direct_chunk((8, 0, 0), b"junk")
    with h5py.File(path) as file:
        array = fastchunk.open(file["d"])
        array[0, 0]
        with pytest.raises(fastchunk.DecodeError, match=r"chunk \(1, 0, 0\) of /d"):
            array[8, 0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float16_is_widened_without_a_temporary_array(tmp_path, dtype):
    values = np.arange(2**16, dtype="u2").view("f2")
    with h5py.File(written(tmp_path / "a.h5", values, chunks=(999,))) as file:
        with mock.patch.object(
            type(source_for(file["d"])), "converted", side_effect=AssertionError
        ):
            found = fastchunk.read(file["d"], dtype=dtype)
        assert np.array_equal(found, file["d"].astype(dtype)[...], equal_nan=True)
