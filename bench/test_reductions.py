"""Reductions, and two whole jobs from files to an answer."""

from functools import cache, partial

import dask.array
import numpy as np
import pandas
import xarray
import zarr
from contenders import in_turns, with_pipeline
from memory import peak_bytes
from workloads import WORKLOADS, field, stored, values_of

import fastchunk

BLOSC = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
CONTENDERS = "fastchunk", "dask", "in memory"


def temperatures(times):
    values = values_of(field, (len(times), 240, 480))
    labels = {"time": times, "lat": np.linspace(-89, 89, 240)}
    return xarray.Dataset({"t": (("time", "lat", "lon"), values)}, labels)


@cache
def hourly(folder):
    encoding = {"t": {"chunks": (24, 120, 240), "compressors": [BLOSC]}}
    temperatures(pandas.date_range("2020", periods=720, freq="h")).to_zarr(
        folder / "hourly.zarr", encoding=encoding
    )
    return folder / "hourly.zarr"


@cache
def packed_months(folder):
    (folder := folder / "months").mkdir()
    for start, month in temperatures(pandas.date_range("2020", periods=731)).resample(time="MS"):
        low, high = float(month.t.min()), float(month.t.max())
        packing = {"scale_factor": (high - low) / 65000, "add_offset": (high + low) / 2}
        storage = {"dtype": "i2", "_FillValue": -32767, "zlib": True, "chunksizes": (1, 240, 480)}
        month.to_netcdf(folder / f"{str(start)[:7]}.nc", encoding={"t": packing | storage})
    return folder / "*.nc"


VERBS = {
    "A mean over time": lambda it, t: it.mean("time"),
    "Daily maxima": lambda it, t: it.resample(time="1D").max(),
    "A series of means, weighted by area": lambda it, t: it.weighted(
        np.cos(np.deg2rad(t.lat))
    ).mean(("lat", "lon")),
}


def through_xarray(case, contender, path):
    if contender == "fastchunk":
        t = xarray.open_dataset(path, engine="fastchunk").t
        return VERBS[case](t.fastchunk, t).values
    with with_pipeline("zarrs"):
        t = xarray.open_zarr(path, chunks={"lat": -1, "lon": -1} if contender == "dask" else None).t
        return VERBS[case](t, t).values


def climate(contender, pattern, target):
    """From monthly downloads to a climatology and a global series, saved as netCDF."""
    if contender == "fastchunk":
        t = xarray.open_dataset(pattern, engine="fastchunk").t
    else:
        quick = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
        t = xarray.open_mfdataset(str(pattern), engine="netcdf4", chunks={"time": -1}, **quick).t
        t = t.compute() if contender == "in memory" else t
    it = t.fastchunk if contender == "fastchunk" else t
    series = it.weighted(np.cos(np.deg2rad(t.lat))).mean(("lat", "lon"))
    result = xarray.Dataset({"usual": it.groupby("time.month").mean(), "series": series}).compute()
    result.drop_encoding().to_netcdf(target)
    return result.usual.values


def training(contender, path):
    """The mean and spread of a volume, and then 20 batches of patches, normalised by those."""
    corners = np.random.default_rng(0).integers(0, (64, 700, 960), (20, 16, 3))
    if contender == "fastchunk":
        array = fastchunk.open(path)
        mean, spread = fastchunk.reduce(array, ["mean", "std"])
        batches = (array.boxes(own, (64, 64, 64), dtype="f4") for own in corners)
    else:
        with with_pipeline("zarrs"):
            array = zarr.open_array(path, mode="r")
        array = array[...] if contender == "in memory" else array
        values = array if contender == "in memory" else dask.array.from_array(array, "auto")
        mean, spread = dask.compute(values.mean(), values.std())
        batches = (
            np.array([array[tuple(map(slice, c, c + 64))] for c in own], "f4") for own in corners
        )
    return np.array([((batch - np.float32(mean)) / np.float32(spread)).max() for batch in batches])


def measured(measure, benchmark, turn, run, expected, nbytes):
    measure(run, lambda found: np.allclose(found, expected, rtol=1e-4), nbytes=nbytes, rounds=2)
    if turn == 0:
        benchmark.extra_info["peak"] = peak_bytes(run)


@in_turns(VERBS, CONTENDERS)
def test_reducing(measure, benchmark, folder, case, contender, turn):
    expected = through_xarray(case, "in memory", path := hourly(folder))
    run = partial(through_xarray, case, contender, path)
    measured(measure, benchmark, turn, run, expected, 720 * 240 * 480 * 4)


@in_turns(["Climate", "Training"], CONTENDERS)
def test_whole_jobs(measure, benchmark, folder, scratch, case, contender, turn):
    if case == "Climate":
        job, nbytes = (
            partial(climate, pattern=packed_months(folder), target=scratch / "a.nc"),
            731 * 240 * 480 * 8,
        )
    else:
        job, nbytes = (
            partial(training, path=stored(folder, "volume_blosc")),
            WORKLOADS["volume_blosc"].values.nbytes,
        )
    measured(measure, benchmark, turn, partial(job, contender), job("in memory"), nbytes)
