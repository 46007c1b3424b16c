"""The engine beside netCDF's open files: many of them, replaced ones, and writers."""

import netCDF4
import numpy as np
import pytest
import xarray
from support.arrays import assert_same
from support.programs import run_program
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
        import xarray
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
