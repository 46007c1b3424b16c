"""Conversions into a folder in memory. fastchunk has a budget, and its rivals have none."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pytest
import xarray
import zarr
from contenders import in_tensorstore, in_turns, with_pipeline
from memory import peak_bytes
from workloads import WORKLOADS, field, stored, values_of

import fastchunk

DIMENSIONS, SHAPE = ("time", "y", "x"), (48, 720, 1440)
BUDGET = "128 MiB"
BLOSC = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
CODECS = {"blosc-lz4": BLOSC, "zstd": zarr.codecs.ZstdCodec()}


def by_name(lengths):
    return lengths and dict(zip(DIMENSIONS, lengths, strict=True))


def maps(start, stop):
    values = values_of(field, SHAPE)[start:stop]
    return xarray.Dataset({"t": (DIMENSIONS, values)}, {"time": np.arange(start, stop)})


@cache
def netcdf_days(folder):
    paths = [folder / f"day{day}.nc" for day in range(6)]
    encoding = {"t": {"zlib": True, "complevel": 1, "chunksizes": (1, 720, 1440)}}
    for day, path in enumerate(paths):
        maps(8 * day, 8 * day + 8).to_netcdf(path, encoding=encoding, unlimited_dims=["time"])
    return paths


def netcdf_day(folder):
    return netcdf_days(folder)[:1]


@cache
def zarr_day(folder):
    maps(0, 8).to_zarr(folder / "day.zarr", encoding={"t": {"chunks": (8, 180, 180)}})
    return [folder / "day.zarr"]


@dataclass
class Job:
    sources: object
    steps: int
    target: str
    compression: str
    chunks: tuple
    shards: tuple | None = None


JOBS = {
    "netCDF files to shards": Job(
        netcdf_days, 48, "a.zarr", "blosc-lz4", (8, 90, 90), (8, 720, 720)
    ),
    "netCDF files to zstd": Job(netcdf_days, 48, "a.zarr", "zstd", (8, 180, 180)),
    "Maps to time series": Job(netcdf_days, 48, "a.zarr", "blosc-lz4", (48, 36, 36)),
    "Zarr to netCDF": Job(zarr_day, 8, "a.nc", "deflate:4", (1, 360, 720)),
    "Rechunking netCDF": Job(netcdf_day, 8, "a.nc", "deflate:4", (8, 60, 60)),
}


def with_fastchunk(job, sources, target):
    layout = {"chunks": by_name(job.chunks), "shards": by_name(job.shards)}
    fastchunk.convert(sources, target, compression=job.compression, memory=BUDGET, **layout)


def with_dask(pipeline, job, sources, target):
    """Each task holds whole shards of the target, as it must if no value is to be lost."""
    options = {"chunks": {"time": 8, "y": -1, "x": -1}, "decode_cf": False}
    with with_pipeline(pipeline), xarray.open_mfdataset(sources, **options) as dataset:
        if target.suffix == ".nc":
            encoding = {"zlib": True, "complevel": 4, "shuffle": True, "chunksizes": job.chunks}
            dataset.to_netcdf(target, encoding={"t": encoding})
        else:
            codec = CODECS[job.compression]
            encoding = {"chunks": job.chunks, "shards": job.shards, "compressors": [codec]}
            tasks = by_name(job.shards or (job.chunks[0], 180, 1440))
            dataset.chunk(tasks).to_zarr(target, encoding={"t": encoding})


def with_nccopy(job, sources, target):
    chunks = ",".join(f"{name}/{length}" for name, length in by_name(job.chunks).items())
    subprocess.check_call(["nccopy", "-d4", "-s", "-h1G", "-m1G", "-c", chunks, *sources, target])


WAYS = {
    "fastchunk": with_fastchunk,
    "dask, zarr fused": partial(with_dask, "zarr fused"),
    "dask, zarrs": partial(with_dask, "zarrs"),
    "nccopy": with_nccopy,
}


def convert_anew(contender, job, sources, target):
    shutil.rmtree(target) if target.is_dir() else target.unlink(missing_ok=True)
    WAYS[contender](job, sources, target)


def reshard(contender, source, target):
    if contender == "fastchunk":
        fastchunk.copy(zarr.open_array(source, mode="r"), zarr.open_array(target), memory=BUDGET)
    else:
        in_tensorstore(target, file_io_sync=False).write(in_tensorstore(source)).result()


@in_turns(JOBS, WAYS)
def test_converting(measure, benchmark, folder, scratch, case, contender, turn):
    job = JOBS[case]
    if contender == "nccopy" and not (job.sources is netcdf_day and shutil.which("nccopy")):
        pytest.skip("nccopy takes one netCDF file, and comes with Debian's netcdf-bin")
    target, expected = scratch / job.target, maps(0, job.steps)
    run = partial(convert_anew, contender, job, job.sources(folder), target)

    def is_right(_):
        return xarray.load_dataset(target).equals(expected)

    measure(run, is_right, nbytes=expected.t.nbytes, rounds=2)
    if turn == 0:
        benchmark.extra_info["peak"] = peak_bytes(run)


@in_turns(["Chunks to shards, with `copy`"], ["fastchunk", "tensorstore"])
def test_resharding(measure, benchmark, folder, scratch, case, contender, turn):
    values = WORKLOADS["volume_blosc"].values
    layout = {"chunks": (32, 32, 32), "shards": (128, 256, 256), "compressors": BLOSC}
    target = zarr.create_array(scratch, shape=values.shape, dtype=values.dtype, **layout)
    run = partial(reshard, contender, stored(folder, "volume_blosc"), scratch)

    def is_right(_):
        return np.array_equal(target[...], values)

    measure(run, is_right, nbytes=values.nbytes, group="converting", rounds=2)
    if turn == 0:
        benchmark.extra_info["peak"] = peak_bytes(run)
