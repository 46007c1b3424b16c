"""The engine beside netCDF's open files: many of them, replaced ones, and writers."""

from contextlib import ExitStack

import netCDF4
import numpy as np
import pytest
import xarray
from support.arrays import assert_same
from support.programs import renames_open_files, run_program
from xarray.backends.file_manager import FILE_CACHE

COUNTS = np.arange(300 * 500).reshape(300, 500) % 1000


def write_packed(path, scale):
    """Replaces the file in one step, and returns the values that it holds."""
    encoding = {"dtype": "i2", "scale_factor": scale, "_FillValue": -1, "zlib": True}
    dataset = xarray.Dataset({"t": (("y", "x"), (COUNTS + scale) * scale)})
    dataset.to_netcdf(path.with_suffix(".new"), engine="netcdf4", encoding={"t": encoding})
    path.with_suffix(".new").replace(path)
    return dataset.t.values


def test_nothing_is_added_to_xarrays_cache_of_open_files(tmp_path):
    """Adding an entry would close somebody else's netCDF file, without netCDF's lock."""
    values, before = write_packed(tmp_path / "a.nc", 2.0), set(FILE_CACHE)
    with xarray.open_dataset(tmp_path / "a.nc", engine="fastchunk") as dataset:
        assert_same(dataset.t.values, values)
        assert [type(FILE_CACHE[key]) for key in set(FILE_CACHE) - before] == [netCDF4.Dataset]


def test_more_files_than_xarray_keeps_open_on_many_threads(tmp_path):
    program = """
        import xarray, fastchunk.xarray._values
        fastchunk.xarray._values.SMALL_VARIABLE = 0
        xarray.set_options(file_cache_maxsize=8)
        for n in range(30):
            variables = {"t": ("time", np.full(40_000, n)), "c": ("time", np.full(40_000, b"ab"))}
            xarray.Dataset(variables).to_netcdf(f"{n:02}.nc", encoding={"t": {"zlib": True}})
        options = {"engine": "fastchunk", "combine": "nested", "concat_dim": "time"}
        with xarray.open_mfdataset("*.nc", **options) as dataset:
            for _ in range(3):
                loaded = dataset.compute(scheduler="threads", num_workers=8)
        print(loaded.t[::40_000].values.tolist() == list(range(30)), set(loaded.c.values.tolist()))
    """
    assert run_program(program, tmp_path) == "True {b'ab'}"


@renames_open_files
def test_a_replaced_file_that_is_opened_again_gives_one_version(tmp_path):
    old = write_packed(path := tmp_path / "a.nc", 2.0)
    with xarray.open_dataset(path, engine="fastchunk") as first:
        new = write_packed(path, 4.0)
        with xarray.open_dataset(path, engine="fastchunk") as second:
            is_new = second.t.encoding["scale_factor"] == 4  # xarray may share the old handle.
            assert_same(second.t.values, new if is_new else old)
        assert_same(first.t.values, old)


@renames_open_files
def test_as_many_files_stay_open_as_with_netcdf4(tmp_path):
    paths = [tmp_path / f"{n}.nc" for n in range(8)]
    old = [write_packed(path, 2.0) for path in paths]
    write_packed(tmp_path / "new.nc", 4.0)
    with xarray.set_options(file_cache_maxsize=8), ExitStack() as stack:
        opened = [stack.enter_context(xarray.open_dataset(p, engine="fastchunk")) for p in paths]
        (tmp_path / "new.nc").replace(paths[0])
        assert_same(opened[0].t.values, old[0])


def test_a_replaced_file_that_xarray_has_closed_is_not_unpacked_by_the_old_attributes(tmp_path):
    write_packed(path := tmp_path / "a.nc", 2.0)
    with xarray.open_dataset(path, engine="fastchunk") as dataset:
        dataset.close()
        write_packed(path, 4.0)
        with pytest.raises(OSError, match=r"t in .*a\.nc has been replaced"):
            dataset.load()


@pytest.mark.parametrize("added", [{"scale_factor": 0.5}, {"_FillValue": 5}, {"missing_value": 5}])
def test_nor_is_one_that_has_gained_such_an_attribute(tmp_path, added):
    dataset = xarray.Dataset({"t": (("y", "x"), COUNTS)})
    dataset.to_netcdf(path := tmp_path / "a.nc")
    with xarray.open_dataset(path, engine="fastchunk") as opened:
        opened.close()
        dataset.t.attrs.update(added)
        dataset.to_netcdf(path)
        with pytest.raises(OSError, match="has been replaced"):
            opened.load()


@pytest.mark.parametrize("is_writer_first", [False, True])
def test_a_writer_in_this_process_without_file_locking(tmp_path, monkeypatch, is_writer_first):
    encoding = {"t": {"zlib": True}}
    xarray.Dataset({"t": (("y", "x"), COUNTS)}).to_netcdf(tmp_path / "a.nc", encoding=encoding)
    monkeypatch.setenv("HDF5_USE_FILE_LOCKING", "FALSE")
    program = f"""
        import netCDF4, xarray, fastchunk.xarray._values
        fastchunk.xarray._values.SMALL_VARIABLE = 0
        if not {is_writer_first}:
            with xarray.open_dataset("a.nc", engine="fastchunk") as dataset:
                assert dataset.t[0, 5] == 5
        with netCDF4.Dataset("a.nc", "a") as writer:
            writer["t"][:] = 7
            if {is_writer_first}:
                dataset = xarray.open_dataset("a.nc", engine="fastchunk")
            print(np.unique(dataset.t))
    """
    assert run_program(program, tmp_path) == "[7]"


@pytest.mark.parametrize("name", ["layers_of", "apply_indexer", "may_be_reopened"])
def test_a_missing_private_name_costs_only_speed(tmp_path, name):
    values = write_packed(tmp_path / "a.nc", 2.0)
    program = f"""
        import logging, xarray, xarray.backends.netCDF4_, xarray.core.indexing
        from unittest import mock
        logging.basicConfig(stream=sys.stdout, level="INFO")
        if {name!r} == "apply_indexer":  # It is missing only when fastchunk imports it.
            with mock.patch.dict(vars(xarray.core.indexing)) as names:
                del names["apply_indexer"]
                dataset = xarray.open_dataset("a.nc", engine="fastchunk")
        else:
            import fastchunk._datasets.xarray_internals
            del fastchunk._datasets.xarray_internals.{name}
            dataset = xarray.open_dataset("a.nc", engine="fastchunk")
        print(dataset.t.sum().item())
    """
    logged, total = run_program(program, tmp_path).splitlines()
    assert name in logged
    assert float(total) == values.sum()
