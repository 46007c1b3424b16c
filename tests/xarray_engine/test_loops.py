"""Loops through the engine decode, and read a file's structure, no more often than they must."""

import pickle
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
import xarray
from support.arrays import assert_same, sample

import fastchunk
from fastchunk._datasets import xarray_internals as _internals
from fastchunk._sources.hdf5 import copied

VALUES = sample((12, 40, 60), "i4")
DATASET = xarray.Dataset({"t": (("time", "y", "x"), VALUES)})
ENCODING = {"t": {"zlib": True, "chunksizes": (6, 20, 30)}}


def cache_of(array):
    (ours,) = _internals.backend_arrays_of(array.variable)
    return ours._own_cache or ours._source().default_cache()


@pytest.fixture
def structures_read():
    with mock.patch.object(copied, "copy_index", wraps=copied.copy_index) as calls:
        yield calls


@pytest.mark.parametrize("backend", ["netcdf4", "h5netcdf"])
@pytest.mark.parametrize(("chunk_cache", "fills"), [(None, 8), ("1 mb", 8), (0, 0)])
@pytest.mark.parametrize("dimension", ["time", "y"])
def test_a_loop_decodes_each_chunk_once(tmp_path, backend, chunk_cache, fills, dimension):
    DATASET.to_netcdf(path := tmp_path / "a.nc", encoding=ENCODING)
    options = {"engine": "fastchunk", "backend": backend, "chunk_cache": chunk_cache}
    with xarray.open_dataset(path, **options) as dataset:
        for step in range(dataset.sizes[dimension]):
            assert_same(dataset.t[{dimension: step}].values, DATASET.t[{dimension: step}].values)
        assert cache_of(dataset.t).fills == fills


@pytest.mark.filterwarnings("ignore:The specified chunks separate")
@pytest.mark.parametrize("chunk_cache", [None, 2**20])
def test_so_do_dasks_tasks_even_if_each_is_pickled(tmp_path, structures_read, chunk_cache):
    DATASET.to_netcdf(path := tmp_path / "a.nc", encoding=ENCODING)
    options = {"engine": "fastchunk", "chunks": {"time": 1}, "chunk_cache": chunk_cache}
    with xarray.open_dataset(path, **options) as dataset:
        for step in range(12):
            assert_same(pickle.loads(pickle.dumps(dataset.t[step])).values, VALUES[step])
        assert_same(dataset.t.values, VALUES)
        assert (cache_of(dataset.t).fills, structures_read.call_count) == (8, 1)


def test_small_variables_are_left_alone(tmp_path, monkeypatch, structures_read):
    monkeypatch.undo()
    variables = {f"v{n}": ("x", np.arange(5000) + n) for n in range(60)}
    xarray.Dataset(variables).to_netcdf(tmp_path / "a.nc", encoding={"v0": {"zlib": True}})
    assert xarray.load_dataset(tmp_path / "a.nc", engine="fastchunk").v59[0] == 59
    assert not structures_read.called


def test_rounds_over_more_files_than_xarray_keeps_open(tmp_path, structures_read):
    with xarray.set_options(file_cache_maxsize=4), ExitStack() as stack:
        datasets = []
        for n in range(12):
            (DATASET + n).to_netcdf(path := tmp_path / f"{n}.nc", encoding=ENCODING)
            datasets.append(stack.enter_context(xarray.open_dataset(path, engine="fastchunk")))
        for x in range(3):
            assert [d.t[0, 0, x] - VALUES[0, 0, x] for d in datasets] == list(range(12))
        assert structures_read.call_count == 12
        assert [cache_of(dataset.t).fills for dataset in datasets] == [1] * 12


@pytest.mark.parametrize("backend", ["netcdf4", "h5netcdf"])
@pytest.mark.parametrize("repeats", [1, 10, 80], ids=["small", "large if deflated", "large"])
@pytest.mark.parametrize("is_deflated", [True, False])
def test_with_the_shipped_thresholds(tmp_path, monkeypatch, backend, repeats, is_deflated):
    monkeypatch.undo()
    values = np.tile(VALUES % 999, (repeats, 1, 1)) / 4
    packing = {"dtype": "i4", "scale_factor": 0.25, "_FillValue": 7, "zlib": is_deflated}
    xarray.Dataset({"t": (("time", "y", "x"), values)}).to_netcdf(
        path := tmp_path / "a.nc", encoding={"t": packing}
    )
    expected = xarray.load_dataset(path, engine="netcdf4").t
    with xarray.open_dataset(path, engine="fastchunk", backend=backend) as dataset:
        is_native = backend == "h5netcdf" or repeats >= (10 if is_deflated else 80)
        assert fastchunk.explain(dataset.t).native == is_native
        for key in np.s_[3], np.s_[:, 5, 7], np.s_[::-2, [9, 2]], np.s_[...]:
            assert_same(dataset.t[key].values, expected[key].values)
