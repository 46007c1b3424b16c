"""The engine opens what xarray's own engines open, and says what it does with it."""

import gzip
import shutil
from unittest import mock

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from support.arrays import assert_same, sample

import fastchunk
from fastchunk.xarray import _variables

VALUES = sample((6, 20, 30), "i4")
DATASET = xarray.Dataset({"t": (("time", "y", "x"), VALUES)})
DEFLATED = {"t": {"zlib": True, "chunksizes": (2, 10, 10)}}
only_natively = mock.patch.object(
    _variables.LazyArray, "_read_through_xarray", side_effect=AssertionError
)


def loaded(source, **options):
    return xarray.load_dataset(source, engine="fastchunk", **options).t.values


@pytest.mark.parametrize("backend", [None, "netcdf4", "h5netcdf"])
def test_groups_are_native_with_each_backend(tmp_path, backend):
    xarray.DataTree.from_dict({"/a/b": DATASET}).to_netcdf(path := tmp_path / "a.nc")
    options = {"engine": "fastchunk", "backend": backend, "strict": True}
    with xarray.open_datatree(path, **options) as tree, only_natively:
        kind = "HDF5" if backend == "h5netcdf" else "netCDF-4"
        assert fastchunk.explain(tree["a/b/t"]).reason.startswith(kind)
        assert_same(tree["a/b/t"].values, VALUES)
    groups = xarray.open_groups(path, **options)
    with groups["/a/b"] as group, only_natively:
        assert fastchunk.explain(group.t).native
        assert_same(group.t.values, VALUES)


@pytest.mark.parametrize("backend", ["fastchunk", "netcdf5"])
def test_an_unknown_backend(tmp_path, backend):
    with pytest.raises(ValueError, match=r"backend must be one of .*netcdf4"):
        loaded(tmp_path / "a.nc", backend=backend)


def test_a_keyword_that_only_one_backend_has_chooses_it(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("t", data=VALUES, compression=1)
    with only_natively:
        assert_same(loaded(tmp_path / "a.h5", phony_dims="sort"), VALUES)
    with pytest.raises(TypeError, match="consolidated"):
        loaded(tmp_path / "a.h5", consolidated=False)


@pytest.mark.filterwarnings("ignore:.*Consolidated metadata")
def test_a_chain_of_file_systems(tmp_path):
    DATASET.to_zarr(tmp_path / "a.zarr")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a.zarr")
    assert_same(loaded(f"zip::{archive}"), VALUES)


@pytest.mark.filterwarnings("ignore")
def test_h5netcdf_over_pyfive(tmp_path, monkeypatch, caplog):
    DATASET.to_netcdf(path := tmp_path / "a.nc", encoding=DEFLATED)
    monkeypatch.setenv("H5NETCDF_READ_BACKEND", "pyfive")
    with caplog.at_level("INFO", "fastchunk"):
        assert_same(loaded(path, backend="h5netcdf"), VALUES)
    assert "with h5py" in caplog.text


@pytest.mark.parametrize("name", ["data", "data.HDF", "data.nc"])
def test_a_netcdf_url_with_any_name(tmp_path, server, name):
    DATASET.to_netcdf(tmp_path / name, encoding=DEFLATED)
    with only_natively:
        assert_same(loaded(f"{server.url}/{name}", strict=True), VALUES)
        assert_same(loaded(f"file://{tmp_path}/{name}", strict=True), VALUES)


def test_a_netcdf_url_that_is_larger_than_fsspecs_blocks(tmp_path, server):
    values = np.random.default_rng(0).integers(0, 2**20, (300, 100, 100), "i4")
    encoding = {"t": {"zlib": True, "complevel": 1, "chunksizes": (2, 100, 25)}}
    xarray.Dataset({"t": (("a", "b", "c"), values)}).to_netcdf(tmp_path / "a.nc", encoding=encoding)
    assert_same(loaded(f"{server.url}/a.nc", strict=True), values)


def test_netcdfs_own_way_to_read_a_url_is_left_to_it(server):
    engine = type(xarray.backends.list_engines()["netcdf4"])
    with mock.patch.object(engine, "open_dataset", return_value=DATASET.copy()) as opening:
        assert_same(loaded(url := f"{server.url}/data#mode=bytes"), VALUES)
    assert (opening.call_args.args, server.requests) == ((url,), [])


def test_a_url_with_nothing_behind_it(tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        loaded(f"file://{tmp_path}/nothing")


def test_netcdf_3_is_read_and_logged_however_it_comes(tmp_path, caplog):
    DATASET.to_netcdf(path := tmp_path / "a.nc", format="NETCDF3_CLASSIC")
    (tmp_path / "a.nc.gz").write_bytes(gzip.compress(path.read_bytes()))
    with path.open("rb") as stream, caplog.at_level("INFO", "fastchunk"):
        stream.seek(9)
        for source in (path, tmp_path / "a.nc.gz", stream):
            caplog.clear()
            assert (loaded(source) == VALUES).all()
            assert "left to its own library" in caplog.text
    with pytest.raises(NotImplementedError, match=r"t in .*a\.nc: netCDF-3"):
        loaded(path, strict=True)


@pytest.mark.filterwarnings("ignore:.*Consolidated metadata")
def test_strict_raises_for_a_codec_and_takes_small_variables(tmp_path, monkeypatch):
    monkeypatch.undo()
    DATASET.assign(word=("x", ["a"] * 30), one=1).to_netcdf(tmp_path / "a.nc")
    with xarray.open_dataset(tmp_path / "a.nc", engine="fastchunk", strict=True) as dataset:
        assert fastchunk.explain(dataset.t).native
        assert_same(dataset.t.values, VALUES)
    encoding = {"t": {"compressors": [{"id": "bz2"}]}}
    DATASET.to_zarr(tmp_path / "a.zarr", zarr_format=2, encoding=encoding)
    assert_same(loaded(tmp_path / "a.zarr"), VALUES)
    with pytest.raises(NotImplementedError, match="bz2"):
        loaded(tmp_path / "a.zarr", strict=True)


@pytest.mark.parametrize("chunks", [None, {}])
def test_explain(tmp_path, monkeypatch, chunks):
    monkeypatch.setattr("fastchunk.xarray._values.SMALL_VARIABLE", 1000)
    DATASET.assign(small=("x", VALUES[0, 0])).to_netcdf(
        path := tmp_path / "a.nc", encoding=DEFLATED
    )
    with xarray.open_dataset(path, engine="fastchunk", chunks=chunks) as dataset:
        for array in (dataset.t, dataset.t[1:], dataset.t.variable):
            assert fastchunk.explain(array).native
            assert "(2, 10, 10), shuffle + zlib" in fastchunk.explain(array).reason
        assert "so small" in fastchunk.explain(dataset.small).reason
        assert "in memory" in fastchunk.explain(dataset.t.load()).reason
    with xarray.open_dataset(path, engine="netcdf4", chunks=chunks) as dataset:
        assert "not opened with" in fastchunk.explain(dataset.t).reason


def test_an_enum_is_native(tmp_path):
    values = np.arange(60, dtype="u1") % 2
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 60)
        kind = file.createEnumType("u1", "sky", {"clear": 0, "cloudy": 1})
        file.createVariable("t", kind, ("x",), zlib=True)[:] = values
    assert_same(loaded(tmp_path / "a.nc", strict=True), values)
