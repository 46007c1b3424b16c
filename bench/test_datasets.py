"""xarray's engines, and HDF5 beside h5py."""

from functools import cache, partial

import h5py
import hdf5plugin
import numpy as np
import pytest
import xarray
import zarr
from contenders import PIPELINES, in_turns, with_pipeline
from public_data import coastlines
from workloads import FIELD, field, frames, values_of

import fastchunk

PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32768}
DEFLATED = {"zlib": True, "complevel": 1, "chunksizes": (1, 360, 720)}
BLOSC = {"chunks": (12, 180, 180), "compressors": [zarr.codecs.BloscCodec(cname="lz4")]}
ENCODINGS = {
    "Zarr, floats": BLOSC,
    "Zarr, packed": BLOSC | PACKED,
    "Zarr, a dask task for each chunk": BLOSC,
    "netCDF-4, floats": DEFLATED,
    "netCDF-4, packed": DEFLATED | PACKED,
}


@cache
def written(folder, case):
    if case == "netCDF-4, GSHHG coastlines":
        return coastlines()
    dataset = xarray.Dataset({"t": (("time", "y", "x"), values_of(field, (24, *FIELD[1:])))})
    write, path = dataset.to_zarr if "Zarr" in case else dataset.to_netcdf, folder / case
    write(path, encoding={"t": ENCODINGS[case]})
    return path


def load(path, case, engine):
    if "dask" in case:
        return xarray.open_dataset(path, engine=engine, chunks={}).max("time").compute()
    return xarray.load_dataset(path, engine=engine)


@in_turns([case for case in ENCODINGS if "Zarr" in case], ["fastchunk", "zarr fused", "zarrs"])
def test_xarray_zarr(measure, folder, case, contender, turn):
    expected = load(path := written(folder, case), case, "zarr")
    engine = "zarr" if contender in PIPELINES else contender
    with with_pipeline(contender if contender in PIPELINES else "zarr"):
        run = partial(load, path, case, engine)
        measure(run, expected.identical, nbytes=expected.nbytes, group="xarray", rounds=2)


@in_turns(
    ["netCDF-4, floats", "netCDF-4, packed", "netCDF-4, GSHHG coastlines"],
    ["fastchunk", "netcdf4", "hidefix"],
)
def test_xarray_netcdf(measure, folder, case, contender, turn):
    if contender == "hidefix":
        pytest.importorskip("hidefix")
        if case != "netCDF-4, floats":
            pytest.skip("hidefix 0.12 reads only the floats")
    expected = load(path := written(folder, case), case, "netcdf4")
    run = partial(load, path, case, contender)
    measure(run, expected.equals, nbytes=expected.nbytes, group="xarray", rounds=2)


HDF5 = {
    "HDF5, bitshuffle-LZ4": hdf5plugin.Bitshuffle(),
    "HDF5, shuffle and deflate": {"shuffle": True, "compression": 1},
    "HDF5, Blosc2": hdf5plugin.Blosc2("lz4"),
    "HDF5, contiguous": {"chunks": None},
}


@in_turns(HDF5, ["fastchunk", "h5py"])
def test_hdf5(measure, folder, case, contender, turn):
    values, path = values_of(frames, (24, 1024, 1024)), folder / case
    if not path.exists():
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=values, **{"chunks": (1, 1024, 1024), **HDF5[case]})
    with h5py.File(path, rdcc_nbytes=0) as file:  # h5py is faster without its cache here
        dataset, ours = file["v"], contender == "fastchunk"
        run = partial(fastchunk.read, dataset, strict=True) if ours else lambda: dataset[...]
        measure(run, lambda found: np.array_equal(found, values), nbytes=values.nbytes, rounds=2)
